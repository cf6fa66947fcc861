"""Say which rule keeps a model from shipping, where, why, and what to do next. Every format shows this."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from edgefirst_assets.metrics.gate.rule_slices import objects_of
from edgefirst_assets.metrics.results import GateResult, RuleResult
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE, FOUND, ID_SWITCH, MISSED
from edgefirst_assets.metrics.tasks.registry import all_metrics, all_tasks, task_of
from edgefirst_assets.report.focus import Focus, deciding_rule
from edgefirst_assets.report.formatting import metric_value, short_name
from edgefirst_assets.report.lineup import has_pair, line_up
from edgefirst_assets.report.sections.breakdown import breakdowns
from edgefirst_assets.results.counts import cause_counts, zone_of
from edgefirst_assets.results.run_result import Explanation, RunResult
from edgefirst_assets.results.tables import ObjectTables

_ERRORS = {
    (MISSED, "low_score"): "misses with a score under the threshold",
    (MISSED, "wrong_class"): "misses that are taken for another class",
    (MISSED, "poor_box"): "misses whose detection is too far off",
    (MISSED, "not_seen"): "misses with no detection at all",
    (FALSE_POSITIVE, "wrong_class"): "false positives on an object of another class",
    (FALSE_POSITIVE, "poor_box"): "false positives that are too far off their object",
    (FALSE_POSITIVE, "duplicate"): "false positives on an object that was already found",
    (FALSE_POSITIVE, "background"): "false positives where nothing is labelled",
    (FOUND, ID_SWITCH): "id switches",
}
_CONFUSED = MISSED, "wrong_class"
_RECALLS = re.compile(r"recall|\.ar|\.detre|found|first_detection")  # false positives do not move these
_STATUS = "`edgefirst-assets status` lists the state and the findings of each session."

_Counts = dict[tuple[str, ...], int]


class _Cause(NamedTuple):
    outcome: str
    cause: str
    sentence: str


def explain(result: RunResult, objects: ObjectTables, focus: Focus) -> Explanation:
    gate, rule = result.validation.gate, deciding_rule(result.validation)
    if gate is None:
        return Explanation()
    if rule is None or (result.incomplete and rule.outcome != "fail"):
        return Explanation({"Next": _next_without_a_rule(result, gate)})
    session, where = _worst_session(rule, focus)
    cause = _main_cause(result, objects, gate, rule)
    lines = {
        "Rule": _rule_line(result, gate, rule),
        "Where": where,
        "Why": cause and cause.sentence,
        "Next": _next_step(result, gate, rule, session, cause),
    }
    slices = {
        name: {
            part.name: replace(part, metrics={rule.metric: part.metrics.get(rule.metric)}).to_json()
            for part in model.slices
        }
        for name, model in focus.validation.models.items()
        if focus.where
    }
    outcome, why = cause[:2] if cause else (None, None)
    said = {heading: line for heading, line in lines.items() if line}
    return Explanation(said, rule.name, session, outcome, why, slices)


def _rule_line(result: RunResult, gate: GateResult, rule: RuleResult) -> str:
    line = f"{rule.name} {'fails' if rule.outcome == 'fail' else 'is inconclusive'}"
    line += f" for {gate.candidate}" * bool(result.validation.ranking)
    line += "." if rule.value is None else f", at {metric_value(rule.value, rule.metric)}."
    if rule.baseline_value is None:
        return line
    theirs = "fails it too, at" if rule.is_broken_by(rule.baseline_value) else "has"
    return f"{line} The baseline {theirs} {metric_value(rule.baseline_value, rule.metric)}."


def _worst_session(rule: RuleResult, focus: Focus) -> tuple[str | None, str]:
    """Return the session that the slices' table puts first, and a sentence about it."""
    views = breakdowns(focus.validation, line_up(focus.validation))
    for view in (each for each in views if each.metric == rule.metric):
        for row in (table.rows[0] for table in view.tables if table.key == "session"):
            ours, *others = (metric_value(each, rule.metric) for each in row.metrics.values)
            against = f" against the baseline's {others[0]}" if view.paired else ""
            return row.name, f"The worst session is {short_name(row.name)}, at {ours}{against}."
    return None, ""


def _outcomes_behind(name: str) -> list[str]:
    metric = all_metrics()[name]
    if metric.cause:
        return [FOUND]
    if metric.per != "truth" and not metric.is_net:
        return [FALSE_POSITIVE]
    return [MISSED] if _RECALLS.search(name) else [MISSED, FALSE_POSITIVE, FOUND]


