"""A session's ground truth, prepared for scoring: named, split by kind, and cut to the window and zones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from hotcoco import mask as coco_mask

from edgefirst_assets.imaging.geometry import Rect, clip_boxes, xywh_to_xyxy, xyxy_to_xywh
from edgefirst_assets.imaging.masks import as_coco_rle, polygons_to_rle, rle_text
from edgefirst_assets.metrics.matching.records import Array, nest, unnest
from edgefirst_assets.metrics.matching.zones import in_scored_area
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.schema.classes import apply_aliases, class_key
from edgefirst_assets.schema.columns import ANNOTATIONS, FRAME_KEY, TRACK_BOX, Kind, frame_position

_COLUMNS = (
    *("kind", "label", "size", "box_pixels", "whole_box", "area", "rle", "mask"),
    *("ignore", "iscrowd", "exclude", "difficult"),
    *("object_id", "corners", "keypoints", "keypoint_names", "keypoint_area"),
)
SCORED_COLUMNS = (
    *FRAME_KEY,
    "group",
    "degradation",
    "content",
    "image_id",
    "checked_classes",
    "track_boxes",
    *_COLUMNS,
)  # all that scoring reads


@dataclass(frozen=True)
class Truths:
    """A session's ground truth. Every table is sorted by `position`, the frame's row in `frames`."""

    frames: pl.DataFrame  # one row per frame; scoring adds `labelled_<task>` and other columns of its record
    objects: pl.DataFrame  # `ignored`: never a miss. `crowd`: a region. A null label matches every class
    class_maps: pl.DataFrame
    classes: pl.DataFrame
    tasks: frozenset[str] = frozenset()  # the tasks that the model predicts
    has_lines: bool = False
    # This keeps every object, since the pixels of any may lie in the scored area.
    before_zones: "Truths | None" = None

    @property
    def has_objects(self) -> bool:
        """Whether the session is labelled for objects. A session without any labels is all background."""
        return not self.objects.is_empty() or (self.class_maps.is_empty() and self.classes.is_empty())

    @property
    def outlined(self) -> pl.DataFrame:
        return self.objects.filter(~pl.col("ignored"), pl.col("rle").is_not_null())

    @property
    def has_outlines(self) -> bool:
        """Whether the objects have masks, or there is no scored object that would need one."""
        return self.has_objects and (self.objects["ignored"].all() or not self.outlined.is_empty())

    def in_window(self, settings: ScoringSettings) -> "Truths":
        if not settings.window:
            return self
        window, unseen = Rect(*settings.window), pl.lit(None, ANNOTATIONS["track_boxes"])
        objects = _with_keypoints_in(_clip(self.objects, window), window).with_columns(whole_box="box_pixels")
        return replace(self, frames=self.frames.with_columns(track_boxes=unseen), objects=objects)

    def in_zones(self, settings: ScoringSettings) -> "Truths":
        """Drop the objects outside the scored area. Crowds stay, since they may reach into it."""
        zones, zone, frames = settings.zones, settings.zone, self.frames
        if not zones.ignore_zones and zone is None:
            return self
        if frames["track_boxes"].count():
            boxes = in_scored_area(unnest(frames["track_boxes"].fill_null([])), zones, zone)
            frames = frames.with_columns(track_boxes=nest(boxes, TRACK_BOX, len(frames)))
        objects = in_scored_area(self.objects, zones, zone, kept=self.objects["crowd"].to_numpy())
        return replace(self, frames=frames, objects=objects, before_zones=self)

    def part(self, start: int, count: int) -> "Truths":
        """Return `count` frames from `start`, with positions renumbered from 0."""

        def cut(rows: pl.DataFrame) -> pl.DataFrame:
            first, last = np.searchsorted(rows["position"].to_numpy(), (start, start + count)).tolist()
            return rows[first:last].with_columns(pl.col("position") - start)

        objects, class_maps, classes = map(cut, (self.objects, self.class_maps, self.classes))
        frames, unzoned = (
            self.frames.slice(start, count),
            self.before_zones and self.before_zones.part(start, count),
        )
        return Truths(frames, objects, class_maps, classes, self.tasks, self.has_lines, unzoned)


def split_ground_truth(annotations: pl.DataFrame, settings: ScoringSettings) -> Truths:
    """Resolve class names and split the annotations by kind. They are not yet clipped to the window."""
    rows = annotations.select(*_COLUMNS, position=frame_position())
    if settings.overhangs:
        rows = rows.with_columns(box_pixels=pl.coalesce("whole_box", "box_pixels"))
    if settings.session.bare_numbers:
        rows = rows.with_columns(rename(rows["label"], lambda number: name_of_number(number, settings)))
    objects = _objects(rows.filter(kind=Kind.OBJECT))
    class_maps = rows.filter(pl.col("mask").is_not_null(), kind=Kind.SEMANTIC).select("position", "mask")
    classes = rows.filter(pl.col("label").is_not_null(), kind=Kind.CLASS).select("position", "label")
    frames = annotations.select(
        *FRAME_KEY, "group", "degradation", "size", "checked_classes", "track_boxes"
    ).filter(rows["position"].is_first_distinct())
    return Truths(frames, objects, class_maps, classes, settings.tasks, bool(settings.zones.lines))


def as_scored(predictions: pl.DataFrame, settings: ScoringSettings) -> pl.DataFrame:
    """Restrict predictions to the window and the zones, like the ground truth."""
    return in_scored_area(_in_window(predictions, settings), settings.zones, settings.zone)


def _in_window(predictions: pl.DataFrame, settings: ScoringSettings) -> pl.DataFrame:
    """Clip imported predictions to the window. Other models saw only the window."""
    if not (settings.imported and settings.window):
        return predictions
    is_object = pl.col("kind").eq_missing(Kind.OBJECT.value)
    rows = predictions.with_row_index("order")
    objects = _clip(rows.filter(is_object).with_columns(area=1.0), Rect(*settings.window)).drop("area")
    return pl.concat([objects, rows.filter(~is_object)]).sort("order").drop("order")


def of_checked_classes(results: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    """Drop the predictions of classes that were not checked on their frame, as LVIS does."""
    if not frames["checked_classes"].count():
        return results
    checked = frames.select("checked_classes", position=pl.int_range(pl.len(), dtype=pl.Int32)).drop_nulls()
    pairs = checked.explode("checked_classes", empty_as_null=False)
    keys = pairs.select(pl.struct("position", key=rename(pairs["checked_classes"], class_key))).to_series()
    is_checked = pl.struct("position", key=rename(results["label"], class_key)).is_in(keys.implode())
    return results.filter(is_checked | ~pl.col("position").is_in(checked["position"].implode()))


def has_row_in(rows: pl.DataFrame) -> pl.Expr:
    """Flag each frame whose `position` occurs in `rows`."""
    return pl.int_range(pl.len(), dtype=pl.Int32).is_in(rows["position"].implode())


def rename(labels: pl.Series, new_name: Callable[[str], str]) -> pl.Series:
    return labels.replace({label: new_name(label) for label in labels.drop_nulls().unique()})


def name_of_pixel(value: int, settings: ScoringSettings) -> str | None:
    """Return the class of a value in a ground-truth class map, or None if it is void."""
    if value == settings.session.ignore_index:
        return None
    if settings.session.bare_numbers:
        return name_of_number(str(value), settings)
    names = settings.session.semantic_labels
    return names[value] if value < len(names) else None


def name_of_predicted_pixel(value: int, settings: ScoringSettings) -> str | None:
    """Return the class of a value in a predicted class map, or None if the model has no such class."""
    if value >= len(settings.model_classes):
        return None if settings.model_classes else str(value)
    return apply_aliases(settings.model_classes[value], settings.aliases)


def name_of_number(number: str, settings: ScoringSettings) -> str:
    """Return the model's class for a numeric label. An unknown number is kept, and reported as unmatched."""
    index = int(number) + settings.label_offset if number.isdecimal() else -1
    name = settings.model_classes[index] if 0 <= index < len(settings.model_classes) else number
    return apply_aliases(name, settings.aliases)


