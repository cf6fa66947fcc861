"""Pooling the sessions' profiles, for the rules that need no labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from edgefirst_assets.metrics.matching.records import Array, Threshold, unnest
from edgefirst_assets.metrics.pooling.pool import ScoredSession
from edgefirst_assets.metrics.state.columns import Cases
from edgefirst_assets.metrics.state.kinds import MetricState, Shares
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.tasks.family import MetricFamily
from edgefirst_assets.metrics.tasks.footage import Agreement, Flicker

PROFILE_DETECTION = pl.Schema(
    {
        "label": pl.String(),
        "score": pl.Float32(),
        "sizes": pl.UInt8(),  # a bit for each range of object sizes that holds it
        "agreed": pl.Boolean(),  # null with no baseline to agree with
        "flickers": pl.Boolean(),  # null outside a sequence
    }
)


def detections_column(model: str) -> str:
    """Return the name of a model's profile column: a list of SIGHTING per frame, or null without results."""
    return f"detections_{model}"


@dataclass(frozen=True)
class Footage:
    """Every session with a profile, labelled or not."""

    sessions: Sequence[ScoredSession]  # in canonical order
    frames: pl.DataFrame  # as `Pooled.frames`, with `labelled`, `moment` and the models' detections
    doubts: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by model: why data is missing


@dataclass(frozen=True)
class FootagePool:
    sessions: Sequence[ScoredSession]
    frames: pl.DataFrame
    classes: list[str]
    state: dict[str, MetricState]  # by the family's name

    @property
    def threshold(self) -> Threshold:
        """No threshold: a profile holds only the detections that reached the model's own."""
        return np.full(len(self.classes), -np.inf)

    def state_for(self, family: MetricFamily, zone: str | None = None) -> MetricState | None:
        return self.state.get(family.name) if zone is None else None


def pool_footage(footage: Footage, models: Sequence[str], baseline: str | None) -> dict[str, FootagePool]:
    """Return a pool for each model, over the frames on which all of `models` have predictions."""
    columns = [detections_column(name) for name in models]
    frames, numbers = footage.frames.drop_nulls(columns), ClassNumbers()
    seen = {name: unnest(frames[column]) for name, column in zip(models, columns, strict=True)}
    labels = {name: numbers.add_column(rows["label"]) for name, rows in seen.items()}

    def cases(name: str, flag: str | None, whole: float) -> Cases:
        rows = seen[name]
        part = rows[flag].fill_null(False).to_numpy() if flag else np.zeros(len(rows), bool)
        return Cases(rows["position"].to_numpy(), labels[name], part, np.full(len(rows), whole))

    in_sequence, pools = frames["moment"].is_not_null().to_numpy(), {}
    for name in models:
        # Other models' detections get weight 0. They give every model the same units, so two can be paired.
        own = [cases(each, "flickers", 1) if each == name else cases(each, None, 0) for each in models]
        state: dict[str, MetricState] = {Flicker.name: _shares(len(frames), own).of_frames(in_sequence)}
        if baseline not in (None, name):
            pair = [cases(name, "agreed", 0.5), cases(str(baseline), None, 0.5)]
            state[Agreement.name] = _shares(len(frames), pair)
        pools[name] = FootagePool(footage.sessions, frames.drop(columns), numbers.names, state)
    return pools


def _shares(frame_count: int, parts: Sequence[Cases]) -> Shares:
    columns: dict[str, Array] = {
        name: np.concatenate([vars(each)[name] for each in parts]) for name in vars(parts[0])
    }
    return Shares(np.arange(frame_count), replace(parts[0], **columns))
