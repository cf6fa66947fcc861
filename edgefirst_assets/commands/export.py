"""The `export` commands, which write validator caches, EdgeFirst datasets and calibration frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from edgefirst_assets.captures.frames.loading import SourceFrame, frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ConfigError, EdgeFirstError, ModelError
from edgefirst_assets.exports.frames import write_calibration
from edgefirst_assets.insight.picking import look_of, most_varied
from edgefirst_assets.pipeline.cache_limit import restore_cache
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Step
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema.columns import FRAME_COLUMNS, FRAME_KEY, frames_of, in_groups
from edgefirst_assets.storage.tables import read_table
from edgefirst_assets.text.wording import counted, some_of

_SHORTLIST_FACTOR = 3  # frames examined for each frame requested
_MIN_SIZE = (32, 32)


def export_cache(
    project: Project, out: Path, model_name: str, validator: int, sessions: Sequence[str] | None
) -> int:
    """Write a cache for edgefirst-validator, and return its number of frames."""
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
            continue  # the validator would treat its frames as background
        caches.append(restore_cache(project, annotations.session, model.recipe.name))
    config = project.config
    return export_validator_cache(
        out, caches, model, validator=validator, groups=config.scores_group, aliases=config.aliases
    )


def export_sessions(project: Project, out: Path, sessions: Sequence[str] | None) -> int:
    """Write one EdgeFirst dataset, and return its number of frames."""
    from edgefirst_assets.exports.dataset import check_replaceable, export_dataset, is_an_export

    check_output(
        out, project.config_path, is_replaceable=is_an_export, kind="an earlier export, or has been edited"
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
        step.ensure()
    return steps


@dataclass(frozen=True)
class Calibration:
    frames: pl.DataFrame  # columns: `session`, FRAME_KEY and `scored`
    warnings: list[str]


def export_calibration(
    project: Project,
    out: Path,
    model_name: str,
    count: int,
    sessions: Sequence[str] | None,
    *,
    as_images: bool,
) -> Calibration:
    check_output(out, project.config_path)
    model = project.model(model_name)
    if model.config.from_:
        raise ConfigError(
            f"`{model.name}` takes the detections of `{model.config.from_}`. Name the detector."
        )
    if model.settings is None:
        raise ModelError(
            model.error or model.explain("it is imported, and has no input. Name the float model.")
        )
    available, failed = _available_frames(project, sessions)
    chosen = _pick_varied(project, available.filter(scored=False), count)
    chosen = pl.concat([chosen, _pick_varied(project, available.filter("scored"), count - len(chosen))]).sort(
        "row"
    )
    listed = chosen.select("session", *FRAME_KEY, "scored")
    write_calibration(out, listed, _load(project, chosen), model.settings, as_images=as_images)
    TuningLog(project.store).add_calibration(model.name, chosen["content"].to_list())
    warnings = (
        [f"Skipped sessions that failed: {some_of(failed)}. `edgefirst-assets status` says why."]
        if failed
        else []
    )
    if len(chosen) < count:
        warnings.append(f"There are only {counted(len(chosen), 'distinct frame')}.")
    if scored := int(chosen["scored"].sum()):
        warnings.append(
            f"The sample includes {counted(scored, 'frame')} that the gate scores, which flatters the "
            "quantised model. Add a session without labels or with a training split, or lower --count."
        )
    if "int" in model.settings.input.dtype and not as_images:
        warnings.append(
            f"`{model.name}` takes {model.settings.input.dtype}, and most quantisers want float tensors."
        )
    if model.error:
        warnings.append(f"Check its preprocessing, since it cannot be run yet. {model.error}")
    return Calibration(listed, warnings)


def _available_frames(project: Project, sessions: Sequence[str] | None) -> tuple[pl.DataFrame, list[str]]:
    """Return a row for each distinct frame, and the names of the sessions that failed.

    A frame is `scored` if any copy of it is.
    """
    wanted = {project.source(name).name for name in sessions or project.sessions}
    parts, failed = [], []
    for name in project.sessions:
        step = session_plan(project, name).steps[ANNOTATIONS]
        try:
            facts = SessionFacts.of(step.ensure().stamp)
        except EdgeFirstError:
            if sessions and name in wanted:
                raise
            failed += [name] * (name in wanted)
            continue
        frames = frames_of(read_table(step.output.path, FRAME_COLUMNS))
        scored = in_groups(frames, project.config.scores_group)["pixels"]
        is_judged = facts.labelled and name in project.evaluated_sessions
        parts.append(frames.with_columns(scored=pl.col("pixels").is_in(scored.implode()) & is_judged))
    if not parts or len(failed) == len(wanted):
        raise ConfigError(
            f"No session in {project.config.sessions} can be read. `edgefirst-assets status` says why."
        )
    frames = pl.concat(parts).with_columns(pl.col("scored").any().over("pixels"))
    frames = frames.filter(pl.col("session").is_in(list(wanted))).unique(
        "pixels", maintain_order=True, keep="first"
    )
    return frames.with_row_index("row"), failed


def _pick_varied(project: Project, frames: pl.DataFrame, count: int) -> pl.DataFrame:
    if not 0 < count < len(frames):
        return frames.head(count)
    # Take frames from each session in turn. The golden ratio spreads them evenly over the session.
    place = pl.int_range(pl.len()).over("session")
    turn = (place * (np.sqrt(5) - 1) / 2 % 1).rank("ordinal").over("session")
    shortlist = frames.sort(turn, "pixels", maintain_order=True).head(_SHORTLIST_FACTOR * count).sort("row")
    looks = parallel_map(lambda frame: look_of(frame.rgb(_MIN_SIZE)), _load(project, shortlist))
    return shortlist[most_varied(np.stack(list(looks)), count)]


def _load(project: Project, frames: pl.DataFrame) -> Iterator[SourceFrame]:
    for rows in frames.partition_by("session", maintain_order=True):
        yield from load_frames(project.source(rows["session"][0]), frame_refs(rows))
