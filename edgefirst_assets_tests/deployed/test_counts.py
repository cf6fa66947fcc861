"""Counts of the objects on a frame, and of the tracks that cross a line."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

import edgefirst_assets as ea
from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.deployed.test_tracker import TRACKED, tracked_directly
from edgefirst_assets_tests.deployed.walks import IMPORTED, add_video, add_walks, along, recorded
from edgefirst_assets_tests.explorer.conftest import exploring, links
from edgefirst_assets_tests.explorer.test_pages import count
from edgefirst_assets_tests.toy import MODEL

GATE = "lines = { gate = [[100, 10], [100, 60]] }"


def test_counts_are_of_all_classes_together_at_the_threshold(toy, no_report):
    frames = {  # what is there, and what is labelled
        "swapped": ({0: "cat"}, {9: "dog"}),
        "over": ({0: "cat", 1: "cat", 2: "dog"}, {0: "cat"}),
        "under": ({}, {3: "cat"}),
        "empty": ({}, {}),
    }
    for name, (scene, _) in frames.items():
        toy.write_frame("a", name, scene)
    toy.write_labels("a", {name: labels for name, (_, labels) in frames.items()})
    model = toy.run_steps()["models"]["toy"]
    parts = model, model["slices"]["label=cat"], model["slices"]["label=dog"]
    errors = [(each["metrics"]["count.mae"], each["metrics"]["count.bias"]) for each in parts]
    assert errors == [(3 / 4, 1 / 4), (3 / 4, 1 / 4), (2 / 4, 0)]
    toy.configure(models=MODEL + "threshold = 0.99")
    toy.run_steps()
    assert (toy.metric("count.mae"), toy.metric("count.bias")) == (3 / 4, -3 / 4)


def test_a_negative_bias_has_an_interval_on_both_sides_and_no_max_drop(toy):
    for number in range(8):
        scenes = toy.add_session(f"s{number}", frames=6)
        toy.write_labels(
            f"s{number}",
            {
                name: scene | ({7: "dog"} if index <= number % 3 else {})
                for index, (name, scene) in enumerate(scenes.items())
            },
        )
    limits = '{ metric = "count.bias", min = -2, max = 2 }, { metric = "count.mae", max = 0.33 }'
    rules = f'[gate]\ncandidate = "toy"\nrules = [{limits}]'
    toy.configure(models=MODEL + rules)
    results = toy.run_steps()
    bias, mae = results["gate"]["rules"]
    assert (bias["outcome"], mae["outcome"], results["warnings"]) == ("pass", "inconclusive", [])
    assert bias["low"] < bias["value"] == -15 / 48 < bias["high"] and mae["low"] < 15 / 48 < mae["high"]
    toy.configure(models=MODEL + IMPORTED + rules.replace("min = -2", "max_drop = 1") + '\nbaseline = "m"')
    with pytest.raises(ConfigError, match="neither better nor worse"):
        toy.project()


def test_what_crosses_a_line(toy, no_report):
    walks = {
        1: along(20, 90, 110),
        2: along(45, 110, 100, 100, 90),  # it rests on the line
        3: along(80, 90, 110),  # it passes the line's end
        4: along(20, None, None, 90, 100, 90),  # it turns back on the line
        5: along(45, None, None, None, None, 80, None, 120, 80),  # it crosses unseen, and returns
    }
    add_walks(toy, "a", walks, walks, GATE)
    toy.configure(models=IMPORTED)
    toy.run_steps()
    assert toy.metric("count.crossing_error", "m") == 0
    rows = ea.open_results(toy.folder).objects(task="crossing")
    assert rows.select("frame", "track", "direction").rows() == [
        (2, "1", "right_to_left"),
        (4, "2", "left_to_right"),
        (7, "5", "right_to_left"),
        (8, "5", "left_to_right"),
    ]


def test_errors_cancel_neither_between_directions_nor_between_sessions(toy):
    east, west = along(20, 90, 110), along(45, 110, 90)
    add_walks(toy, "a", {1: east, 2: along(45, 90, 110)}, {1: east, 2: west}, GATE)
    add_walks(toy, "b", {1: east}, {1: east, 2: along(45, 90, 110)}, GATE)
    add_walks(toy, "no_line", {1: east}, {1: west})
    toy.configure(models=IMPORTED + recorded("m", '{ metric = "count.crossing_error", max = 0.5 }'))
    results = toy.run_steps()
    assert (results["gate"]["verdict"], toy.metric("count.crossing_error", "m")) == ("block", 3 / 3)
    assert results["models"]["m"]["slices"]["session=a"]["metrics"]["count.crossing_error"] == 2 / 2
    assert not any("report" in each for each in results["warnings"])
    with exploring(toy.config) as client:
        first = dict(links(client.get("/").text))
        assert (count(client, first["Missed"]), count(client, first["False positives"])) == (1, 2)
        assert client.get("/?task=crossing").status_code == 200


def test_a_rule_on_crossings_says_what_it_needs(toy, no_report):
    add_walks(toy, "a", {1: along(20, 90, 110)}, {1: along(20, 90, 110)})
    toy.configure(models=IMPORTED + recorded("m", '{ metric = "count.crossing_error", max = 0.5 }'))
    gate = toy.run_steps()["gate"]
    assert gate["verdict"] == "inconclusive" and "`lines`" in gate["reasons"][0]


def is_inside(point, polygon):
    (x, y), inside = point, False
    for (x0, y0), (x1, y1) in zip(polygon, [*polygon[1:], polygon[0]], strict=True):
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            inside = not inside
    return inside


def crossings(rows, lines):
    """Solve for the point where each step of each track meets each line."""
    paths, counts = defaultdict(list), Counter()
    for _, track, centre in sorted(rows):
        paths[track].append(np.array(centre))
    for name, (start, end) in lines.items():
        for path in paths.values():
            for here, there in pairwise(path):
                matrix = np.column_stack([there - here, np.subtract(start, end)])
                if np.linalg.det(matrix) and all(
                    0 < each < 1 for each in np.linalg.solve(matrix, start - here)
                ):
                    counts[name, np.linalg.det(matrix) > 0] += 1
    return counts


@pytest.mark.slow
def test_pets_equals_a_plain_reimplementation(toy, shared, no_report):
    name, plaza = "PETS09-S2L1", [[200.3, 150.3], [700.3, 180.3], [650.3, 420.3], [150.3, 350.3]]
    road, lines = (
        [[600.3, 0], [768, 0], [768, 260.3]],
        {"a": [[400.3, 100], [380.3, 500]], "b": [[100, 290.3], [700, 310.3]]},
    )
    add_video(toy, shared, name)
    # Every label counts, so that no matching is needed to know which detections do.
    truth = np.loadtxt(shared / "data/video" / name / "gt/gt.txt", delimiter=",")
    truth = truth[truth[:, 6] == 1]
    (toy.sessions / name / "gt").unlink()
    (toy.sessions / name / "gt").mkdir()
    np.savetxt(toy.sessions / name / "gt/gt.txt", truth, "%.10g", ",")
    settings = [f"zones.plaza = {plaza}", f"ignore_zones = [{road}]"]
    settings += [f"lines.{key} = {points}" for key, points in lines.items()]
    (toy.sessions / name / "session.toml").write_text("\n".join(settings))
    toy.configure(models=IMPORTED + "threshold = 0.1\n" + TRACKED)
    model = toy.run_steps()["models"]["tracked"]
    for part, zone in ((model, None), (model["slices"]["zone=plaza"], plaza)):
        true, predicted = (
            [
                (frame, track, centre)
                for frame, track, x, y, width, height in rows[:, :6].tolist()
                if not is_inside(centre := (x + width / 2, y + height / 2), road)
                if zone is None or is_inside(centre, zone)
            ]
            for rows in (truth, tracked_directly(shared, name))
        )
        errors = np.subtract(
            *(np.bincount([int(row[0]) for row in each], minlength=796)[1:] for each in (predicted, true))
        )
        ours, theirs = crossings(predicted, lines), crossings(true, lines)
        wrong = sum(abs(ours[key] - theirs[key]) for key in ours | theirs)
        assert theirs.total() > 20 and wrong > 0
        expected = {
            "count.mae": np.abs(errors).mean(),
            "count.bias": errors.mean(),
            "count.crossing_error": wrong / theirs.total(),
        }
        assert {key: part["metrics"][key] for key in expected} == pytest.approx(expected)