def _main_cause(
    result: RunResult, objects: ObjectTables, gate: GateResult, rule: RuleResult
) -> _Cause | None:
    """Return the commonest kind of error in the rule's slice or, for a drop, the one that grew most."""
    metric = all_metrics()[rule.metric]
    if not (metric.needs_labels and metric.is_sliced) or rule.value is None:
        return None
    task, where = task_of(rule.metric), objects_of(rule.metric, rule.where)
    is_drop = rule.is_about_a_drop and has_pair(line_up(result.validation))

    def counts(kinds: Collection[tuple[str, str]], *by: str) -> tuple[_Counts, _Counts]:
        """Return the candidate's errors of these kinds and, for a drop, the baseline's."""
        ours, theirs = (
            cause_counts(objects, model, task, where, result.sessions, by) if model else {}
            for model in (gate.candidate, gate.baseline if is_drop else None)
        )
        return {key: count for key, count in ours.items() if key[:2] in kinds}, theirs

    outcomes = _outcomes_behind(rule.metric)
    ours, theirs = counts([kind for kind in _ERRORS if kind[0] in outcomes])
    if (main := _most_grown(ours, theirs)) is None:
        return None
    outcome, cause = main
    unit = "wrong pixels" if task.unit == "pixel" else "errors"
    sentence = f"The main cause is {_ERRORS[outcome, cause]}: {ours[main]:,} of {sum(ours.values()):,} {unit}"
    sentence += f", where the baseline has {theirs.get(main, 0):,}" * is_drop + "."
    if main == _CONFUSED:
        ours, theirs = counts([_CONFUSED], "label", "predicted_label")
        if (pair := _most_grown(ours, theirs)) and ours[pair] > 1:
            label, predicted = map(short_name, pair[2:])
            sentence += f" In {ours[pair]:,} of them, {label} is taken for {predicted}."
    return _Cause(outcome, cause, sentence)


def _most_grown(ours: _Counts, theirs: _Counts) -> tuple[str, ...] | None:
    growth = {key: count - theirs.get(key, 0) for key, count in ours.items()}
    return max((key for key in growth if growth[key] > 0), key=growth.__getitem__, default=None)


def _next_without_a_rule(result: RunResult, gate: GateResult) -> str:
    if gate.verdict != "ship":
        return _STATUS
    if not _starts_with_a_file(result, gate.candidate):
        return f"`edgefirst-assets explore` shows the mistakes that {gate.candidate} still makes."
    model = gate.candidate if result.validation.ranking else None
    options = [("model", model), ("set", result.audit.get("settings", {}).get("set"))]
    return f"`{_command('export release', options)} release` writes the model with its evidence."


def _starts_with_a_file(result: RunResult, model: str) -> bool:
    """Return whether a model, or the first stage behind it, is a file that a release can hold."""
    audit = result.audit.get("models", {}).get(model, {})
    source = audit.get("settings", {}).get("from")
    return _starts_with_a_file(result, source) if source else "sha256" in audit


def _next_step(
    result: RunResult, gate: GateResult, rule: RuleResult, session: str | None, cause: _Cause | None
) -> str:
    metric, model = all_metrics()[rule.metric], gate.candidate
    if metric.is_cost:
        return f"`edgefirst-assets inspect {model}` shows its file and what it runs on."
    if not metric.needs_labels:
        return f"`edgefirst-assets profiles --model {model}` lists the figure of each session."
    if rule.value is None:
        return _STATUS
    if rule.outcome == "inconclusive":
        if any(each.state == "unlabelled" for each in result.sessions):
            return "`edgefirst-assets pick --random --count 200 to-label` chooses more frames to label."
        return "Add labelled sessions, and then `edgefirst-assets run` judges again."
    steps = [f"`{_errors_command(result, model, rule, session, cause)}` lists them."] if cause else []
    if rule.is_about_a_drop:
        steps.append(f"`edgefirst-assets diagnose {model} {gate.baseline}` explains the drop.")
    elif metric.at_threshold and cause and cause.cause in ("low_score", "background"):
        steps.append(f"`edgefirst-assets thresholds --model {model}` proposes other thresholds.")
    return " ".join(steps) or "`edgefirst-assets explore` shows the objects behind it."


def _errors_command(
    result: RunResult, model: str, rule: RuleResult, session: str | None, cause: _Cause
) -> str:
    task, zone = task_of(rule.metric), zone_of(rule.where, result.sessions)
    is_main = task is all_tasks()[result.validation.models[model].tasks[0]]
    options = [
        ("model", model if result.validation.ranking else None),
        ("task", None if is_main else task.name),
        *(("label", each) for each in rule.where.get("label", ())),
        ("zone", zone),
        ("session", session),
        ("outcome", cause.outcome),
        ("cause", cause.cause),
    ]
    return _command("errors", options)


def _command(name: str, options: Sequence[tuple[str, str | None]]) -> str:
    words = (word for key, value in options if value for word in (f"--{key}", value))
    return shlex.join(["edgefirst-assets", *name.split(), *words])
