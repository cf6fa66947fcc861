"""From the Dagster UI to a frame, for each kind of model."""

import itertools
import socket

import pytest

from edgefirst_assets_tests.browser import browser_page, cut_numbers  # noqa: F401
from edgefirst_assets_tests.explorer.conftest import exploring
from edgefirst_assets_tests.photos import deal_photos, materialize, model_block
from edgefirst_assets_tests.processes import free_port, serving, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser_page):  # noqa: F811
    browser_page.set_default_timeout(120_000)
    return browser_page


def watched(page, address):
    """Collects the page's errors and its requests to anywhere else."""
    faults = []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda request: request.url.startswith((address, "data:")) or faults.append(request.url)
    )
    return faults


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def walk_to_a_frame(page, objects):
    page.locator("article.fail").get_by_role("link", name="All its objects").first.click()
    page.wait_for_url("**/objects?*")
    assert page.locator("#count").inner_text() == f"{objects:,} objects"
    page.get_by_label("Outcome").select_option("missed")
    page.wait_for_url(lambda url: "outcome=found" not in url)
    page.locator(".tile svg").first.click()
    page.wait_for_url("**/frame?*")


def test_from_the_dagster_ui_to_a_detectors_frame(blocked, page, tmp_path):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    blocked.config.write_text(
        f'explorer_url = "{address}"\nsettle_seconds = 3600\n{blocked.config.read_text()}'
    )
    assert blocked.cli("run").returncode == 1
    page.context.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
    with serving(["edgefirst-assets", "ui"], blocked.folder, tmp_path / "log") as dagster:
        page.goto(f"{dagster}/assets/predictions_blind?view=partitions&partition=a")
        page.get_by_role("link", name=f"{address}/session?session=a").first.wait_for()
        page.get_by_text("[Show Markdown]").click()
        page.get_by_role("dialog").locator("img").wait_for()
        page.goto(f"{dagster}/assets/validation_metrics")
        with page.expect_popup() as opened:
            page.get_by_role("link", name=f"{address}/history").first.click()
        assert opened.value.locator("h1").inner_text() == "blind must not ship"
        with page.expect_popup() as opened:
            page.get_by_role("link", name=f"{address}/runs").first.click()
        page = opened.value
        faults = watched(page, address)
        page.wait_for_load_state()
        page.reload()
        walk_to_a_frame(page, blocked.results()["gate"]["rules"][0]["objects"])

        shown = page.locator("#stage .shape:visible")
        assert shown.count() == 5  # two labels, the candidate's cat, and the baseline's cat and dog
        page.get_by_label("Threshold").fill("0.95")
        page.get_by_label("Names").uncheck()
        assert shown.count() == 2
        page.keyboard.press("+")
        assert page.locator("#stage svg").get_attribute("viewBox").endswith(" 32 32")
        page.keyboard.press("ArrowRight")
        page.wait_for_url("**name=f001*")
        assert shown.count() == 2 and not page.get_by_label("Names").is_checked()
        page.get_by_label("View").select_option("side")
        page.wait_for_url("**view=side*")
        assert page.locator("#stage svg").count() == 3
        assert faults == []
        assert address in (tmp_path / "log").read_text()
    wait_for(lambda: is_closed(port), "the explorer to end with the UI")


@pytest.mark.parametrize(
    ("data", "file", "settings", "rule", "drawn"),
    [
        (
            None,
            "yolov8n-seg-int8.tflite",
            "",
            'metric = "mask.recall", where = { label = "person" }',
            ".layer0 .mask",
        ),
        (
            *("voc_palette_masks", "deeplabv3_mnv2_pascal_quant.tflite"),
            *(
                'fit = "resize"\nlabels = "pascal_voc_segmentation_labels.txt"',
                'metric = "semantic.miou"',
                ".layer1 .map",
            ),
        ),
        (
            *("imagenet_100", "mobilenet_v2_1.0_224_quant.tflite", 'fit = "crop"\nlabel_offset = 1'),
            *('metric = "class.top1"', ".said"),
        ),
    ],
)
def test_from_a_blocked_rule_to_a_frame(shared, tmp_path, page, data, file, settings, rule, drawn):
    if data is None:
        deal_photos(shared, tmp_path, 2)
    else:
        (tmp_path / "sessions").mkdir()
        (tmp_path / "sessions" / data).symlink_to(shared / "data" / data)
    config = (
        model_block(shared, "m", file, settings)
        + f'[gate]\ncandidate = "m"\nrules = [{{ {rule}, min = 0.99 }}]'
    )
    results = materialize(tmp_path, config, exit_code=1)
    with exploring(tmp_path / "edgefirst-assets.toml") as client:
        faults = watched(page, str(client.base_url))
        page.goto(str(client.base_url))
        assert "The main cause is" in page.locator("#explanation").inner_text()
        assert data or "The worst session is s" in page.locator("#explanation").inner_text()
        walk_to_a_frame(page, results["gate"]["rules"][0]["objects"])
        assert page.locator(drawn).first.is_visible()
        for path, width in itertools.product(["/", f"/history/{results['run']}/report.html"], [390, 1280]):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(f"{client.base_url}{path}")
            assert (path, width, cut_numbers(page)) == (path, width, [])
        assert faults == []
        page.goto("about:blank")
