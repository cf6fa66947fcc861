import re

import pytest

from edgefirst_assets_tests.browser import browser_page  # noqa: F401
from edgefirst_assets_tests.processes import serving, wait_for


@pytest.mark.slow
def test_the_ui_shows_a_commands_run_and_materializes_one_session(toy, tmp_path, browser_page):  # noqa: F811
    page = browser_page
    page.set_viewport_size({"width": 1500, "height": 1600})
    toy.configure('settle_seconds = 3600\nschedule = "0 0 29 2 *"')  # so that only the click starts a run
    toy.add_session("north")
    toy.add_session("south")
    assert toy.cli("run").returncode == 0
    toy.add_session("north", frames=3)
    toy.add_session("south", frames=3)
    page.set_default_timeout(150_000)
    page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())

    with serving(["edgefirst-assets", "ui"], toy.folder, tmp_path / "log") as address:
        page.goto(f"{address}/assets/validation_metrics")
        page.get_by_text("toy box.ap50").first.wait_for()
        page.screenshot(path=tmp_path / "validation_metrics.png")
        page.goto(f"{address}/assets/lmdb_cache_letterbox_64x64?view=partitions&partition=north")
        page.get_by_text("contact_sheet").first.wait_for()
        page.get_by_text("[Show Markdown]").click()
        page.get_by_role("dialog").locator("img").wait_for()
        page.screenshot(path=tmp_path / "cache.png")

        page.goto(f"{address}/assets/annotations?view=partitions&partition=south")
        page.get_by_role("button", name="Materialize").first.click()
        dialog = page.get_by_role("dialog")
        launch = dialog.get_by_role("button", name=re.compile("^Launch"))
        launch.wait_for()
        page.screenshot(path=tmp_path / "launch.png")
        launch.click()
        # Routed requests only go out while Playwright has control.
        wait_for(
            lambda: page.wait_for_timeout(300) or toy.survey()["south"].current("annotations"), "the run"
        )
    assert toy.survey()["south"].frames == 3
    assert toy.survey()["north"].current("annotations") is None
