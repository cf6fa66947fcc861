"""Choose frames to calibrate a quantiser on, and write them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from edgefirst_assets.captures.frames.loading import SourceFrame, frame_refs, load_frames
from edgefirst_assets.errors import ConfigError, EdgeFirstError, ModelError
from edgefirst_assets.exports.calibration import write_calibration
from edgefirst_assets.insight.variety import look_of, most_varied
from edgefirst_assets.parallel import parallel_map
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.failures import ensure_recording_failure
from edgefirst_assets.pipeline.names import ANNOTATIONS
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning.graph import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.results.tuning import TuningLog
from edgefirst_assets.schema import FRAME_COLUMNS, FRAME_KEY, frames_of, in_groups
from edgefirst_assets.storage.tables import read_table
from edgefirst_assets.text import counted, some_of

_LOOKED_AT = 3  # frames for each one that is wanted
_LEAST_SIZE = (32, 32)


@dataclass(frozen=True)
class Calibration:
    frames: pl.DataFrame  # `session`, FRAME_KEY and `scored`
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
    if model.settings is None:
        raise ModelError(
            model.error or model.explain("it is imported, and has no input. Name the float model.")
        )
    offered, failed = _offered(project, sessions)
    chosen = _varied(project, offered.filter(scored=False), count)
    chosen = pl.concat([chosen, _varied(project, offered.filter("scored"), count - len(chosen))]).sort("row")
    listed = chosen.select("session", *FRAME_KEY, "scored")
    write_calibration(out, listed, _loaded(project, chosen), model.settings, as_images=as_images)
    TuningLog(project.store).add_calibration(model.name, chosen["content"].to_list())
    warnings = (
        [f"Left out, as failed: {some_of(failed)}. `edgefirst-assets status` says why."] if failed else []
    )
    if len(chosen) < count:
        warnings.append(f"There are only {counted(len(chosen), 'distinct frame')}.")
    if scored := int(chosen["scored"].sum()):
        warnings.append(
            f"It had to take {counted(scored, 'frame')} that the gate scores, which flatters the quantised "
            "model. Add a session without labels or with a training split, or lower --count."
        )
    if "int" in model.settings.input.dtype and not as_images:
        warnings.append(
            f"`{model.name}` takes {model.settings.input.dtype}, and most quantisers want float tensors."
        )
    if model.error:
        warnings.append(f"Check its preprocessing, since it cannot be run yet. {model.error}")
    return Calibration(listed, warnings)


def _offered(project: Project, sessions: Sequence[str] | None) -> tuple[pl.DataFrame, list[str]]:
    """A row for each distinct frame, `scored` if any copy of it is. And the sessions that failed."""
    wanted = {project.source(name).name for name in sessions or project.sessions}
    parts, failed = [], []
    for name in project.sessions:
        step = session_plan(project, name).steps[ANNOTATIONS]
        try:
            facts = SessionFacts.of(ensure_recording_failure(step).stamp)
        except EdgeFirstError:
            if sessions and name in wanted:
                raise
            failed += [name] * (name in wanted)
            continue
        frames = frames_of(read_table(step.output.path, FRAME_COLUMNS))
        scored = in_groups(frames, project.config.scores_group)["pixels"]
        is_judged = facts.labelled and name in project.judged_sessions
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


def _varied(project: Project, frames: pl.DataFrame, count: int) -> pl.DataFrame:
    if not 0 < count < len(frames):
        return frames.head(count)
    # Every session has its turn, and the golden ratio spreads a session's turns over its length.
    place = pl.int_range(pl.len()).over("session")
    turn = (place * (np.sqrt(5) - 1) / 2 % 1).rank("ordinal").over("session")
    shortlist = frames.sort(turn, "pixels", maintain_order=True).head(_LOOKED_AT * count).sort("row")
    looks = parallel_map(lambda frame: look_of(frame.rgb(_LEAST_SIZE)), _loaded(project, shortlist))
    return shortlist[most_varied(np.stack(list(looks)), count)]


def _loaded(project: Project, frames: pl.DataFrame) -> Iterator[SourceFrame]:
    for rows in frames.partition_by("session", maintain_order=True):
        yield from load_frames(project.source(rows["session"][0]), frame_refs(rows))
