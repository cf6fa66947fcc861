import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from edgefirst_assets.config import Gate
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.metrics.gate.rule_checks import check_gate
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets.metrics.results import LostObject
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.results.counts import with_lost_objects
from edgefirst_assets.results.tables import ObjectTables
from edgefirst_assets_tests.metrics.builders import A, B, found, result, run, session, truth


def model(folder, name, hits, *, score=0.9, stray=0, sequences=0):
    """Sessions of ten frames with a car each, of which the model finds `hits`."""
    keys = [{"name": f"q{n * sequences // 10}", "frame": n} if sequences else {} for n in range(10)]
    sessions = [
        session(
            folder,
            [[truth("car", A, **key)] for key in keys],
            [
                [found("car", A, score if n < count else 0.01, **key), *[found("car", B, **key)] * stray]
                for n, key in enumerate(keys)
            ],
            f"s{index:02}",
            {"night": str(index % 2 == 0).lower()},
        )
        for index, count in enumerate(hits)
    ]
    return ScoredModel(name, 0.25, ("car",), sessions)


def judge(new, old, *rules, incomplete=(), **settings):
    gate = {"candidate": "new", "baseline": "old", "rules": rules, **settings}
    validation = run([new, old], gate, incomplete=incomplete)
    return with_lost_objects(validation, ObjectTables.of(validation, [new, old])).gate


def compare(folder, new, old, max_drop, sequences=0, **options):
    models = [model(folder, name, hits, sequences=sequences) for name, hits in (("new", new), ("old", old))]
    return judge(*models, {"metric": "box.recall", "max_drop": max_drop}, **options)


@pytest.mark.parametrize(
    ("new", "old", "max_drop", "verdict"),
    [
        ([7, 8, 9], [7, 8, 9], 0.0, "ship"),
        ([6, 7, 8], [7, 8, 9], 0.1, "inconclusive"),
        ([6, 7, 8], [7, 8, 9], 0.4, "ship"),
        ([6, 7, 8], [7, 8, 9], 0.09, "block"),
        ([9, 8, 9, 9], [5, 5, 5, 5], 0.0, "ship"),
        ([2, 3, 2, 2], [9, 9, 9, 9], 0.1, "block"),
        ([9, 5, 8, 7], [7, 8, 7, 7], 0.05, "inconclusive"),
        ([9, 9], [5, 5], 0.1, "inconclusive"),
        ([0, 0], [9, 9], 0.1, "block"),
        ([0], [9], 0.1, "block"),
    ],
)
def test_a_measured_drop_blocks_and_a_pass_takes_the_whole_interval(tmp_path, new, old, max_drop, verdict):
    assert compare(tmp_path, new, old, max_drop).verdict == verdict


@pytest.mark.parametrize(("settings", "tail"), [({}, 0.0012), ({"sequential": False}, 0.0175)])
def test_the_interval_of_a_mean_is_the_paired_t_interval(tmp_path, settings, tail):
    new, old = np.array([9, 2, 8, 7, 3, 6, 4, 5]), np.array([7, 5, 6, 5, 4, 6, 5, 4])
    comparison = compare(tmp_path, new, old, 0.1, **settings).rules[0].comparison
    expected = stats.ttest_rel(new / 10, old / 10).confidence_interval(1 - 2 * tail)
    assert (comparison.low, comparison.high) == pytest.approx(tuple(expected))


def test_many_sessions_are_folded_into_twenty_groups(tmp_path):
    new = np.random.default_rng(0).integers(3, 10, 40)
    comparison = compare(tmp_path, new, [6] * 40, 0.1).rules[0].comparison
    expected = stats.ttest_1samp(new.reshape(2, 20).mean(axis=0) / 10 - 0.6, 0).confidence_interval(0.9976)
    assert (comparison.low, comparison.high, comparison.units) == pytest.approx((*expected, 40))


@pytest.mark.parametrize(
    ("options", "unit", "units", "verdict"),
    [
        ({}, "session", 1, "inconclusive"),
        ({"sequences": 1}, "session", 1, "inconclusive"),
        ({"sequences": 5}, "sequence", 5, "ship"),
        ({"independent_frames": True}, "frame", 10, "ship"),
    ],
)
def test_the_unit(tmp_path, options, unit, units, verdict):
    gate = compare(tmp_path, [8], [8], 0.1, **options)
    comparison = gate.rules[0].comparison
    assert (comparison.unit, comparison.units, gate.verdict) == (unit, units, verdict)


