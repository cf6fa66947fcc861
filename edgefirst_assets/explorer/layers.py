"""One frame's ground truth and predictions, as shapes in the frame's pixels."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import ImageColor

from edgefirst_assets.captures.files.settings import read_zones
from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.explorer.frames import annotations_of
from edgefirst_assets.imaging.masks import decode_class_map, decode_rle
from edgefirst_assets.insight.sample import FrameId, rows_of
from edgefirst_assets.metrics.matching.truths import (
    name_of_pixel,
    name_of_predicted_pixel,
    split_ground_truth,
)
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.objects import FALSE_POSITIVE
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.names import ANNOTATIONS, predictions_name
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.steps.session_metrics_builder import scoring_settings
from edgefirst_assets.report.drawing.excerpt import PREDICTION_COLUMNS, TRUTH_COLUMNS
from edgefirst_assets.report.drawing.pictures import Paths, paths_of
from edgefirst_assets.report.formatting import data_uri
from edgefirst_assets.report.palette import LAYER_COLOURS, OUTCOME_COLOURS, class_colour
from edgefirst_assets.schema.classes import BACKGROUND, apply_aliases, class_key
from edgefirst_assets.schema.columns import FRAME_KEY, UNSEEN_PIXEL, Kind

_MAX_SHAPES = 1000
_MAX_OUTLINES = 100
_GUESSES = 5


@dataclass(frozen=True)
class Shape:
    label: str
    box: list[float]
    outline: str  # an SVG path, or empty
    score: float | None = None
    is_shipped: bool = True
    is_ignored: bool = False
    paths: Paths = field(default_factory=Paths)
    track: str | None = None


@dataclass(frozen=True)
class ClassMap:
    values: NDArray[Any]  # height x width
    names: Mapping[int, str]  # of the values that occur and are not void
    picture: str  # a data URI

    def pixels_of(self, name: str) -> NDArray[np.bool_]:
        return np.isin(
            self.values, [value for value, own in self.names.items() if class_key(own) == class_key(name)]
        )


@dataclass(frozen=True)
class Layer:
    title: str
    colour: str
    shapes: list[Shape] = field(default_factory=list)
    class_map: ClassMap | None = None
    classes: Sequence[tuple[str, float | None]] = ()  # of the whole frame
    threshold: float | None = None
    note: str = ""


class FrameLayers:
    def __init__(self, project: Project, frame: FrameId, size: tuple[int, int], models: list[str]) -> None:
        self._project, self._frame, self._size = project, frame, size
        self.legend: dict[str, str] = {}  # the colour of each class of a class map, the same in every layer
        self.zones = read_zones(project.source(frame.session))
        annotations = annotations_of(project, frame.session)
        self._facts = facts = SessionFacts.of(annotations.require())
        # Unnamed class numbers in the labels get their names from a model. `_predictions` replaces these
        # settings with its model's, so the first model is read last and names the labels.
        self._settings = ScoringSettings(
            frozenset(), (), 0, project.config.aliases, None, facts.session_classes
        )
        self._skeletons = facts.skeletons_under(project.config)
        results = [
            self._predictions(*each) for each in reversed(list(zip(models, LAYER_COLOURS[1:], strict=False)))
        ]
        self.layers = [
            self._ground_truth(rows_of(annotations.path, TRUTH_COLUMNS, [frame])),
            *reversed(results),
        ]

    def _ground_truth(self, rows: pl.DataFrame) -> Layer:
        layer = Layer("Labels", LAYER_COLOURS[0])
        if not rows["labelled"].any():
            return replace(
                layer, note=f"This {'frame' if self._facts.labelled else 'session'} has no labels."
            )
        truths = split_ground_truth(rows, self._settings)
        objects = truths.objects.drop_nulls("box_pixels")
        shapes = [
            self._shape(row, rank, is_ignored=row["ignored"])
            for rank, row in enumerate(objects.head(_MAX_SHAPES).iter_rows(named=True))
        ]
        class_map = self._class_map(truths.class_maps, partial(name_of_pixel, settings=self._settings))
        classes = [(label, None) for label in truths.classes["label"]]
        return replace(
            layer, shapes=shapes, class_map=class_map, classes=classes, note=_truncation_note(objects.height)
        )

    def _predictions(self, name: str, colour: str) -> Layer:
        model, config = self._project.model(name), self._project.config
        stored = session_plan(self._project, self._frame.session).steps[predictions_name(name)].output
        if (stamp := stored.stamp()) is None:
            return Layer(name, colour, note="It has no predictions for this session yet.")
        self._settings = scoring_settings(config, model, self._facts, stamp, self.zones)
        rows = rows_of(stored.path, PREDICTION_COLUMNS, [self._frame])
        ranked = rows.drop_nulls(["label", "score"]).sort("score", descending=True, maintain_order=True)
        objects = ranked.filter(kind=Kind.OBJECT).drop_nulls("box_pixels")
        aliased = partial(apply_aliases, aliases=config.aliases)
        limits = model.thresholds.renamed(aliased).for_classes([aliased(each) for each in objects["label"]])
        shapes = [
            self._shape(
                row | {"label": aliased(row["label"])},
                rank,
                score=row["score"],
                is_shipped=row["score"] >= limits[rank],
            )
            for rank, row in enumerate(objects.head(_MAX_SHAPES).iter_rows(named=True))
        ]
        class_map = self._class_map(
            rows.filter(kind=Kind.SEMANTIC), partial(name_of_predicted_pixel, settings=self._settings)
        )
        guesses = ranked.filter(kind=Kind.CLASS).head(_GUESSES).select("label", "score").rows()
        note = (
            _truncation_note(objects.height)
            if shapes or class_map or guesses
            else "It has no predictions on this frame."
        )
        return Layer(
            name,
            colour,
            shapes,
            class_map,
            [(aliased(label), score) for label, score in guesses],
            model.threshold,
            note,
        )

    def _shape(self, row: dict[str, Any], rank: int, **traits: Any) -> Shape:
        paths = paths_of(row, self._skeletons)
        outline = "" if paths.oriented else self._outline(row["rle"], rank)
        track = None if self._frame.frame is None else row["object_id"]
        return Shape(
            row["label"] or "ignored", row["box_pixels"], outline, paths=paths, track=track, **traits
        )

    def _outline(self, rle: str | None, rank: int) -> str:
        if rle is None or rank >= _MAX_OUTLINES:
            return ""
        rings, _ = cv2.findContours(decode_rle(rle, self._size), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return "".join(f"M{' '.join(map(str, (ring.ravel() + 0.5).tolist()))}z" for ring in rings)

    def _class_map(self, rows: pl.DataFrame, name_of: Callable[[int], str | None]) -> ClassMap | None:
        for png in rows["mask"].drop_nulls().head(1):
            class_map = decode_class_map(png)
            table = np.zeros((int(class_map.max()) + 1, 4), np.uint8)
            seen = (value for value in np.unique(class_map).tolist() if value != UNSEEN_PIXEL)
            names = {value: name for value in seen if (name := name_of(value)) is not None}
            for value, name in names.items():
                if class_key(name) != BACKGROUND:
                    name = next((each for each in self.legend if class_key(each) == class_key(name)), name)
                    colour = self.legend.setdefault(name, class_colour(len(self.legend)))
                    table[value] = (*ImageColor.getrgb(colour)[2::-1], 255)
            picture = data_uri("image/png", cv2.imencode(".png", table[class_map])[1].tobytes())
            return ClassMap(class_map, names, picture)
        return None


def masks_of(project: Project, model: str, frame: FrameId, row: Mapping[str, Any]) -> dict[str, str]:
    """Return, by colour, the run lengths of an object's labelled mask and of the predicted one."""
    masks: dict[str, str] = {}
    with contextlib.suppress(EdgeFirstError, OSError, KeyError):  # its tile says what has gone
        steps = session_plan(project, frame.session).steps
        predictions = steps[predictions_name(model)].output
        if not row.get("box") or "mask" not in predictions.require().summary["tasks"]:
            return {}
        if row["outcome"] != FALSE_POSITIVE:
            truths = rows_of(steps[ANNOTATIONS].output.path, [*FRAME_KEY, "box_pixels", "rle"], [frame])
            for box, rle in truths.select("box_pixels", "rle").drop_nulls().rows():
                if np.allclose(box, row["box"], atol=0.5):
                    masks[OUTCOME_COLOURS[row["outcome"]]] = rle
        if row["score"] is not None:
            found = rows_of(predictions.path, PREDICTION_COLUMNS, [frame]).drop_nulls("rle")
            found = found.filter((pl.col("score") - row["score"]).abs() < 1e-6)
            gaps = [np.abs(np.subtract(box, row["box"])).sum() for box in found["box_pixels"].to_list()]
            masks |= {OUTCOME_COLOURS[FALSE_POSITIVE]: found["rle"][int(np.argmin(gaps))]} if gaps else {}
    return masks


def _truncation_note(total: int) -> str:
    return f"The first {_MAX_SHAPES:,} of {total:,} objects are drawn." if total > _MAX_SHAPES else ""
