"""Give each suspect its id, its place in the label files, and the change in that file's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from edgefirst_assets.captures.corrections import Box, Dismissal
from edgefirst_assets.insight.revising import iou_of
from edgefirst_assets.insight.suspects.table import BAD_BOX, MISSING, SUSPECTS, WRONG_CLASS
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind, only_frames
from edgefirst_assets.storage.hashing import hash_value

LOCATING_COLUMNS = (
    *(*FRAME_KEY, "content", "size", "kind", "label", "box_pixels", "object_id"),
    *("label_file", "label_line", "corrected"),
)

_SAME_OBJECT = 0.5  # IoU
# How a format writes a box: its fields, their form, and what the frame's side is, or None for pixels.
_BOX_FIELDS: dict[str, tuple[str, str, int | None]] = {
    "coco": ("bbox", "ltwh", None),
    "cvat": ("xtl ytl xbr ybr", "xyxy", None),
    "darknet": ("x y w h", "cxcywh", 1),
    "edgefirst": ("box2d", "cxcywh", 1),
    "label_studio": ("x y width height", "ltwh", 100),
    "labelme": ("points", "xyxy", None),
    "voc": ("xmin ymin xmax ymax", "xyxy", None),
    "kitti": ("left top right bottom", "xyxy", None),
    "bdd100k": ("x1 y1 x2 y2", "xyxy", None),
}
_IN_PIXELS = "left top width height in pixels", "ltwh", None


@dataclass(frozen=True)
class LabelFiles:
    """How a session's labels are written."""

    format: str
    class_ids: Mapping[str, str]  # the files' own number, by `class_key`
    corrections: str  # the path of its corrections


def suspect_id(row: Mapping[str, Any], content: str) -> str:
    box = row["box"] and [round(each) for each in row["box"]]
    label = row["label"] or row["suggested"] or ""
    return hash_value(
        [row["session"], row["name"], row["frame"], content, row["kind"], class_key(label), box]
    )[:8]


def located(suspects: pl.DataFrame, annotations: pl.DataFrame, files: LabelFiles) -> pl.DataFrame:
    """Fill in the columns that the match records cannot give. `annotations` has LOCATING_COLUMNS."""
    frames: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in only_frames(annotations, suspects).iter_rows(named=True):
        frames.setdefault((row["name"], row["frame"]), []).append(row)
    rows = [
        row | _place(row, frames[row["name"], row["frame"]], files) for row in suspects.iter_rows(named=True)
    ]
    return pl.from_dicts(rows, SUSPECTS)


def _place(
    suspect: Mapping[str, Any], frame: Sequence[Mapping[str, Any]], files: LabelFiles
) -> dict[str, Any]:
    def fit(row: Mapping[str, Any]) -> tuple[float, bool]:
        box, is_alike = suspect["box"], class_key(row["label"] or "") == class_key(suspect["label"] or "")
        if box and row["box_pixels"]:
            return iou_of(row["box_pixels"], box), is_alike
        return row["kind"] == Kind.CLASS, is_alike

    label = None if suspect["kind"] == MISSING else max(frame, key=fit)
    is_corrected = label["corrected"] if label else files.format == "images"
    if is_corrected:
        files = LabelFiles("", {}, files.corrections)
    return {
        "id": suspect_id(suspect, frame[0]["content"]),
        "file": files.corrections if is_corrected else (label or frame[0])["label_file"],
        "line": label and label["label_line"],
        "annotation_id": label and label["object_id"],
        "change": _change(suspect, frame[0]["size"], files),
    }


def _change(suspect: Mapping[str, Any], size: Sequence[int], files: LabelFiles) -> str:
    def named(name: str) -> str:
        number = files.class_ids.get(class_key(name))
        return f"{name} (class {number})" if number and files.format in ("coco", "darknet", "mot") else name

    def written(box: Box) -> str:
        fields, form, side = _BOX_FIELDS.get(files.format, _IN_PIXELS)
        left, top, width, height = box
        values = {
            "ltwh": box,
            "xyxy": (left, top, left + width, top + height),
            "cxcywh": (left + width / 2, top + height / 2, width, height),
        }[form]
        scaled = (
            each * side / whole if side else each for each, whole in zip(values, [*size] * 2, strict=True)
        )
        return f"{fields} = {' '.join(f'{each:.{4 if side == 1 else 1}f}' for each in scaled)}"

    kind, at = suspect["kind"], f" at {written(suspect['box'])}" if suspect["box"] else ""
    if kind == MISSING:
        return f"Add {named(suspect['suggested'])}{at}"
    if kind == WRONG_CLASS:
        return f"Change {named(suspect['label'])}{at} to {named(suspect['suggested'])}"
    if kind == BAD_BOX:
        return f"Move {named(suspect['label'])}{at} to {written(suspect['suggested_box'])}"
    return f"Remove {named(suspect['label'])}{at}"


def dismissal_of(suspect: Mapping[str, Any]) -> Dismissal:
    fields = {name: suspect[name] for name in ("id", "session", *FRAME_KEY, "kind")}
    box = suspect["box"] and tuple(round(each, 2) for each in suspect["box"])
    return Dismissal(**fields, label=suspect["label"] or suspect["suggested"], box=box)


def without_dismissed(suspects: pl.DataFrame, dismissals: Sequence[Dismissal]) -> pl.DataFrame:
    """Drop the dismissed suspects. They are matched by overlap, since another model moves a missing box."""

    def key(each: Dismissal) -> tuple[object, ...]:
        return each.session, each.name, each.frame, each.kind, class_key(each.label or "")

    boxes: dict[tuple[object, ...], list[Box | None]] = {}
    for each in dismissals:
        boxes.setdefault(key(each), []).append(each.box)

    def is_dismissed(own: Dismissal) -> bool:
        return any(
            not (box and own.box) or iou_of(box, own.box) >= _SAME_OBJECT for box in boxes.get(key(own), ())
        )

    if not boxes:
        return suspects
    return suspects.filter(
        pl.Series(
            [not is_dismissed(dismissal_of(row)) for row in suspects.iter_rows(named=True)], dtype=pl.Boolean
        )
    )
