"""Darknet and YOLO text: a file for each image, a class id and a normalised shape on each line."""

import re
from collections.abc import Mapping
from posixpath import dirname
from typing import Any

import numpy as np
import polars as pl

from edgefirst_assets.captures.filenames import is_calibration, without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats import dota, kitti
from edgefirst_assets.captures.formats.labels import (
    LabelFormat,
    Labels,
    SessionView,
    box_columns,
    with_all_columns,
    with_fault,
)
from edgefirst_assets.captures.formats.names_files import dataset_yamls, declared_names, is_names_file
from edgefirst_assets.captures.formats.text_lines import numbers_by_line
from edgefirst_assets.captures.formats.values import MALFORMED, explain
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.skeletons import ANY_CLASS, Skeleton, skeleton_from
from edgefirst_assets.text.wording import counted

_LINES_TO_LOOK_AT = 1000
_LIKE_A_LABEL = re.compile(r"\s*[0-9][0-9.]*([ \t,;]+[-+0-9.eE]+){4}")


def find(session: SessionView) -> list[str]:
    texts = [file for file in session.files.with_suffix([".txt"]) if not is_names_file(session, file)]
    of_others = {*dota.find(session), *kitti.find(session)}
    texts = [file for file in texts if file not in of_others and not is_calibration(file)]
    matched = {file for file in texts if session.frames.has(without_suffix(file))}
    label_folders = set(map(dirname, matched)) - {dirname(frame.file) for frame in session.frames.all}

    def is_orphan(file: str) -> bool:
        """Return whether the file holds labels for a missing image, and is not a file list or a note."""
        try:
            text = session.files.text(file)
        except UnreadableFileError:
            return False
        if not text.strip():
            return dirname(file) in label_folders
        return bool(_LIKE_A_LABEL.match(text)) and (bool(matched) or "labels" in file.lower().split("/"))

    return [file for file in texts if file in matched or is_orphan(file)]


def read(session: SessionView, files: list[str]) -> Labels:
    texts, faults = zip(*(_text(session, file) for file in files), strict=True)
    table = pl.DataFrame(
        {"source": files, "image": [*map(without_suffix, files)], "text": texts, "fault": faults},
        dict.fromkeys(("source", "image", "text", "fault"), pl.String),
    )
    table, text = numbers_by_line(table), pl.col("text")
    fields, count = pl.col("fields"), pl.col("fields").list.len()
    class_id, *box = (fields.list.get(index, null_on_oob=True) for index in range(5))
    rest, settings = fields.list.slice(1), _dataset_settings(session)
    shapes, is_valid = box_columns("cxcywh", *(pl.when(count == 5).then(value) for value in box)), count == 5
    expected = "a box or an outline"
    if per_point := _values_per_keypoint(settings, table["fields"]):
        shapes = [*box_columns("cxcywh", *box), _keypoints(per_point).alias("keypoints")]
        is_valid, expected = (count >= 5) & ((count - 5) % per_point == 0), "a box with keypoints"
    elif settings.get("task") == "obb":
        xs, ys = (rest.list.gather_every(2, offset) for offset in (0, 1))
        shapes = box_columns("xyxy", xs.list.min(), ys.list.min(), xs.list.max(), ys.list.max())
        shapes.append(pl.when(count == 9).then(rest).alias("corners"))
        is_valid, expected = count == 9, "four corners"
    else:
        is_outline = (count >= 7) & (count % 2 == 1)
        shapes.append(pl.when(is_outline).then(pl.list(rest)).alias("rings"))
        is_valid |= is_outline
        if "task" not in settings and table.select(((count == 9) | (text == "")).all()).item():
            # Four points may be a polygon or an oriented box, so they are kept as both.
            shapes.append(pl.when(count == 9).then(rest).alias("corners"))
        if "task" not in settings:
            _warn_if_keypoints(session, table.filter(count > 5))
    rows = with_all_columns(
        table.with_columns(
            *shapes,
            label_index=class_id.cast(pl.Int64, strict=False),
            kind=pl.when(text != "").then(pl.lit(Kind.OBJECT.value)),
            normalised=True,
        )
    )
    is_valid &= (fields.list.drop_nulls().list.len() == count) & (class_id == pl.col("label_index"))
    cause = pl.format(f"`{{}}` is not a class id and {expected}", text.str.slice(0, 80))
    rows = with_fault(rows, (text != "") & ~is_valid.fill_null(False), Code.BAD_LABEL, cause)
    names = declared_names(session, rows["label_index"].drop_nulls().unique())
    skeletons = _skeletons(session, names) if per_point else {}
    rows = rows.drop("text", "fields")
    return Labels(rows, names, absent_is_background=True, omits_empty_files=True, skeletons=skeletons)


