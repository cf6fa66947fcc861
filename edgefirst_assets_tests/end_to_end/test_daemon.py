import shutil
import time

import dagster as dg
import pytest

import edgefirst_assets as ea
from edgefirst_assets_tests.explorer.conftest import exploring
from edgefirst_assets_tests.orchestration.driving import latest_metadata
from edgefirst_assets_tests.processes import dagster_home, serving, wait_for
from edgefirst_assets_tests.toy import STOCK_COMMAND, run_command, write_detector

DEV = ["dagster", "dev", "-m", "edgefirst_assets.definitions", "--host", "127.0.0.1"]


@pytest.mark.slow
def test_a_running_daemon_follows_a_session_as_it_arrives_changes_and_goes(toy, tmp_path):
    toy.configure('settle_seconds = 6\nschedule = "0 0 29 2 *"')
    toy.add_session("first")
    home, key = dagster_home(tmp_path), dg.AssetKey("annotations")

    def frames_and_recall():
        model = toy.results()["models"]["toy"]
        return model["frames"], model["metrics"]["box.recall"]

    with (
        dg.DagsterInstance.from_config(str(home)) as instance,
        serving(DEV, toy.folder, tmp_path / "log", DAGSTER_HOME=str(home)),
    ):
        wait_for(lambda: frames_and_recall() == (2, 1), "the first session")
        scenes = {f"f{index}": {index: "cat"} for index in range(12)}
        for name, scene in scenes.items():
            toy.write_frame("slow", name, scene)
            time.sleep(1.5)
        toy.write_labels("slow", scenes)
        wait_for(lambda: frames_and_recall() == (14, 1), "the slow session")
        records = instance.fetch_materializations(dg.AssetRecordsFilter(key, ["slow"]), limit=10).records
        assert [record.asset_materialization.metadata["frames"].value for record in records] == [12]

        toy.write_labels("slow", scenes | {"f0": {0: "dog"}})
        wait_for(lambda: frames_and_recall() == (14, 15 / 16), "the edited labels")
        shutil.rmtree(toy.sessions / "slow")
        wait_for(lambda: frames_and_recall() == (2, 1), "the deletion")
        assert instance.get_dynamic_partitions("sessions") == ["first"]
        runs = instance.get_runs()[::-1]
        assert [run.tags.get("dagster/partition", "roll-up") for run in runs] == [
            *("first", "roll-up", "slow", "roll-up", "slow", "roll-up", "roll-up")
        ]
        # Each went through the daemon's queue and its launcher, and none was started by another.
        assert all(run.tags["dagster/sensor_name"] == "capture_sensor" for run in runs)


@pytest.mark.slow
def test_dg_dev_ticks_the_schedule(toy, tmp_path):
    toy.configure('settle_seconds = 3600\nschedule = "* * * * *"')
    toy.add_session("a")
    toy.run_steps()
    home = dagster_home(tmp_path)
    scheduled = dg.RunsFilter(tags={"dagster/schedule_name": "catch_up_schedule"})
    with (
        dg.DagsterInstance.from_config(str(home)) as instance,
        serving(
            ["dg", *DEV[1:]], toy.folder, tmp_path / "log", DAGSTER_HOME=str(home), DG_DISABLE_TELEMETRY="1"
        ),
    ):
        run, *_ = wait_for(lambda: [run for run in instance.get_runs(scheduled) if run.is_finished], "a tick")
        verdict = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    assert (run.is_success, run.job_name) == (True, "validate_sessions")
    checked = {each.event_log_entry.dagster_event.event_specific_data.check_name for each in verdict.records}
    assert checked == {"complete", "gate", "no_drift"}


@pytest.mark.slow
def test_one_session_can_be_materialized_alone(toy, tmp_path):
    toy.add_session("a")
    toy.add_session("b")
    home = dagster_home(tmp_path)
    with dg.DagsterInstance.from_config(str(home)) as instance:
        instance.add_dynamic_partitions("sessions", ["a", "b"])
    assets = "annotations,lmdb_cache_letterbox_64x64,predictions_toy,session_metrics_toy"
    finished = run_command(
        [*STOCK_COMMAND[:-1], assets, "--partition", "b"], toy.folder, DAGSTER_HOME=str(home)
    )
    assert finished.returncode == 0, finished.stdout
    assert toy.states() == {"a": "stale", "b": "current"}


@pytest.mark.slow
def test_dg_launch_runs_the_whole_job(toy):
    toy.add_session("a")
    command = ["dg", "launch", "-m", "edgefirst_assets.definitions", "--assets", STOCK_COMMAND[-1]]
    finished = run_command(command, toy.folder, DG_DISABLE_TELEMETRY="1")
    assert finished.returncode == 0, finished.stdout
    assert toy.metric("box.ap") == 1


@pytest.mark.slow
def test_nothing_says_ship_after_the_model_changes_and_the_queued_runs_are_cancelled(rivals, tmp_path):
    rivals.configure("settle_seconds = 0", rivals.config.read_text())
    home, key = dagster_home(tmp_path), dg.AssetKey("validation_metrics")
    with (home / "dagster.yaml").open("a") as settings:
        settings.write("concurrency:\n  runs:\n    max_concurrent_runs: 0\n")  # so that runs stay queued
    assert rivals.cli("run", DAGSTER_HOME=str(home)).returncode == 0
    with (
        dg.DagsterInstance.from_config(str(home)) as instance,
        serving(DEV, rivals.folder, tmp_path / "log", DAGSTER_HOME=str(home)),
    ):
        assert latest_metadata(instance, "validation_metrics")["verdict"] == "ship"
        write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
        queued = dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED])
        wait_for(lambda: len(instance.get_runs(queued)) == 3, "the queued runs")
        for run in instance.get_runs(queued):
            assert instance.run_coordinator.cancel_run(run.run_id)
        shown = latest_metadata(instance, "validation_metrics")
        checks = [dg.AssetCheckKey(key, name) for name in ("gate", "complete")]
        records = instance.event_log_storage.get_latest_asset_check_execution_by_key(checks)
    assert [records[each].status.value for each in checks] == ["FAILED", "FAILED"]
    assert (shown["verdict"], sorted(shown)) == ("withdrawn", ["summary", "verdict"])
    published = [path for path in rivals.store.glob("validation_metrics/*") if path.is_file()]
    assert [(path.name, "ship" in path.read_text().lower()) for path in published] == [("summary.md", False)]
    with exploring(rivals.config) as client:
        (shipped,) = ea.history(rivals.folder)["id"]
        assert "<title>Not current" in client.get(f"/history/{shipped}/report.html").text
