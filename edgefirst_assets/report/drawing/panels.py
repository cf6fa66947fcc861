"""Drawing one frame: a detector's outcomes, or the classes of its pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.masks import decode_class_map, masks_to_input
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.metrics.matching.truths import name_of_pixel, name_of_predicted_pixel
from edgefirst_assets.report import palette
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.report.drawing.outcomes import DrawnObject
from edgefirst_assets.report.drawing.pictures import (
    Mark,
    Picture,
    as_picture,
    paths_of,
    tint_classes,
    tint_masks,
    xywh_in_view,
)
from edgefirst_assets.report.formatting import short_name
from edgefirst_assets.schema.classes import BACKGROUND, class_key
from edgefirst_assets.schema.columns import UNSEEN_PIXEL, Kind

MAX_MARKS = 60
_LEGEND_CLASSES = 16

Style = Literal["plain", "outcomes", "tinted"]
_CLASSES_NAMED = 3


@dataclass(frozen=True)
class Panel:
    picture: Picture
    title: str = ""
    legend: dict[str, str] = field(default_factory=dict)  # colours by class


def outcome_picture(rgb: NDArray[np.uint8], view: Transform, objects: Sequence[DrawnObject]) -> Picture:
    """Draw outcomes on a height x width x 3 RGB image.

    Errors are drawn on top, and are the last to be left out. If there are any, only errors are captioned.
    """
    ranked = sorted(objects, key=lambda found: list(palette.OUTCOME_COLOURS).index(found.outcome))[:MAX_MARKS]
    if outlined := [found for found in reversed(ranked) if found.rle and found.outcome != "ignored"]:
        masks = masks_to_input([found.rle for found in outlined], view)
        rgb = tint_masks(rgb, masks, [palette.OUTCOME_COLOURS[found.outcome] for found in outlined])
    mistakes = [found for found in ranked if found.outcome in ("missed", "false_alarm")]
    # Naming each of twenty missed cups would bury the picture.
    named = {(found.outcome, found.label): found for found in reversed(mistakes or ranked)}
    marks = [_mark(found, view, named=named.get((found.outcome, found.label)) is found) for found in ranked]
    return as_picture(rgb, marks[::-1])


def class_map_panels(
    rgb: NDArray[np.uint8], view: Transform, excerpt: Excerpt, frame: FrameId
) -> list[Panel]:
    """Draw the ground truth and the predicted class map on a height x width x 3 RGB image.

    The two panels use the same colour for the same class.
    """
    position, settings = excerpt.positions[frame], excerpt.settings[frame.session]
    numbers: dict[str, int] = {}

    def colours(names: Sequence[str | None]) -> list[str | None]:
        keys = [class_key(name or BACKGROUND) for name in names]
        return [
            None if key == BACKGROUND else palette.class_colour(numbers.setdefault(key, len(numbers)))
            for key in keys
        ]

    def panel(title: str, tinted: NDArray[np.uint8], names: Sequence[str | None]) -> Panel:
        legend = [
            (name, colour) for name, colour in zip(names, colours(names), strict=True) if name and colour
        ]
        return Panel(as_picture(tinted), title, dict(list(dict(legend).items())[:_LEGEND_CLASSES]))

    def of_map(title: str, png: bytes, *, predicted: bool) -> Panel:
        values, indices = np.unique(view.labels_to_input(decode_class_map(png), fill=0), return_inverse=True)
        name_of = name_of_predicted_pixel if predicted else name_of_pixel
        names = [name_of(value, settings) for value in values.tolist() if value != UNSEEN_PIXEL]
        return panel(title, tint_classes(rgb, indices.reshape(rgb.shape[:2]), colours(names)), names)

    panels = [
        of_map("Labels", png, predicted=False)
        for png in excerpt.truths.class_maps.filter(position=position)["mask"]
    ]
    if not panels:
        objects = excerpt.truths.objects.filter(position=position, ignored=False).drop_nulls("rle")
        objects = objects.sort("area", descending=True, maintain_order=True).head(MAX_MARKS)
        names, masks = objects["label"].to_list(), masks_to_input(objects["rle"].to_list(), view)
        panels.append(panel("Labels", tint_masks(rgb, masks, colours(names)), names))
    maps = excerpt.predictions.filter(position=position, kind=Kind.SEMANTIC)["mask"].drop_nulls()
    return [panels[0], *(of_map("Prediction", png, predicted=True) for png in maps.head(1))]


def _mark(found: DrawnObject, view: Transform, *, named: bool) -> Mark:
    text = found.label or ""
    if found.score is not None:
        text += f" {found.score:.2f}"
    return Mark(
        xywh_in_view(found.box_pixels, view),
        palette.OUTCOME_COLOURS[found.outcome],
        text if named and found.outcome != "ignored" else "",
        dashed=found.score is None,
        paths=paths_of(vars(found), found.skeletons, view),
    )


@dataclass
class FramePainter:
    """The report's implementation of `metrics.tasks.task.Painter`."""

    rgb: NDArray[np.uint8]  # height x width x 3, as `view` shows the frame
    view: Transform
    excerpt: Excerpt
    frame: FrameId
    objects: Sequence[DrawnObject]
    panels: list[Panel] = field(default_factory=list)
    style: Style = "plain"

    def draw_frame(self) -> None:
        self.panels.append(Panel(as_picture(self.rgb)))

    def draw_outcomes(self) -> str:
        self.panels.append(Panel(outcome_picture(self.rgb, self.view, self.objects)))
        self.style = "outcomes"
        return (
            f"{MAX_MARKS} of {len(self.objects):,} boxes are drawn." if len(self.objects) > MAX_MARKS else ""
        )

    def draw_class_maps(self) -> None:
        self.panels += class_map_panels(self.rgb, self.view, self.excerpt, self.frame)
        self.style = "tinted"

    def frame_classes(self) -> tuple[str, str]:
        position = self.excerpt.positions[self.frame]
        labels = self.excerpt.truths.classes.filter(position=position)["label"]
        guesses = self.excerpt.predictions.filter(position=position, kind=Kind.CLASS).select("label", "score")
        return _listed(labels), _listed(f"{name} {score:.2f}" for name, score in guesses.drop_nulls().rows())


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(short_name, list(names)[:_CLASSES_NAMED])) or "nothing"
