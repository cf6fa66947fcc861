"""What a verdict claims, and what it tells the user to do."""

import json
import re

import pytest

import edgefirst_assets as ea
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets_tests.gate.rivals import DROP, Rivals
from edgefirst_assets_tests.metrics.builders import A, B, found, run, session, truth
from edgefirst_assets_tests.metrics.test_gate import compare, judge, model
from edgefirst_assets_tests.toy import MODEL, cell_box, write_detector

RECORDED = 'scope = "recorded"'
UNEVEN = [9, 8, 9, 7, 9, 8, 8, 9]


def floor(folder, hits, least, **settings):
    models = [model(folder, name, hits) for name in ("new", "old")]
    return judge(*models, {"metric": "box.recall", "min": least}, **settings)


@pytest.mark.parametrize(
    ("hits", "words"),
    [
        ([1], "too little data for an interval, so this could be chance"),
        ([7, 9, 7], "crosses the limit, so this could be chance"),
        ([1, 2, 1, 1, 2, 1], "unlikely to be chance"),
    ],
)
def test_a_broken_limit_blocks_and_says_whether_that_could_be_chance(tmp_path, hits, words):
    gate = floor(tmp_path, hits, 0.8)
    assert (gate.verdict, words in gate.reasons[0]) == ("block", True)


@pytest.mark.slow
def test_a_dead_model_exits_1_on_one_session(tmp_path):
    rivals = Rivals(tmp_path / "project", sessions="a")
    rivals.edit_results("new", lambda rows: [row | {"bbox": [60, 60, 3, 3]} for row in rows])
    rivals.gate('{ metric = "box.ap", max_drop = 0.01 }')
    finished = rivals.cli("run")
    assert finished.returncode == 1 and "BLOCK: new must not ship" in finished.stdout
    assert "`edgefirst-assets diagnose new old`" in finished.stdout


def test_the_limit_that_the_data_supports_does_pass(tmp_path):
    gate = floor(tmp_path, UNEVEN, 0.8)
    least = gate.rules[0].supported["min"]
    assert (gate.verdict, f"supports `min = {least}`" in gate.reasons[0]) == ("inconclusive", True)
    assert RECORDED in gate.reasons[-1]
    assert [floor(tmp_path, UNEVEN, each).verdict for each in (least, least + 0.002)] == [
        "ship",
        "inconclusive",
    ]
    drop = compare(tmp_path, UNEVEN, [8] * 8, 0.01).rules[0].supported["max_drop"]
    verdicts = [compare(tmp_path, UNEVEN, [8] * 8, each).verdict for each in (drop, drop - 0.002)]
    assert verdicts == ["ship", "inconclusive"]


def test_the_forecast_comes_true_with_sessions_like_these(tmp_path):
    gate = floor(tmp_path, UNEVEN, 0.7)
    more = gate.rules[0].more_needed
    assert f"to {more} more sessions" in gate.reasons[0]
    assert floor(tmp_path, (UNEVEN * more)[: len(UNEVEN) + more], 0.7).verdict == "ship"


def test_three_sessions_get_bounds_that_the_metric_can_reach_and_no_forecast(tmp_path):
    (rule,) = compare(tmp_path, [5, 3, 5], [3, 5, 4], 0.01).rules
    assert (rule.comparison.low, rule.comparison.high) == pytest.approx((-0.4, 0.6))
    assert (rule.more_needed, rule.supported, "cannot tell how many" in rule.reason) == (None, {}, True)


def test_the_reach_of_a_weak_baseline_never_makes_a_rule_pass(tmp_path):
    assert compare(tmp_path, [5, 3, 5], [3, 5, 4], 0.45).verdict == "inconclusive"


def test_where_frames_are_the_units_it_asks_for_frames(tmp_path):
    hits = [[found("car", A, 0.9 if index % 11 else 0.01)] for index in range(60)]
    photos = ScoredModel("new", 0.25, ("car",), [session(tmp_path, [[truth("car", A)]] * 60, hits)])
    gate = {"candidate": "new", "independent_frames": True, "rules": [{"metric": "box.recall", "min": 0.75}]}
    reason = run([photos], gate).gate.reasons[0]
    assert re.search(r"About \d+ to \d+ more frames", reason) and "session" not in reason


def test_a_ship_says_how_rare_a_condition_it_could_have_missed(tmp_path):
    gate = floor(tmp_path, UNEVEN, 0.3)
    assert (gate.verdict, gate.unseen_share) == ("ship", pytest.approx(1 - 0.05 ** (1 / 8)))
    assert "under 31% of sessions may be missing from the 8 sessions" in gate.reasons[-1]


def test_each_further_candidate_widens_the_interval(tmp_path):
    models = [model(tmp_path, name, UNEVEN) for name in "abcd"]
    rule = {"metric": "box.recall", "min": 0.5}
    lows = [
        run(models, {"candidate": list(names), "rules": [rule]}).gate.rules[0].low
        for names in ("a", "ab", "abcd")
    ]
    assert lows[0] > lows[1] > lows[2]


def test_a_frozen_set_is_one_look_unless_the_config_says_otherwise(rivals):
    assert rivals.run_steps()["gate"]["sequential"] is True
    for settings, expected in (("", False), ("sequential = true", True)):
        rivals.gate(DROP, top='set = "release"', gate=settings)
        assert rivals.project().config.gate.sequential is expected


