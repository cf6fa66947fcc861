import shutil
import time

import dagster as dg
import pytest

from edgefirst_assets.orchestration import sensor as automation
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets.pipeline.due import reload_advice
from edgefirst_assets.pipeline.steps import lmdb_cache_builder as caching
from edgefirst_assets_tests.orchestration.driving import Sensor
from edgefirst_assets_tests.toy import MODEL, write_detector

RUN = "validate_sessions"


@pytest.fixture
def sensor(toy, no_report):
    toy.configure("settle_seconds = 0")
    toy.add_session("a")
    toy.run_steps()
    return Sensor(toy)


def test_each_kind_of_change_runs_its_sessions_and_then_one_roll_up(toy, sensor):
    changes = [
        (lambda: [toy.add_session(name) for name in "bc"], "b c"),
        (lambda: toy.write_labels("b", {"f000": {}, "f001": {}}), "b"),
        (lambda: write_detector(toy.folder / "toy.onnx", channels=(0, 2)), "a b c"),
        (lambda: (toy.sessions / "a/session.toml").write_text('site = "north"'), None),
        (lambda: toy.labels("a").write_text("{"), "a"),
        (lambda: shutil.rmtree(toy.sessions / "b"), None),
        (lambda: toy.add_session("a"), "a"),
        (lambda: (toy.store / "validation_metrics/report.html").unlink(), None),
    ]
    for change, sessions in changes:
        assert sensor.tick().startswith("Nothing to do")
        change()
        if sessions:
            assert sensor.tick() == sessions
            assert all(run.tags["edgefirst_assets/automated"] == "sensor" for run in sensor.execute())
        assert sensor.tick() == RUN
        toy.run_steps(wait_to_settle=True)


def test_a_known_session_that_is_changing_again_is_no_reason_to_run(toy, sensor):
    toy.configure("settle_seconds = 1000")
    toy.write_labels("a", {"f000": {}, "f001": {}})
    assert sensor.tick().startswith("Nothing to do. Session a is arriving")


def test_steady_arrivals_do_not_put_the_verdict_off_for_ever(toy, sensor):
    ticks = [toy.add_session(name) and sensor.tick() for name in "bcdef"]
    assert ticks == ["b", "c", "d", RUN, "f"]


def test_a_cursor_of_an_earlier_release_is_started_afresh(toy, sensor):
    sensor.cursor = '["0123abcd", 2]'
    toy.add_session("b")
    assert sensor.tick() == "b"


def test_an_arriving_session_neither_starts_a_run_nor_holds_one_back(toy, sensor):
    toy.add_session("b")
    toy.configure("settle_seconds = 600")
    assert "b is arriving" in sensor.tick()
    write_detector(toy.folder / "toy.onnx", channels=(0, 2))
    assert sensor.tick() == "a"


def test_fruitless_runs_are_bounded_until_something_changes(toy, sensor):
    toy.add_session("b")
    assert [sensor.tick()[:22] for _ in range(6)] == ["b", RUN, RUN, RUN, *["3 runs changed nothing"] * 2]
    toy.add_session("c")
    assert [sensor.tick(), sensor.tick()] == ["c", RUN]


def test_a_run_under_way_holds_the_sensor_back_but_a_killed_one_does_not(toy, sensor, monkeypatch):
    toy.add_session("b")
    job = sensor.definitions.resolve_job_def("validate_sessions")
    sensor.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert sensor.tick() == "A run is under way."
    later = time.time() + 600
    monkeypatch.setattr(time, "time", lambda: later)
    assert sensor.tick() == "b"


def test_a_run_started_by_hand_holds_the_sensor_back_however_long_it_lasts(toy, sensor, monkeypatch):
    def tick_much_later(*arguments):
        with monkeypatch.context() as patch:
            later = time.time() + 600
            patch.setattr(time, "time", lambda: later)
            ticks.append(sensor.tick())
        return build(*arguments)

    toy.add_session("b")
    ticks, build = [], caching.build_cache
    monkeypatch.setattr(caching, "build_cache", tick_much_later)
    sensor.instance.add_dynamic_partitions("sessions", ["b"])
    by_hand = sensor.definitions.resolve_implicit_global_asset_job_def()
    keys = [dg.AssetKey(name) for name in ("annotations", "lmdb_cache_letterbox_64x64")]
    by_hand.execute_in_process(instance=sensor.instance, partition_key="b", asset_selection=keys)
    assert (ticks, sensor.tick()) == (["A run is under way."], "b")


def test_hashing_yields_before_the_tick_ends(toy, sensor, monkeypatch):
    toy.add_session("b", frames=200)
    monkeypatch.setattr(automation, "_HASHING_SECONDS", -1)
    assert sensor.tick() == "Still hashing changed files."


def test_a_changed_graph_asks_for_a_reload(toy, sensor):
    toy.configure("settle_seconds = 0", MODEL + MODEL.replace("models.toy", "models.twin"))
    assert sensor.tick() == RUN  # the loaded session job lacks the new model
    toy.run_steps()
    assert (
        "predictions_twin, session_metrics_twin, session_profile. Reload the code location" in sensor.tick()
    )
    assert "Reload the code location" in reload_advice(toy.project())
    assert Sensor(toy).tick() == "Nothing to do."
    assert reload_advice(toy.project()) is None


def test_an_emptied_sessions_folder_fails_the_tick(toy, sensor):
    shutil.rmtree(toy.sessions / "a")
    with pytest.raises(dg.Failure, match="check that it is mounted"):
        sensor.tick()


def test_the_schedule_follows_the_config_and_both_are_on_by_default(toy):
    toy.configure('schedule = "15 4 * * 1"')
    definitions = build_definitions(toy.config)
    schedule = definitions.resolve_schedule_def("catch_up_schedule")
    assert (schedule.cron_schedule, schedule.default_status) == (
        "15 4 * * 1",
        dg.DefaultScheduleStatus.RUNNING,
    )
    assert definitions.resolve_sensor_def("capture_sensor").default_status == dg.DefaultSensorStatus.RUNNING
    context = dg.build_schedule_context(repository_def=definitions.get_repository_def())
    (request,) = schedule.evaluate_tick(context).run_requests
    assert request.tags["edgefirst_assets/automated"] == "schedule"
