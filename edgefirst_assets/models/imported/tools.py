"""Read predictions in the pre-label formats of CVAT, labelme and Label Studio."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.files.session_files import parse_json, unpacked
from edgefirst_assets.captures.formats import cvat, label_studio, labelme
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.labels import BOX
from edgefirst_assets.captures.formats.regions import INDEX, SCORE, Record
from edgefirst_assets.captures.formats.values import MALFORMED, explain
from edgefirst_assets.captures.formats.xml_files import parse_xml
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.masks import polygons_to_rle
from edgefirst_assets.models.imported.join import UNSCORED, Results, Target
from edgefirst_assets.models.imported.shapes import box_of_mask
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema.columns import PREDICTIONS, Kind
from edgefirst_assets.storage.tables import table_of_rows
from edgefirst_assets.text.wording import some_of

_COLUMNS = {POSITION: pl.Int64()} | {
    name: PREDICTIONS[name]
    for name in ("kind", "label", "score", "object_id", "box_pixels", "rle", "corners")
}
_FARTHEST_VERTEX = 4  # in frame sizes


def read_cvat(path: Path, target: Target) -> Results:
    root, fields = parse_xml(path.name, unpacked(path.name, path.read_bytes()), "annotations"), UnreadFields()
    return _as_results(cvat.records(path.name, root, fields), target, fields)


def read_labelme(paths: Sequence[Path], target: Target) -> Results:
    fields = UnreadFields()
    records = (
        record | {"image": without_suffix(path.name)}
        for path in paths
        for record in labelme.records(path.name, parse_json(path.name, path.read_bytes()), fields)
    )
    return _as_results(records, target, fields)


def read_label_studio(file: str, tasks: list[Any], target: Target) -> Results:
    """Read each task's last prediction. Its annotations were made by people, and are skipped."""
    fields, records = UnreadFields(), list[Record]()
    for position, task in enumerate(tasks, 1):
        try:
            media = label_studio.media_of(task, target.frames.has)
            for prediction in (task.get("predictions") or [])[-1:]:
                overall = {} if prediction.get("score") is None else {SCORE: float(prediction["score"])}
                records += (
                    overall | each for each in label_studio.records(file, media, prediction["result"], fields)
                )
        except MALFORMED as error:
            raise ModelError(
                f"task {position} {explain(error)}. Export it with complete predictions."
            ) from error
    if not any(task.get("predictions") for task in tasks):
        raise ModelError("none of its Label Studio tasks has `predictions`. Export them with the tasks.")
    return _as_results(records, target, fields)


def _as_results(records: Iterable[Record], target: Target, fields: UnreadFields) -> Results:
    rows, is_unscored, is_counted = [], False, False
    for record in records:
        if "fault" in record:
            raise ModelError(f"{record['fault']}. Correct or remove it.")
        if "keypoints" in record:  # their order cannot be mapped to a model's keypoints
            fields.add("", "keypoints")
        if "kind" not in record or record.get("label") is None:
            continue
        frames = target.frames
        position = frames.by_number(record[INDEX], 0) if INDEX in record else frames.by_name(record["image"])
        is_unscored, is_counted = is_unscored or SCORE not in record, is_counted or INDEX in record
        if position is not None:
            size = frames.sizes[position]
            shape = _shape(record, size) if record["kind"] == Kind.OBJECT else (None, None)
            rows.append(
                (
                    position,
                    record["kind"],
                    record["label"],
                    record.get(SCORE, 1),
                    record.get("object_id"),
                    *shape,
                    _corners(record, size),
                )
            )
    table = table_of_rows(rows, _COLUMNS)
    if not table["score"].is_finite().all():
        raise ModelError("a score is not a finite number. Correct it.")
    warnings = [UNSCORED] * is_unscored
    if unread := fields.names():
        warnings.append(
            f"These parts of its results are not used: {some_of(unread)}. Check that they can be ignored."
        )
    return Results(table, warnings=warnings, first_frame=0 if is_counted else None)


def _corners(record: Record, size: list[int]) -> list[float] | None:
    scale = itertools.cycle(size if record.get("normalised") else [1])
    return [value * side for value, side in zip(record.get("corners", ()), scale, strict=False)] or None


def _shape(record: Record, size: list[int]) -> tuple[list[float], str | None]:
    """Return the box (left, top, width, height in pixels) and the mask's RLE, if any."""
    declared = [record.get("declared_width"), record.get("declared_height")]
    if all(declared) and declared != size and ("rle" in record or not record.get("normalised")):
        raise ModelError(
            f"its results are for {declared[0]:g} x {declared[1]:g}, and the frame is {size[0]} x {size[1]}. "
            "Import results made from these frames."
        )
    scale = size if record.get("normalised") else [1, 1]
    rings = [[value * scale[at % 2] for at, value in enumerate(ring)] for ring in record.get("rings", ())]
    box = [record[name] * side for name, side in zip(BOX, scale * 2, strict=True) if name in record]
    is_near = all(abs(value) <= _FARTHEST_VERTEX * max(size) for ring in rings for value in ring)
    if (
        not is_near
        or any(len(ring) < 6 for ring in rings)
        or not math.isfinite(sum(box))
        or min(box[2:], default=0) < 0
    ):
        raise ModelError(
            f"a shape of `{record['label']}` is not a valid box or polygon in its frame. Correct it."
        )
    rle = polygons_to_rle(rings, size) if rings else record.get("rle")
    return box or box_of_mask(rle or "", size), rle
