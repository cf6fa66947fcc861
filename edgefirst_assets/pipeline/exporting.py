"""Bring the outputs that an export needs up to date, and export them."""

from collections.abc import Sequence
from pathlib import Path

from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.failures import ensure_recording_failure
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning.cache_limit import restore_cache
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Step


def export_cache(
    project: Project, out: Path, model_name: str, validator: int, sessions: Sequence[str] | None
) -> int:
    """Write a cache for edgefirst-validator, and count its frames."""
    from edgefirst_assets.exports.validator_cache import (
        check_exportable,
        export_validator_cache,
        is_our_export,
    )

    check_output(out, project.config_path, is_replaceable=is_our_export, kind="an earlier export")
    model = project.model(model_name)
    check_exportable(out, model, validator=validator)
    assert model.recipe is not None
    caches = []
    for annotations in _current_annotations(project, sessions):
        if not SessionFacts.of(annotations.output.require()).labelled:
            continue  # the validator would take its frames for background
        caches.append(restore_cache(project, annotations.session, model.recipe.name))
    config = project.config
    return export_validator_cache(
        out, caches, model, validator=validator, groups=config.scores_group, aliases=config.aliases
    )


def export_sessions(project: Project, out: Path, sessions: Sequence[str] | None) -> int:
    """Write one EdgeFirst dataset, and count its frames."""
    from edgefirst_assets.exports.dataset import check_replaceable, export_dataset, is_an_export

    check_output(
        out, project.config_path, is_replaceable=is_an_export, kind="an earlier export as it was written"
    )
    check_replaceable(out)
    steps = _current_annotations(project, sessions)
    return export_dataset(out, [(project.source(step.session), step.output.path) for step in steps])


def _current_annotations(project: Project, sessions: Sequence[str] | None) -> list[Step]:
    steps = [
        session_plan(project, project.source(name).name).steps[ANNOTATIONS]
        for name in sorted(set(sessions or project.sessions))
    ]
    for step in steps:
        ensure_recording_failure(step)
    return steps
