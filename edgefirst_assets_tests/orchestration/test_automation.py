import shutil
import time

import dagster as dg
import pytest

from edgefirst_assets.orchestration import automation
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets.pipeline.planning.reload_advice import reload_advice
from edgefirst_assets_tests.toy import MODEL, write_detector

RUN = "run"


class Sensor:
    def __init__(self, toy):
        self.definitions = build_definitions(toy.config)
        self.instance, self.cursor = dg.DagsterInstance.ephemeral(), None

    def tick(self):
        """RUN, or the reason for not running."""
        options = {"resources": self.definitions.resources, "definitions": self.definitions}
        with dg.build_sensor_context(self.instance, self.cursor, **options) as context:
            result = self.definitions.resolve_sensor_def("capture_sensor").evaluate_tick(context)
        self.cursor = result.cursor
        return RUN if result.run_requests else result.skip_message


@pytest.fixture
def sensor(toy, no_report):
    toy.configure("settle_seconds = 0")
    toy.add_session("a")
    toy.run_steps()
    return Sensor(toy)


def test_each_kind_of_change_is_run_once(toy, sensor):
    changes = [
        lambda: toy.add_session("b"),
        lambda: toy.write_labels("b", {"f000": {}, "f001": {}}),
        lambda: write_detector(toy.folder / "toy.onnx", channels=(0, 2)),
        lambda: (toy.sessions / "a/session.toml").write_text('site = "north"'),
        lambda: toy.labels("a").write_text("{"),
        lambda: shutil.rmtree(toy.sessions / "b"),
        lambda: toy.add_session("a"),
        lambda: (toy.store / "validation_metrics/report.html").unlink(),
    ]
    for change in changes:
        assert sensor.tick().startswith("Nothing to do")
        change()
        assert sensor.tick() == RUN
        toy.run_steps(wait_to_settle=True)


def test_an_arriving_session_neither_starts_a_run_nor_holds_one_back(toy, sensor):
    toy.add_session("b")
    toy.configure("settle_seconds = 600")
    assert "b is arriving" in sensor.tick()
    write_detector(toy.folder / "toy.onnx", channels=(0, 2))
    assert sensor.tick() == RUN


def test_fruitless_runs_are_bounded_until_something_changes(toy, sensor):
    toy.add_session("b")
    assert [sensor.tick() == RUN for _ in range(5)] == [True, True, True, False, False]
    toy.add_session("c")
    assert sensor.tick() == RUN


def test_a_run_under_way_holds_the_sensor_back_but_a_killed_one_does_not(toy, sensor, monkeypatch):
    toy.add_session("b")
    job = sensor.definitions.resolve_job_def("validate_sessions")
    sensor.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert sensor.tick() == "A run is under way."
    later = time.time() + 600
    monkeypatch.setattr(time, "time", lambda: later)
    with toy.project().store.named_lock("automation"):
        assert sensor.tick() == "A run is under way."
    assert sensor.tick() == RUN


def test_hashing_yields_before_the_tick_ends(toy, sensor, monkeypatch):
    toy.add_session("b", frames=200)
    monkeypatch.setattr(automation, "_HASHING_SECONDS", -1)
    assert sensor.tick() == "Still hashing changed files."


def test_a_changed_graph_asks_for_a_reload(toy, sensor):
    toy.configure("settle_seconds = 0", MODEL + MODEL.replace("models.toy", "models.twin"))
    toy.run_steps()
    assert "predictions_twin, session_metrics_twin. Reload the code location" in sensor.tick()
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