def _skeletons(session: SessionView, classes: Mapping[int, str]) -> dict[str, Skeleton]:
    found = {}
    for file, document in dataset_yamls(session).items():
        try:
            sigmas, names = document.get("kpt_oks_sigmas") or (), document.get("kpt_names") or {}
            by_class = names if isinstance(names, dict) else {ANY_CLASS: names}
            for key, own in ({ANY_CLASS: ()} | by_class).items():
                found[classes.get(int(key), key) if key.isdecimal() else key] = skeleton_from(own, sigmas)
        except MALFORMED as error:
            raise UnreadableFileError(
                file, f"`kpt_names` or `kpt_oks_sigmas` {explain(error)}", "Correct it."
            ) from error
    return found


def _dataset_settings(session: SessionView) -> dict[str, Any]:
    return {key: value for document in dataset_yamls(session).values() for key, value in document.items()}


def _values_per_keypoint(settings: Mapping[str, Any], lines: pl.Series) -> int:
    """Return the number of values per keypoint: 2, 3, or 0 if there are no keypoints.

    Undeclared keypoints are recognised by a visibility of 2, which no polygon coordinate reaches.
    """
    if isinstance(shape := settings.get("kpt_shape"), list):
        return 2 if shape[-1:] == ["2"] else 3
    longer = lines.filter(lines.list.len() > 5)
    is_pose = settings.get("task") == "pose" or "kpt_shape" in settings
    if longer.is_empty() or (longer.list.len() % 3 != 2).any():
        return 2 * is_pose
    visibility = set(longer.list.gather_every(3, offset=7).explode().unique())
    return 3 if visibility <= {0, 1, 2} and (is_pose or 2 in visibility) else 2 * is_pose


def _keypoints(per_point: int) -> pl.Expr:
    values = pl.when(pl.col("fields").list.len() > 5).then(pl.col("fields").list.slice(5))
    if per_point == 3:
        return values

    def with_visibility(row: pl.Series) -> list[float]:
        points = zip(row[::2], row[1::2], strict=False)
        return [value for x, y in points for value in (x, y, 2.0 if x or y else 0.0)]

    return values.map_elements(with_visibility, return_dtype=pl.List(pl.Float64))


def _warn_if_keypoints(session: SessionView, lines: pl.DataFrame) -> None:
    """Warn if lines that were read as polygons look like boxes with keypoints that have no visibility.

    Keypoints lie inside their box. A polygon's later points may also lie inside the box that its first four
    values would give, but then so does its second point.
    """
    fields = lines["fields"].head(_LINES_TO_LOOK_AT)
    if fields.list.len().n_unique() != 1 or len(fields[0]) % 2 == 0:
        return
    points = np.array(fields.to_list(), float)[:, 1:].reshape(len(fields), -1, 2)
    with np.errstate(invalid="ignore"):
        inside = (np.abs(points[:, 1:] - points[:, :1]) <= 0.55 * points[:, 1:2]).all(axis=2)
    fits = (inside[:, 1:] | (points[:, 2:] == 0).all(axis=2)).all(axis=1)
    fits &= (points[:, 0] != points[:, 1]).all(axis=1)  # a level first edge is no centre and size
    if fits.mean() >= 0.9 and (~inside[:, 0]).mean() >= 0.3:
        count = points.shape[1] - 2
        cause = f"Its lines are read as outlines, but could also be boxes with {counted(count, 'keypoint')}"
        remedy = f"Say which in data.yaml: `task: segment`, or `kpt_shape: [{count}, 2]`."
        session.findings.add(Code.DOUBTFUL, lines["source"][0], cause, lines["line"][0], remedy)


def _text(session: SessionView, file: str) -> tuple[str, str | None]:
    try:
        return session.files.text(file), None
    except UnreadableFileError as error:
        return "", error.cause


FORMAT = LabelFormat(find, read)
