"""Convert boxes and polygons to source pixels, then check and clip them."""

import numpy as np
import polars as pl

from edgefirst_assets.captures.annotations.instances import Outlines, in_slices, snapped, with_instance_masks
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import BOX, LARGEST_FRACTION, with_fault
from edgefirst_assets.schema.columns import ANNOTATIONS, Kind

_ROUNDING_PIXELS = 0.1  # an overshoot this small is left alone, as pycocotools would score it
_FARTHEST_VERTEX = 4.0  # in multiples of the image size; rasterising time grows in proportion
_FLOAT32_ERROR = 2e-6
_BODY_SHARE = 0.53  # the mean share of its box that a COCO person fills, as in Ultralytics and MMPose

_left, _top, _width, _height = (pl.col(name) for name in BOX)
_SIDES = (pl.col("image_width"), pl.col("image_height")) * 2
_IS_OBJECT = pl.col("kind").eq_missing(Kind.OBJECT)


def place_shapes(rows: pl.DataFrame, findings: Findings, *, may_overhang: bool = False) -> pl.DataFrame:
    """Add box2d, box_pixels, polygon, rle and area. An object without area loses its `kind`."""
    rows = _to_pixels(_check_numbers(rows), findings)
    rows = _with_exported(_with_points(with_instance_masks(rows).drop("rings", "runs")))
    rows = with_fault(rows, _IS_OBJECT & _left.is_null(), Code.BAD_LABEL, "It has no box, outline or mask")
    rows = rows.with_columns(was_object=_IS_OBJECT)
    rows = _clip(rows, findings, is_usual=pl.lit(may_overhang) | pl.col("corners").is_not_null())
    rows = _with_boxes_out_of_view(rows) if may_overhang else rows
    body = pl.coalesce("keypoint_area", "area", "mask_area", _BODY_SHARE * _width * _height)
    x, y, next_x, next_y = (pl.col("corners").arr.get(index) for index in range(4))
    centred = (_left + _width / 2, _top + _height / 2, _width, _height)
    box2d = pl.concat_arr([value / side for value, side in zip(centred, _SIDES, strict=True)])
    return rows.with_columns(
        box2d=pl.when(_IS_OBJECT).then(box2d.cast(ANNOTATIONS["box2d"])),
        rotation=(pl.arctan2(next_y - y, next_x - x).degrees().round(4) % 360),
        box_pixels=pl.when(_IS_OBJECT).then(pl.concat_arr(BOX)),
        area=pl.when(_IS_OBJECT).then(pl.coalesce("area", "mask_area", _width * _height)),
        keypoint_area=pl.when(pl.col("keypoints").is_not_null()).then(body),
    )


