"""Multi-object tracking, for predictions that give each object an id."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.matching.records import Array, Records, Threshold, unnest
from edgefirst_assets.metrics.matching.track_matcher import HOTA_LEVELS, HOTA_SUMS
from edgefirst_assets.metrics.matching.tracks import TRACK_KEY, tracked_frames
from edgefirst_assets.metrics.matching.truths import Truths, rename
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.settings import ScoringSettings
from edgefirst_assets.metrics.state.columns import Amounts
from edgefirst_assets.metrics.state.loading import load_lists
from edgefirst_assets.metrics.state.objects import (
    ID_SWITCH,
    MISSED,
    ObjectQuery,
    of_vocabulary,
    shown_boxes,
)
from edgefirst_assets.metrics.state.track_records import COUNTED, TRACK_OBJECT, TRACK_SUMS, track_records
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers
from edgefirst_assets.metrics.tasks.sum_task import SumTask
from edgefirst_assets.metrics.tasks.task import Batch, Loaded, Metric
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import Column, Kind

_METRICS = {
    "hota": Metric("Balance of finding objects and keeping their ids (HOTA)", "headline"),
    "deta": Metric("HOTA's part for finding objects", "key"),
    "assa": Metric("HOTA's part for keeping their ids", "key"),
    "mota": Metric(
        "One minus the misses, false positives and id switches per labelled box",
        "headline",
        is_complement=True,
    ),
    "idf1": Metric("F1 where each object may have only one id", "headline"),
    "id_switches": Metric(
        "How often an object's id changes; lower is better",
        "key",
        is_count=True,
        lower_is_better=True,
        cause=ID_SWITCH,
    ),
    "detre": Metric("The recall in DetA"),
    "detpr": Metric("The precision in DetA", per="detection"),
    "assre": Metric("The recall in AssA, which falls where an object has several ids"),
    "asspr": Metric("The precision in AssA, which falls where an id has several objects"),
    "loca": Metric("Mean overlap of the boxes that HOTA matches"),
}


class Track(SumTask):
    name = "track"
    title = "Tracks"
    needs = "labelled tracks, which give each object of a sequence an id of its own"
    unit = "object"
    rank = 15
    needs_it_everywhere = True
    object_columns = ("track", "result_track")

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {f"track.{name}": metric for name, metric in _METRICS.items()}

    @property
    def columns(self) -> Mapping[str, Column]:
        return {
            "track_sums": Column(
                pl.List(pl.Struct(TRACK_SUMS)), "What each class adds to HOTA, MOTA and IDF1"
            ),
            "track_objects": Column(
                pl.List(pl.Struct(TRACK_OBJECT)), "Each box's outcome. Pooling does not read it"
            ),
        }

    def is_in(self, predictions: pl.DataFrame) -> bool:
        """Return whether the ids are track ids. Some tools give each detection a new name, or all one id."""
        rows = _with_ids(predictions)
        are_tracks = (
            rows.select(TRACK_KEY).is_duplicated().any() or rows["object_id"].str.contains(r"^\d+$").any()
        )
        return are_tracks and not rows.is_duplicated().any()

    def result_warnings(self, predictions: pl.DataFrame) -> list[str]:
        rows = _with_ids(predictions)
        return [
            f"Its id {track} occurs twice on frame {frame} of {name}, so its results are not scored as "
            "tracks. Give each object on a frame a unique id."
            for name, _, track, frame in rows.filter(rows.is_duplicated()).head(1).rows()
            if rows["object_id"].n_unique() > 1
        ]

    def labelled(self, truths: Truths) -> pl.Expr:
        return tracked_frames(truths)

    def score(self, batch: Batch) -> Mapping[str, pl.Series]:
        return {}

    def score_sequences(
        self, truths: Truths, ranked: Callable[[], pl.DataFrame], settings: ScoringSettings
    ) -> Mapping[str, pl.Series]:
        if not self.may_be_predicted(settings):
            return {}
        results = Batch(truths, ranked(), pl.DataFrame(), settings).detections
        if len(results) and not self.is_predicted(settings.tasks):
            return {}
        return dict(zip(self.columns, track_records(truths, results.drop_nulls("object_id")), strict=True))

    def load(self, paths: Sequence[Records], numbers: ClassNumbers) -> Loaded:
        (rows,) = load_lists(paths, ["track_sums"], numbers)
        levels = (rows[name].reshape(-1, len(HOTA_LEVELS)) for name in HOTA_SUMS)
        values = np.column_stack([*(rows[name] for name in COUNTED), *levels])
        return self.loaded(
            Amounts(rows["frame"], rows["label"], rows["truths"].astype(int), rows["label"], values)
        )

    def measure(self, amounts: Amounts, threshold: Threshold) -> Metrics:
        """Compute the metrics from sums over sequences and classes, as TrackEval's combined results do."""
        sums = amounts.values.sum(axis=0)
        truths, results, followed, switches, identified = sums[: len(COUNTED)]
        if not truths:
            return dict.fromkeys(self.metrics)
        hits, overlap, *associations = sums[len(COUNTED) :].reshape(len(HOTA_SUMS), -1)
        assa, assre, asspr = associations / hits.clip(1)
        deta = hits / (truths + results - hits)
        values = {
            "hota": np.sqrt(deta * assa),
            "deta": deta,
            "assa": assa,
            "mota": (2 * followed - results - switches) / truths,
            "idf1": 2 * identified / (truths + results),
            "detre": hits / truths,
            "detpr": hits / max(results, 1),
            "assre": assre,
            "asspr": asspr,
            "loca": np.where(hits > 0, overlap / hits.clip(1), 1),
        }
        means: Metrics = {f"track.{name}": float(np.mean(value)) for name, value in values.items()}
        return means | {"track.id_switches": round(switches)}

    def mistakes(self, amounts: Amounts, threshold: Threshold) -> tuple[Array, Array]:
        truths, results, followed, switches = amounts.values[:, :4].T
        return truths - followed + switches, results - followed

    def objects(self, records: pa.Table, query: ObjectQuery) -> pl.DataFrame:
        rows = of_vocabulary(unnest(pl.Series(records["track_objects"])), query.classes)
        return rows.with_columns(
            box=shown_boxes(rows),
            predicted_label=pl.when(pl.col("outcome") != MISSED).then("label"),
            count=1,
        )


def _with_ids(predictions: pl.DataFrame) -> pl.DataFrame:
    """Return TRACK_KEY and `frame` for the predictions that are in a sequence and have an id."""
    rows = (
        predictions.select("name", "label", "object_id", "frame", "kind")
        .drop_nulls()
        .filter(kind=Kind.OBJECT)
    )
    return rows.with_columns(key=rename(rows["label"], class_key)).select(*TRACK_KEY, "frame")
