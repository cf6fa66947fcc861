import json
from pathlib import Path

import polars as pl
import pytest

from edgefirst_assets import evaluate, open_results
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.pipeline.steps import label_suspects_builder as building
from edgefirst_assets_tests.toy import cell_box


def plant(rows):
    """One mistake on each of the first four frames, whose first object is a cat."""
    rows[3]["category_id"] = 1
    rows[6]["bbox"] = [39, 0, 16, 16]
    rows.append(rows[9] | {"id": 999, "bbox": cell_box(15)})
    del rows[0]


@pytest.fixture
def planted(footage):
    for name in "abc":
        footage.add(name)
    footage.edit_labels("b", plant)
    footage.run_steps()
    return footage


def test_each_kind_is_found_once_and_nothing_else(planted):
    before = planted.labels("b").read_bytes()
    suspects = open_results(planted.folder).suspects(all=True)
    assert suspects["score"].is_sorted(descending=True)
    assert suspects.sort("name").select(
        "session", "name", "kind", "label", "suggested", "box", "suggested_box"
    ).rows() == [
        ("b", "f0", "missing", None, "cat", cell_box(0), cell_box(0)),
        ("b", "f1", "wrong_class", "dog", "cat", cell_box(1), cell_box(1)),
        ("b", "f2", "bad_box", "cat", "cat", [39, 0, 16, 16], cell_box(2)),
        ("b", "f3", "spurious", "cat", None, cell_box(15), None),
    ]
    assert planted.labels("b").read_bytes() == before


def test_what_two_models_see_outranks_what_one_does(footage):
    footage.add("a", misses=["dog"])
    footage.edit_labels("a", lambda rows: [rows.pop(2), rows.pop(0)])
    footage.run_steps()
    suspects = open_results(footage.folder).suspects(all=True)
    assert suspects.select("suggested", "score").rows() == [("cat", 0.85), ("dog", 0.45)]


def test_a_crowd_and_a_class_that_nobody_labels_raise_no_suspect(footage):
    footage.add("a")
    footage.edit_labels("a", lambda rows: rows[0].update(iscrowd=1, bbox=[0, 0, 64, 16]))
    footage.edit_labels("a", lambda rows: rows.pop(2))
    footage.gate(top='classes = ["cat"]')
    footage.run_steps()
    assert open_results(footage.folder).suspects(all=True).is_empty()


def test_a_class_that_no_model_has_is_not_doubted(footage):
    scenes = footage.add("a")
    footage.write_labels("a", scenes | {"f0": {0: "lynx", 4: "cat", 8: "dog", 15: "lynx"}})
    footage.gate()
    footage.run_steps()
    assert open_results(footage.folder).suspects(all=True).is_empty()


def test_no_labels_no_results_and_percentages(footage):
    for name in "abc":
        footage.add(name)
    footage.edit_labels("a", list.clear)
    for model in ("new", "old"):
        footage.edit_results(model, lambda rows: [], ["b"])
        footage.edit_results(model, lambda rows: [row | {"score": 90} for row in rows], ["a"])
    footage.run_steps()
    suspects = open_results(footage.folder).suspects(all=True)
    assert suspects.group_by("session", "kind").len().rows() == [("a", "missing", 36)]
    assert suspects["score"].max() <= 1


def test_only_a_changed_session_is_looked_at_again_and_the_list_is_that_from_scratch(planted, monkeypatch):
    first, seen, find = open_results(planted.folder).id, [], building.find_suspects
    monkeypatch.setattr(
        building, "find_suspects", lambda names, *rest: seen.extend(names) or find(names, *rest)
    )
    planted.edit_labels("a", plant)
    planted.run_steps()
    kept = open_results(planted.folder).suspects(all=True)
    assert (seen, len(kept)) == (["a"], 8)
    (planted.store / "outputs/label_suspects.arrow").unlink()
    planted.run_steps()
    assert open_results(planted.folder).suspects(all=True).equals(kept)
    with pytest.raises(StoreError, match="only the latest"):
        open_results(planted.folder, run=first).suspects(all=True)


@pytest.mark.slow
def test_the_command_filters_and_writes_csv(planted):
    assert planted.cli("suspects", "--all", "--csv", "out.csv").returncode == 0
    assert pl.read_csv(planted.folder / "out.csv").filter(kind="bad_box")[
        "left", "suggested_left"
    ].rows() == [(39, 32)]
    assert [
        row["name"] for row in json.loads(planted.cli("suspects", "--kind", "missing", "--json").stdout)
    ] == ["f0"]
    with pytest.raises(ConfigError, match="Did you mean `missing`"):
        open_results(planted.folder).suspects(kind="mising")


def test_without_a_project(planted):
    results = evaluate(planted.labels("b"), planted.results_file("old", "b"))
    assert sorted(results.suspects(all=True)["kind"]) == ["bad_box", "missing", "spurious", "wrong_class"]


def test_a_frame_s_class():
    truth = pl.DataFrame({"file": ["a.png", "b.png"], "label": ["cat", "cat"], "width": 8, "height": 8})
    guesses = [("a", "cat", 0.9), ("a", "dog", 0.1), ("b", "dog", 0.9), ("b", "cat", 0.1)]
    results = evaluate(
        truth, pl.DataFrame(guesses, ["name", "label", "score"], orient="row"), classes=["cat", "dog"]
    )
    assert results.suspects(all=True).select("name", "kind", "label", "suggested", "box").rows() == [
        ("b", "wrong_class", "cat", "dog", None)
    ]


@pytest.mark.slow
def test_mistakes_planted_in_real_labels_come_first(shared, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import label_mistakes as benchmark

    document, mistakes = benchmark.planted(0, {"missing": 15, "wrong_class": 15}, 96**2)
    found = benchmark.caught(mistakes, benchmark.ours(tmp_path, document, benchmark.DETECTORS))
    assert found.total() > 17  # a plain consensus of the two detectors finds up to 17
