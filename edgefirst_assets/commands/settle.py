"""Settle suspect labels: accept them, dismiss them, or send their frames to a labelling tool."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.captures.corrections import FrameEntry, Label
from edgefirst_assets.commands.correcting import (
    CorrectionError,
    SessionLabels,
    offered_classes,
    writing_corrections,
)
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.exports.batches import OutgoingFrames, write_batch
from edgefirst_assets.insight.revising import iou_of
from edgefirst_assets.insight.suspects.locating import dismissal_of, suspect_id
from edgefirst_assets.insight.suspects.table import BAD_BOX, MISSING, WRONG_CLASS
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning import get_status
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, only_frames

_SAME_BOX, _SAME_OBJECT = 0.98, 0.5  # IoU


def settle(
    project: Project, suspects: pl.DataFrame, accept: Sequence[str], dismiss: Sequence[str]
) -> list[str]:
    """Write the corrections and dismissals, or nothing if one cannot be made. Return a line for each id."""
    if both := set(accept) & set(dismiss):
        raise ConfigError(f"{min(both)} is both accepted and dismissed. Choose one.")
    named = suspects.filter(pl.col("id").is_in([*accept, *dismiss]))
    rows = {row["id"]: row for row in named.iter_rows(named=True)}
    if unknown := [each for each in (*accept, *dismiss) if each not in rows]:
        raise ConfigError(
            f"No suspect has the id {unknown[0]}. `edgefirst-assets suspects --all` lists them."
        )
    with writing_corrections(project):
        sessions = {name: SessionLabels(project, name) for name in {rows[each]["session"] for each in accept}}
        lines = []
        for each in dict.fromkeys(accept):
            try:
                lines.append(_accept(sessions[rows[each]["session"]], rows[each]))
            except CorrectionError as error:
                raise ConfigError(f"{each} cannot be accepted, so nothing was written. {error}.") from None
        for session in sessions.values():
            session.save()
        if dismiss:
            project.corrections.dismiss([dismissal_of(rows[each]) for each in dismiss])
    return [*lines, *(f"Dismissed {each}." for each in dismiss)]


def _accept(session: SessionLabels, suspect: Mapping[str, Any]) -> str:
    changed = CorrectionError("Its frame or label has changed since the last run. Run `edgefirst-assets run`")
    rows = session.frames.filter(
        pl.col("name") == suspect["name"], pl.col("frame").eq_missing(suspect["frame"])
    )
    if rows.is_empty() or suspect_id(suspect, rows["content"][0]) != suspect["id"]:
        raise changed
    frame = FrameEntry(**rows.select("file", "content", "size").row(0, named=True))
    origin, earlier = f"suspect {suspect['id']}", session.correction(frame)
    if earlier and origin in earlier.origins:
        return f"{suspect['id']} was accepted before."
    kind, labels = suspect["kind"], list(session.present(frame.file))
    shapes = session.rows.select(pl.any_horizontal(pl.col("rle", "corners", "keypoints").is_not_null()).any())
    if kind in (MISSING, BAD_BOX) and shapes.item():
        raise CorrectionError(
            "The session's objects have masks, oriented boxes or keypoints, and the suggestion is only a "
            "box. Use --send, and draw it in the labelling tool"
        )
    name = suspect["suggested" if kind == MISSING else "label"]
    found = _find(labels, name, suspect["box"], _SAME_OBJECT if kind == MISSING else _SAME_BOX)
    if (found is None) != (kind == MISSING):
        raise changed
    box = suspect["suggested_box"] or suspect["box"]
    suggestion = {"label": suspect["suggested"]} if kind in (MISSING, WRONG_CLASS) else {}
    suggestion |= {"box": tuple(round(each, 2) for each in box)} if kind in (MISSING, BAD_BOX) else {}
    original = Label() if found is None else labels.pop(found)
    if suggestion:
        labels.append(original.model_copy(update=suggestion | {"model_labelled": True}))
    session.change(frame, labels, origin)
    return f"Accepted {suspect['id']}: {suspect['change']}, on {frame.file} of {suspect['session']}."


def _find(labels: Sequence[Label], name: str, box: Any, least_iou: float) -> int | None:
    fits = {
        at: iou_of(each.box, box) if each.box and box else float(each.box is box)
        for at, each in enumerate(labels)
        if class_key(each.label or "") == class_key(name)
    }
    return max((at for at in fits if fits[at] >= least_iou), key=fits.__getitem__, default=None)


def send(project: Project, suspects: pl.DataFrame, out: Path) -> int:
    """Write the suspects' frames with their present labels, and return how many frames that is."""
    check_output(out, project.config_path)
    if suspects.is_empty():
        raise ConfigError("There is no suspect to send. --all includes the less likely ones.")
    statuses = get_status(project, wait_to_settle=False)

    def frames_in(session: str) -> OutgoingFrames:
        labels, own = SessionLabels(project, session), suspects.filter(session=session)
        frames = only_frames(labels.frames, own)
        if len(frames) < own.n_unique(FRAME_KEY):
            raise ConfigError(
                f"The frames of {session} have changed since the last run. Run `edgefirst-assets run`."
            )
        return OutgoingFrames(labels.source, frames, labels.by_frame(frames), {})

    classes = offered_classes(project, [each.facts for each in statuses.values() if each.facts])
    suggested = sorted(suspects["suggested"].drop_nulls().unique())
    listed = suspects.rename({"file": "label_file"})
    batch = write_batch(out, listed, "suspects.csv", frames_in, list(dict.fromkeys([*classes, *suggested])))
    return len(batch.frames)
