"""What scoring depends on, the names of the metrics, and which rules can be judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version

from edgefirst_assets.classes import SessionClasses
from edgefirst_assets.config import WILDCARD, Gate, Rule
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.text import nearest

# Raise these when the same inputs would give other records, or other pooled results.
SCORING_VERSION = 2
POOLING_VERSION = 3

TASKS = ("box", "mask", "semantic", "class")
SIZES = ("small", "medium", "large")

COCO_STATISTICS = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)
THRESHOLD_STATISTICS = ("precision", "recall", "f1", "false_alarms_per_frame", "best_f1", "best_f1_threshold")
VALIDATOR_COUNTS = ("tp", "fn", "classification_fp", "localization_fp")

# A metric is named "<family>.<statistic>".
STATISTICS = {
    "box": (*COCO_STATISTICS, *THRESHOLD_STATISTICS),
    "mask": (*COCO_STATISTICS, *THRESHOLD_STATISTICS),
    "semantic": ("miou", "pixel_accuracy"),
    "class": ("top1", "top5"),
    "validator": ("map50", "map", *VALIDATOR_COUNTS, "accuracy"),
}
METRICS = tuple(f"{family}.{name}" for family, names in STATISTICS.items() for name in names)

# For each task, a metric that is far from zero for any model that works.
SOUNDNESS = {"box": "box.ap50", "mask": "mask.ap50", "semantic": "semantic.miou", "class": "class.top1"}

_ERROR_STATISTICS = ("false_alarms_per_frame", "fn", "classification_fp", "localization_fp")


@dataclass(frozen=True)
class ScoringSettings:
    """All that a session's records depend on, beside its annotations and predictions."""

    tasks: frozenset[str]  # what the model predicts, of TASKS
    model_classes: tuple[str, ...]  # by output index, not aliased
    label_offset: int  # a source's bare number n means model_classes[n + label_offset]
    aliases: Mapping[str, str]
    window: tuple[int, int, int, int] | None  # x, y, width, height
    session: SessionClasses
    imported: bool = False  # the results may then lie outside the window


def pooling_release() -> list[object]:
    """The code's part in the key of anything pooled."""
    return [POOLING_VERSION, version("edgefirst-assets")]


def task_of(metric: str) -> str:
    family = metric.partition(".")[0]
    return "box" if family == "validator" else family


def lower_is_better(metric: str) -> bool:
    return metric.partition(".")[2] in _ERROR_STATISTICS


def is_at_threshold(metric: str) -> bool:
    return metric.partition(".")[2] in ("precision", "recall", "f1", "false_alarms_per_frame")


def is_count(metric: str) -> bool:
    return metric.partition(".")[2] in VALIDATOR_COUNTS


def is_fraction(metric: str) -> bool:
    return not (is_count(metric) or lower_is_better(metric))


def check_gate(gate: Gate) -> None:
    """Raise ConfigError for a rule that no data could ever settle."""
    for index, rule in enumerate(gate.rules):
        if problem := _metric_problem(rule) or _size_problem(rule):
            raise ConfigError(f"`gate.rules[{index}]`: {problem}")


def _metric_problem(rule: Rule) -> str | None:
    if rule.metric not in METRICS:
        guess = nearest(rule.metric, METRICS)
        remedy = f"Did you mean `{guess}`?" if guess else f"Use one of: {', '.join(METRICS)}."
        return f"unknown metric `{rule.metric}`. {remedy}"
    if rule.max is not None and rule.max < 0:
        return f"`{rule.metric}` is never negative, so no model could meet `max`. Raise it."
    for key, limit in (("min", rule.min), ("max", rule.max), ("max_drop", rule.max_drop)):
        if is_fraction(rule.metric) and limit is not None and limit > 1:
            return f"`{rule.metric}` is a fraction from 0 to 1, but `{key}` is {limit:g}. Write 40% as 0.4."
    if rule.max_drop is not None and rule.metric.endswith("_threshold"):
        return f"`{rule.metric}` is neither better nor worse when it drops. Use `min` and `max`."
    if rule.with_interval and rule.metric.endswith("_threshold"):
        return f"`{rule.metric}` has no interval. Remove `with_interval`."
    return None


def _size_problem(rule: Rule) -> str | None:
    sizes = set(rule.where.get("size", ()))
    if not sizes:
        return None
    own_size = rule.metric.rpartition("_")[2]
    if not rule.metric.startswith(("box.", "mask.")):
        return f"`{rule.metric}` has no object sizes. Remove `size` from `where`."
    if sizes == {WILDCARD} and own_size not in SIZES:
        return None
    if not sizes <= set(SIZES):
        return f"`where.size` takes {', '.join(SIZES)}. Use those, and another key for a session attribute."
    if sizes == {"small", "large"}:
        return "small and large objects do not form one range of sizes. Write a rule for each."
    if own_size in SIZES and own_size not in sizes:
        return f"`{rule.metric}` covers only {own_size} objects, which `where.size` leaves out. Remove it."
    return None
