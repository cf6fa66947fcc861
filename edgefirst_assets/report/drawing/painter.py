"""What a task may draw of a frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.report.drawing.excerpt import Excerpt
from edgefirst_assets.report.drawing.outcomes import Judged
from edgefirst_assets.report.drawing.panels import MOST_MARKS, Panel, class_map_panels, outcome_picture
from edgefirst_assets.report.drawing.pictures import as_picture
from edgefirst_assets.report.formatting import short_name
from edgefirst_assets.schema import Kind

Style = Literal["plain", "outcomes", "tinted"]
_CLASSES_NAMED = 3


@dataclass
class FramePainter:
    """See `metrics.tasks.task.Painter`."""

    rgb: NDArray[np.uint8]  # height x width x 3, as `view` shows the frame
    view: Transform
    excerpt: Excerpt
    frame: FrameId
    objects: Sequence[Judged]
    panels: list[Panel] = field(default_factory=list)
    style: Style = "plain"

    def draw_frame(self) -> None:
        self.panels.append(Panel(as_picture(self.rgb)))

    def draw_outcomes(self) -> str:
        self.panels.append(Panel(outcome_picture(self.rgb, self.view, self.objects)))
        self.style = "outcomes"
        return (
            f"{MOST_MARKS} of {len(self.objects):,} boxes are drawn."
            if len(self.objects) > MOST_MARKS
            else ""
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
