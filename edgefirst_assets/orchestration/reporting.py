"""Keep what Dagster shows in sync with the sessions folder and the store."""

from collections.abc import Mapping

import dagster as dg

from edgefirst_assets.orchestration.metadata import output_metadata
from edgefirst_assets.orchestration.names import DATA_VERSION_TAG, RAW_SESSIONS, VERDICT_CHECKS, Names
from edgefirst_assets.orchestration.runs import record_failed_run
from edgefirst_assets.pipeline.names import ANNOTATIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.previews import remember_previews
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.pruning import stored_sessions
from edgefirst_assets.pipeline.run import RunListener, SessionRun
from edgefirst_assets.pipeline.status import SessionStatus, State, Statuses, StepStatus
from edgefirst_assets.pipeline.step import Built, Step
from edgefirst_assets.pipeline.stored import Work
from edgefirst_assets.storage.store import Stamp

_WITHDRAWN = "withdrawn"
_USER_PROVIDED = {"dagster/data_version_is_user_provided": "true"}


class DagsterReporter(RunListener):
    """Tells Dagster what local workers have done, as materialisations that belong to no run."""

    def __init__(self, context: dg.AssetExecutionContext, names: Names, project: Project) -> None:
        self._instance, self._run, self._names, self._project = context.instance, context.run, names, project

    def on_start(self, statuses: Statuses) -> None:
        register_sessions(self._instance, self._names, self._project, statuses)
        observe_sessions(self._instance, self._names, statuses)

    def on_session(self, status: SessionStatus, run: SessionRun) -> None:
        if not run.is_recorded and status.steps:
            observe(self._instance, self._names, {status.name: raw_version(status)})
            self._report(status, run.built)

    def finish(self, statuses: Statuses) -> dict[str, str]:
        """Report the sessions that Dagster still shows out of sync. Return the tags from `observe`."""
        tags = observe_sessions(self._instance, self._names, statuses)
        for name in out_of_sync_sessions(self._instance, self._names, self._project, statuses):
            self._report(statuses[name], {})
        return tags

    def _report(self, status: SessionStatus, just_built: Mapping[str, Built]) -> None:
        """Report all of a session's outputs, because Dagster marks one older than its input as stale."""
        current = {name: each for name, each in status.steps.items() if each.state is State.CURRENT}
        built = {name: _as_built(each, just_built.get(name)) for name, each in current.items()}
        plan = status.steps[ANNOTATIONS].step.plan
        previews, versions = remember_previews(plan, built), {RAW_SESSIONS: raw_version(status)}
        for name, step in plan.project_steps.items():
            versions[name] = step.data_version((step.output.stamp() or Stamp({})).key)
        for name, each in current.items():
            versions[name] = each.step.data_version(built[name].stamp.key)
            self._instance.report_runless_asset_event(
                dg.AssetMaterialization(
                    self._names.asset(name),
                    metadata=output_metadata(each.step, built[name], previews[name]),
                    partition=status.name,
                    tags=self._provenance(each.step, versions),
                )
            )
        if causes := [each.reason for each in status.steps.values() if each.state is State.FAILED]:
            assets = {self._names.asset(name) for name in status.steps.keys() - current.keys()}
            message = " ".join(dict.fromkeys(filter(None, causes)))
            record_failed_run(self._instance, self._project, self._run, status.name, assets, message)

    def _provenance(self, step: Step, versions: Mapping[str, str]) -> dict[str, str]:
        """Return the tags that Dagster uses to decide when an output is stale."""
        latest_event = str(self._instance.event_log_storage.get_maximum_record_id())
        tags = {DATA_VERSION_TAG: versions[step.name], "dagster/code_version": "", **_USER_PROVIDED}
        for name in (RAW_SESSIONS, *step.upstream):
            asset = self._names.asset(name).to_user_string()
            tags[f"dagster/input_data_version/{asset}"] = versions[name]
            tags[f"dagster/input_event_pointer/{asset}"] = latest_event
        return tags


def _as_built(status: StepStatus, just_built: Built | None) -> Built:
    if just_built and just_built.stamp.key == status.key:
        return just_built
    stamp = status.stamp() or status.step.current_stamp(status.step.inputs())
    return Built(stamp, None, Work(reused=stamp.summary.get("frames", 0)))


