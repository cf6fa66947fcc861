"""Record what a result was made from, for `metrics.json` and for the history."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name, session_metrics_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus, Statuses
from edgefirst_assets.pipeline.validation.leaks import Leaks
from edgefirst_assets.results.history import Run, SessionRecord
from edgefirst_assets.results.run_record import run_of
from edgefirst_assets.storage.hashing import hash_value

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
    """Return the processors that made the model's predictions, which need not be this machine's."""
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


def record_of(
    project: Project,
    statuses: Statuses,
    validation: Validation,
    leaks: Leaks,
    audit: Mapping[str, Any],
    *,
    complete: bool,
) -> Run:
    sessions = {
        model: {
            name: SessionRecord(
                records=path.relative_to(project.store.root).as_posix(),
                records_key=str(status.steps[session_metrics_name(model)].key),
                predictions_key=str(status.steps[predictions_name(model)].key),
                left_out=leaks.left_out.get(name, []),
            )
            for name, status in statuses.items()
            if name in leaks.scored
            if (path := status.current(session_metrics_name(model)))
        }
        for model in project.models
    }
    hashes = {
        name: model.audit.get("sha256")
        or hash_value([each.predictions_key for each in sessions[name].values()])
        for name, model in project.models.items()
    }
    data = {
        name: [
            each["state"],
            statuses[name].attributes,
            *map(each.get("hashes", {}).get, ("frames", "labels")),
            *filter(None, [each.get("hashes", {}).get("corrections")]),
            *statuses[name].zones.shapes(),
        ]
        for name, each in audit["sessions"].items()
    }
    models = {name: model.audit.get("settings") for name, model in project.models.items()}
    settings = {**audit["settings"], "models": models}
    data_hash = hash_value([data, project.departures_from_set])
    return run_of(
        validation, sessions, model_hashes=hashes, data_hash=data_hash, settings=settings, complete=complete
    )
