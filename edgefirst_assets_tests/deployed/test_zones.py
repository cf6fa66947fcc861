"""Ignore zones, and named zones as slices."""

import html
import json

import numpy as np
import pytest
from PIL import Image

import edgefirst_assets as ea
from edgefirst_assets_tests.deployed.walks import recorded
from edgefirst_assets_tests.explorer.conftest import exploring, links
from edgefirst_assets_tests.explorer.test_pages import count
from edgefirst_assets_tests.models.graphs import constant_model
from edgefirst_assets_tests.toy import BLIND, MODEL, write_detector

TOP, BOTTOM = "[[0, 0], [64, 0], [64, 32], [0, 32]]", "[[0, 32], [64, 32], [64, 64], [0, 64]]"
ZONES = f"zones = {{ top = {TOP}, bottom = {BOTTOM} }}"


def add_scene(toy, session="a", settings=""):
    """At the top, two of three animals are found. At the bottom, one is missed and two are false."""
    toy.write_frame(session, "f", {0: "cat", 5: "dog", 12: "cat", 13: "dog"})
    toy.write_labels(session, {"f": {0: "cat", 5: "dog", 2: "cat", 15: "dog"}})
    (toy.sessions / session / "session.toml").write_text(settings)


def figures(metrics):
    return [metrics[name] for name in ("box.recall", "box.precision", "count.bias")]


def test_an_ignore_zone_removes_labels_and_predictions_and_runs_no_inference(toy, no_report):
    add_scene(toy)
    assert figures(toy.run_steps()["models"]["toy"]["metrics"]) == [2 / 4, 2 / 4, 0]
    before = toy.files()
    (toy.sessions / "a/session.toml").write_text(f"ignore_zones = [{BOTTOM}]")
    results = toy.run_steps()
    assert figures(results["models"]["toy"]["metrics"]) == [2 / 3, 1, -1]
    assert "Left out: 1 object in `ignore_zones`." in results["evidence"]["line"]
    assert results["sessions"]["a"]["attributes"] == {}
    assert ea.open_results(toy.folder).profiles()["detections_per_frame"].to_list() == [2]
    rebuilt = {path.split("/")[0] for path, identity in toy.files().items() if before.get(path) != identity}
    assert rebuilt.isdisjoint({"annotations", "lmdb_cache", "predictions"})


def test_zones_are_slices_of_the_sessions_that_have_them(toy, no_report):
    add_scene(toy, "a")
    add_scene(toy, "b", f"zones = {{ Top = {TOP} }}")
    add_scene(toy, "c")
    rules = (
        '{ metric = "box.recall", min = 0.5, where = { zone = "*" } }',
        '{ metric = "count.mae", max = 1, where = { zone = "top", label = "cat" } }',
    )
    toy.configure(models=MODEL + recorded("toy", *rules) + f'[session."a"]\n{ZONES}')
    results = toy.run_steps()
    slices = results["models"]["toy"]["slices"]
    assert (slices["zone=top"]["frames"], figures(slices["zone=top"]["metrics"])) == (2, [2 / 3, 1, -1])
    assert (slices["zone=bottom"]["frames"], figures(slices["zone=bottom"]["metrics"])) == (1, [0, 0, 1])
    assert {rule["slice"]: (rule["outcome"], rule["value"]) for rule in results["gate"]["rules"]} == {
        "zone=bottom": ("fail", 0),
        "zone=top": ("pass", 2 / 3),
        "zone=top, label=cat": ("pass", 1),
    }
    assert results["evidence"]["explained"]["sessions_without_attribute"] == 1
    objects = ea.open_results(toy.folder).objects(zone="bottom")
    assert sorted(objects.select("session", "outcome").rows()) == [("a", "false_alarm")] * 2 + [
        ("a", "missed")
    ]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ('"box.recall", where = { zone = "tpo" }', "no zone `tpo`. Did you mean `top`?"),
        ('"box.recall", where = { zone = ["top", "bottom"] }', "Zones are scored one at a time"),
        ('"flicker.rate", where = { zone = "top" }', "has no value for a zone"),
    ],
)
def test_a_rule_on_a_zone_that_cannot_be_judged_does_not_ship(toy, no_report, rule, said):
    toy.add_session("a", 20)
    (toy.sessions / "a/session.toml").write_text(ZONES)
    toy.configure(models=MODEL + recorded("toy", f"{{ metric = {rule}, min = 0 }}"))
    gate = toy.run_steps()["gate"]
    assert gate["verdict"] == "inconclusive" and said in " ".join(gate["reasons"])


