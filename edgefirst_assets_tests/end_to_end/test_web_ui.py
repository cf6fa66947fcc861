import re

import dagster as dg
import pytest

from edgefirst_assets_tests.browser import browser_page  # noqa: F401
from edgefirst_assets_tests.orchestration.driving import red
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
        assert "SupersessionWarning" not in (tmp_path / "log").read_text()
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
            lambda: page.wait_for_timeout(300) or toy.get_status()["south"].current("annotations"), "the run"
        )
    assert toy.get_status()["south"].frames == 3
    assert toy.get_status()["north"].current("annotations") is None


@pytest.mark.slow
def test_the_buttons_work_on_what_a_command_left(toy, tmp_path, browser_page):  # noqa: F811
    def finished(is_wanted):
        # Routed requests only go out while Playwright has control.
        def find():
            page.wait_for_timeout(300)
            return [run for run in instance.get_runs() if run.is_finished and is_wanted(run)]

        return wait_for(find, "the run")[0]

    page = browser_page
    page.set_viewport_size({"width": 1500, "height": 1600})
    page.set_default_timeout(150_000)
    page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
    toy.configure('schedule = "0 0 29 2 *"')
    scenes = toy.add_session("north")
    toy.labels("north").write_text("{")
    assert toy.cli("run").returncode != 0  # only a failed session leaves a run of its own
    toy.write_labels("north", scenes)
    assert toy.cli("run").returncode == 0
    with (
        dg.DagsterInstance.from_config(str(toy.store / "dagster")) as instance,
        serving(["edgefirst-assets", "ui"], toy.folder, tmp_path / "log") as address,
    ):
        earlier = instance.get_runs()[:2]
        assert [run.job_name for run in earlier] == ["validate_sessions", "process_session"]
        page.goto(address)
        page.get_by_text("validate_sessions").first.wait_for()
        page.screenshot(path=tmp_path / "first_page.png")
        for run in earlier:
            page.goto(f"{address}/locations/edgefirst_assets.definitions/jobs/{run.job_name}/runs")
            page.get_by_role("link", name=run.run_id[:8]).first.click()
            page.get_by_role("button", name="Re-execute all").click()
            assert finished(lambda again, run=run: again.parent_run_id == run.run_id).is_success

        page.goto(f"{address}/assets/annotations?view=checks")
        page.get_by_role("button", name="Execute all").click()
        assert finished(lambda run: run.asset_check_selection and not run.asset_selection).is_success
        assert red(instance, "annotations") == set()

        page.goto(f"{address}/assets/validation_metrics")
        verdict, reason = (page.get_by_text(key, exact=True).first for key in ("verdict", "reason"))
        reason.wait_for()
        page.screenshot(path=tmp_path / "verdict.png")
        assert verdict.bounding_box()["y"] < reason.bounding_box()["y"]

        toy.configure("treshold = 0.5")
        page.goto(f"{address}/deployment/locations")
        page.get_by_role("button", name=re.compile("Reload all")).click()
        page.get_by_text("unknown key `treshold`").first.wait_for()