def boxes_of(rows: pl.DataFrame) -> Array:
    """Return the boxes as N x 4: left, top, width, height in source pixels."""
    return rows["box_pixels"].to_numpy().reshape(-1, 4)


def _objects(rows: pl.DataFrame) -> pl.DataFrame:
    ignore, iscrowd, exclude, difficult = (
        pl.col(name).fill_null(False) for name in ("ignore", "iscrowd", "exclude", "difficult")
    )
    return rows.select(
        *("position", "size", "box_pixels", "area", "rle"),
        *("object_id", "whole_box", "corners", "keypoints", "keypoint_names", "keypoint_area"),
        index=pl.int_range(pl.len()).over("position"),
        label=pl.when(~exclude).then("label"),
        ignored=ignore | iscrowd | exclude | difficult | pl.col("label").is_null(),
        crowd=(ignore | iscrowd) & ~difficult & ~exclude,
    )


def _with_keypoints_in(objects: pl.DataFrame, window: Rect) -> pl.DataFrame:
    """Mark the keypoints outside the window as unlabelled."""
    if not objects["keypoints"].count():
        return objects

    def seen(values: list[float]) -> list[float]:
        points = np.reshape(values, (-1, 3))
        points[:, 2] *= window.holds(points[:, :2])
        return [*points.ravel().tolist()]

    kept = [values and seen(values) for values in objects["keypoints"].to_list()]
    return objects.with_columns(keypoints=pl.Series(kept, dtype=ANNOTATIONS["keypoints"]))


def _clip(objects: pl.DataFrame, window: Rect) -> pl.DataFrame:
    """Clip objects to the window and drop those outside it. `area` shrinks with the mask, or else the box."""
    boxes, rles = boxes_of(objects).copy(), objects["rle"].to_list()
    corners = xywh_to_xyxy(boxes)
    clipped = clip_boxes(corners, window)
    cut = np.flatnonzero((clipped != corners).any(axis=1))
    box_areas = boxes[cut, 2:].prod(axis=1)
    boxes[cut] = xyxy_to_xywh(clipped[cut])
    share = np.ones(len(boxes))
    share[cut] = boxes[cut, 2:].prod(axis=1) / np.where(box_areas > 0, box_areas, np.inf)
    left, top, right, bottom = window.xyxy
    sizes = objects["size"].to_numpy()
    for row in cut:
        if rles[row] is None or share[row] == 0:
            continue
        whole = as_coco_rle(rles[row], sizes[row])
        view = polygons_to_rle([[left, top, right, top, right, bottom, left, bottom]], sizes[row])
        inside = coco_mask.merge([whole, as_coco_rle(view, sizes[row])], intersect=True)
        rles[row] = rle_text(inside)
        if mask_area := coco_mask.area(whole):
            share[row] = coco_mask.area(inside) / mask_area
    return objects.with_columns(
        box_pixels=pl.Series(boxes, dtype=objects.schema["box_pixels"]),
        area=pl.col("area") * pl.Series(share),
        rle=pl.Series(rles, dtype=pl.String),
    ).filter(pl.Series(share > 0))
