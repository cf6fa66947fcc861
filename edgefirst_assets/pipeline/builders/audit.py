"""The record of what a set of results was made from."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus

_SETTINGS = {"groups", "aliases", "columns", "frame_stride", "max_excluded", "gate"}


def audit_record(project: Project, statuses: Mapping[str, SessionStatus]) -> dict[str, Any]:
    sessions = {name: _session_record(project, status) for name, status in statuses.items()}
    return {
        "release": version("edgefirst-assets"),
        "settings": {
            **project.config.model_dump(mode="json", include=_SETTINGS),
            "classes": project.vocabulary,
            **({"set": project.config.set} if project.config.set else {}),
        },
        "models": {name: model.audit | _cpus(name, sessions) for name, model in project.models.items()},
        "sessions": sessions,
    }


def _cpus(model: str, sessions: Mapping[str, Any]) -> dict[str, str]:
    """The processors that made the model's predictions, which need not be this machine's."""
    names = {session.get("predictions", {}).get(model, {}).get("cpu") for session in sessions.values()}
    return {"cpu": ", ".join(sorted(names - {None}))} if any(names) else {}


def _session_record(project: Project, status: SessionStatus) -> dict[str, Any]:
    if status.facts is None:
        return {"state": status.state}
    gating = [each for name, each in status.steps.items() if each.step.gates and status.current(name)]
    stamps = {each.step.name: each.step.output.require() for each in gating if not each.step.may_be_dropped}
    return {
        "state": status.state,
        "format": status.facts.format,
        "hashes": stamps[ANNOTATIONS].inputs,
        "excluded": status.facts.excluded_ids,
        "predictions": {
            name: {"key": stamp.key, "runtime": stamp.summary["runtime"], "cpu": stamp.summary.get("cpu")}
            for name in project.models
            if (stamp := stamps.get(predictions_name(name)))
        },
    }
