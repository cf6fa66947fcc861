from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from edgefirst_assets.report.formats.junit import render_junit
from edgefirst_assets.report.formats.markdown import escape_markdown, render_summary
from edgefirst_assets.report.formats.previews import class_histogram, contact_sheet
from edgefirst_assets.report.formatting import printable
from edgefirst_assets.report.sections.charts import curves_markdown
from edgefirst_assets_tests.cache.sessions import Frame, build, named
from edgefirst_assets_tests.report.scenes import AWKWARD, embedded

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SHOWN = AWKWARD.replace("\x07", "\\x07")


def svg_texts(markdown):
    svg = ElementTree.fromstring(embedded(markdown, r"image/svg\+xml")[0])
    return [node.text.strip() for node in svg.findall(".//{*}text")]


@given(st.text("a1é _*`[]()<>!|~&#$@:/\\.-+=\n\0", max_size=12).map(str.strip).filter(bool))
@example("1. a")
@example("---")
@example("> a_b __c__")
@pytest.mark.parametrize("frame", ["{}", "- {}", "| {} |\n|--|"])
def test_escaped_markdown_parses_back_to_the_text(frame, text):
    [inline] = [token for token in MARKDOWN.parse(frame.format(escape_markdown(text))) if token.children]
    assert [(part.type, part.content.replace("\u2060", "")) for part in inline.children] == [
        ("text", printable(text))
    ]


@pytest.mark.parametrize("text", ["@team", "#12", "https://example.org", "www.example.org"])
def test_escaped_markdown_mentions_and_links_nothing(text):
    assert text not in MARKDOWN.render(escape_markdown(text))


def test_the_summary_gives_the_verdict_and_the_numbers(awkward):
    summary = render_summary(awkward)
    assert summary.startswith("## ⛔ Block: new must not ship")
    assert "| box.recall | 0.500 | 1.000 | \N{MINUS SIGN}0.500 |" in summary
    assert "lost 6 objects" in summary
    assert "<img" not in MARKDOWN.render(summary)


@pytest.mark.parametrize(
    ("verdict", "outcome", "failures"),
    [("ship", "pass", 0), ("block", "fail", 2), ("inconclusive",) * 2 + (2,)],
)
def test_junit_is_green_only_for_ship(blocked, verdict, outcome, failures):
    gate = blocked.validation.gate
    gate = replace(gate, verdict=verdict, rules=[replace(gate.rules[0], outcome=outcome)])
    root = ElementTree.fromstring(
        render_junit(replace(blocked, validation=replace(blocked.validation, gate=gate)))
    )
    assert [int(root.get(count)) for count in ("tests", "failures", "errors", "skipped")] == [
        6,
        failures,
        0,
        0,
    ]


def test_junit_reports_an_incomplete_run_without_a_gate(awkward):
    root = ElementTree.fromstring(
        render_junit(replace(awkward, validation=replace(awkward.validation, gate=None)))
    )
    errors = {case.get("name"): case[0].text for case in root.findall(".//testcase[error]")}
    assert errors == {"complete": SHOWN, f"z {SHOWN}": SHOWN}


def test_curves_name_the_models(blocked):
    markdown = curves_markdown(blocked.validation)
    images = markdown.split("![")[1:]
    assert len(images) == 4
    for image, axis in zip(images, ["Recall", "F1"] * 2, strict=True):
        assert {"new", "old", axis} <= set(svg_texts(image))


def test_the_histogram_shows_the_commonest_classes():
    labels = ["car"] * 4 + [AWKWARD] * 2 + [None] + [f"rare {number}" for number in range(30)]
    lines = class_histogram(pl.DataFrame({"label": labels})).splitlines()
    assert lines[2:4] == [f"| car | 4 | {'█' * 24} |", f"| {escape_markdown(AWKWARD)} | 2 | {'█' * 12} |"]
    assert lines[-1] == "The 20 most frequent of 32 classes."


def test_the_contact_sheet_spans_the_session(tmp_path):
    frames = [Frame(f"f{number:02}", number, [("<b>&", (8, 8, 16, 16))], masks=True) for number in range(11)]
    build(tmp_path / "a.db", frames, named("<b>&"))
    texts = svg_texts(contact_sheet(tmp_path / "a.db"))
    assert texts == [text for number in range(0, 11, 2) for text in ("<b>&", f"f{number:02}")]
