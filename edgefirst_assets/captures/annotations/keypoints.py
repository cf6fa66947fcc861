"""Named keypoints, put in the order of their class's skeleton."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.labels import LABEL_ROWS, with_fault
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.skeletons import COCO_PERSON, Skeleton, Skeletons
from edgefirst_assets.text.wording import some_of

_UNLABELLED = [0.0, 0.0, 0.0]
_ORDERED = {name: LABEL_ROWS[name] for name in ("keypoints", "keypoint_names")} | {"unknown": pl.String()}


def in_skeleton_order(rows: pl.DataFrame, skeletons: Skeletons) -> pl.DataFrame:
    """Reorder each object's named keypoints to match its class's skeleton, and fill in missing ones.

    Labelling tools list points in the order they were clicked, and leave out the rest. A class without a
    skeleton uses the order in which its keypoint names first appear.
    """
    if not rows["keypoint_names"].count():
        return rows
    given = rows.select("label", "keypoints", "keypoint_names").rows()
    seen: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
    for label, points, names in given:
        for name in names if _is_named(points, names) else ():
            seen[label].setdefault(class_key(name), name)
    orders = {label: _order(label, names.values(), skeletons.stated(label)) for label, names in seen.items()}
    ordered = pl.DataFrame(
        [
            _ordered(points, names, orders[label]) if _is_named(points, names) else (points, names, None)
            for label, points, names in given
        ],
        _ORDERED,
        orient="row",
    )
    return with_fault(
        rows.with_columns(*ordered), pl.col("unknown").is_not_null(), Code.BAD_LABEL, pl.col("unknown")
    ).drop("unknown")


def _is_named(points: Sequence[float] | None, names: Sequence[str | None] | None) -> bool:
    """Return whether every point has a distinct name. If not, the points keep their order."""
    return bool(points and names and len(points) == 3 * len(set(filter(None, names))) == 3 * len(names))


def _order(label: str | None, seen: Iterable[str], stated: Skeleton) -> tuple[str, ...]:
    seen = tuple(seen)
    is_of_coco = set(map(class_key, seen)) <= set(map(class_key, COCO_PERSON.names))
    return stated.names or (COCO_PERSON.names if is_of_coco and class_key(label or "") == "person" else seen)


def _ordered(
    points: list[float], names: list[str], order: Sequence[str]
) -> tuple[list[float], list[str], str | None]:
    if names == list(order):
        return points, names, None
    own = {class_key(name): points[3 * at : 3 * at + 3] for at, name in enumerate(names)}
    keys = [*map(class_key, order)]
    if unknown := [name for name in names if class_key(name) not in keys]:
        return points, names, f"Its keypoint `{unknown[0]}` is not in its class's skeleton: {some_of(order)}"
    return [value for key in keys for value in own.get(key, _UNLABELLED)], list(order), None
