"""The report leads to the cause of the failed rule."""

import re
from dataclasses import replace

import polars as pl
import pytest

import edgefirst_assets as ea
from edgefirst_assets.config import Gate
from edgefirst_assets.report.formats.html import render_html
from edgefirst_assets.report.formatting import metric_value
from edgefirst_assets.report.lineup import line_up
from edgefirst_assets.report.sections.breakdown import breakdowns
from edgefirst_assets.schema.columns import FINDINGS
from edgefirst_assets_tests.browser import browser_page  # noqa: F401
from edgefirst_assets_tests.report.scenes import GATE, LEFT, RIGHT, SKY, Scene, thing
from edgefirst_assets_tests.toy import BLIND, MODEL, gate, write_detector

CLASSES = ("person", "cone", "bus", "truck")


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]


def two_losses(own_gate):
    """The candidate loses the cone and one of two people."""
    truths = [thing("person", LEFT), thing("person", RIGHT), thing("cone", SKY)]
    old = [thing("person", LEFT, 0.9), thing("person", RIGHT, 0.6), thing("cone", SKY, 0.99)]
    return Scene(truths, {"old": old, "new": old[:1]}, classes=CLASSES, gate=own_gate)


def test_pictures_slices_and_trend_follow_the_rules_where(tmp_path):
    rules = [
        {"metric": "box.recall", "min": 0.1},
        {"metric": "box.recall", "min": 0.9, "where": {"label": "Person"}},
    ]
    contents = two_losses(Gate(candidate="new", baseline="old", rules=rules)).contents(tmp_path)
    page = render_html(contents)
    assert "Candidate <b>0.500</b>, baseline <b>1.000</b>" in section(page, "rules")
    assert "6 objects" in section(page, "lost")
    for name in ("lost", "worst", "slices", "trend"):
        assert "label=person" in section(page, name) and ">cone" not in section(page, name)
    assert 'title="a: 0.500, 1.000"' in section(page, "trend")  # on all classes it is 0.333


def test_classes_are_in_order_of_what_they_lost(tmp_path):
    cars = [(left, 60, 20, 20) for left in range(0, 250, 25)]
    truths = [thing("cone", SKY), *(thing("person", box) for box in cars)]
    old = [each | {"score": 0.9} for each in truths]
    validation = (
        Scene(truths, {"old": old, "new": old[4:]}, classes=CLASSES, gate=GATE).contents(tmp_path).validation
    )
    (view,) = breakdowns(validation, line_up(validation))
    assert [(row.name, row.lost) for row in view.tables[0].rows] == [("person", 18), ("cone", 6)]
    assert view.trend_range == pytest.approx((0.6, 1))


def test_a_bus_that_is_called_a_truck(tmp_path):
    new = [thing("truck", LEFT, 0.58), thing("bus", LEFT, 0.004)]
    scene = Scene(
        [thing("bus", LEFT)], {"old": [thing("bus", LEFT, 0.8)], "new": new}, classes=CLASSES, gate=GATE
    )
    lost = section(render_html(scene.contents(tmp_path)), "lost")
    assert "calls it truck, at 0.580" in lost and "below its threshold" not in lost


def test_the_printed_threshold_gives_the_printed_f1():
    truth = pl.DataFrame({"name": ["a", "b"], "label": "dog", "box": [[0, 0, 9, 9]] * 2})
    results = pl.concat([truth, truth.head(1)]).with_columns(score=pl.Series([230.0, 77, 76.99]) / 255)

    def figure(name, **settings):
        return (
            ea.evaluate(truth, results, **settings).metrics.filter(slice="all", metric=name)["value"].item()
        )

    printed = metric_value(figure("box.best_f1_threshold"), "box.best_f1_threshold")
    assert figure("box.f1", threshold=float(printed)) == figure("box.best_f1") == 1


def test_sixteen_broken_images_are_all_named(blocked):
    rows = [
        {"session": "a", "file": f"{index:02}.jpg", "severity": "error", "code": "broken"}
        for index in range(16)
    ]
    data = section(render_html(replace(blocked, findings=pl.DataFrame(rows, FINDINGS))), "data")
    assert [f"a/{row['file']}" in data for row in rows] == [True] * 16


@pytest.mark.slow
def test_on_a_phone_the_values_and_names_are_in_view(blocked, browser_page):  # noqa: F811
    page = browser_page
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(render_html(blocked))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for selector in ("#models td.number", "#slices .measure", "#slices td.number", "#trend .trend div span"):
        boxes = [each.bounding_box() for each in page.locator(f"{selector}:visible").all()]
        assert boxes and max(box["x"] + box["width"] for box in boxes) <= 380, selector
    assert min(each.bounding_box()["width"] for each in page.locator("#curves img").all()) > 300


@pytest.mark.slow
def test_a_session_that_dropped_comes_before_one_that_was_always_poor(toy):
    write_detector(toy.folder / "blind.onnx", channels=(0, 2))
    for name in "abcd":
        toy.add_session(name)
    toy.write_labels("a", {"f000": {5: "dog"}, "f001": {5: "dog"}})  # neither model finds these
    toy.configure(models=MODEL + BLIND + gate("blind").replace("0.3 }", '0.3, where = { label = "dog" } }'))
    toy.run_steps()
    slices = section((toy.store / "validation_metrics/report.html").read_text(), "slices")
    assert re.findall("<th>([a-d])</th>", slices) == list("bcda")
