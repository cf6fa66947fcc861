import re
from dataclasses import replace

import polars as pl
import pytest

from edgefirst_assets.metrics.results import ConfusionCell, Validation
from edgefirst_assets.report.focus import Focus
from edgefirst_assets.report.formats.html import render_html
from edgefirst_assets.report.formats.markdown import render_summary
from edgefirst_assets.report.lineup import line_up
from edgefirst_assets.report.sections import charts as plots
from edgefirst_assets.report.sections.breakdown import breakdowns
from edgefirst_assets.report.sections.confusion import confusion_matrix
from edgefirst_assets.report.sections.gauges import gauges_of
from edgefirst_assets_tests.browser import browser_page  # noqa: F401
from edgefirst_assets_tests.report.scenes import AWKWARD, GATE, SKY, Scene, class_map, thing

CLASS = {"kind": "class", "label": "car", "score": 1.0}


def sections(html):
    return " ".join(re.findall(r'<(?:section|header) id="(\w+)"', html))


def test_the_verdict_comes_first_and_the_bytes_repeat(blocked):
    html = render_html(blocked)
    assert (
        sections(html)
        == "verdict rules models lost worst slices trend curves confusion errors latency data audit"
    )
    assert "<h1>new must not ship</h1>" in html
    plots._draw.cache_clear()
    assert render_html(blocked) == html


@pytest.mark.parametrize(
    ("scene", "word", "expected"),
    [
        (Scene([], {}, sessions=()), "No models", ""),
        (Scene([], {"old": [], "new": []}, sessions=(), gate=GATE), "Inconclusive", "rules"),
        (Scene([], {"one": [thing("car", SKY, 0.9)]}), "No gate", "models worst confusion"),
        (Scene([thing("car", SKY)], {"_one": []}), "No gate", "models worst curves confusion errors"),
        (
            Scene([class_map(1)], {"one": [class_map(0)]}, tasks=("semantic",)),
            "No gate",
            "worst trend confusion",
        ),
        (Scene([CLASS], {"one": [CLASS]}, tasks=("class",)), "No gate", "models slices confusion"),
    ],
    ids=["nothing", "no sessions", "only background", "no detections", "semantic", "classifier"],
)
def test_every_kind_of_project_gets_a_report(tmp_path, scene, word, expected):
    contents = scene.contents(tmp_path)
    html = render_html(contents)
    assert f'<p class="word">{word}</p>' in html
    assert set(expected.split()) <= set(sections(html).split())
    assert f" {word}: " in render_summary(contents).splitlines()[0]


def test_users_text_is_escaped(awkward):
    html = render_html(replace(awkward, warnings=["Set `<b>` & run."]))
    assert "Set <code>&lt;b&gt;</code> &amp; run." in html
    assert "<img src=x" not in html
    assert "\x07" not in html
    assert "&lt;img src=x onerror=&#34;a()&#34;&gt; $x^$ *a* | 行人 \\x07 &amp;amp;" in html


def test_a_huge_archive_is_capped_and_says_so(awkward, monkeypatch):
    names = [f"{number:04} {AWKWARD * 20}" for number in range(1000)]
    cells = [ConfusionCell(name, other, 3) for name in names for other in names[:20]]
    keys = ["session", "label", *(f"key {number}" for number in range(12))]

    monkeypatch.setattr("edgefirst_assets.report.formats.html.confusion_cells", lambda *_: cells)

    def enlarged(model):
        slices = [replace(model.slices[0], key=key, value=name) for key in keys for name in names]
        return replace(model, slices=slices)

    huge = replace(
        awkward,
        validation=Validation(
            {n: enlarged(m) for n, m in awkward.validation.models.items()}, awkward.validation.gate
        ),
        sessions=[
            *awkward.sessions,
            *(replace(awkward.sessions[-1], name=name, reason=name) for name in names),
        ],
        findings=pl.concat([awkward.findings] * 100_000, rechunk=True),
        incomplete=names,
        warnings=names,
    )
    huge = replace(huge, focus=Focus(huge.validation))
    html, summary = render_html(huge), render_summary(huge)
    assert len(html.encode()) < 3_000_000
    for cap in (
        "50 of 1,000 slices",
        "15 of 1,000 classes",
        "200 of 1,004 sessions",
        "5 of 100,000 findings",
    ):
        assert cap in html
    assert len(summary.encode()) < 65_536
    assert "more in `metrics.json`" in summary


@pytest.mark.parametrize(("metric", "worst"), [("box.recall", "bus"), ("box.false_alarms_per_frame", "car")])
def test_slices_run_from_worst_to_best_by_the_gated_metric(blocked, metric, worst):
    gate = blocked.validation.gate
    validation = replace(
        blocked.validation, gate=replace(gate, rules=[replace(gate.rules[0], metric=metric)])
    )
    [view] = breakdowns(validation, line_up(validation))
    first = view.tables[0].rows[0]
    assert (view.metric, first.name, first.metrics.direction) == (metric, worst, "worse")


@pytest.mark.parametrize(
    ("metric", "low", "high", "ends_allowed"),
    [
        ("box.ap", -0.05, 0.2, [True, True]),
        ("box.ap", -0.15, 0.0, [False, True]),
        ("box.ap", -0.3, -0.2, [False, False]),
        ("box.false_alarms_per_frame", -0.3, 0.2, [True, False]),
    ],
)
def test_the_interval_is_drawn_against_the_tolerance(blocked, metric, low, high, ends_allowed):
    rule = blocked.validation.gate.rules[0]
    comparison = replace(rule.comparison, low=low, high=high, difference=(low + high) / 2)
    gauge = gauges_of(replace(rule, metric=metric, comparison=comparison))[0]
    assert [gauge.allowed[0] <= end <= gauge.allowed[1] for end in gauge.interval] == ends_allowed


def test_a_cut_matrix_keeps_each_row_whole():
    cells = [ConfusionCell("a", str(number), 100 - number) for number in range(30)]
    matrix = confusion_matrix("box", [*cells, ConfusionCell("a", None, 7), ConfusionCell(None, "a", 2)])
    assert matrix.extra_columns == ["another class", "missed"]
    assert [cell.amount for cell in matrix.rows[0]] == [0, *range(100, 86, -1), sum(range(71, 87)), 7]
    assert matrix.false_positives[0].amount == 2


@pytest.mark.slow
def test_the_report_opens_offline(awkward, tmp_path, browser_page):  # noqa: F811
    path = tmp_path / "report.html"
    path.write_text(render_html(awkward), encoding="utf-8")
    problems, requests = [], []
    browser_page.on("console", lambda message: problems.append(message.text))
    browser_page.on("pageerror", problems.append)
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.goto(path.as_uri())

    assert browser_page.inner_text("h1") == "new must not ship"
    assert AWKWARD.replace("\x07", "\\x07") in browser_page.inner_text("#lost")
    assert browser_page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    for width in (1280, 400):
        browser_page.set_viewport_size({"width": width, "height": 900})
        assert browser_page.evaluate("document.documentElement.scrollWidth") <= width
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
