import shutil

import dagster as dg
import polars as pl
import pytest

from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets_tests.orchestration.driving import (
    checks,
    execute,
    latest_metadata,
    metadata,
    red,
    stale,
)


@pytest.mark.slow
def test_only_a_broken_session_gets_a_run_and_it_fails_only_the_check(toy, instance):
    for name in ("a", "Übung 2 | 東", "broken"):
        toy.add_session(name)
    toy.labels("broken").write_text("{")
    result = execute(toy, instance)
    assert (result.success, checks(result)) == (False, {"complete": False, "gate": True, "no_drift": True})
    assert (toy.metric("box.ap"), toy.results()["models"]["toy"]["frames"]) == (1, 4)
    work = metadata(result, "synced_sessions")
    assert (work["sessions_run"], work["frames_decoded"], work["frames_inferred"]) == (3, 4, 4)
    rows = pl.read_ipc(toy.store / "synced_sessions.arrow")
    assert rows["state"].to_list() == ["current", "failed", "current"]
    runs = instance.get_runs(dg.RunsFilter(job_name="process_session"))
    assert [(run.tags["dagster/partition"], run.is_failure) for run in runs] == [("broken", True)]
    assert any("labels.json" in entry.message for entry in instance.all_logs(runs[0].run_id))
    assert instance.get_materialized_partitions(dg.AssetKey("session_metrics_toy")) == {"a", "Übung 2 %7C 東"}
    assert (red(instance, "annotations"), red(instance, "session_metrics_toy")) == ({"broken"}, {"broken"})
    shown = latest_metadata(instance, "predictions_toy", "a")
    assert (shown["rebuilt"], shown["frames_built"], "data:image/" in shown["contact_sheet"]) == (
        True,
        2,
        True,
    )

    shutil.rmtree(toy.sessions / "broken")
    result = execute(toy, instance)
    assert (result.success, metadata(result, "synced_sessions")["sessions_run"]) == (True, 0)
    assert "broken" not in instance.get_dynamic_partitions("sessions")


@pytest.mark.slow
def test_a_restored_store_shows_as_materialized_without_being_rebuilt(toy, instance):
    toy.add_session("a")
    toy.run_steps()
    before = toy.files()
    assert execute(toy, instance).success
    for asset in ("annotations", "lmdb_cache_letterbox_64x64", "predictions_toy", "session_metrics_toy"):
        assert instance.get_materialized_partitions(dg.AssetKey(asset)) == {"a"}
    assert (stale(toy, instance), instance.get_runs_count()) == (set(), 1)
    assert before.items() <= toy.files().items()


def test_a_sessions_run_reports_its_work_its_findings_and_its_metrics(toy, instance):
    toy.configure("max_excluded = 0.5")
    toy.add_session("a", frames=3)
    (toy.sessions / "a/f001.png").write_bytes(b"")
    instance.add_dynamic_partitions("sessions", ["a"])
    result = execute(toy, instance, "process_session", partition_key="a")
    assert (result.success, checks(result)) == (True, {"usable_frames": False, "clean_labels": True})
    annotations = metadata(result, "annotations")
    assert (annotations["dagster/row_count"], "cat" in annotations["classes"]) == (4, True)
    assert "f001.png" in [record.data["file"] for record in annotations["findings"].records]
    assert "data:image/" in metadata(result, "lmdb_cache_letterbox_64x64")["contact_sheet"]
    assert metadata(result, "session_metrics_toy")["box.ap"] == 1
    again = metadata(execute(toy, instance, "process_session", partition_key="a"), "predictions_toy")
    assert (again["rebuilt"], again["frames_built"], again["frames_reused"]) == (False, 0, 2)


def test_a_partition_key_that_is_no_session_writes_nothing(toy, instance):
    toy.add_session("a")
    instance.add_dynamic_partitions("sessions", ["../a"])
    result = execute(toy, instance, "process_session", partition_key="../a")
    assert "no session named '../a'" in result.failure_data_for_node("annotations").error.message
    assert toy.files() == {}


def test_a_check_run_alone_does_not_vouch_for_stale_results(toy, instance):
    toy.add_session("a")
    toy.run_steps()
    ours = build_definitions(toy.config)
    only_checks = dg.define_asset_job(
        "only_checks", dg.AssetSelection.checks_for_assets("validation_metrics")
    )
    job = dg.Definitions.merge(ours, dg.Definitions(jobs=[only_checks])).resolve_job_def("only_checks")
    assert job.execute_in_process(instance=instance).success
    toy.add_session("b")
    assert not job.execute_in_process(instance=instance, raise_on_error=False).success
