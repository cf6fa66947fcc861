"""A `max_drop` that passes is checked against the sessions without labels."""

import json
import re
import shlex

import pytest

from edgefirst_assets_tests.gate.rivals import DROP
from edgefirst_assets_tests.toy import cell_box


def add_raw(rivals, name, **options):
    rivals.add(name, **options)
    rivals.labels(name).unlink()


def test_a_loss_in_an_unlabelled_session_holds_back_a_drop_that_it_would_break(rivals):
    add_raw(rivals, "day")
    verdict, reasons = rivals.judged()
    assert (verdict, "falls to 53%, since it also covers 1 without labels" in reasons) == ("ship", True)
    add_raw(rivals, "night", misses=["cat"])
    verdict, reasons = rivals.judged()
    assert verdict == "inconclusive" and "(night), `new` lacks 67% of the detections of `old`" in reasons
    assert "would be about -0.1333" in reasons  # 24 of the 180 objects in all footage
    assert "could be -0.3527" in reasons  # one such session leaves 1.645 times as much in doubt
    for rule, gate in ((DROP.replace("0.1", "0.36"), ""), (DROP, 'scope = "recorded"')):
        rivals.gate(rule, gate=gate)
        assert rivals.verdict() == "ship"


@pytest.mark.parametrize(
    ("where", "verdict"),
    [
        ('label = "cat"', "inconclusive"),
        ('label = "dog"', "ship"),
        ('size = "small"', "inconclusive"),
        ('site = "north"', "ship"),
    ],
)
def test_only_the_rules_slice_counts(rivals, where, verdict):
    for name in "abc":
        rivals.settle(name, 'site = "north"')
    add_raw(rivals, "night", misses=["cat"], settings='site = "south"')
    rivals.gate(f'{{ metric = "box.recall", max_drop = 0.2, where = {{ {where} }} }}')
    assert rivals.verdict() == verdict


def test_classes_that_are_not_scored_do_not_count(rivals):
    add_raw(rivals, "night", misses=["dog"])
    rivals.gate(DROP, top='classes = ["cat"]')
    assert rivals.verdict() == "ship"


@pytest.mark.parametrize(
    ("metric", "limit", "verdict"),
    [
        ("precision", 0.1, "inconclusive"),
        ("false_alarms_per_frame", 0.3, "inconclusive"),
        ("recall", 0.1, "ship"),
    ],
)
def test_detections_that_only_the_candidate_has_count_against_its_precision(rivals, metric, limit, verdict):
    add_raw(rivals, "rain")
    ghost = {"bbox": cell_box(15), "category_id": 0}
    rivals.edit_results("new", lambda rows: rows + [row | ghost for row in rows], sessions=["rain"])
    rivals.gate(f'{{ metric = "box.{metric}", max_drop = {limit} }}')
    assert rivals.verdict() == verdict


def test_the_pick_command_in_the_reason_runs_and_settles_the_rule(rivals, command, monkeypatch):
    add_raw(rivals, "it's night", misses=["cat"])
    _, *arguments = shlex.split(re.search(r"`(edgefirst-assets pick [^`]*)`", rivals.judged()[1])[1])
    monkeypatch.chdir(rivals.folder)
    assert command(*arguments)[0] == 0
    picked = len(list((rivals.folder / "picked").rglob("*.png")))
    rivals.add("picks", frames=picked, misses=["cat"])
    assert (picked, rivals.verdict()) == (12, "block")


def test_labels_that_show_the_baseline_to_be_wrong_there_settle_it_too(rivals):
    def with_ghosts(name):
        rows = json.loads(rivals.results_file("old", name).read_text())
        ghosts = [row | {"bbox": cell_box(15), "category_id": 0} for row in rows]
        rivals.results_file("old", name).write_text(json.dumps(rows + ghosts))

    add_raw(rivals, "rain")
    with_ghosts("rain")
    assert rivals.verdict() == "inconclusive"
    rivals.add("picks")
    with_ghosts("picks")
    assert rivals.verdict() == "ship"