def test_sessions_without_the_class_are_not_evidence_about_it(tmp_path):
    sessions = [
        session(tmp_path, [[truth(label, A)]], [[found(label, A)]], str(index))
        for index, label in enumerate(["bus", "bus", "car", "car", "car"])
    ]
    models = [ScoredModel(name, 0.25, (), sessions) for name in ("new", "old")]
    rules = [{"metric": "box.ap", "max_drop": 0.0, "where": {"label": label}} for label in ("bus", "car")]
    assert [rule.outcome for rule in judge(*models, *rules).rules] == ["inconclusive", "pass"]


def test_shrunken_scores_keep_their_map_and_are_blocked_on_recall(tmp_path):
    new, old = (
        model(tmp_path, "new", [8, 9, 7], score=0.8 * 0.3),
        model(tmp_path, "old", [8, 9, 7], score=0.8),
    )
    gate = judge(new, old, {"metric": "box.ap", "max_drop": 0.0}, {"metric": "box.recall", "min": 0.4})
    assert (gate.verdict, [rule.outcome for rule in gate.rules]) == ("block", ["pass", "fail"])
    assert gate.reasons == [
        "box.recall >= 0.4: 0.0000 is below the minimum of 0.4 "
        "(95% sequential interval 0.0000 to 0.2008, from 30 objects in 3 sessions). "
        "The whole interval is beyond the limit, so this is unlikely to be chance.",
        "`edgefirst-assets diagnose new old` shows what causes any drop.",
    ]
    assert (gate.lost_count, gate.gained_count) == (24, 0)
    assert gate.lost[0] == LostObject(
        "s00", "000000", None, "car", tuple(A), 0.8, "low_score", "car", 0.8 * 0.3
    )


@pytest.mark.parametrize(("short", "lost", "gained"), [("new", 3, 1), ("old", 3, 1), (None, 10, 1)])
def test_objects_are_lost_only_in_the_sessions_that_both_models_have(tmp_path, short, lost, gained):
    models = [model(tmp_path, "new", [2, 6, 9]), model(tmp_path, "old", [9, 9, 8])]
    models = [replace(each, sessions=each.sessions[each.name == short :]) for each in models]
    gate = judge(*models, {"metric": "box.recall", "max_drop": 0.0})
    assert (gate.lost_count, gate.gained_count, gate.lost_by_class) == (lost, gained, {"car": lost})
    assert [(each.session, each.name) for each in gate.lost[-3:]] == [("s01", f"00000{n}") for n in (6, 7, 8)]


@pytest.mark.parametrize(("new", "old", "verdict"), [(1, 0, "block"), (0, 1, "ship")])
def test_max_drop_on_an_error_rate_judges_the_rise(tmp_path, new, old, verdict):
    models = model(tmp_path, "new", [8] * 3, stray=new), model(tmp_path, "old", [8] * 3, stray=old)
    assert judge(*models, {"metric": "box.false_alarms_per_frame", "max_drop": 0.5}).verdict == verdict


def test_a_class_that_the_candidate_lacks_is_a_loss(tmp_path):
    def knowing(name, *labels):
        predictions = [[found(label, box) for label, box in zip(labels, (A, B), strict=False)]]
        sessions = [
            session(tmp_path, [[truth("car", A), truth("bus", B)]], predictions, n) for n in "abcdefgh"
        ]
        return ScoredModel(name, 0.25, labels, sessions)

    gate = judge(knowing("new", "car"), knowing("old", "car", "bus"), {"metric": "box.ap", "max_drop": 0.1})
    assert (gate.verdict, gate.rules[0].comparison.difference) == ("block", -0.5)
    assert {(lost.label, lost.candidate_score) for lost in gate.lost} == {("bus", None)}


