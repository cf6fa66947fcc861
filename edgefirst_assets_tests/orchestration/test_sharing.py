"""Our definitions beside a second project's, and beside a team's own assets."""

import shutil

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edgefirst_assets import build_definitions
from edgefirst_assets_tests.orchestration.driving import Sensor, execute
from edgefirst_assets_tests.toy import Toy

SESSIONS = dg.DynamicPartitionsDefinition(name="sessions")


@pytest.mark.slow
def test_a_project_deletes_only_its_own_partitions(toy, tmp_path, no_report):
    instance, other = dg.DagsterInstance.ephemeral(), Toy(tmp_path / "other")
    for project, sessions in ((toy, "ab"), (other, "xy")):
        for name in sessions:
            project.add_session(name)
        project.run_steps()
        assert execute(project, instance).success
    assert instance.get_dynamic_partitions("sessions") == list("abxy")
    shutil.rmtree(other.sessions / "y")
    shutil.rmtree(other.store / "memo")  # its stored outputs still show that the session was its own
    assert execute(other, instance).success
    assert instance.get_dynamic_partitions("sessions") == list("abx")


@pytest.mark.slow
def test_named_projects_share_one_code_location_and_even_a_sessions_name(tmp_path, instance, no_report):
    dock, yard = (Toy(tmp_path / name, f'name = "{name}"') for name in ("dock", "yard"))
    dock.add_session("a", frames=2)
    yard.add_session("a", frames=3)
    both = dg.Definitions.merge(build_definitions(dock.config), build_definitions(yard.config))
    dg.Definitions.validate_loadable(both)
    assert {key.path[0] for key in both.resolve_all_asset_keys()} == {"dock", "yard"}
    for name, frames in (("dock", 2), ("yard", 3)):
        assert both.resolve_job_def(f"{name}_validate_sessions").execute_in_process(instance=instance).success
        made = instance.get_latest_materialization_event(
            dg.AssetKey([name, "annotations"])
        ).asset_materialization
        assert (instance.get_dynamic_partitions(f"{name}_sessions"), made.metadata["frames"].value) == (
            ["a"],
            frames,
        )
    assert dock.cli("run").returncode == 0


@pytest.mark.parametrize("manager", ["arrow_io_manager", "lmdb_io_manager"])
def test_a_teams_own_table_is_stored_and_loaded(toy, manager):
    @dg.asset(io_manager_key=manager, partitions_def=SESSIONS)
    def cats(context: dg.AssetExecutionContext) -> pl.DataFrame:
        return pl.DataFrame({"session": [context.partition_key], "cats": [2]})

    @dg.asset(io_manager_key=manager)
    def total(cats: pl.DataFrame) -> pl.DataFrame:
        return cats.sort("session")

    @dg.asset(io_manager_key=manager)
    def no_table() -> dict:
        return {}

    instance, names = dg.DagsterInstance.ephemeral(), ["../../up", "a"]
    instance.add_dynamic_partitions("sessions", names)
    options = {"instance": instance, "resources": build_definitions(toy.config).resources}
    for name in names:
        dg.materialize([cats], partition_key=name, **options)
    dg.materialize([cats, total], selection="total", **options)
    stored = pl.read_ipc(toy.store / "user_assets/total.arrow")
    assert_frame_equal(stored, pl.DataFrame({"session": names, "cats": [2, 2]}))
    assert len(list((toy.store / "user_assets/cats").iterdir())) == 2
    with pytest.raises(dg.Failure, match="`no_table` returned a dict"):
        dg.materialize([no_table], **options)


@pytest.mark.slow
def test_a_teams_own_asset_follows_the_sensors_runs_by_an_automation_condition(toy, instance, no_report):
    @dg.asset(partitions_def=SESSIONS, automation_condition=dg.AutomationCondition.eager())
    def label_counts(annotations: pl.DataFrame) -> None: ...

    toy.configure("settle_seconds = 0")
    merged = dg.Definitions.merge(build_definitions(toy.config), dg.Definitions(assets=[label_counts]))
    before = dg.evaluate_automation_conditions(merged, instance)
    toy.add_session("a")
    Sensor(toy, instance).settle()
    after = dg.evaluate_automation_conditions(merged, instance, cursor=before.cursor)
    assert (before.total_requested, after.get_requested_partitions(label_counts.key)) == (0, {"a"})
