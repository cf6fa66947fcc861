"""Choose the sessions that a command tries models on."""

from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.insight.sample import (
    SAMPLED_SESSIONS,
    spaced,
)
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.validation.sample import Sample


def sample_of(project: Project, count: int) -> Sample:
    """Sample `count` frames from the labelled sessions, or from the others if none is labelled.

    Stale annotations are rebuilt first.
    """
    labelled, others, failures = list[Plan](), list[Plan](), []
    for name in project.evaluated_sessions:
        plan = session_plan(project, name)
        try:
            facts = SessionFacts.of(plan.steps[ANNOTATIONS].ensure().stamp)
        except EdgeFirstError as error:
            failures.append(f" {error}")
            continue
        if facts.frames_in_scored_groups(project.config):
            (labelled if facts.labelled else others).append(plan)
    if not (plans := labelled or others):
        raise ConfigError(
            f"No session in {project.config.sessions} has frames to score.{''.join(failures[:1])}"
        )
    return Sample(project, [plans[index] for index in spaced(len(plans), SAMPLED_SESSIONS)], count)
