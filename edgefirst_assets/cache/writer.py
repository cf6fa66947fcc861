"""Write one session's cache."""

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgefirst_assets.cache import layout
from edgefirst_assets.cache.lmdb_writing import Record, keep_only, write_lmdb
from edgefirst_assets.cache.seal import seal
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.geometry import plan_transform, xywh_to_xyxy
from edgefirst_assets.imaging.masks import decode_class_map, encode_class_map
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.columns import Kind, frame_position, frames_of
from edgefirst_assets.storage.lmdb_reading import LmdbFile
from edgefirst_assets.storage.store import FORMAT_VERSION, Stamp

_FRAMES_PER_SLICE = 2048
_POSITION = frame_position().alias("position")


def write_cache(
    path: Path,
    *,
    session: str,
    recipe: Recipe,
    annotations: pl.DataFrame,
    classes: SessionClasses,
    stamp: Stamp,
    reuse: Path | None,
    render: Callable[[pl.DataFrame], Iterator[NDArray[np.uint8]]],
) -> tuple[int, int]:
    """Stream a session into a file, and return how many frames were rendered and reused.

    Pixels that an interrupted call left at `path` are kept. Pixels found in `reuse`, a verified cache of the
    same recipe, are copied. `render` gets the other frames, one for each `pixels` id, and yields their fitted
    H x W x 3 RGB images in order.
    """
    frames = frames_of(annotations)
    distinct = frames.unique("pixels", keep="first", maintain_order=True)
    transforms = _packed_transforms(distinct, recipe)
    earlier = LmdbFile(reuse) if reuse else None
    held = pl.col("pixels").is_in([key.decode() for key in earlier.keys(layout.PIXELS)] if earlier else [])
    unwritten = distinct
    if path.exists():
        left = keep_only(path, layout.DATABASES, layout.PIXELS, set(map(str.encode, distinct["pixels"])))
        unwritten = distinct.filter(~pl.col("pixels").is_in([key.decode() for key in left]))
    missing = unwritten.filter(~held)

    def pixel_records() -> Iterator[Record]:
        if earlier:
            for key in map(str.encode, unwritten.filter(held)["pixels"]):
                yield Record(layout.PIXELS, key, earlier.borrow(layout.PIXELS, key).data)
        if missing.height:
            for pixels, image in zip(missing["pixels"], render(missing), strict=True):
                if image.shape != (recipe.height, recipe.width, 3) or image.dtype != np.uint8:
                    raise ValueError(f"{recipe.name} cannot hold a {image.dtype} image of {image.shape}")
                yield Record(layout.PIXELS, pixels.encode(), np.ascontiguousarray(image).data)
        for pixels, size in distinct.select("pixels", "size").iter_rows():
            yield Record(layout.TRANSFORMS, pixels.encode(), transforms[tuple(size)])

    labels = _label_records(session, recipe, annotations, frames, classes)
    write_lmdb(path, layout.DATABASES, itertools.chain(pixel_records(), labels))
    seal(path, stamp)
    return missing.height, frames.height - missing.height


def _label_records(
    session: str, recipe: Recipe, annotations: pl.DataFrame, frames: pl.DataFrame, classes: SessionClasses
) -> Iterator[Record]:
    yield from ground_truth_records(annotations, frames, recipe)
    indices_used = 0
    for record, highest in semantic_records(annotations, recipe, classes.ignore_index):
        indices_used = max(indices_used, highest + 1)
        yield record
    semantic = [str(n) for n in range(indices_used)] if classes.bare_numbers else classes.semantic_labels
    header = {
        "format": FORMAT_VERSION,
        "session": session,
        "recipe": recipe.to_json(),
        "classes": list(dict.fromkeys([*classes.names, *annotations["label"].drop_nulls().unique().sort()])),
        "semantic_labels": [None if n == classes.ignore_index else name for n, name in enumerate(semantic)],
        "bare_numbers": classes.bare_numbers,
    }
    index = frames.select("name", "frame", "group", "labelled").to_dict(as_series=False)
    yield Record(layout.META, layout.HEADER, json.dumps(header).encode())
    yield Record(layout.META, layout.INDEX, json.dumps(index).encode())


def _packed_transforms(frames: pl.DataFrame, recipe: Recipe) -> dict[tuple[int, ...], bytes]:
    """Return the packed transform for each frame size.

    This runs first, so that a window outside a frame is rejected before any decoding.
    """
    transforms: dict[tuple[int, ...], bytes] = {}
    sizes = frames.select("size", "file").unique("size", keep="first", maintain_order=True)
    for (width, height), file in sizes.iter_rows():
        try:
            transforms[width, height] = layout.pack_transform(plan_transform(recipe, (width, height)))
        except SessionError as error:
            raise SessionError(f"{file}: {error}") from error
    return transforms


