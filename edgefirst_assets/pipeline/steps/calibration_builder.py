"""Choose varied frames that the gate does not score, and store them as a model's input."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.captures.frames.loading import SourceFrame, frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ConfigError, EdgeFirstError
from edgefirst_assets.exports.calibration import calibration_images
from edgefirst_assets.imaging.decoding import decode_image, encode_png
from edgefirst_assets.insight.picking import look_of, most_varied
from edgefirst_assets.insight.pixels import pixel_stats
from edgefirst_assets.insight.profile import Profile, pixel_measures
from edgefirst_assets.models.settings import Settings
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import State, Statuses
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.schema.columns import (
    FRAME_COLUMNS,
    FRAME_KEY,
    Column,
    annotation_columns,
    frames_of,
    in_groups,
)
from edgefirst_assets.storage.hashing import hash_bytes, hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_table, write_table

_WANTED_FRAMES, FEWEST_FRAMES = 128, 32
_MAX_SCORED_SHARE = 0.25
_SHORTLIST_FACTOR = 3  # frames examined for each frame requested
_MIN_SIZE = (32, 32)

CALIBRATION_COLUMNS = {
    **annotation_columns("session", *FRAME_KEY, "content"),
    "scored": Column(pl.Boolean(), "Whether the gate would have scored the frame when it was chosen"),
    "image": Column(pl.Binary(), "The frame, fitted to the model's input, as a PNG"),
}


def build_calibration(
    target: Path, inputs: dict[str, str], project: Project, statuses: Statuses, settings: Settings
) -> Stamp:
    arriving = {name for name, status in statuses.items() if status.state is State.ARRIVING}
    available, _ = available_frames(project, project.sessions.keys() - arriving, skip=arriving)
    unscored, scored = available.filter(scored=False), available.filter("scored")
    spare = max(int(_MAX_SCORED_SHARE * len(scored)), unscored.is_empty())
    chosen = pl.concat(
        [
            pick_varied(project, unscored, _WANTED_FRAMES),
            pick_varied(project, scored, min(spare, max(0, FEWEST_FRAMES - len(unscored)))),
        ]
    ).sort("row")
    if chosen.is_empty():
        raise ConfigError(f"{project.config.sessions} has no frames to calibrate on. Add a session.")
    images = [encode_png(rgb) for rgb in calibration_images(load_rows(project, chosen), settings)]
    profiles = [
        Profile(
            len(rows),
            pixel_measures(pixel_stats(each.fitted(settings.recipe) for each in load_rows(project, rows))),
            {},
        )
        for rows in chosen.partition_by("session", maintain_order=True)
    ]
    summary = {
        "frames": len(chosen),
        "scored": int(chosen["scored"].sum()),
        "contents": chosen["content"].to_list(),
        "pixels": hash_value(list(map(hash_bytes, images))),
        "profiles": list(map(asdict, profiles)),
    }
    stamp = Stamp(inputs, summary)
    write_table(
        target, [chosen.with_columns(image=pl.Series(images)).select(list(CALIBRATION_COLUMNS))], stamp
    )
    return stamp


def read_calibration(path: Path) -> tuple[pl.DataFrame, list[NDArray[np.uint8]]]:
    """Return where each pinned frame came from, and its H x W x 3 RGB pixels."""
    rows = read_table(path)
    return rows.drop("content", "image"), list(parallel_map(decode_image, rows["image"]))


def available_frames(
    project: Project, wanted: Collection[str], *, skip: Collection[str] = (), is_strict: bool = False
) -> tuple[pl.DataFrame, list[str]]:
    """Return a row for each distinct frame of the `wanted` sessions, and the names of those that failed.

    A frame is `scored` if any copy of it is, in any session outside `skip`, or if it was picked for a test
    set. Hard picks are left out, since they are not typical of the footage.
    """
    parts, failed = [], []
    for name in (name for name in project.sessions if name not in skip):
        step = AnnotationsStep(Plan(project, name))
        try:
            step.ensure()
        except EdgeFirstError:
            if is_strict and name in wanted:
                raise
            failed += [name] * (name in wanted)
            continue
        frames = frames_of(read_table(step.output.path, FRAME_COLUMNS))
        scored = in_groups(frames.filter("labelled"), project.config.scores_group)["pixels"]
        is_judged = name in project.evaluated_sessions
        parts.append(frames.with_columns(scored=pl.col("pixels").is_in(scored.implode()) & is_judged))
    if not parts or len(failed) == len(wanted):
        raise ConfigError(
            f"No session in {project.config.sessions} can be read, so there are no frames to calibrate on. "
            "`edgefirst-assets status` says why."
        )
    frames = pl.concat(parts).with_columns(pl.col("scored").any().over("pixels"))
    picks = list(project.corrections.picked_frames())
    for_testing, for_training = (
        pl.col("content").is_in([each.content for each in picks if each.purpose == purpose])
        for purpose in ("test", "train")
    )
    frames = frames.filter(pl.col("session").is_in(list(wanted)), ~for_training)
    frames = frames.with_columns(pl.col("scored") | for_testing)
    return frames.unique("pixels", maintain_order=True, keep="first").with_row_index("row"), failed


def pick_varied(project: Project, frames: pl.DataFrame, count: int) -> pl.DataFrame:
    if not 0 < count < len(frames):
        return frames.head(count)
    # Take frames from each session in turn. The golden ratio spreads them evenly over the session.
    place = pl.int_range(pl.len()).over("session")
    turn = (place * (np.sqrt(5) - 1) / 2 % 1).rank("ordinal").over("session")
    shortlist = frames.sort(turn, "pixels", maintain_order=True).head(_SHORTLIST_FACTOR * count).sort("row")
    looks = parallel_map(lambda frame: look_of(frame.rgb(_MIN_SIZE)), load_rows(project, shortlist))
    return shortlist[most_varied(np.stack(list(looks)), count)]


def load_rows(project: Project, frames: pl.DataFrame) -> Iterator[SourceFrame]:
    for rows in frames.partition_by("session", maintain_order=True):
        yield from load_frames(project.source(rows["session"][0]), frame_refs(rows))
