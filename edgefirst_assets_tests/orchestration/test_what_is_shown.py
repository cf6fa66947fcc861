"""What Dagster shows as fresh, stale, passed or failed is so."""

import shutil

import dagster as dg
import pytest

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.orchestration import checks
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets.orchestration.names import PARENT_TAG
from edgefirst_assets_tests.orchestration.driving import (
    Sensor,
    execute,
    latest_checks,
    latest_metadata,
    red,
    stale,
)
from edgefirst_assets_tests.toy import MODEL

OF_A_SESSION = ("annotations", "lmdb_cache_letterbox_64x64", "predictions_toy", "session_metrics_toy")
POOLED = {("synced_sessions", None), ("validation_metrics", None)}
GATE = '[gate]\ncandidate = "toy"\nrules = [{ metric = "box.recall", min = 0.5 }]'


@pytest.fixture
def sensor(toy, instance, no_report):
    """After it has brought two sessions up to date."""
    toy.configure("settle_seconds = 0\nmax_excluded = 0.5")
    toy.add_session("a")
    toy.add_session("b")
    sensor = Sensor(toy, instance)
    assert sensor.settle() == ["a b", "validate_sessions"]
    return sensor


def materialize(toy, instance, session, *assets):
    keys = list(map(dg.AssetKey, assets)) or None
    return execute(toy, instance, "process_session", partition_key=session, asset_selection=keys)


@pytest.mark.slow
def test_an_edit_is_stale_from_annotations_on_and_a_needless_run_is_not(toy, instance, sensor):
    of_a_session = (*OF_A_SESSION, "session_profile")
    pooled = POOLED | {("drift", None), ("label_suspects", None)}
    assert stale(toy, instance) == set()
    assert materialize(toy, instance, "a", "annotations").success
    assert stale(toy, instance) == set()

    toy.write_labels("a", {"f000": {0: "cat"}, "f001": {}})
    assert sensor.tick() == "a"
    assert stale(toy, instance) == {(asset, "a") for asset in of_a_session} | pooled
    sensor.execute()
    assert stale(toy, instance) == pooled
    assert (sensor.settle(), stale(toy, instance)) == (["validate_sessions"], set())

    # Without the sensor, the Observe button sees an edit, and so does a run.
    toy.write_labels("b", {"f000": {0: "cat"}, "f001": {}})
    observing = dg.define_asset_job("observing", dg.AssetSelection.assets("raw_sessions"))
    merged = dg.Definitions.merge(build_definitions(toy.config), dg.Definitions(jobs=[observing]))
    merged.resolve_job_def("observing").execute_in_process(instance=instance, partition_key="b")
    assert stale(toy, instance) == {(asset, "b") for asset in of_a_session} | pooled
    toy.write_labels("a", {"f000": {}, "f001": {}})
    assert materialize(toy, instance, "a", "annotations").success
    assert {asset for asset, session in stale(toy, instance) if session == "a"} == set(of_a_session[1:])
    assert execute(toy, instance).success
    assert stale(toy, instance) == set()


@pytest.mark.slow
def test_no_figure_outlives_its_threshold_or_a_run_on_another_instance(toy, instance, sensor):
    def recalls():
        of_session = latest_metadata(instance, "session_metrics_toy", "a")["box.recall"]
        return of_session, latest_metadata(instance, "validation_metrics")["toy box.recall"]

    assert recalls() == (1, 1)
    toy.write_labels("a", {"f000": {0: "cat", 3: "cat"}, "f001": {}})
    toy.run_steps()
    result = execute(toy, instance)
    assert (recalls(), stale(toy, instance)) == ((1 / 2, round(5 / 6, 4)), set())
    assert result.asset_materializations_for_node("synced_sessions")[0].metadata["sessions_run"].value == 0

    toy.configure("settle_seconds = 0\nmax_excluded = 0.5", MODEL + "threshold = 0.95")
    assert (sensor.settle(), recalls(), stale(toy, instance)) == (["a b", "validate_sessions"], (0, 0), set())