def ground_truth_records(annotations: pl.DataFrame, frames: pl.DataFrame, recipe: Recipe) -> Iterator[Record]:
    """Yield a ground-truth record for each row of `frames`, which is `frames_of(annotations)`."""
    rows, optional = _with_optional(annotations.with_columns(_POSITION))
    for start in range(0, frames.height, _FRAMES_PER_SLICE):
        first, last = rows["position"].search_sorted(pl.Series([start, start + _FRAMES_PER_SLICE]))
        some_frames = frames.slice(start, _FRAMES_PER_SLICE).with_row_index("position", offset=start)
        for position, ground_truth in _ground_truth_as_json(
            rows[first:last], some_frames, recipe, optional
        ).iter_rows():
            yield Record(layout.TRUTHS, layout.position_key(position), ground_truth.encode())


def semantic_records(
    annotations: pl.DataFrame, recipe: Recipe, ignore_index: int | None
) -> Iterator[tuple[Record, int]]:
    """Yield the record of each semantic mask, in input space, and the highest class index in it."""

    def semantic_record(row: tuple[int, list[int], bytes]) -> tuple[Record, int]:
        position, (width, height), png = row
        class_map = plan_transform(recipe, (width, height)).labels_to_input(
            decode_class_map(png), fill=layout.VOID_PIXEL
        )
        if ignore_index is not None:
            class_map[class_map == ignore_index] = layout.VOID_PIXEL
        highest = int(class_map.max(initial=0, where=class_map != layout.VOID_PIXEL))
        return Record(layout.SEMANTIC, layout.position_key(position), encode_class_map(class_map)), highest

    maps = annotations.with_columns(_POSITION).filter(pl.col("kind") == Kind.SEMANTIC)
    return parallel_map(semantic_record, maps.select("position", "size", "mask").iter_rows(buffer_size=0))


def _with_optional(rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Add each object's `track`. Also return the session's optional fields, each with its length."""
    widths = {"corners": 4 * bool(rows["corners"].count())}
    widths["keypoints"] = int(rows["keypoints"].list.len().fill_null(0).to_numpy().max(initial=0)) // 3
    is_tracked = pl.col("frame").is_not_null() & pl.col("object_id").is_not_null()
    key = ("name", "label", "object_id")
    if rows.filter(is_tracked).select(key).is_duplicated().any():
        rows = rows.with_row_index("row").with_columns(
            track=pl.when(is_tracked).then(pl.min("row").over(key))
        )
        rows = rows.with_columns(pl.col("track").rank("dense") - 1)
        widths["track"] = 1
    return rows, {name: width for name, width in widths.items() if width}


def _ground_truth_as_json(
    rows: pl.DataFrame, frames: pl.DataFrame, recipe: Recipe, optional: dict[str, int]
) -> pl.DataFrame:
    ignored = pl.any_horizontal(pl.col("ignore", "iscrowd", "exclude").fill_null(False))
    objects = (
        _objects_in_view(rows.filter(pl.col("kind") == Kind.OBJECT), recipe)
        .group_by("position")
        .agg(objects=pl.struct("box", "label", ignored.alias("ignore"), "rle", *optional))
    )
    frame_labels = (
        rows.filter(pl.col("kind") == Kind.CLASS).group_by("position").agg(frame_labels=pl.col("label"))
    )
    widths = (
        [pl.struct(pl.lit(width).alias(name) for name, width in optional.items()).alias("widths")]
        if optional
        else []
    )
    return (
        frames.join(objects, on="position", how="left", maintain_order="left")
        .join(frame_labels, on="position", how="left", maintain_order="left")
        .with_columns(pl.col("objects", "frame_labels").fill_null([]))
        .select(
            "position", pl.struct("file", "pixels", "objects", "frame_labels", *widths).struct.json_encode()
        )
    )


def _objects_in_view(objects: pl.DataFrame, recipe: Recipe) -> pl.DataFrame:
    """Add each object's `box` (left, top, right, bottom in input pixels), and drop those out of view."""
    boxes = xywh_to_xyxy(objects["box_pixels"].to_numpy().reshape(-1, 4))
    by_size = objects.select("size", row=pl.int_range(pl.len())).group_by("size").agg("row")
    for (width, height), rows in by_size.iter_rows():
        boxes[rows] = plan_transform(recipe, (width, height)).boxes_to_input(boxes[rows])
    in_view = np.all(boxes[:, 2:] > boxes[:, :2], axis=1)
    return objects.with_columns(box=pl.Series(boxes, dtype=pl.Array(pl.Float32, 4))).filter(in_view)
