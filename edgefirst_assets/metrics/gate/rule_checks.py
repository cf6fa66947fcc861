"""Rejecting rules that no data could ever decide."""

import difflib

from edgefirst_assets.config import WILDCARD, Gate, Rule
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.metrics.settings import SIZES
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.metrics.tasks.registry import all_metrics

_NEAREST_METRICS = 4


def check_gate(gate: Gate) -> None:
    for index, rule in enumerate(gate.rules):
        if problem := _metric_problem(rule) or _size_problem(rule) or _agreement_problem(rule, gate):
            raise ConfigError(f"`gate.rules[{index}]`: {problem}")


def _metric_problem(rule: Rule) -> str | None:
    if (metric := all_metrics().get(rule.metric)) is None:
        guesses = difflib.get_close_matches(
            rule.metric.casefold(), all_metrics(), n=_NEAREST_METRICS, cutoff=0
        )
        remedy = f"Did you mean `{guesses[0]}`? Other similar names: {', '.join(guesses[1:])}."
        return f"unknown metric `{rule.metric}`. {remedy}"
    if rule.max is not None and rule.max < 0 and not (metric.is_complement or metric.is_signed):
        return f"`{rule.metric}` is never negative, so no model could meet `max`. Raise it."
    for key, limit in (("min", rule.min), ("max", rule.max), ("max_drop", rule.max_drop)):
        if (metric.is_fraction or rule.metric == FLICKER) and limit is not None and limit > 1:
            return f"`{rule.metric}` is a fraction from 0 to 1, but `{key}` is {limit:g}. Write 40% as 0.4."
    if metric.is_complement and max(rule.min or 0, rule.max or 0) > 1:
        return f"`{rule.metric}` is 1 at best. Write 40% as 0.4."
    if "keypoint" in rule.where and not metric.by_keypoint:
        return (
            f"`{rule.metric}` has no value for a single keypoint. Use `keypoint.recall` or `keypoint.error`."
        )
    if rule.where and metric.is_cost:
        return f"`{rule.metric}` describes the model and its device, so it has no slices. Remove `where`."
    if rule.max_drop is not None and (metric.is_score or metric.is_signed):
        return f"`{rule.metric}` is neither better nor worse when it drops. Use `min` and `max`."
    if rule.with_interval and "with_interval" in rule.model_fields_set and metric.is_score:
        return f"`{rule.metric}` has no interval. Remove `with_interval`."
    return None


def _agreement_problem(rule: Rule, gate: Gate) -> str | None:
    if rule.metric == AGREEMENT and gate.baseline is None:
        return f"`{AGREEMENT}` compares the candidate with another model. Set `baseline`."
    if rule.metric == AGREEMENT and rule.max_drop is not None:
        return f"`{AGREEMENT}` is a comparison with the baseline already. Use `min` in place of `max_drop`."
    return None


def _size_problem(rule: Rule) -> str | None:
    sizes = set(rule.where.get("size", ()))
    if not sizes:
        return None
    own_sizes = all_metrics()[rule.metric].sizes
    if not own_sizes:
        return f"`{rule.metric}` has no object sizes. Remove `size` from `where`."
    if sizes == {WILDCARD} and own_sizes == SIZES:
        return None
    if not sizes <= set(SIZES):
        return f"`where.size` takes {', '.join(SIZES)}. Use those, and another key for a session attribute."
    if sizes == {"small", "large"}:
        return "small and large objects do not form one range of sizes. Write a rule for each."
    if sizes.isdisjoint(own_sizes):
        return (
            f"`{rule.metric}` covers only {own_sizes[0]} objects, which `where.size` leaves out. Remove it."
        )
    return None
