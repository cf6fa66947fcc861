"""An asset for each step. The asset computes the output, and its IO manager stores it."""

import contextlib
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import partial

import dagster as dg

from edgefirst_assets.concurrency.interrupts import remembering_interrupts
from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.orchestration.celery import has_celery_launcher, run_on_celery
from edgefirst_assets.orchestration.checks import report_findings
from edgefirst_assets.orchestration.io_managers import LOCATION
from edgefirst_assets.orchestration.metadata import table
from edgefirst_assets.orchestration.names import (
    ARROW_IO_MANAGER,
    AUTOMATED_TAG,
    LIVENESS_RESOURCE,
    LMDB_IO_MANAGER,
    PROJECT_RESOURCE,
    RAW_SESSIONS,
    Names,
)
from edgefirst_assets.orchestration.reporting import DagsterReporter, observe, raw_version, register_sessions
from edgefirst_assets.orchestration.resources import as_failures, liveness_resource, resource_of
from edgefirst_assets.orchestration.runs import has_temporary_instance, is_automated
from edgefirst_assets.pipeline.cache_limit import keep_cache_limit
from edgefirst_assets.pipeline.invalidation import stashing_results
from edgefirst_assets.pipeline.names import ANNOTATIONS, SYNCED_SESSIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.planning import get_status, project_plan, session_plan
from edgefirst_assets.pipeline.progress import listening, periodic_logger
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import Executor, ProjectRun, RunOptions, run_project
from edgefirst_assets.pipeline.step import Draft, Plan, Step
from edgefirst_assets.pipeline.steps.lmdb_cache import CacheStep
from edgefirst_assets.pipeline.validation.step import steps_before_the_verdict
from edgefirst_assets.pipeline.workers import WorkerPool

_Materialize = Callable[[dg.AssetExecutionContext, Names, str], dg.Output[Draft]]

# The latest run by its id, so that later steps need not check every session's files again.
_latest_run: dict[str, ProjectRun] = {}


def raw_sessions_asset(names: Names) -> dg.SourceAsset:
    def observe_all(context: dg.OpExecutionContext) -> dg.DataVersionsByPartition:
        with as_failures():
            statuses = get_status(resource_of(context, names).load(), wait_to_settle=False)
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
    """Return the assets of the session steps, and those of the project steps."""
    asset, plan = partial(_asset, names, liveness_resource(project.store)), project_plan(project)
    session_assets = [
        asset(step, _compute_session_step, priority=0 if step.gates else -1)
        for step in session_plan(project).steps.values()
    ]
    # The verdict shows these steps' results, so they run first. They are not its dependencies, because
    # Dagster would then skip the verdict if one failed.
    first = steps_before_the_verdict(plan)
    return session_assets, [
        asset(step, _compute_synced_sessions)
        if name == SYNCED_SESSIONS
        else asset(step, _compute_project_step, after=[SYNCED_SESSIONS], priority=int(step in first))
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
        # Dagster marks only the children of a change as stale, so every asset depends on `raw_sessions`.
        deps=[names.asset(each) for each in dict.fromkeys([RAW_SESSIONS, *after, *step.upstream])],
        description=step.description,
        group_name=names.of(step.group),
        partitions_def=names.partitions if step.scope == "session" else None,
        io_manager_key=names.of(LMDB_IO_MANAGER if is_cache else ARROW_IO_MANAGER),
        required_resource_keys={names.of(PROJECT_RESOURCE)},
        resource_defs={names.of(LIVENESS_RESOURCE): liveness},
        kinds={"lmdb" if is_cache else "arrow"},
        metadata={LOCATION: step.location()},
        op_tags={"dagster/priority": priority},
    )
    def asset(context: dg.AssetExecutionContext) -> dg.Output:  # type: ignore[type-arg]
        with as_failures(), remembering_interrupts():
            output = materialize(context, names, name)
            # The IO manager releases the draft's lock, unless the run is stopped before it gets the draft.
            getattr(context.resources, names.of(LIVENESS_RESOURCE)).push(output.value.held)
            return output

    return asset


