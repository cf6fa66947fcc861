"""Keep what Dagster shows in line with the sessions folder and the store."""

from collections.abc import Mapping

import dagster as dg

from edgefirst_assets.orchestration.names import DATA_VERSION_TAG, RAW_SESSIONS, VERDICT_CHECKS, Names
from edgefirst_assets.pipeline.names import ANNOTATIONS, VALIDATION_METRICS
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.pruning import stored_sessions
from edgefirst_assets.pipeline.status import SessionStatus, State, Statuses

_WITHDRAWN = "withdrawn"


def register_sessions(
    instance: dg.DagsterInstance, names: Names, project: Project, statuses: Statuses
) -> None:
    """A partition is deleted only if it was this project's, since another may use the same instance."""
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
    """The data version of a session's files, which is the key of the annotations that they give."""
    if status.state is State.ARRIVING:
        return "arriving"
    return status.steps[ANNOTATIONS].key or "unreadable"


def observe_sessions(instance: dg.DagsterInstance, names: Names, statuses: Statuses) -> dict[str, str]:
    registered = statuses.keys() & instance.get_dynamic_partitions(names.sessions)
    return observe(instance, names, {name: raw_version(statuses[name]) for name in sorted(registered)})


def observe(instance: dg.DagsterInstance, names: Names, versions: Mapping[str, str]) -> dict[str, str]:
    """Record the versions of `raw_sessions` that are new.

    Returns tags that say an output was made after this. Dagster would go by what it knew as the step began.
    """
    key = names.asset(RAW_SESSIONS)
    shown = _latest_versions(instance, key, dg.DagsterEventType.ASSET_OBSERVATION, list(versions))
    for session, version in versions.items():
        if shown.get(session) != version:
            tags = {DATA_VERSION_TAG: version, "dagster/data_version_is_user_provided": "true"}
            instance.report_runless_asset_event(dg.AssetObservation(key, partition=session, tags=tags))
    latest = instance.fetch_observations(key, limit=1).records
    return {f"dagster/input_event_pointer/{key.to_user_string()}": str(each.storage_id) for each in latest}


def misshown_sessions(
    instance: dg.DagsterInstance, names: Names, project: Project, statuses: Statuses
) -> list[str]:
    """Those with a failure that is not red, or a current output that is red, missing or of another version.

    That happens when another instance has used the store, and when a fault shows before any run has met it.
    """
    misshown, sessions = set(), [name for name, status in statuses.items() if status.steps]
    for step in session_plan(project).steps.values():
        key = names.asset(step.name)
        versions = _latest_versions(instance, key, dg.DagsterEventType.ASSET_MATERIALIZATION, sessions)
        shown = instance.get_status_by_partition(key, sessions, names.partitions) or {}
        for session in sessions:
            status, colour = statuses[session].steps[step.name], shown.get(session)
            is_red = colour is not None and colour.value == "FAILED"
            if status.state is State.CURRENT:
                is_true = not is_red and versions.get(session) == step.data_version(str(status.key))
            else:
                is_true = is_red or status.state is not State.FAILED
            if not is_true:
                misshown.add(session)
    return sorted(misshown)


def withdraw_verdict(instance: dg.DagsterInstance, names: Names, reason: str) -> None:
    """Replace the verdict that Dagster shows, and fail its checks, until a run makes or confirms one."""
    key = names.asset(VALIDATION_METRICS)
    if shown_version(instance, key) in (None, _WITHDRAWN):
        return
    description = f"There is no current verdict. {reason}"
    metadata = {"verdict": _WITHDRAWN, "summary": description}
    tags = {DATA_VERSION_TAG: _WITHDRAWN}
    instance.report_runless_asset_event(dg.AssetMaterialization(key, description, metadata, tags=tags))
    for check in VERDICT_CHECKS:
        shown = {"verdict": dg.MetadataValue.text(_WITHDRAWN)}
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(key, check, passed=False, metadata=shown, description=description)
        )


def shown_version(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    """Of an asset without partitions."""
    event = instance.get_latest_materialization_event(key)
    made = event.asset_materialization if event else None
    return (made.tags or {}).get(DATA_VERSION_TAG) if made else None


def _latest_versions(
    instance: dg.DagsterInstance, key: dg.AssetKey, kind: dg.DagsterEventType, sessions: list[str]
) -> dict[str, str]:
    only = sessions if len(sessions) == 1 else None  # SQLite limits the length of such a list
    tags = instance.event_log_storage.get_latest_tags_by_partition(key, kind, [DATA_VERSION_TAG], only)
    return {session: each[DATA_VERSION_TAG] for session, each in tags.items()}
