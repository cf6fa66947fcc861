"""An asset for each step. It hands its step to an IO manager, which builds and stores the output."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import dagster as dg

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.orchestration.interrupts import remembering_interrupts
from edgefirst_assets.orchestration.io_managers import LOCATION
from edgefirst_assets.orchestration.metadata import table
from edgefirst_assets.orchestration.names import (
    ARROW_IO_MANAGER,
    LMDB_IO_MANAGER,
    PROJECT_RESOURCE,
    RAW_SESSIONS,
    Names,
)
from edgefirst_assets.orchestration.resources import as_failures, liveness_resource, resource_of
from edgefirst_assets.orchestration.runs import is_automated
from edgefirst_assets.orchestration.shown import observe, raw_version
from edgefirst_assets.orchestration.syncing import sync_sessions
from edgefirst_assets.pipeline.names import ANNOTATIONS, SYNCED_SESSIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.planning.cache_limit import keep_cache_limit
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.planning.scheduling import run_advisory_steps
from edgefirst_assets.pipeline.planning.survey import project_plan, survey
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import Statuses
from edgefirst_assets.pipeline.step import Plan, Step
from edgefirst_assets.pipeline.steps.lmdb_cache import CacheStep
from edgefirst_assets.pipeline.steps.validation_metrics import steps_before_the_verdict
from edgefirst_assets.pipeline.withdrawal import results_withheld

_Materialize = Callable[[dg.AssetExecutionContext, Names, str], dg.Output[Step]]

# The latest run's survey, by its id. It spares each advisory step a look at every session's files.
_surveys: dict[str, Statuses] = {}


def raw_sessions_asset(names: Names) -> dg.SourceAsset:
    def observe_all(context: dg.OpExecutionContext) -> dg.DataVersionsByPartition:
        with as_failures():
            statuses = survey(resource_of(context, names).load(), wait_to_settle=False)
        registered = statuses.keys() & context.instance.get_dynamic_partitions(names.sessions)
        return dg.DataVersionsByPartition({name: raw_version(statuses[name]) for name in registered})

    return dg.observable_source_asset(
        key=names.asset(RAW_SESSIONS),
        description="The captured frames and their labels, one folder per session. Only ever read.",
        group_name=names.of("captures"),
        partitions_def=names.partitions,
        required_resource_keys={names.of(PROJECT_RESOURCE)},
    )(observe_all)


def step_assets(
    project: Project, names: Names
) -> tuple[list[dg.AssetsDefinition], list[dg.AssetsDefinition]]:
    """Those of a session, and those of the project."""
    asset, plan = partial(_asset, names, liveness_resource(project.store)), project_plan(project)
    of_sessions = [
        asset(step, _of_session, priority=0 if step.gates else -1)
        for step in session_plan(project).steps.values()
    ]
    # The verdict shows these steps' results, so they go first. With a link, their failure would skip it.
    first = steps_before_the_verdict(plan)
    return of_sessions, [
        asset(step, _synced)
        if name == SYNCED_SESSIONS
        else asset(step, _of_project, after=[SYNCED_SESSIONS], priority=int(step in first))
        for name, step in plan.steps.items()
    ]


def _asset(
    names: Names,
    liveness: dg.ResourceDefinition,
    step: Step,
    materialize: _Materialize,
    *,
    after: Sequence[str] = (),
    priority: int = 0,
) -> dg.AssetsDefinition:
    name, is_cache = step.name, step.path.endswith(".db")

    @dg.asset(
        key=names.asset(name),
        # Dagster marks only the children of a change as stale, so every asset follows the raw sessions.
        deps=[names.asset(each) for each in dict.fromkeys([RAW_SESSIONS, *after, *step.upstream])],
        description=step.description,
        group_name=names.of(step.group),
        partitions_def=names.partitions if step.scope == "session" else None,
        io_manager_key=names.of(LMDB_IO_MANAGER if is_cache else ARROW_IO_MANAGER),
        required_resource_keys={names.of(PROJECT_RESOURCE)},
        resource_defs={names.of("edgefirst_liveness"): liveness},
        kinds={"lmdb" if is_cache else "arrow"},
        metadata={LOCATION: step.location()},
        op_tags={"dagster/priority": priority},
    )
    def asset(context: dg.AssetExecutionContext) -> dg.Output:  # type: ignore[type-arg]
        with as_failures(), remembering_interrupts():
            return materialize(context, names, name)

    return asset


def _of_session(context: dg.AssetExecutionContext, names: Names, name: str) -> dg.Output[Step]:
    project, session = resource_of(context, names).load(), context.partition_key
    project.source(session)  # Dagster accepts any key, `../x` too
    step = _step_of(session_plan(project, session, wait_to_settle=is_automated(context.run)), name)
    if name == ANNOTATIONS:
        keep_cache_limit(project)
    elif isinstance(step, CacheStep):
        # A run of the whole session asks only that it be current.
        step.is_wanted = names.asset(ANNOTATIONS) not in context.job_def.asset_layer.selected_asset_keys
    key = step.claim()
    return _output(step, key, observe(context.instance, names, {session: key}) if name == ANNOTATIONS else {})


def _of_project(context: dg.AssetExecutionContext, names: Names, name: str) -> dg.Output[Step]:
    resource = resource_of(context, names)
    with results_withheld(resource.path) if name == VALIDATION_METRICS else contextlib.nullcontext():
        project, settles = resource.load(), is_automated(context.run)
        step = _step_of(project_plan(project, wait_to_settle=settles), name)
        if not step.gates and (statuses := _surveys.get(context.run.run_id)):
            step = project_plan(project, statuses, wait_to_settle=settles).steps[name]
        return _output(step, step.claim(), {})


def _synced(context: dg.AssetExecutionContext, names: Names, name: str) -> dg.Output[Step]:
    resource = resource_of(context, names)
    selected = {key.path[-1] for key in context.job_def.asset_layer.selected_asset_keys}
    leads_to_verdict = names.asset(VALIDATION_METRICS) in context.job_def.asset_layer.selected_asset_keys
    with results_withheld(resource.path) if leads_to_verdict else contextlib.nullcontext():
        project = resource.load()
        statuses, work, tags = sync_sessions(context, names, project)
    context.add_asset_metadata(
        {**work, "sessions": table([status.to_line() for status in statuses.values()])}
    )
    _surveys.clear()
    _surveys[context.run.run_id] = statuses
    plan = project_plan(project, statuses)
    if leads_to_verdict:  # the report shows them, whether or not the command names them
        run_advisory_steps(plan, but_for=selected)
    return _output(plan.steps[name], plan.steps[name].claim(), tags)


def _step_of(plan: Plan, name: str) -> Step:
    if name not in plan.steps:
        raise ConfigError(
            f"The config or a model has changed, and `{name}` is gone. Reload the code location."
        )
    return plan.steps[name]


def _output(step: Step, key: str, tags: dict[str, str]) -> dg.Output[Step]:
    """`key` was taken under the step's lock, which is held until the output has that key."""
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.Output(step, data_version=dg.DataVersion(step.data_version(key)), tags=tags)