def _compute_session_step(context: dg.AssetExecutionContext, names: Names, name: str) -> dg.Output[Draft]:
    project, session = resource_of(context, names).load(), context.partition_key
    project.source(session)  # Dagster accepts any key, `../x` too
    step = _step_of(session_plan(project, session, wait_to_settle=is_automated(context.run)), name)
    if name == ANNOTATIONS:
        keep_cache_limit(project)
    elif isinstance(step, CacheStep):
        # A dropped cache is rebuilt when it is selected itself, but not just because its session is run.
        step.is_wanted = names.asset(ANNOTATIONS) not in context.job_def.asset_layer.selected_asset_keys
    draft = step.compute()
    is_raw = name == ANNOTATIONS
    return _output(
        draft, observe(context.instance, names, {session: draft.built.stamp.key}) if is_raw else {}
    )


def _compute_project_step(context: dg.AssetExecutionContext, names: Names, name: str) -> dg.Output[Draft]:
    resource, is_verdict = resource_of(context, names), name == VALIDATION_METRICS
    with stashing_results(resource.path) if is_verdict else contextlib.nullcontext():
        run = _latest_run.get(context.run.run_id)
        if run and name in run.failures:
            raise EdgeFirstError(run.failures[name])
        if run and (run.is_recent() or not is_verdict):
            plan = project_plan(run.project, run.statuses, wait_to_settle=is_automated(context.run))
        else:
            plan = project_plan(resource.load(), wait_to_settle=is_automated(context.run))
        draft = _step_of(plan, name).compute()
    return _output(draft, {})


def _compute_synced_sessions(context: dg.AssetExecutionContext, names: Names, name: str) -> dg.Output[Draft]:
    resource = resource_of(context, names)
    selected = {key.path[-1] for key in context.job_def.asset_layer.selected_asset_keys}
    leads_to_verdict = names.asset(VALIDATION_METRICS) in context.job_def.asset_layer.selected_asset_keys
    with stashing_results(resource.path) if leads_to_verdict else contextlib.nullcontext():
        project = resource.load()
        # Selected steps are built by their own assets. If the verdict is selected, build the others here.
        skip = selected if leads_to_verdict else project_plan(project).steps
        run, tags = _run_and_report(context, names, project, skip)
    lines = [status.to_line() for status in run.statuses.values()]
    context.add_asset_metadata({**run.work, "sessions": table(lines)})
    _latest_run.clear()
    _latest_run[context.run.run_id] = run
    return _output(project_plan(project, run.statuses).steps[name].compute(), tags)


def _run_and_report(
    context: dg.AssetExecutionContext, names: Names, project: Project, skip: Collection[str]
) -> tuple[ProjectRun, dict[str, str]]:
    """Run the project. Return the run and the tags from `observe`."""
    has_history, reporter = not has_temporary_instance(context), DagsterReporter(context, names, project)
    options = RunOptions(
        wait_to_settle=is_automated(context.run),
        retry_all=context.run.tags.get(AUTOMATED_TAG) != "sensor",
        previews=has_history,
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(listening(periodic_logger(context.log.info)))
        executor: Executor = partial(run_on_celery, context)
        if not has_celery_launcher(context.instance):
            executor = stack.enter_context(contextlib.closing(WorkerPool())).run
        run = run_project(project, executor, options, listener=reporter if has_history else None, skip=skip)
    if not has_history:
        register_sessions(context.instance, names, project, run.statuses)
        return run, {}
    tags = reporter.finish(run.statuses)
    report_findings(context.instance, names, project)
    return run, tags


def _step_of(plan: Plan, name: str) -> Step:
    if name not in plan.steps:
        raise ConfigError(
            f"The config or a model has changed, and `{name}` is gone. Reload the code location."
        )
    return plan.steps[name]


def _output(draft: Draft, tags: dict[str, str]) -> dg.Output[Draft]:
    version = dg.DataVersion(draft.step.data_version(draft.built.stamp.key))
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.Output(draft, data_version=version, tags=tags)
