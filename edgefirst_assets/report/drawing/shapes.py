"""Turned boxes and skeletons as SVG paths."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.skeletons import Skeletons

_SHOWN_SCORE = 0.5  # a label's visibility is 1 or 2


class Paths(NamedTuple):
    turned: str = ""  # in place of the box
    bones: str = ""
    joints: str = ""  # strokes of no length, which round caps make dots


def paths_of(row: Mapping[str, Any], skeletons: Skeletons, view: Transform | None = None) -> Paths:
    """From a row's `label`, `corners` and `keypoints`. Without a view they stay in source pixels."""

    def spelt(points: NDArray[Any]) -> list[str]:
        return [f"{x:.1f} {y:.1f}" for x, y in (view.points_to_input(points) if view else points).tolist()]

    turned = f"M{' '.join(spelt(np.reshape(row['corners'], (4, 2))))}z" if row.get("corners") else ""
    if not row.get("keypoints"):
        return Paths(turned)
    keypoints = np.reshape(row["keypoints"], (-1, 3))
    places, is_shown = spelt(keypoints[:, :2]), keypoints[:, 2] >= _SHOWN_SCORE
    edges = skeletons.of(row.get("label"), len(keypoints)).edges
    return Paths(
        turned,
        "".join(
            f"M{places[one]} {places[other]}" for one, other in edges if is_shown[one] and is_shown[other]
        ),
        "".join(f"M{place}h0" for place, shown in zip(places, is_shown, strict=True) if shown),
    )
