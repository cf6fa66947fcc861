"""The rule that keeps a model from shipping, and the results restricted to that rule's objects."""

from dataclasses import dataclass

from edgefirst_assets.metrics.gate.rule_slices import objects_of, slice_name
from edgefirst_assets.metrics.pooling.slices import Where
from edgefirst_assets.metrics.results import WORST_FIRST, RuleResult, Validation
from edgefirst_assets.results.counts import with_lost_objects
from edgefirst_assets.results.run_result import RunResult
from edgefirst_assets.results.tables import ObjectTables


@dataclass(frozen=True)
class Focus:
    validation: Validation  # restricted to the rule's objects
    rule: RuleResult | None = None  # None if nothing is restricted

    @property
    def where(self) -> Where:
        return objects_of(self.rule.metric, self.rule.where) if self.rule else {}

    @property
    def slice(self) -> str:
        return slice_name(self.where)


def rules_by_urgency(validation: Validation) -> list[RuleResult]:
    rules = validation.gate.rules if validation.gate else []
    return sorted(rules, key=lambda rule: WORST_FIRST.index(rule.outcome))


def deciding_rule(validation: Validation) -> RuleResult | None:
    """Return the first rule that failed or, without one, the first inconclusive rule."""
    return next((each for each in rules_by_urgency(validation) if each.outcome != "pass"), None)


def focus_of(result: RunResult, objects: ObjectTables) -> Focus:
    validation = result.validation
    rule = deciding_rule(validation)
    narrow = validation.narrowed_to(rule) if rule and validation.narrowed_to else validation
    if rule is None or narrow.models is validation.models:
        return Focus(validation)
    where = {key: values for key, values in objects_of(rule.metric, rule.where).items() if key != "keypoint"}
    return Focus(with_lost_objects(narrow, objects, where, result.sessions), rule)