def register_sessions(
    instance: dg.DagsterInstance, names: Names, project: Project, statuses: Statuses
) -> None:
    """Add a partition for each new session, and delete those of removed sessions.

    Only this project's partitions are deleted, because another project may use the same instance.
    """
    memo, known = project.store.memo, set(instance.get_dynamic_partitions(names.sessions))
    arrived = [name for name, status in statuses.items() if status.state is not State.ARRIVING]
    if new := [name for name in arrived if name not in known]:
        instance.add_dynamic_partitions(names.sessions, new)
    ours = memo.get("loaded", "partitions") or []
    if others := known - project.sessions.keys():
        for name in others & {*ours, *stored_sessions(project.store)}:
            instance.delete_dynamic_partition(names.sessions, name)
    if ours != list(project.sessions):
        memo.put("loaded", "partitions", list(project.sessions))


def raw_version(status: SessionStatus) -> str:
    """Return the data version of a session's files, which is the key of its annotations."""
    if status.state is State.ARRIVING:
        return "arriving"
    return status.steps[ANNOTATIONS].key or "unreadable"


def observe_sessions(instance: dg.DagsterInstance, names: Names, statuses: Statuses) -> dict[str, str]:
    registered = statuses.keys() & instance.get_dynamic_partitions(names.sessions)
    return observe(instance, names, {name: raw_version(statuses[name]) for name in sorted(registered)})


def observe(instance: dg.DagsterInstance, names: Names, versions: Mapping[str, str]) -> dict[str, str]:
    """Record an observation for each partition of `raw_sessions` whose version has changed.

    Return tags that mark an output as made after these observations. Without them, Dagster would use the
    observations that it knew when the step began.
    """
    key = names.asset(RAW_SESSIONS)
    shown = _latest_versions(instance, key, dg.DagsterEventType.ASSET_OBSERVATION, list(versions))
    for session, version in versions.items():
        if shown.get(session) != version:
            tags = {DATA_VERSION_TAG: version, **_USER_PROVIDED}
            instance.report_runless_asset_event(dg.AssetObservation(key, partition=session, tags=tags))
    latest = instance.fetch_observations(key, limit=1).records
    return {f"dagster/input_event_pointer/{key.to_user_string()}": str(each.storage_id) for each in latest}


def out_of_sync_sessions(
    instance: dg.DagsterInstance, names: Names, project: Project, statuses: Statuses
) -> list[str]:
    """Return the sessions for which Dagster does not show a failure, or a current output, as such.

    That happens when another instance has used the store, or when the status check finds a fault before any
    run has hit it.
    """
    out_of_sync, sessions = set(), [name for name, status in statuses.items() if status.steps]
    for step in session_plan(project).steps.values():
        key = names.asset(step.name)
        versions = _latest_versions(instance, key, dg.DagsterEventType.ASSET_MATERIALIZATION, sessions)
        shown = instance.get_status_by_partition(key, sessions, names.partitions) or {}
        for session in sessions:
            status, colour = statuses[session].steps[step.name], shown.get(session)
            is_red = colour is not None and colour.value == "FAILED"
            if status.state is State.CURRENT:
                is_in_sync = not is_red and versions.get(session) == step.data_version(str(status.key))
            else:
                is_in_sync = is_red or status.state is not State.FAILED
            if not is_in_sync:
                out_of_sync.add(session)
    return sorted(out_of_sync)


def invalidate_verdict(instance: dg.DagsterInstance, names: Names, reason: str) -> None:
    """Replace the verdict that Dagster shows, and fail its checks, until a run makes or confirms one."""
    key = names.asset(VALIDATION_METRICS)
    tags = _latest_tags(instance, key)
    if tags.get(DATA_VERSION_TAG) in (None, _WITHDRAWN):
        return
    description = f"There is no current verdict. {reason}"
    metadata = {"verdict": _WITHDRAWN, "summary": description}
    tags[DATA_VERSION_TAG] = _WITHDRAWN  # the other tags name the inputs, which keeps the asset stale
    instance.report_runless_asset_event(dg.AssetMaterialization(key, description, metadata, tags=tags))
    for check in VERDICT_CHECKS:
        shown = {"verdict": dg.MetadataValue.text(_WITHDRAWN)}
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(key, check, passed=False, metadata=shown, description=description)
        )


def shown_version(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    """Return the data version that Dagster shows for an unpartitioned asset."""
    return _latest_tags(instance, key).get(DATA_VERSION_TAG)


def _latest_tags(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, str]:
    event = instance.get_latest_materialization_event(key)
    made = event.asset_materialization if event else None
    return dict(made.tags or {}) if made else {}


def _latest_versions(
    instance: dg.DagsterInstance, key: dg.AssetKey, kind: dg.DagsterEventType, sessions: list[str]
) -> dict[str, str]:
    only = sessions if len(sessions) == 1 else None  # SQLite limits the length of such a list
    tags = instance.event_log_storage.get_latest_tags_by_partition(key, kind, [DATA_VERSION_TAG], only)
    return {session: each[DATA_VERSION_TAG] for session, each in tags.items()}
