"""In a browser: a page agrees with its address, keys step through frames, and numbers are whole."""

import shutil
from pathlib import Path

import pytest

from edgefirst_assets_tests.browser import browser_page, cut_numbers  # noqa: F401
from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.explorer.conftest import blocked_toy, exploring
from edgefirst_assets_tests.explorer.test_in_a_browser import is_closed, page, walk_to_a_frame, watched  # noqa: F401
from edgefirst_assets_tests.processes import free_port, running, wait_for
from edgefirst_assets_tests.shapes.test_projects import tracked  # noqa: F401

pytestmark = pytest.mark.slow

FIELDS = (
    "[...document.querySelectorAll('select, input')].map((each) => [each.name, each.value, each.checked])"
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    toy = blocked_toy(tmp_path_factory.mktemp("pages") / "project")
    toy.add_session("2027-01-14_north_gate_rain", frames=3)
    toy.config.write_text(toy.config.read_text().replace("[models.blind]", "threshold = 0.3\n[models.blind]"))
    toy.run_steps()
    return toy


@pytest.fixture(scope="module")
def address(project):
    with exploring(project.config) as client:
        yield str(client.base_url)


def check_back_and_reload(page):  # noqa: F811
    """Change each list of the open page in turn."""
    first, count = page.evaluate(FIELDS), 0
    for at in range(page.locator("select").count()):
        field = page.locator("select").nth(at)
        others = field.locator("option:not(:checked)")
        if others.count():
            with page.expect_event("load"):
                field.select_option(others.last.get_attribute("value"))
            chosen = page.evaluate(FIELDS)
            page.reload()
            assert page.evaluate(FIELDS) == chosen != first
            page.go_back()
            assert page.evaluate(FIELDS) == first
            count += 1
    assert count


def test_back_and_reload_show_what_the_address_says(page, address):  # noqa: F811
    for path in ("/objects?outcome=missed", "/frame?session=a&name=f003", "/suspects", "/compare"):
        page.goto(address + path)
        check_back_and_reload(page)


def test_the_tracks_page_agrees_with_its_address_and_fits(page, tracked):  # noqa: F811
    tracked.run_steps()
    with exploring(tracked.config) as client:
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(f"{client.base_url}/tracks")
            assert cut_numbers(page) == []
        check_back_and_reload(page)
        page.goto("about:blank")


def test_stepping_keeps_the_threshold_the_zoom_the_scroll_and_the_order(page, address):  # noqa: F811
    faults, shown = watched(page, address), page.locator("#stage .shape:visible")
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(f"{address}/frame?session=a&name=f000&order=errors")
    slider = page.get_by_label("Threshold")
    slider.click()
    page.keyboard.press("End")
    page.keyboard.press("+")
    page.evaluate("scrollTo(0, 120)")
    view = page.locator("#stage svg").get_attribute("viewBox")
    with page.expect_event("load"):
        page.keyboard.press("ArrowRight")
    assert "name=f001" in page.url and "order=errors" in page.url and page.evaluate("scrollY") == 120
    for go in (page.reload, page.go_back):
        go()
        assert (slider.input_value(), shown.count()) == ("1", 2)
        assert page.locator("#stage svg").get_attribute("viewBox") == view
    page.get_by_role("button", name="As shipped").click()
    assert shown.count() == 5 and "threshold" not in page.url
    with page.expect_event("load"):
        page.get_by_label("Position").fill("11")
    assert page.locator("h1").inner_text() == "f010"
    with page.expect_event("load"):
        page.get_by_label("Go to frame").fill("007")
        page.keyboard.press("Enter")
    assert (page.locator("h1").inner_text(), faults) == ("f007", [])


def test_a_link_says_when_its_run_is_gone_and_gained_objects_are_listed(page, address, project):  # noqa: F811
    page.goto(f"{address}/objects?outcome=found&change=lost")
    assert page.locator("#count").inner_text() == "36 objects"
    assert project.results()["run"] in page.url and page.locator("#earlier").is_hidden()
    assert "Session: 11 in a, 11 in b, 11 in c, 3 in" in page.locator(".tallies").inner_text().replace(
        "\xa0", " "
    )
    page.goto(f"{address}/objects?run=0123456789ab")
    assert page.locator("#earlier").is_visible()


@pytest.mark.parametrize("width", [390, 1280])
def test_no_number_is_cut_or_wrapped(page, address, project, width):  # noqa: F811
    page.set_viewport_size({"width": width, "height": 800})
    paths = ["/", "/objects", "/sessions", "/session?session=a", "/frame?session=a&name=f000", "/profiles"]
    for path in [
        *paths,
        "/suspects",
        "/history",
        "/compare",
        f"/history/{project.results()['run']}/report.html",
    ]:
        page.goto(address + path)
        assert (path, cut_numbers(page)) == (path, [])


def test_behind_a_proxy(page, blocked, tmp_path):  # noqa: F811
    haproxy = shutil.which("haproxy") or "/usr/sbin/haproxy"
    if not Path(haproxy).exists():
        unavailable("there is no `haproxy`")
    port = free_port()
    outer = f"http://explorer.localhost:{port}"  # a browser resolves this name to loopback by itself
    blocked.config.write_text(f'explorer_url = "{outer}"\n{blocked.config.read_text()}')
    with exploring(blocked.config) as client:
        timeouts = "".join(f"  timeout {each} 60s\n" for each in ("connect", "client", "server"))
        ends = f"  bind 127.0.0.1:{port}\n  server explorer 127.0.0.1:{client.base_url.port}\n"
        (tmp_path / "proxy.cfg").write_text(f"listen front\n  mode http\n{timeouts}{ends}")
        with running([haproxy, "-db", "-f", "proxy.cfg"], tmp_path, tmp_path / "log"):
            wait_for(lambda: not is_closed(port), "the proxy")
            faults = watched(page, outer)
            page.goto(f"{outer}/runs/{blocked.results()['run']}")
            walk_to_a_frame(page, 33)
            with page.expect_event("load"):
                page.get_by_label("Position").fill("5")
            assert (page.url.startswith(outer), page.locator("h1").inner_text(), faults) == (True, "f004", [])
            page.goto("about:blank")