@pytest.mark.slow
def test_the_checks_fail_until_every_session_is_mended(toy, instance, sensor):
    frame = toy.sessions / "a/f001.png"
    whole = frame.read_bytes()
    frame.write_bytes(b"")
    materialize(toy, instance, "a")
    evaluations = materialize(toy, instance, "b").get_asset_check_evaluations()
    (check,) = (each for each in evaluations if each.check_name == "usable_frames")
    assert (latest_checks(instance), check.metadata["session_passed"].value) == (
        ["FAILED", "SUCCEEDED"],
        True,
    )
    assert check.description.startswith("a: ") and "f001.png" in check.description

    frame.write_bytes(whole)
    materialize(toy, instance, "a")
    assert latest_checks(instance) == ["SUCCEEDED"] * 2

    frame.write_bytes(b"")
    materialize(toy, instance, "a")
    shutil.rmtree(toy.sessions / "a")
    assert (sensor.settle(), latest_checks(instance)) == (["validate_sessions"], ["SUCCEEDED"] * 2)


def test_the_runs_of_one_parent_look_at_the_other_sessions_findings_once(toy, instance, monkeypatch):
    toy.configure("max_excluded = 0.5")
    toy.add_session("a")
    toy.add_session("b")
    (toy.sessions / "a/f001.png").write_bytes(b"")
    looked_at, faults = [], checks._faults
    monkeypatch.setattr(checks, "_faults", lambda step: looked_at.append(step.session) or faults(step))
    instance.add_dynamic_partitions("sessions", ["a", "b"])
    for session, shown in (("b", "SUCCEEDED"), ("a", "FAILED"), ("b", "FAILED")):
        execute(toy, instance, "process_session", partition_key=session, tags={PARENT_TAG: str(toy.folder)})
        assert latest_checks(instance) == [shown, "SUCCEEDED"]
    assert looked_at == ["a", "b", "a", "b"]


@pytest.mark.slow
def test_a_fault_that_no_run_has_met_turns_its_partitions_red_until_it_is_mended(toy, instance, sensor):
    settings = toy.sessions / "a/session.toml"
    settings.write_text("site = ")
    execute(toy, instance)
    assert [red(instance, asset) for asset in OF_A_SESSION] == [{"a"}] * 4
    settings.unlink()
    assert sensor.settle() == ["validate_sessions"]
    assert [red(instance, asset) for asset in OF_A_SESSION] == [set()] * 4

    model = toy.folder / "toy.onnx"
    model.write_bytes(model.read_bytes()[:100])
    execute(toy, instance)
    assert [red(instance, asset) for asset in OF_A_SESSION] == [set(), set(), {"a", "b"}, {"a", "b"}]


def test_a_mistake_in_the_config_is_shown_as_the_locations_error(toy):
    toy.configure(models=MODEL + "treshold = 0.5")
    with pytest.raises(ConfigError, match="Did you mean `threshold`"):
        build_definitions(toy.config)


@pytest.mark.parametrize(("gate", "word"), [(GATE, "inconclusive"), ("", "incomplete")])
def test_a_failed_session_has_one_word_everywhere_and_the_verdict_comes_first(toy, no_report, gate, word):
    toy.configure(models=MODEL + gate)
    for name in "abcd":
        toy.add_session(name)
    toy.labels("d").write_text("{")
    toy.run_steps()
    instance = dg.DagsterInstance.ephemeral()
    execute(toy, instance, asset_selection=[dg.AssetKey("validation_metrics")])
    shown = latest_metadata(instance, "validation_metrics")
    first = ["verdict", "headline", "next", "summary"] if gate else ["verdict", "summary"]
    assert (list(shown)[: len(first)], shown["verdict"]) == (first, word)
    assert f" {word.capitalize()}: " in shown["summary"].splitlines()[0]


@pytest.mark.slow
def test_every_column_has_a_description(toy, instance, sensor):
    assert execute(toy, instance).success  # also where nothing was rebuilt
    tables = [(asset, "a") for asset in OF_A_SESSION if "lmdb" not in asset]
    for asset, session in [*tables, *POOLED]:
        key = "columns" if asset == "validation_metrics" else "dagster/column_schema"
        columns = latest_metadata(instance, asset, session)[key].columns
        assert len(columns) > 3
        assert [column.name for column in columns if not column.description] == []
