"""The table of objects, and the commands that list it."""

import csv
import json

import polars as pl
import pytest

import edgefirst_assets as ea
from edgefirst_assets.results.spreadsheet import as_csv
from edgefirst_assets_tests.toy import BLIND, MODEL, cell_box, gate

pytestmark = pytest.mark.usefixtures("no_report")


def one_frame(truths, results):
    """Each is a class's number and a box, and a result has a score too."""
    truth = {
        "images": [{"id": 1, "width": 1000, "height": 100}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [
            {"id": at + 1, "image_id": 1, "category_id": label, "bbox": box, "iscrowd": len(crowd)}
            for at, (label, box, *crowd) in enumerate(truths)
        ],
    }
    return truth, [
        {"image_id": 1, "category_id": label, "bbox": box, "score": score} for label, box, score in results
    ]


def box(left, width=40):
    return [left, 10, width, 40]


def test_each_outcome_and_cause():
    truths = [*((1, box(left)) for left in (0, 100, 200, 300, 400)), (1, box(500), "crowd")]
    results = [
        (1, box(0), 0.9),
        (1, box(2), 0.8),
        (1, box(100), 0.1),
        (2, box(200), 0.7),
        (1, box(300, 12), 0.6),
    ]
    results += [(1, box(500), 0.5), (1, box(900), 0.4)]
    rows = ea.evaluate(*one_frame(truths, results)).objects()
    rows = rows.select(
        pl.col("box").arr.first(),
        "label",
        "outcome",
        "cause",
        "predicted_label",
        "score",
        pl.col("iou").round(3),
    )
    assert set(rows.rows()) == {
        (0, "cat", "found", None, "cat", 0.9, 1),
        (2, "cat", "false_alarm", "duplicate", "cat", 0.8, 0.905),
        (100, "cat", "missed", "low_score", "cat", 0.1, None),
        (200, "cat", "missed", "wrong_class", "dog", 0.7, None),
        (200, "dog", "false_alarm", "wrong_class", "dog", 0.7, 1),
        (300, "cat", "missed", "poor_box", "cat", 0.6, 0.3),
        (300, "cat", "false_alarm", "poor_box", "cat", 0.6, 0.3),
        (400, "cat", "missed", "not_seen", None, None, None),
        (500, "cat", "ignored", None, None, None, None),
        (900, "cat", "false_alarm", "background", "cat", 0.4, None),
    }


def test_tables_give_what_dictionaries_give_and_show_in_a_notebook():
    truth = pl.DataFrame({"name": ["a", "a"], "label": ["<b>", "dog"], "box": [box(0), box(100)]})
    predictions = truth.head(1).with_columns(score=0.9)
    results = ea.evaluate(truth, predictions)
    assert results.objects().select("label", "outcome").rows() == [("<b>", "found"), ("dog", "missed")]
    assert results.metrics.filter(slice="all", metric="box.recall")["value"].item() == 0.5
    assert "<td>0.5000</td>" in results._repr_html_() and "<b>" not in results._repr_html_()


def test_results_for_a_frame_that_is_not_in_the_truth_are_refused():
    truth, results = one_frame([(1, box(0))], [(1, box(0), 0.9)])
    with pytest.raises(ea.EdgeFirstError, match="7"):
        ea.evaluate(truth, [results[0] | {"image_id": 7}])


@pytest.fixture
def blocked(rivals):
    rivals.configure(models=MODEL + BLIND + gate("blind"))
    assert rivals.run_steps()["gate"]["verdict"] == "block"
    return rivals


def test_the_lost_objects_are_the_dogs(blocked, command):
    results = ea.open_results(blocked.folder)
    lost = results.changes("blind", "toy")
    assert lost.select("label", "change").rows() == [("dog", "lost")] * 18
    assert lost.filter(session="b", name="f002")["box"].to_list() == [cell_box(10)]
    assert set(results.changes("toy", "blind")["change"]) == {"gained"}
    code, printed = command(
        "errors", "--config", blocked.folder, "--outcome", "lost", "--session", "b", "--json"
    )
    assert (code, [row["name"] for row in json.loads(printed)]) == (
        0,
        lost.filter(session="b")["name"].to_list(),
    )
    assert "18 rows" in command("errors", "--config", blocked.config, "--label", "Dog")[1]
    assert "0 rows" in command("errors", "--config", blocked.config, "--model", "toy")[1]
    assert command("errors", "--config", blocked.config, "--csv", blocked.folder / "out.csv")[0] == 0
    assert pl.read_csv(blocked.folder / "out.csv")["outcome"].to_list() == ["missed"] * 18
    for option, value, remedy in [
        ("--label", "dogs", "Did you mean `dog`?"),
        ("--model", "other", "toy, blind"),
        ("--session", "zzz", "a, b, c"),
        ("--outcome", "wrong", "false_alarm"),
        ("--run", "nothing", "history"),
        ("--csv", blocked.sessions / "a/out.csv", "no command changes"),
    ]:
        code, printed = command("errors", "--config", blocked.config, option, value)
        assert (code, remedy in printed) == (2, True), printed


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
def test_a_formula_stays_text_in_a_spreadsheet(text):
    content = as_csv(pl.DataFrame({"label": [text, 'a, "b"'], "score": [-1.5, 2]})).decode("utf-8-sig")
    assert list(csv.reader(content.splitlines()))[1:] == [[f"'{text}", "-1.5"], ['a, "b"', "2.0"]]
