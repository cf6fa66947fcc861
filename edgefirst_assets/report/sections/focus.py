"""The rule that the report follows."""

from dataclasses import dataclass

from edgefirst_assets.metrics.gate.rule_slices import objects_of, slice_name
from edgefirst_assets.metrics.pooling.slices import Where
from edgefirst_assets.metrics.results import RuleResult, Validation
from edgefirst_assets.report.sections.headline import rules_by_urgency


@dataclass(frozen=True)
class Focus:
    validation: Validation  # on the rule's objects
    rule: RuleResult | None = None  # None if those are all objects

    @property
    def where(self) -> Where:
        return objects_of(self.rule.metric, self.rule.where) if self.rule else {}

    @property
    def slice(self) -> str:
        return slice_name(self.where)


def focus_of(validation: Validation) -> Focus:
    """The first rule that failed or, without one, the first that is inconclusive."""
    rule = next((each for each in rules_by_urgency(validation) if each.outcome != "pass"), None)
    narrow = validation.narrowed_to(rule) if rule and validation.narrowed_to else validation
    return Focus(validation) if narrow.models is validation.models else Focus(narrow, rule)
