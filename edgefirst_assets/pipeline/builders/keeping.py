"""The history's record of a validation."""

from collections.abc import Mapping
from typing import Any

from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.pipeline.builders.leaks import Leaks
from edgefirst_assets.pipeline.names import predictions_name, session_metrics_name
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import Statuses
from edgefirst_assets.results.history import KeptSession, Run
from edgefirst_assets.results.run_record import run_of
from edgefirst_assets.storage.hashing import hash_value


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
            name: KeptSession(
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
        ]
        for name, each in audit["sessions"].items()
    }
    models = {name: model.audit.get("settings") for name, model in project.models.items()}
    settings = {**audit["settings"], "models": models}
    data_hash = hash_value([data, project.departures_from_set])
    return run_of(
        validation, sessions, model_hashes=hashes, data_hash=data_hash, settings=settings, complete=complete
    )