@pytest.mark.parametrize(
    ("rule", "verdict", "words"),
    [
        ({"min": 0.8, "with_interval": False, "where": {"night": True}}, "ship", "0.8000 meets"),
        ({"max": 0.5, "where": {"session": ["s00", "s01"]}}, "block", "0.5500 is above"),
        ({"min": 0.1, "where": {"nigth": True}}, "inconclusive", "Did you mean `night`?"),
        ({"min": 0.1, "where": {"night": True, "session": "s01"}}, "inconclusive", "slice is empty"),
        ({"min": 0.1, "where": {"size": "large"}}, "inconclusive", "undefined"),
        ({"min": 0.1, "metric": "mask.ap"}, "inconclusive", "no `mask.*` results"),
        (
            {"max": 1.0, "metric": "box.false_alarms_per_frame", "where": {"label": "cat"}},
            "inconclusive",
            "`car`?",
        ),
        ({"min": 0.9, "max_drop": 0.5}, "block", "below the minimum"),
    ],
)
def test_rules_on_slices(tmp_path, rule, verdict, words):
    models = (model(tmp_path, name, [9, 2, 7]) for name in ("new", "old"))
    gate = judge(*models, {"metric": "box.recall"} | rule)
    assert gate.verdict == verdict
    assert words in gate.reasons[0]


def test_incomplete_data_never_ships_but_can_block(tmp_path):
    assert compare(tmp_path, [8] * 3, [8] * 3, 0.1, incomplete=["`x` failed."]).reasons == ["`x` failed."]
    assert compare(tmp_path, [1] * 3, [8] * 3, 0.1, incomplete=["`x` failed."]).verdict == "block"
    gate = compare(tmp_path, [8] * 3, [8, 8, 8, 0], 0.1)
    assert (gate.verdict, gate.rules[0].comparison.difference) == ("inconclusive", 0)
    assert "`new` has no results for 1 session" in gate.reasons[0]
    assert compare(tmp_path, [], [], 0.1).verdict == "inconclusive"


def test_every_box_metric_can_be_gated_and_written_as_json(tmp_path):
    new, old = model(tmp_path, "new", [9, 2, 7], stray=1), model(tmp_path, "old", [8, 8, 8])
    names = [
        name for name in all_metrics() if name.startswith(("box", "validator")) and "threshold" not in name
    ]
    rules = [{"metric": name, "max_drop": 0.1} for name in names]
    validation = run([new, old], {"candidate": "new", "baseline": "old", "rules": rules})
    metrics = result(*new.sessions).metrics
    assert [rule.value for rule in validation.gate.rules] == [metrics[name] for name in names]
    written = json.dumps([validation.gate.to_json(), validation.models["new"].to_json()], allow_nan=False)
    assert json.loads(written)[1]["metrics"] == metrics
    row = validation.table().filter(model="new", slice="session=s01", metric="box.recall")
    assert row["value"].to_list() == [0.2]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"metric": "box.recal", "min": 0.4}, "Did you mean `box.recall`"),
        (
            {"metric": "accuracy", "min": 0.4},
            r"Did you mean `validator.accuracy`\? Other similar names: [^,]*,[^,]*,[^,]*$",
        ),
        ({"metric": "box.best_f1_threshold", "min": 0.4, "with_interval": True}, "has no interval"),
        ({"metric": "box.ap", "min": 40.0}, "Write 40% as 0.4"),
        ({"metric": "box.ap", "max": -1.0}, "never negative"),
        ({"metric": "class.top1", "min": 0.4, "where": {"size": "small"}}, "no object sizes"),
        ({"metric": "box.ap", "min": 0.4, "where": {"size": "tiny"}}, "small, medium, large"),
        ({"metric": "box.ap", "min": 0.4, "where": {"size": ["small", "large"]}}, "a rule for each"),
        ({"metric": "box.ap_large", "min": 0.4, "where": {"size": "small"}}, "only large"),
    ],
)
def test_impossible_rules_are_refused(rule, words):
    with pytest.raises(ConfigError, match=words):
        check_gate(Gate.model_validate({"candidate": "new", "rules": [rule]}))


@pytest.mark.parametrize(
    ("hits", "verdict"), [([9, 9], "inconclusive"), ([9, 9, 9], "ship"), ([1, 1], "block")]
)
def test_a_minimum_without_its_interval_needs_three_units_but_not_in_its_slice(tmp_path, hits, verdict):
    models = [model(tmp_path, name, hits) for name in ("new", "old")]
    rule = {"metric": "box.recall", "min": 0.5, "with_interval": False, "where": {"session": "s00"}}
    gate = judge(*models, rule)
    assert (gate.verdict, "without its interval" in gate.reasons[0]) == (verdict, verdict != "block")
