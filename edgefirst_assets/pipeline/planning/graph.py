"""The plans: every registered step that the config calls for, in the order to run them."""

from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from edgefirst_assets.errors import PluginError
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Plan, Step
from edgefirst_assets.plugins import load_plugins, plugin_inputs

P = TypeVar("P", bound=Plan)

# In place of a session's name, it gives the plan that all sessions share, with paths to fill in.
ANY_SESSION = "{session}"


def step_kinds() -> dict[str, type[Step]]:
    return load_plugins("steps")


def session_plan(
    project: Project,
    session: str = ANY_SESSION,
    *,
    wait_to_settle: bool = False,
    deadline: float | None = None,
) -> Plan:
    return with_steps(Plan(project, session, wait_to_settle, deadline))


def with_steps(plan: P, outside: Collection[Step] = ()) -> P:
    """Fill a plan. `outside` are steps of the other scope, which its own may follow."""
    steps: dict[str, Step] = {}
    others = {step.name: step for step in outside}
    for entry, kind in step_kinds().items():
        for step in kind.declare(plan) if (kind.scope == "project") == (plan.session is None) else ():
            if step.name in steps or step.name in others:
                raise PluginError(f"Two steps are named `{step.name}`. Rename that of {kind.__module__}.")
            step.plugin = plugin_inputs("steps", entry)
            steps[step.name] = step
    for step in steps.values():
        for name in step.upstream:
            upstream = steps.get(name) or others.get(name)
            if upstream is None or (step.gates and not upstream.gates):
                problem = "is advisory" if upstream else "does not exist"
                raise PluginError(
                    f"The step `{step.name}` follows `{name}`, which {problem}. "
                    f"Correct its `upstream` in {type(step).__module__}."
                )
    try:
        order = list(TopologicalSorter({name: step.upstream for name, step in steps.items()}).static_order())
    except CycleError as error:
        raise PluginError(
            f"The steps {', '.join(error.args[1])} follow each other. Remove one link."
        ) from None
    # Advisory steps come last, so that not even a crash in one can keep the others from being built.
    ordered = sorted((steps[name] for name in order if name in steps), key=lambda step: not step.gates)
    plan.steps.update({step.name: step for step in ordered})
    return plan
