"""The work of `synced_sessions`: register the sessions, and run those that are due."""

import contextlib
from collections.abc import Iterator
from functools import partial

import dagster as dg

from edgefirst_assets.orchestration.checks import report_findings
from edgefirst_assets.orchestration.launching import has_celery_launcher, run_on_launcher
from edgefirst_assets.orchestration.names import AUTOMATED_TAG, Names
from edgefirst_assets.orchestration.runs import is_automated, is_thrown_away
from edgefirst_assets.orchestration.shown import misshown_sessions, observe_sessions, register_sessions
from edgefirst_assets.orchestration.workers import Workers
from edgefirst_assets.pipeline.planning.scheduling import Runner, run_due
from edgefirst_assets.pipeline.planning.survey import survey
from edgefirst_assets.pipeline.progress import listening, now_and_then
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.pruning import sweep_partial_files, sweep_unfinished
from edgefirst_assets.pipeline.status import Statuses


def sync_sessions(
    context: dg.AssetExecutionContext, names: Names, project: Project
) -> tuple[Statuses, dict[str, int], dict[str, str]]:
    """Returns each session's status afterwards, counts of the work, and the tags that `observe` gives."""
    instance, automated, is_seen = context.instance, is_automated(context.run), not is_thrown_away(context)
    with _runner(context, project) as runner, listening(now_and_then(context.log.info)):
        statuses = survey(project, wait_to_settle=automated)
        sweep_partial_files(project.store)
        sweep_unfinished(project, statuses)
        register_sessions(instance, names, project, statuses)
        if is_seen:
            observe_sessions(instance, names, statuses)
        work = run_due(
            project,
            statuses,
            runner,
            wait_to_settle=automated,
            retry_all=context.run.tags.get(AUTOMATED_TAG) != "sensor",
            also=misshown_sessions(instance, names, project, statuses) if is_seen else (),
            log=context.log.info,
        )
    if not is_seen:
        return statuses, work, {}
    report_findings(instance, names, project)
    return statuses, work, observe_sessions(instance, names, statuses)


@contextlib.contextmanager
def _runner(context: dg.AssetExecutionContext, project: Project) -> Iterator[Runner]:
    if has_celery_launcher(context.instance):
        yield partial(run_on_launcher, context, project)
    else:
        with contextlib.closing(Workers(context, project)) as workers:
            yield workers.run
