"""Whether a detector ever finds each labelled track, and how soon. This needs no tracker."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.records import Array, Records, Threshold, nest, unnest
from edgefirst_assets.metrics.matching.tracks import TRACK_KEY, tracked_frames, with_track_keys
from edgefirst_assets.metrics.matching.truths import Truths
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.columns import Amounts
from edgefirst_assets.metrics.state.loading import load_lists
from edgefirst_assets.metrics.state.objects import CAUSES, FOUND, MISSED, ObjectQuery
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.statistics.operating_point import ratio
from edgefirst_assets.metrics.tasks.box import Box
from edgefirst_assets.metrics.tasks.sum_task import SumTask
from edgefirst_assets.metrics.tasks.task import Batch, Loaded, Metric
from edgefirst_assets.schema.columns import Column

_STEP = pl.Schema(
    {
        "index": pl.UInt32(),
        "number": pl.UInt32(),  # the track's number within its session
        "step": pl.UInt32(),  # how many earlier boxes the track has
        "age": pl.UInt32(),  # how many frames ago the track began
    }
)
_ID = pl.Schema({"track": pl.String()})
_TRACK = ("start", "number")


class Pickup(SumTask):
    name = "pickup"
    title = "First detections"
    needs = "labelled tracks"
    unit = "track"
    rank = 60
    predicted_with = "box"
    is_extra = True
    object_columns = ("track", "frames", "frames_to_first_detection")

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {
            "track.objects_found": Metric(
                "Share of labelled tracks found on any frame", "key", at_threshold=True
            ),
            "track.frames_to_first_detection": Metric(
                "Frames that go by before a track is first found; lower is better",
                "key",
                lower_is_better=True,
                at_threshold=True,
            ),
        }

    @property
    def columns(self) -> Mapping[str, Column]:
        return {
            "pickup_steps": Column(pl.List(pl.Struct(_STEP)), "Each labelled box's position in its track"),
            "pickup_ids": Column(pl.List(pl.Struct(_ID)), "That track's id. Pooling does not read it"),
        }

    @property
    def read_columns(self) -> list[str]:
        return [*self.columns, *Box().columns]

    def is_in(self, predictions: pl.DataFrame) -> bool:
        return False

    def labelled(self, truths: Truths) -> pl.Expr:
        return tracked_frames(truths)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        return {}

    def score_sequences(
        self, truths: Truths, ranked: Callable[[], pl.DataFrame], settings: ScoringSettings
    ) -> Mapping[str, pl.Series]:
        """Record each box's position in its track. The matches come from the `box` task."""
        is_tracked = pl.lit(truths.frames["labelled_pickup"]).gather(pl.col("position"))
        rows = truths.objects.filter(~pl.col("ignored"), is_tracked).select(
            "position", "index", "label", "object_id"
        )
        rows = (
            with_track_keys(rows, truths.frames)
            .with_row_index("row")
            .with_columns(
                number=pl.col("row").min().over(TRACK_KEY),
                step=pl.int_range(pl.len()).over(TRACK_KEY),
                age=pl.col("position") - pl.col("position").min().over(TRACK_KEY),
                track="object_id",
            )
        )
        count = len(truths.frames)
        return {"pickup_steps": nest(rows, _STEP, count), "pickup_ids": nest(rows, _ID, count)}

    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        """Load a row for each track's first box, and for each box that outscores all earlier ones."""
        steps, boxes = load_lists(paths, ["pickup_steps", "box_truths"], numbers)
        matches = pl.DataFrame({name: boxes[name] for name in ("frame", "index", "label", "found")})
        rows = pl.DataFrame(steps).join(matches, on=["frame", "index"], maintain_order="left")
        rows = rows.with_columns(start=pl.col("frame") - pl.col("age"))
        rows = rows.with_columns(before=pl.col("found").cum_max().shift(fill_value=-np.inf).over(_TRACK))
        rows = rows.filter((pl.col("step") == 0) | (pl.col("found") > pl.col("before")))
        start, label, step = (rows[name].to_numpy() for name in ("start", "label", "step"))
        values = rows.select("before", "found", "step").to_numpy()
        return self.loaded(Amounts(start, label, (step == 0).astype(int), label, values))

    def measure(self, amounts: Amounts, threshold: Threshold) -> Metrics:
        steps = amounts.values[_is_first_found(amounts, threshold), 2]
        return {
            "track.objects_found": ratio(len(steps), amounts.truths.sum()),
            "track.frames_to_first_detection": ratio(steps.sum(), len(steps)),
        }

    def mistakes(self, amounts: Amounts, threshold: Threshold) -> tuple[Array, Array]:
        return amounts.truths - _is_first_found(amounts, threshold), np.zeros(len(amounts))

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        """Return one row per track, at its first frame. A missed track gets the cause closest to a match."""
        is_found, cause = pl.col("outcome") == FOUND, pl.col("cause").cast(pl.Enum(CAUSES))
        tracks = self.timeline(records, query).group_by(_TRACK, maintain_order=True)
        return tracks.agg(
            pl.col("position", "label", "box", "size", "index", "track", "count").first(),
            pl.col("predicted_label", "score", "cause")
            .sort_by(~is_found, cause, -pl.col("score"), nulls_last=True)
            .first(),
            outcome=pl.when(is_found.any()).then(pl.lit(FOUND)).otherwise(pl.lit(MISSED)),
            frames=pl.len(),
            frames_to_first_detection=pl.col("step").filter(is_found).min(),
        )

    def timeline(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        steps, ids = (unnest(pl.Series(records[name])) for name in self.columns)
        steps = steps.with_columns(ids["track"], start=pl.col("position") - pl.col("age"))
        rows = Box().objects(records, query._replace(outcomes=(FOUND, MISSED)))
        return rows.cast({"position": pl.Int32}).join(steps, on=["position", "index"], maintain_order="left")


def _is_first_found(amounts: Amounts, threshold: Threshold) -> Array:
    before, score, _ = amounts.values.T
    return np.asarray((before < threshold[amounts.label]) & (score >= threshold[amounts.label]))
