"""Read COCO results: scored boxes, masks or keypoints, as a list or a full dataset.

Numbers are kept exact.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.captures.filenames import is_gzipped
from edgefirst_assets.captures.files.session_files import unpacked
from edgefirst_assets.captures.formats.label_studio import tasks_in
from edgefirst_assets.captures.formats.regions import oriented_box
from edgefirst_assets.captures.formats.values import MALFORMED, explain
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.masks import polygons_to_rle
from edgefirst_assets.models.imported.files import HeldFile
from edgefirst_assets.models.imported.join import Results, Target
from edgefirst_assets.models.imported.shapes import box_around, box_of_mask, checked
from edgefirst_assets.models.imported.tools import read_label_studio
from edgefirst_assets.models.table import POSITION
from edgefirst_assets.schema.columns import PREDICTIONS, Kind
from edgefirst_assets.storage.tables import table_of_rows
from edgefirst_assets.text.decoding import JSON_LISTS, Utf8, as_utf8, chunks_of, load_json

_COLUMNS = {POSITION: pl.Int64()} | {
    n: PREDICTIONS[n]
    for n in ("label_index", "score", "box_pixels", "rle", "corners", "keypoints", "object_id")
}
_SHAPES = {"segmentation", "keypoints", "poly", "obb", "rbox"}
_EXPECTED = 'Each result needs "image_id", "category_id", "score", and "bbox", "segmentation" or "keypoints".'
_ODD_KEYPOINTS = "Its `keypoints` are not x, y, score triples, so they are not scored. Write them as triples."


def read_coco(path: Path | HeldFile, target: Target) -> Results:
    try:
        results = load_json(_text_of(path))
    except ValueError as error:
        raise ModelError(f"this is not valid UTF-8 JSON: {error}. Write or copy it again.") from error
    except RecursionError:
        raise ModelError(f"its lists are nested too deeply to be results. {_EXPECTED}") from None
    if isinstance(results, dict) and isinstance(results.get("annotations"), list) and "images" in results:
        return _from_dataset(results, target)
    if not isinstance(results, JSON_LISTS):
        raise ModelError(f"this is not a list of COCO results. {_EXPECTED}")
    if tasks_in([next(iter(results), None)]):
        return read_label_studio(path.name, list(results), target)
    return _as_results(_rows(results, target, {}), target)


def _text_of(path: Path | HeldFile) -> Utf8:
    if isinstance(path, HeldFile) or is_gzipped(path.name):
        return as_utf8([unpacked(path.name, path.read_bytes())])
    with path.open("rb") as stream:
        return as_utf8(chunks_of(stream))


def _from_dataset(document: dict[str, Any], target: Target) -> Results:
    """Read a full COCO file, whose ids refer to its own `images` and `categories`."""
    try:
        files = {_id_text(image["id"]): image["file_name"] for image in document.get("images") or ()}
        names = {_id_text(entry["id"]): str(entry["name"]) for entry in document.get("categories") or ()}
        if names and not target.labels:
            target = replace(target, category_ids=dict(sorted(names.items(), key=lambda item: int(item[0]))))
    except MALFORMED as error:
        raise ModelError(f"an entry of `images` or `categories` {explain(error)}. Correct it.") from error
    return _as_results(_rows(document["annotations"], target, files), target)


def _as_results(rows: Iterable[tuple[Any, ...]], target: Target) -> Results:
    table, is_odd = table_of_rows(rows, _COLUMNS), pl.col("keypoints").list.len() % 3 != 0
    warnings = [_ODD_KEYPOINTS] if table.select(is_odd.any()).item() else []
    table = table.with_columns(pl.when(not warnings).then("keypoints"), kind=pl.lit(Kind.OBJECT.value))
    return Results(target.with_labels(table), warnings=warnings)


def _rows(results: Iterable[Any], target: Target, files: Mapping[str, str]) -> Iterator[tuple[Any, ...]]:
    by_id, by_name = cache(target.frames.by_id), cache(target.frames.by_name)
    for number, result in enumerate(results, 1):
        try:
            if "file_name" in result or files:
                position = by_name(result.get("file_name") or files[_id_text(result["image_id"])])
            else:
                position = by_id(_id_text(result["image_id"]))
            if position is not None:
                track = result.get("track_id")
                yield (
                    position,
                    *_values(result, target.frames.sizes[position]),
                    None if track is None else _id_text(track),
                )
        except KeyError as error:
            raise ModelError(f"result {number} has no {error}. {_EXPECTED}") from error
        except (*MALFORMED, RecursionError) as error:
            raise ModelError(f"result {number} is malformed: {error}. Correct or remove it.") from error


def _id_text(value: object) -> str:
    """Return an id as text. Results that went through a float array have ids like 42.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _values(result: dict[str, Any], size: list[int]) -> tuple[Any, ...]:
    category = _id_text(result["category_id"])
    if not category.isdecimal() or len(category) > 18:
        raise ValueError(f"its category_id {category} is not a class number")
    rle, corners, keypoints = (None, None, None) if _SHAPES.isdisjoint(result) else _shapes(result, size)
    if corners:
        box = box_around(corners, 2)
    elif rle is not None and not result.get("bbox"):
        box = box_of_mask(rle, size)
    elif keypoints and not result.get("bbox"):
        box = box_around(keypoints, 3)
    else:
        box = list(map(float, result["bbox"]))
    score = float(result["score"])
    if len(box) != 4 or not math.isfinite(sum(box, score)) or box[2] < 0 or box[3] < 0:
        raise ValueError(f"{box} with score {score} is not a scored box of left, top, width and height")
    return int(category), score, box, rle, corners, keypoints


def _shapes(
    result: dict[str, Any], size: list[int]
) -> tuple[str | None, list[float] | None, list[float] | None]:
    rle = _rle(result["segmentation"], size) if result.get("segmentation") else None
    corners, keypoints = _corners(result), [*map(float, result.get("keypoints") or ())] or None
    if not (keypoints and len(keypoints) % 3 and result.get("bbox")):  # else only its box is used
        checked("keypoints", keypoints)
    return rle, corners, keypoints


def _corners(result: dict[str, Any]) -> list[float] | None:
    """Return an oriented box's corners. Ultralytics writes `poly` and `rbox`, and hotcoco `obb`."""
    if not result.get("poly") and (rotated := result.get("obb") or result.get("rbox")):
        return checked("corners", oriented_box(*map(float, rotated))["corners"])
    return checked("corners", result.get("poly"))


def _rle(segmentation: Any, size: list[int]) -> str:
    if isinstance(segmentation, list):
        return polygons_to_rle(segmentation, size)
    width, height = size
    if list(segmentation["size"]) != [height, width]:
        raise ValueError(f"its mask has height and width {segmentation['size']}, its frame {[height, width]}")
    counts = segmentation["counts"]
    if isinstance(counts, str):
        coco_mask.rle_from_string(counts, height, width)  # raises ValueError for damaged run lengths
        return counts
    if sum(counts) != width * height:
        raise ValueError("its mask's run lengths do not add up to the frame")
    return coco_mask.rle_to_string({"size": [height, width], "counts": counts})
