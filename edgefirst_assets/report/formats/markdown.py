"""The pull request summary, and helpers that escape users' text for Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from edgefirst_assets.metrics.results import RuleResult, Validation
from edgefirst_assets.metrics.tasks.registry import all_metrics
from edgefirst_assets.report.focus import rules_by_urgency
from edgefirst_assets.report.formatting import (
    FORMAT_COMMENT,
    UNDEFINED,
    metric_change,
    metric_value,
    printable,
)
from edgefirst_assets.report.lineup import has_pair, line_up, metric_rows
from edgefirst_assets.report.sections.headline import headline_of, ranking_rows
from edgefirst_assets.results.run_result import RunResult
from edgefirst_assets.text.wording import counted

# GitHub takes 65,536 characters in a comment. Each of the summary's four lists gets this many bytes.
_LIST_BYTES = 12_000
_LIST_LINES = 25

_SIGNS = {"pass": "✅", "fail": "⛔", "inconclusive": "⚠️", "none": "📊"}

# An underscore between letters is never markup, and most names have one.
_MARKUP = re.compile(r"[\\`*\[\]<|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[->]|^\+(?!\S)")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?!\S))")
# Mentions, issue numbers and links are found after escapes are undone, so they need a break.
_LINK_START = re.compile(r"(@|#(?=\d)|:(?=//)|\bwww(?=\.))", re.IGNORECASE)


def escape_markdown(text: str) -> str:
    """Return one line that renders as `text` in a paragraph, list or table, and links to nothing."""
    escaped = _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", printable(text).strip()))
    return _LINK_START.sub(r"\1&#8288;", escaped)


def markdown_table(header: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a table of plain text. `alignment` has an l or an r for each column."""
    first, *others = (f"| {' | '.join(map(escape_markdown, row))} |" for row in (header, *rows))
    return [first, f"|{'|'.join('--:' if side == 'r' else ':--' for side in alignment)}|", *others]


def render_summary(result: RunResult) -> str:
    # Of several candidates, a reviewer needs the details of the one that would ship.
    gate = next((each for each in result.validation.gates if each.verdict == "ship"), result.validation.gate)
    headline, validation = headline_of(result), replace(result.validation, gate=gate)
    blocks = [
        f"## {_SIGNS[headline.outcome]} {headline.word}: {escape_markdown(headline.sentence)}",
        escape_markdown(headline.scope),
        *(f"**{heading}:** {_with_code(line)}" for heading, line in headline.explanation.items()),
        _bullets(headline.reasons),
        escape_markdown(headline.evidence),
        *map(escape_markdown, headline.notes),
        _ranking_table(validation),
        _rules_table(validation),
        _models_table(validation),
    ]
    if gate and (gate.lost_count or gate.gained_count):
        blocks.append(
            f"The candidate lost {counted(gate.lost_count, 'object')} that the baseline found, "
            f"and gained {gate.gained_count:,}."
        )
    if headline.warnings:
        blocks += ["### Warnings", _bullets(headline.warnings)]
    blocks.append("Pictures, slices and data findings are in `report.html`, all metrics in `metrics.json`.")
    return "\n\n".join(filter(None, [*blocks, FORMAT_COMMENT])) + "\n"


def _with_code(line: str) -> str:
    """Escape a sentence, but keep its commands as code, so that they can be copied."""
    parts = re.split(r"(`edgefirst-assets [^`]+`)", printable(line))
    return " ".join(
        filter(None, (each if at % 2 else escape_markdown(each) for at, each in enumerate(parts)))
    )


def _bullets(sentences: Sequence[str]) -> str:
    return _capped([f"- {escape_markdown(sentence)}" for sentence in sentences])


def _capped(lines: Sequence[str]) -> str:
    kept = list(lines[:_LIST_LINES])
    while len("\n".join(kept).encode()) > _LIST_BYTES:
        kept.pop()
    left_out = len(lines) - len(kept)
    return "\n".join([*kept, *(["", f"And {left_out:,} more in `metrics.json`."] if left_out else [])])


def _ranking_table(validation: Validation) -> str:
    if not (rows := ranking_rows(validation)) or validation.gate is None:
        return ""
    table = _capped(markdown_table(rows[0], "ll" + "r" * (len(rows[0]) - 2), rows[1:]))
    shown = escape_markdown(validation.gate.candidate)
    return f"{table}\n\nThe rules and the lost objects below are those of {shown}."


def _rules_table(validation: Validation) -> str:
    rows = [_rule_cells(rule) for rule in rules_by_urgency(validation)]
    header = ("Outcome", "Rule", "Objects", "Candidate", "Baseline", "Change", "95% interval")
    return _capped(markdown_table(header, "llrrrrr", rows)) if rows else ""


def _rule_cells(rule: RuleResult) -> list[str]:
    cells = [
        f"{_SIGNS[rule.outcome]} {rule.outcome}",
        rule.name,
        "" if all_metrics()[rule.metric].is_cost else f"{rule.objects:,}",
    ]
    cells.append(metric_value(rule.value, rule.metric))
    intervals = (
        [[metric_value(end, rule.metric) for end in (rule.low, rule.high)]] if rule.low is not None else []
    )
    if paired := rule.comparison:
        cells += [metric_value(paired.baseline, rule.metric), metric_change(paired.difference, rule.metric)]
        if paired.low is not None:
            intervals.append([metric_change(end, rule.metric) for end in (paired.low, paired.high)])
    else:
        cells += ["", ""]
    return [*cells, "; ".join(map(" to ".join, intervals)) or UNDEFINED]


def _models_table(validation: Validation) -> str:
    models, (key_rows, _) = line_up(validation), metric_rows(validation)
    paired = has_pair(models)
    names = [f"{model.name} ({model.role})" if model.role else model.name for model in models]
    header = ["Metric", *names, *(["Change"] if paired else [])]
    rows = [
        [
            row.metric,
            *(metric_value(value, row.metric) for value in row.values),
            *([metric_change(row.change, row.metric)] if paired else []),
        ]
        for row in key_rows
    ]
    table = _capped(markdown_table(header, "l" + "r" * (len(header) - 1), rows)) if rows else ""
    if left_out := len(validation.models) - len(models):
        table += f"\n\nAnd {counted(left_out, 'more model')} in `metrics.json`."
    return table
