"""The steps that cover all sessions."""

from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgefirst_assets.pipeline.status import Statuses
from edgefirst_assets.pipeline.step import Plan, Step
from edgefirst_assets.storage.hashing import hash_value


@dataclass(kw_only=True)
class ProjectPlan(Plan):
    get_statuses: Callable[[], Statuses]
    final_steps: list[str]  # the gating session steps that no other gating step depends on

    @cached_property
    def statuses(self) -> Statuses:
        """The sessions' statuses. They are checked on first use, which in a run is under the lock."""
        return self.get_statuses()


class ProjectStep(Step, ABC):
    """A step with one output for the whole project. Its `upstream` may also name session steps."""

    scope = "project"
    path = "outputs/{name}.arrow"
    plan: ProjectPlan

    def own_inputs(self) -> dict[str, str]:
        return {
            name: self.stored(name).require().key
            if name in self.plan.steps
            else hash_value(
                {each: self.plan.statuses[each].steps[name].key for each in self.of_sessions(name)}
            )
            for name in self.upstream
        }

    def of_sessions(self, step: str) -> dict[str, Path]:
        """Return the output path of a session step, for each session in which that step is current."""
        return {name: path for name, status in self.plan.statuses.items() if (path := status.current(step))}