def _with_boxes_out_of_view(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep boxes outside the frame in `track_boxes`, because TrackEval still scores a track there."""
    box = pl.struct("object_id", "label", pl.col("unclipped").alias("box_pixels"), "ignore", "exclude")
    is_gone = pl.col("was_object") & ~_IS_OBJECT
    return rows.with_columns(track_boxes=pl.when(is_gone).then(pl.concat_list(box)).otherwise("track_boxes"))


def _check_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    box = [pl.col(name) for name in BOX]
    partial = pl.any_horizontal(v.is_null() for v in box) & pl.any_horizontal(v.is_not_null() for v in box)
    broken = partial | pl.any_horizontal(~value.is_finite() for value in box)
    rows = with_fault(rows, broken, Code.BAD_LABEL, "Its box is not four finite numbers")
    rows = with_fault(
        rows, (_width < 0) | (_height < 0), Code.BAD_LABEL, "Its box has a negative width or height"
    )
    checked = in_slices(
        rows,
        lambda _, outlines: pl.DataFrame({"reach": outlines.largest(), "malformed": outlines.malformed()}),
    )
    rows = rows.with_columns(
        checked["reach"], pl.when(pl.col("area").is_finite() & (pl.col("area") >= 0)).then("area")
    )
    rows = with_fault(
        rows, pl.lit(checked["malformed"]), Code.BAD_LABEL, "Its outline is not pairs of numbers"
    )
    reach = pl.max_horizontal(
        "reach", (_left + _width / 2).abs(), (_top + _height / 2).abs(), _width, _height
    )
    normalised = pl.col("normalised")
    cause = "Its coordinates look like pixels, but this format takes fractions of the image"
    rows = with_fault(rows, normalised & (reach > LARGEST_FRACTION), Code.WRONG_UNITS, cause)
    all_tiny = (reach.filter(~normalised).max() <= 1) & (pl.min_horizontal(_SIDES[:2]) > 8) & (reach > 0)
    cause = "Its coordinates look like fractions of the image, but this format takes pixels"
    rows = with_fault(rows, ~normalised & all_tiny, Code.WRONG_UNITS, cause)
    far = pl.col("reach") > _FARTHEST_VERTEX * pl.max_horizontal(_SIDES[:2])
    rows = with_fault(rows, far, Code.BAD_LABEL, "Its outline reaches far outside the image")
    return rows.with_columns(pl.when(pl.col("fault").is_null()).then(pl.col("rings", *BOX)))


def _to_pixels(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    sides = [rows[name].to_numpy() for name in ("image_width", "image_height")]
    box = [
        pl.when("normalised")
        .then(pl.Series(snapped(rows[name].to_numpy(), side), nan_to_null=True))
        .otherwise(name)
        .alias(name)
        for name, side in zip(BOX, sides * 2, strict=True)
    ]
    scaled = in_slices(rows, _scaled_outlines)
    findings.add_counts(
        Code.EMPTY_OUTLINE, rows.filter(scaled["too_short"]), "Outlines without area, dropped"
    )
    rows = rows.with_columns(*box, scaled["rings"], scaled["polygon"])
    lacks_box = (_width * _height).fill_null(0).eq(0) & pl.col("rings").is_not_null()
    return rows.with_columns(
        pl.when(lacks_box).then(scaled[name]).otherwise(name).alias(name) for name in BOX
    )


def _scaled_outlines(rows: pl.DataFrame, outlines: Outlines) -> pl.DataFrame:
    columns = (rows[name].to_numpy() for name in ("normalised", "image_width", "image_height"))
    pixels, fractions, bounds = outlines.scaled(*columns)
    shapes = {"rings": pixels, "polygon": fractions.cast(ANNOTATIONS["polygon"])}
    return pl.DataFrame({**shapes, **dict(zip(BOX, bounds, strict=True)), "too_short": outlines.too_short()})


def _with_points(rows: pl.DataFrame) -> pl.DataFrame:
    """Check the corners and keypoints, and convert them to pixels."""
    for name, period in (("corners", 2), ("keypoints", 3)):
        values = pl.col(name)
        broken = (values.list.len() % period != 0) | ~values.list.eval(
            pl.element().is_finite().fill_null(False)
        ).list.all()
        rows = with_fault(
            rows,
            values.is_not_null() & broken,
            Code.BAD_LABEL,
            f"Its {name} are not groups of {period} numbers",
        )
        rows = rows.with_columns(pl.when(pl.col("fault").is_null()).then(values))
        if rows.filter("normalised")[name].count():
            scaled = [
                points
                and (
                    snapped(np.array(points), np.resize((width, height, 1)[:period], len(points))).tolist()
                    if is_fraction
                    else points
                )
                for points, is_fraction, width, height in rows.select(
                    name, "normalised", *_SIDES[:2]
                ).iter_rows()
            ]
            rows = rows.with_columns(pl.Series(name, scaled, pl.List(pl.Float64)))
    return rows.with_columns(pl.col("corners").cast(ANNOTATIONS["corners"]))


def _with_exported(rows: pl.DataFrame) -> pl.DataFrame:
    """Restore the exact values of a table that we exported, where its box has not been edited since."""
    exported = [pl.col("exported_box").arr.get(index) for index in range(4)]
    pairs = list(zip(BOX, exported, _SIDES, strict=True))
    same_box = pl.all_horizontal(
        (pl.col(name) - old).abs() <= _FLOAT32_ERROR * side for name, old, side in pairs
    )
    same_mask = pl.col("rle").eq_missing(pl.col("exported_rle"))
    return rows.with_columns(
        *(pl.when(same_box).then(old).otherwise(name).alias(name) for name, old, _ in pairs),
        area=pl.when(same_box & same_mask).then("exported_area").otherwise("area"),
        whole_box=pl.when(same_box).then("exported_whole_box"),
        keypoint_area=pl.when(same_box).then("exported_keypoint_area"),
        **{
            name: pl.coalesce(name, pl.when(same_box).then(f"exported_{name}"))
            for name in ("corners", "keypoints")
        },
    )


def _clip(rows: pl.DataFrame, findings: Findings, *, is_usual: pl.Expr) -> pl.DataFrame:
    """Clip boxes to the frame. Rows for which `is_usual` is true get no finding for that."""
    rows = rows.with_columns(clipped=False, unclipped=pl.concat_arr(BOX))
    for start, length, side in (("left", "width", _SIDES[0]), ("top", "height", _SIDES[1])):
        low, high = pl.col(start), pl.col(start) + pl.col(length)
        outside = ((low < -_ROUNDING_PIXELS) | (high > side + _ROUNDING_PIXELS)).fill_null(False)
        low, high = low.clip(0, side), high.clip(0, side)
        rows = rows.with_columns(
            pl.when(outside).then(low).otherwise(start).alias(start),
            pl.when(outside).then(high - low).otherwise(length).alias(length),
            clipped=pl.col("clipped") | outside,
        )
    empty = _IS_OBJECT & (_width * _height == 0)
    findings.add_counts(
        Code.CLIPPED_BOX, rows.filter("clipped", ~empty, ~is_usual), "Boxes clipped to the image"
    )
    findings.add_counts(
        Code.EMPTY_BOX,
        rows.filter(empty, ~(is_usual & pl.col("clipped"))),
        "Boxes without area inside the image, dropped",
    )
    return rows.with_columns(
        kind=pl.when(empty).then(None).otherwise("kind"),
        whole_box=pl.when("clipped").then("unclipped").otherwise("whole_box"),
    )


def with_sizes(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """Add `image_width` and `image_height`: the upright size, unless the labels declare the stored size."""
    width, height = pl.col("declared_width"), pl.col("declared_height")
    is_declared = (width > 0) & (height > 0)  # Some tools write 0 x 0 for a size that they do not know.
    stored_width, stored_height = pl.col("stored_width"), pl.col("stored_height")
    is_transposed = pl.col("orientation") >= 5
    as_stored = is_transposed & (width == stored_width) & (height == stored_height) & (width != height)
    rows = rows.with_columns(as_stored=as_stored.any().over("position"))
    for file, source in rows.filter("as_stored").select("file", "source").unique().iter_rows():
        reason = f"{source} declares the size before EXIF rotation, so the image is used as stored"
        findings.add(Code.STORED_ORIENTATION, file, reason)
    rows = rows.with_columns(orientation=pl.when("as_stored").then(1).otherwise("orientation")).with_columns(
        image_width=pl.when(is_transposed).then(stored_height).otherwise(stored_width),
        image_height=pl.when(is_transposed).then(stored_width).otherwise(stored_height),
    )
    actual_width, actual_height = pl.col("image_width"), pl.col("image_height")
    differs = is_declared & ((width != actual_width) | (height != actual_height))
    is_swapped = (width == actual_height) & (height == actual_width)
    in_pixels = ~pl.col("normalised") & (pl.col("kind") == Kind.OBJECT)
    whole = [side.cast(pl.Int64, strict=False).fill_null(0) for side in (width, height)]
    cause = pl.format(
        "It declares the size {} x {}, but {} is {} x {}", *whole, "file", actual_width, actual_height
    )
    rows = with_fault(rows, differs & (in_pixels | is_swapped), Code.SIZE_MISMATCH, cause)
    resized = rows.filter(differs, pl.col("fault").is_null()).unique(
        "position", keep="first", maintain_order=True
    )
    findings.add_counts(
        Code.RESIZED_IMAGE, resized, "Images whose size differs from the one their labels declare"
    )
    return rows
