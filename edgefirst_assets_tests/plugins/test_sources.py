"""A source of predictions is one file and one registration."""

import dagster as dg
import pytest

from edgefirst_assets import plugins
from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.orchestration.driving import Sensor, stale
from edgefirst_assets_tests.plugins.installing import install
from edgefirst_assets_tests.toy import MODEL

pytestmark = pytest.mark.usefixtures("no_report")

MIRROR = '[models.flipped]\nsource = "mirror"\nfrom = "toy"\n'
GUESS = '[models.guess]\nsource = "one_guess"\nfrom = "toy"\n'
BOTH = "one_guess = mirror:OneGuess\n[edgefirst_assets.steps]\ncommonest_class = mirror:CommonestClass"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def forget():
        for remembered in (plugins._installed, plugins.registered):
            remembered.cache_clear()

    def register(registration):
        monkeypatch.setenv(
            "PYTHONPATH", install(tmp_path / "site", "mirror", "sources", registration)["PYTHONPATH"]
        )
        monkeypatch.syspath_prepend(tmp_path / "site")
        forget()

    yield register
    forget()


def test_a_source_that_mirrors_another_models_boxes(toy, installed):
    installed("mirror = mirror:Mirror")
    toy.write_frame("a", "f0", {0: "cat", 5: "dog"})
    toy.write_frame("a", "f1", {})
    toy.write_labels("a", {"f0": {3: "cat", 6: "dog"}, "f1": {}})
    toy.configure(models=MODEL + MIRROR + '[models.back]\nsource = "mirror"\nfrom = "flipped"')
    toy.run_steps()
    assert [toy.metric("box.recall", name) for name in ("toy", "flipped", "back")] == [0, 1, 0]

    before = toy.files()
    toy.configure(models=MODEL + "nms_iou = 0.6\n" + MIRROR)
    toy.run_steps()
    assert before["predictions/flipped/a.arrow"] != toy.files()["predictions/flipped/a.arrow"]


def test_a_source_that_follows_a_project_step(toy, installed):
    installed(BOTH)
    toy.configure(models=MODEL + GUESS)
    for session, scene in {"a": {0: "cat", 1: "cat", 2: "dog"}, "b": dict.fromkeys(range(4), "dog")}.items():
        toy.write_frame(session, "f", scene)
        toy.write_labels(session, {"f": scene})
        assert toy.run_steps()["complete"]
        assert toy.metric("box.recall", "guess") == {"a": 2 / 3, "b": 5 / 7}[session]


@pytest.mark.slow
def test_dagster_shows_the_lineage_and_the_sensor_builds_it(toy, installed):
    installed(BOTH)
    toy.configure("settle_seconds = 0", MODEL + GUESS)
    toy.add_session("a")
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        sensor = Sensor(toy, instance)
        assert (sensor.settle(), stale(toy, instance)) == (["validate_sessions"], set())
    parents = sensor.definitions.resolve_asset_graph().get(dg.AssetKey("predictions_guess")).parent_keys
    assert {"predictions_toy", "commonest_class"} <= {each.path[-1] for each in parents}
    assert toy.metric("box.recall", "guess") == 0.5


@pytest.mark.parametrize(
    ("models", "said"),
    [
        (MIRROR, "`models.flipped.from` is `toy`, which is not under"),
        (MIRROR.replace('"toy"', '"flipped"'), "forms a cycle: flipped to flipped"),
        (MODEL + MIRROR, "is `mirror`, which no plugin provides"),
        (MODEL + '[models.x]\nfrom = "toy"', "or a plugin's `source`"),
        (MODEL + "options = { a = 1 }", "Name it in `source`"),
    ],
)
def test_mistakes_in_the_config(toy, models, said):
    toy.configure(models=models)
    with pytest.raises(ConfigError, match=said):
        toy.project().model("flipped")
