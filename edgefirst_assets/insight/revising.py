"""Tell which of a frame's labels were left alone, changed, added or removed in a labelling tool."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgefirst_assets.captures.corrections import Box, Label
from edgefirst_assets.schema.classes import class_key

_ROUNDING = 0.5  # pixels: some formats hold whole numbers
_SAME_OBJECT = 0.3  # IoU


@dataclass(frozen=True)
class Revision:
    labels: list[Label]
    counts: Counter[str]  # added, changed and removed


def revise(
    before: Sequence[Label],
    returned: Sequence[Label],
    prelabels: Sequence[Label] = (),
    *,
    exact: bool = False,
) -> Revision:
    """Return the labels that `returned` stands for.

    One that was left alone is the original. One that was changed keeps the id, the flags and the shapes that
    the tool did not show. An unchanged pre-label is marked as model-labelled. `exact` allows no rounding.
    """
    remaining, unused = list(before), list(prelabels)
    found = [_take(remaining, each, _is_equal if exact else _is_unchanged) for each in returned]
    counts = Counter[str]()
    labels = []
    for label, same in zip(returned, found, strict=True):
        if same is None:
            earlier = _take(remaining, label, _overlap)
            counts["changed" if earlier else "added"] += 1
            same = _inheriting(_take(unused, label, _is_unchanged) or label, earlier)
        labels.append(same)
    return Revision(labels, counts + Counter(removed=len(remaining)))


def _take(labels: list[Label], like: Label, fit: Callable[[Label, Label], float]) -> Label | None:
    """Remove and return the label that fits best, if one fits at all."""
    fits = [fit(each, like) for each in labels]
    return labels.pop(fits.index(max(fits))) if any(fits) else None


def _is_equal(old: Label, new: Label) -> bool:
    return _is_of_one_class(old, new) and _geometry(old) == _geometry(new)


def _geometry(label: Label) -> tuple[object, ...]:
    return label.box, label.polygon, label.rle, label.corners, label.keypoints, label.flags


def _is_of_one_class(old: Label, new: Label) -> bool:
    return old.kind == new.kind and class_key(old.label or "") == class_key(new.label or "")


def _is_unchanged(old: Label, new: Label) -> bool:
    if not (_is_of_one_class(old, new) and set(new.flags) <= set(old.flags)):
        return False
    if new.keypoints and not _are_close(old.keypoints, new.keypoints):
        return False
    if new.corners and old.corners:  # either may start at any corner
        gaps = np.abs(np.reshape(old.corners, (4, 1, 2)) - np.reshape(new.corners, (4, 2))).max(axis=2)
        return bool(gaps.min(axis=0).max() <= _ROUNDING)
    if new.polygon:
        return _are_close(sum(old.polygon or (), ()), sum(new.polygon, ()))
    return not new.corners and (old.rle == new.rle if new.rle else _are_close(old.box, new.box))


def _are_close(old: Sequence[float] | None, new: Sequence[float] | None) -> bool:
    old, new = old or (), new or ()
    return len(old) == len(new) and all(
        abs(one - other) <= _ROUNDING for one, other in zip(old, new, strict=True)
    )


def _overlap(old: Label, new: Label) -> float:
    if not (old.box and new.box):
        return old.kind == new.kind and (old.kind == "class" or _is_of_one_class(old, new))
    iou = iou_of(old.box, new.box)
    return iou + _is_of_one_class(old, new) if iou >= _SAME_OBJECT else 0


def iou_of(one: Box, other: Box) -> float:
    width, height = (
        max(0.0, min(one[at] + one[at + 2], other[at] + other[at + 2]) - max(one[at], other[at]))
        for at in (0, 1)
    )
    return width * height / (one[2] * one[3] + other[2] * other[3] - width * height or 1)


def _inheriting(new: Label, old: Label | None) -> Label:
    if old is None or not new.box:
        return new
    kept = ["id", "flags", *["keypoints", "keypoint_names"] * (not new.keypoints)]
    kept += ["polygon", "rle"] * (not (new.polygon or new.rle))
    return new.model_copy(update={name: vars(new)[name] or vars(old)[name] for name in kept})
