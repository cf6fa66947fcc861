"""A session's profile: a row for each frame, and the few measures that sum it up."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from edgefirst_assets.insight.detections import Detected, agreed, flickers
from edgefirst_assets.insight.pixels import FAULTS, PIXEL_MEASURES, PIXEL_STAT_COLUMNS
from edgefirst_assets.insight.timeline import MOMENT, SHOT, moments_of, shots_of
from edgefirst_assets.metrics.matching.records import Array, nest, size_bits
from edgefirst_assets.metrics.matching.truths import boxes_of
from edgefirst_assets.metrics.pooling.footage import PROFILE_DETECTION, detections_column
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.schema.columns import FRAME_KEY, Column, annotation_columns, conformed, schema_of

DETECTIONS, SCORE = "detections_per_frame", "mean_score"
MODEL_MEASURES = (DETECTIONS, SCORE, AGREEMENT, FLICKER)


class Spread(NamedTuple):
    """A measure's mean and spread over a session's frames."""

    value: float
    deviation: float  # the standard deviation of a single frame's value
    frames: float  # the effective number of independent frames


@dataclass(frozen=True)
class ModelProfile:
    measures: dict[str, Spread]  # those of MODEL_MEASURES that are defined
    classes: dict[str, float]  # each class's share of the detections, the largest first
    has_odd_scores: bool


@dataclass(frozen=True)
class Profile:
    frames: int
    measures: dict[str, Spread]  # the PIXEL_MEASURES and FAULTS that are defined
    models: dict[str, ModelProfile]  # only the models that have predictions

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        def spreads(of: Mapping[str, Any]) -> dict[str, Spread]:
            return {name: Spread(*each) for name, each in of["measures"].items()}

        models = {
            name: ModelProfile(spreads(each), _largest_first(each["classes"]), each["has_odd_scores"])
            for name, each in fields["models"].items()
        }
        return cls(fields["frames"], spreads(fields), models)

    def values(self) -> dict[str, Any]:
        """Return the measures in the layout of metrics.json, with None for undefined ones."""

        def plain(measures: Mapping[str, Spread], *names: str) -> dict[str, Any]:
            return {name: measures[name].value if name in measures else None for name in names}

        models = {
            name: plain(each.measures, *MODEL_MEASURES) | {"classes": each.classes}
            for name, each in self.models.items()
        }
        return plain(self.measures, *PIXEL_MEASURES, *FAULTS) | {"models": models}


def doubt_column(model: str) -> str:
    return f"doubt_{model}"


def profile_columns(models: Mapping[str, object]) -> dict[str, Column]:
    columns = annotation_columns(*FRAME_KEY) | {"moment": MOMENT, "shot": SHOT} | PIXEL_STAT_COLUMNS
    for name in models:
        columns[detections_column(name)] = Column(
            pl.List(pl.Struct(PROFILE_DETECTION)), f"The detections of `{name}` at its threshold"
        )
        columns[doubt_column(name)] = Column(
            pl.Float32(), f"The expected number of errors, going by the scores of `{name}`"
        )
    return columns


def profile_of(
    frames: pl.DataFrame,
    looks: pl.DataFrame,
    results: Mapping[str, Detected | None],
    baseline: str | None,
    only_labelled: Collection[str] = (),
) -> tuple[pl.DataFrame, Callable[..., Profile]]:
    """Return the per-frame table, and a function that sums it up, or the frames that a mask selects.

    `results` is keyed by model, with None for a model that has no predictions for these frames. The models in
    `only_labelled` have none for the unlabelled frames.
    """
    shots = shots_of(frames, looks["large_thumbnail"])
    models: dict[str, tuple[pl.DataFrame, pl.DataFrame | None, bool]] = {}
    every = np.ones(len(frames), bool)
    covered = {name: frames["labelled"].to_numpy() if name in only_labelled else every for name in results}
    table = frames.select(*FRAME_KEY, moments_of(frames), shots).hstack(looks)
    pictures = looks["picture"].to_numpy()
    theirs = results.get(baseline or "")
    for name, own in results.items():
        if own is None:
            continue
        other = theirs.boxes if theirs and name != baseline and _are_comparable(own, theirs) else None
        boxes = own.boxes.with_columns(
            sizes=size_bits(boxes_of(own.boxes)[:, 2:].prod(axis=1)),
            agreed=None if other is None else agreed(own.boxes, other),
            flickers=flickers(own.boxes, table["moment"]),
        )
        detections = nest(boxes, PROFILE_DETECTION, len(frames))
        table = table.with_columns(
            pl.when(pl.Series(covered[name])).then(detections).alias(detections_column(name)),
            pl.Series(doubt_column(name), own.doubt),
        )
        models[name] = boxes, other, own.has_odd_scores

    def summary(mask: Array = every) -> Profile:
        found = {}
        for name, (boxes, other, has_odd_scores) in models.items():
            if (own := mask & covered[name]).any():
                shared = own & covered[baseline] if baseline and baseline in covered else own
                measures = _model_measures(boxes, other, pictures, own, shared)
                mix = _class_mix(boxes.filter(own[boxes["position"].to_numpy()]))
                found[name] = ModelProfile(measures, mix, has_odd_scores)
        return Profile(int(mask.sum()), pixel_measures(looks.filter(mask)), found)

    return table.select(conformed(table, schema_of(profile_columns(results)))), summary


def pixel_measures(looks: pl.DataFrame) -> dict[str, Spread]:
    """Sum up the PIXEL_STAT_COLUMNS of some frames."""
    pictures = looks["picture"].to_numpy()
    measures = {
        column.name: _spread(
            column.cast(pl.Float64).fill_null(0).to_numpy(), column.is_not_null().to_numpy(), pictures
        )
        for column in looks.select(*PIXEL_MEASURES, *FAULTS)
    }
    return _defined(measures)


def _are_comparable(one: Detected, other: Detected) -> bool:
    """Return false if one model is a detector and the other a classifier."""
    return len({*one.boxes["kind"].head(1), *other.boxes["kind"].head(1)}) <= 1


def _model_measures(
    boxes: pl.DataFrame, baseline: pl.DataFrame | None, pictures: Array, own: Array, shared: Array
) -> dict[str, Spread]:
    """Sum up a model's detections on the frames in `own`, and its agreement on those in `shared`."""

    def by_frame(rows: pl.DataFrame, column: str | None = None) -> Array:
        weights = None if column is None else rows[column].cast(pl.Float64).to_numpy()
        return np.asarray(own * np.bincount(rows["position"].to_numpy(), weights, len(pictures)))

    counts, followed = by_frame(boxes), boxes.drop_nulls("flickers")
    measures = {
        DETECTIONS: _spread(counts, own, pictures),
        SCORE: _spread(by_frame(boxes, "score"), counts, pictures),
        FLICKER: _spread(by_frame(followed, "flickers"), by_frame(followed), pictures),
    }
    if baseline is not None:
        both = shared * (counts + by_frame(baseline)) / 2
        measures[AGREEMENT] = _spread(shared * by_frame(boxes, "agreed"), both, pictures)
    return _defined(measures)


def _spread(parts: Array, wholes: Array, pictures: Array) -> Spread | None:
    """Return the ratio of two sums over the frames. Duplicate frames count as one frame with more weight."""
    parts, wholes = (np.bincount(pictures, each.astype(np.float64)) for each in (parts, wholes))
    if not (total := wholes.sum()):
        return None
    value, frames = parts.sum() / total, total**2 / np.square(wholes).sum()
    error = np.sqrt(np.square(parts - value * wholes).sum()) / total
    return Spread(float(value), float(error * np.sqrt(frames)), float(frames))


def _class_mix(boxes: pl.DataFrame) -> dict[str, float]:
    counts = boxes.group_by("key").agg(pl.col("label").first(), pl.len())
    return _largest_first({label: count / len(boxes) for _, label, count in counts.iter_rows()})


def _largest_first(shares: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(shares.items(), key=lambda item: (-item[1], item[0])))


def _defined(measures: Mapping[str, Spread | None]) -> dict[str, Spread]:
    return {name: each for name, each in measures.items() if each is not None}