@pytest.mark.parametrize("metric", ["box.precision", "box.f1"])
def test_a_wildcard_judges_a_session_with_nothing_but_false_positives(tmp_path, metric):
    sessions = [
        session(tmp_path, [[truth("car", A)]] * 500, [[found("car", A)]] * 500, name) for name in "abc"
    ]
    rule = {"metric": metric, "min": 0.9, "with_interval": False, "where": {"session": "*"}}
    for false_positives, verdict in ((0, "ship"), (200, "block")):
        empty = session(tmp_path, [[]], [[found("car", B)] * false_positives], "empty")
        scored = ScoredModel("new", 0.25, ("car",), [*sessions, empty])
        assert run([scored], {"candidate": "new", "rules": [rule]}).gate.verdict == verdict


def test_a_rule_on_single_sessions_names_the_setting_that_it_takes(rivals):
    rivals.gate('{ metric = "box.recall", min = 0.5, where = { session = "*" } }')
    verdict, reasons = rivals.judged()
    assert (verdict, "with_interval = false" in reasons) == ("inconclusive", True)


def test_the_recorded_scope_judges_the_measured_values_and_says_so_everywhere(tmp_path):
    rivals = Rivals(tmp_path / "project", sessions="a")
    assert rivals.verdict() == "inconclusive"
    rivals.gate(DROP, '{ metric = "box.recall", min = 1.0, where = { label = "*" } }', gate=RECORDED)
    gate = rivals.run_steps()["gate"]
    assert (gate["verdict"], gate["scope"], gate["rules"][0]["comparison"]["low"]) == (
        "ship",
        "recorded",
        None,
    )
    pages = [
        (rivals.store / "validation_metrics" / name).read_text()
        for name in ("summary.md", "report.html", "junit.xml")
    ]
    assert all("new may ship, judged on these frames only" in page for page in pages)
    assert "these frames only" in repr(ea.open_results(rivals.folder))
    assert ea.history(rivals.folder)["scope"].to_list() == ["field", "recorded"]


def test_the_recorded_scope_still_blocks_and_still_needs_all_its_evidence(rivals):
    rivals.gate(DROP, gate=RECORDED)
    rivals.add("hard", misses=["cat"])
    assert rivals.verdict() == "block"
    rivals.labels("hard").unlink()
    assert rivals.verdict() == "inconclusive"


def test_the_headline_names_the_candidates_that_may_ship_with_their_costs(toy, no_report):
    channels = {"dim": (0, 1), "blind": (0, 2), "twin": (0, 1), "deaf": (2, 1)}
    for name, each in channels.items():
        write_detector(toy.folder / f"{name}.onnx", channels=each)
    toy.add_session("a", frames=4)
    toy.write_frame("a", "f000", {0: "cat", 8: "dog"}, brightness=100)
    models = "".join(MODEL.replace("toy", name) + "threshold = 0.5\n" * (name == "dim") for name in channels)
    rules = 'rules = [{ metric = "box.recall", min = 0.7 }]'
    toy.configure(models=f"{models}[gate]\ncandidate = {json.dumps(list(channels))}\n{RECORDED}\n{rules}")
    assert toy.run_steps()["gate"]["verdict"] == "block"
    summary = (toy.store / "validation_metrics/summary.md").read_text()
    costs = r"\([\d.]+ ms, [\d.]+ MB\)"
    assert re.search(rf"Block: 2 of 4 candidates may ship: twin {costs}, dim {costs}", summary)
    assert "| Latency | Size |" in summary and "are those of twin" in summary


def test_classes_of_the_model_that_the_data_lacks_get_no_warning(tmp_path):
    scored = session(tmp_path, [[truth("person", A)]], [[found("person", A), found("kite", B)]])
    classes = ("person", *(f"thing {number}" for number in range(78)), "kite")
    assert run([ScoredModel("m", 0.25, classes, [scored])]).models["m"].warnings == []


@pytest.mark.parametrize(("objects", "recall"), [(100, 1), (101, 100 / 101), (200, 0.5)])
def test_a_crowded_frame_is_scored_without_the_cap(tmp_path, objects, recall):
    boxes = [[index % 20 * 10, index // 20 * 10, 8, 8] for index in range(objects)]
    labels = [[truth("car", box) for box in boxes]]
    models = [
        ScoredModel(
            name, 0.25, (), [session(tmp_path, labels, [[found("car", box) for box in boxes[:count]]])]
        )
        for name, count in (("new", 100), ("old", objects))
    ]
    gate = {
        "candidate": "new",
        "baseline": "old",
        "scope": "recorded",
        "rules": [{"metric": "box.ap", "max_drop": 0.005}],
    }
    validation = run(models, gate)
    assert [each.metrics["box.ar100"] for each in validation.models.values()] == pytest.approx([recall, 1])
    assert (validation.models["old"].metrics["box.ap"], validation.gate.verdict) == (
        1,
        "block" if recall < 1 else "ship",
    )


@pytest.mark.parametrize(("cap", "warnings"), [(1, 1), (3, 0)])
def test_reaching_max_detections_is_reported_where_it_costs_objects(toy, no_report, cap, warnings):
    toy.add_session("a")
    toy.configure(models=f"{MODEL}max_detections = {cap}")
    found = toy.run_steps()["models"]["toy"]["warnings"]
    assert sum("reaches `max_detections` (1) on 2 frames" in each for each in found) == len(found) == warnings


def test_a_flood_of_false_positives_at_the_threshold_does_not_ship_on_ap_alone(rivals):
    def flooded(rows):
        return rows + [row | {"bbox": cell_box(15), "category_id": 0, "score": 0.3} for row in rows] * 3

    rivals.edit_results("new", flooded)
    rivals.gate('{ metric = "box.ap", max_drop = 0.1 }')
    verdict, reasons = rivals.judged()
    assert (verdict, "add a rule on `box.precision`" in reasons) == ("inconclusive", True)