def test_without_shapes_the_same_words_are_attributes(toy, no_report):
    add_scene(toy, settings='zone = "north"\nlines = 3\nzones = ["a", "b"]\ntracker = "gps"')
    toy.configure(
        models=MODEL + recorded("toy", '{ metric = "box.recall", min = 0.5, where = { zone = "north" } }')
    )
    results = toy.run_steps()
    assert results["gate"]["verdict"] == "ship"
    assert results["sessions"]["a"]["attributes"] == {
        "zone": "north",
        "lines": "3",
        "zones": "a, b",
        "tracker": "gps",
    }


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("zones = { door = [[0, 0], [9, 9]] }", "`zones.door`: a polygon needs at least three"),
        ('zones = { door = [[0, 0], [9, "9"], [0, 9]] }', "`zones.door`: a polygon needs"),
        ("zones = { door = [[0, 0], [9, nan], [0, 9]] }", "`zones.door`: a polygon needs"),
        ("zones = { door = [[0, 0], [9, 9], [9, 0], [0, 9]] }", "`zones.door`: the outline crosses itself"),
        (
            "zones = { door = [[0, 0], [5, 5], [9, 9]] }",
            "`zones.door`: the outline crosses itself or has no area",
        ),
        ("zones = { door = [[0, 0], [1, 0], [0.5, 1]] }", "`zones.door`: the points look like fractions"),
        (f"zones = [{TOP}]", "`zones`: each needs a name"),
        (f"zones = {{ a = {TOP}, A = {TOP} }}", "`zones`: two names differ only in case"),
        (
            f"ignore_zones = [{TOP}, [[0, 0], [65, 0], [0, 9]]]",
            "`ignore_zones[1]`: the point [65, 0] lies outside",
        ),
        ("lines = { gate = [[1, 1], [1, 1]] }", "`lines.gate`: a line needs two different"),
        (f"ignore_zone = [{TOP}]", "unknown setting `ignore_zone`. Did you mean `ignore_zones`?"),
        (f"zone = {{ door = {TOP} }}", "unknown setting `zone`. Did you mean `zones`?"),
    ],
)
def test_a_faulty_shape_fails_the_session_and_is_named(toy, no_report, settings, said):
    add_scene(toy, settings=settings)
    session = toy.run_steps()["sessions"]["a"]
    assert session["state"] == "failed" and f"session.toml: {said}" in session["reason"]


def test_a_frozen_set_pins_the_zones(toy, no_report, command):
    add_scene(toy)
    assert command("freeze", "v1", "--config", toy.config)[0] == 0
    (toy.sessions / "a/session.toml").write_text(f"ignore_zones = {BOTTOM}")
    toy.configure('set = "v1"')
    assert "its settings differ" in toy.run_steps()["incomplete"][0]


def test_a_class_map_is_scored_on_the_pixels_of_a_zone(toy, no_report):
    constant_model(toy.folder, [np.ones((64, 64), np.int64)], shape=(1, 3, 64, 64))
    for folder, pixels in {
        "images": np.zeros((64, 64)),
        "masks": np.tri(64, 1, -16) @ np.ones((1, 64)),
    }.items():
        (toy.sessions / "a" / folder).mkdir(parents=True)
        Image.fromarray(pixels.astype(np.uint8)).save(toy.sessions / "a" / folder / "f.png")
    (toy.sessions / "a/session.toml").write_text(
        f"{ZONES}\nignore_zones = [[[0, 0], [64, 0], [64, 8], [0, 8]]]"
    )
    toy.configure(models='[models.toy]\npath = "model.onnx"\nlabels = ["background", "road"]')
    model = toy.run_steps()["models"]["toy"]
    parts = model, model["slices"]["zone=top"], model["slices"]["zone=bottom"]
    assert [each["metrics"]["semantic.pixel_accuracy"] for each in parts] == [48 / 56, 16 / 24, 1]


def test_the_explorer_leads_from_a_zones_rule_to_its_objects_and_draws_the_zones(toy, command):
    write_detector(toy.folder / "blind.onnx", channels=(0, 2))
    name = "<b>&"
    add_scene(toy, settings=f'zones = {{ "{name}" = {TOP} }}\nlines = {{ gate = [[5, 5], [60, 9]] }}')
    rules = (
        f'{{ metric = "{metric}", {limit}, where = {{ zone = "{name}" }} }}'
        for metric, limit in [("box.recall", "max_drop = 0.1"), ("count.bias", "min = -0.5")]
    )
    toy.configure(models=MODEL + BLIND + recorded("blind", *rules) + 'baseline = "toy"')
    assert toy.run_steps()["warnings"] == []
    assert html.escape(name) in (toy.store / "validation_metrics/report.html").read_text()
    assert len(json.loads(command("errors", "--zone", name, "--json", "--config", toy.config)[1])) == 2
    with exploring(toy.config) as client:
        first = dict(links(client.get("/").text))
        assert [count(client, first[text]) for text in ("All its objects", "Missed", "Lost against toy")] == [
            3,
            2,
            1,
        ]
        frame = next(href for _, href in links(client.get(first["Missed"]).text) if href.startswith("/frame"))
        page = client.get(frame).text
    assert 'points="0.0,0.0 64.0,0.0 64.0,32.0 0.0,32.0"' in page and 'points="5.0,5.0 60.0,9.0"' in page
    assert name not in page
