"""The tables of objects behind the report, the explorer and `Results`, read from the match records."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.insight.sample import FrameId
from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets.metrics.results import Validation
from edgefirst_assets.metrics.settings import pooling_release
from edgefirst_assets.metrics.state.loading import in_zone, records_table
from edgefirst_assets.metrics.state.objects import (
    FOUND,
    MISSED,
    OBJECT_COLUMNS,
    OUTCOMES,
    TASK_COLUMNS,
    ObjectQuery,
)
from edgefirst_assets.metrics.tasks.registry import all_tasks, task_columns
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.results.history import ModelRecord, SessionRecord
from edgefirst_assets.results.run_record import model_record
from edgefirst_assets.results.run_result import SessionSummary
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, conformed, schema_of
from edgefirst_assets.schema.thresholds import Thresholds
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo

TIMELINE = schema_of(OBJECT_COLUMNS | {name: TASK_COLUMNS[name] for name in ("track", "result_track")})
RecordsOf = Callable[[str, str], pa.Table]  # by model and session

_FRAMES_AT_ONCE, _SESSIONS_AT_ONCE = 5000, 20
_COUNTS, _OWNERS = "object-tables", pl.Schema({"session": pl.String(), "key": pl.String()})
_OF_FRAME = ("name", "frame", "group", "degradation")

CHANGES = LOST, GAINED = "lost", "gained"

_TRUTH = ("session", "name", "frame", "label", "index", "keypoint", "line")


class ObjectTables:
    """The source of every count of objects, so that no two places can disagree.

    `models` says what each model was scored on. With a `memo`, counts are cached for each session.
    """

    def __init__(
        self, models: Mapping[str, ModelRecord], records_of: RecordsOf, memo: Memo | None = None
    ) -> None:
        self.models, self.records_of, self._memo = models, records_of, memo

    @classmethod
    def of(cls, validation: Validation, scored: Sequence[ScoredModel], memo: Memo | None = None) -> Self:
        records = {model.name: {each.name: each for each in model.sessions} for model in scored}
        models = {
            name: model_record(
                result,
                {
                    each.name: SessionRecord(records="", records_key=each.key or "", predictions_key="")
                    for each in records[name].values()
                },
            )
            for name, result in validation.models.items()
        }
        return cls(models, lambda model, session: records_table(records[model][session].path), memo)

    def in_zone(self, zone: str | None) -> "ObjectTables":
        """Return the tables of a named zone, or these for None."""
        if zone is None:
            return self
        return ObjectTables(self.models, lambda *key: in_zone(self.records_of(*key), zone, task_columns()))

    def objects(
        self,
        model: str,
        task: Task,
        sessions: Sequence[str],
        *,
        labels: Sequence[str] | None = None,
        outcomes: Sequence[str] = OUTCOMES,
    ) -> pl.DataFrame:
        """Return a row for each ground-truth object and each false positive at the threshold."""
        read = partial(self._objects, model, task, labels=labels, outcomes=outcomes)
        return pl.concat(
            [_object_schema(task).to_frame(), *parallel_map(read, self._in_chunks(model, sessions))]
        )

    def objects_on(self, model: str, task: Task, frames: Collection[FrameId]) -> pl.DataFrame:
        """Return the rows of `objects` for a few frames."""
        wanted = pl.DataFrame(
            list(frames), {"session": pl.String, "name": pl.String, "frame": pl.Int64}, orient="row"
        )
        records = {}
        for session in sorted(self.models[model].sessions.keys() & set(wanted["session"])):
            table = self.records_of(model, session)
            keys = pl.DataFrame(table.select(FRAME_KEY)).cast({"frame": pl.Int64}).with_row_index("row")
            rows = keys.join(wanted.filter(session=session), on=FRAME_KEY, how="semi", nulls_equal=True)[
                "row"
            ]
            records[session] = pa.concat_tables(
                [table.slice(0, 0), *(table.slice(row, 1) for row in sorted(rows))]
            )
        is_empty = not any(map(len, records.values()))
        return _object_schema(task).to_frame() if is_empty else self._objects(model, task, records)

    def changes(
        self,
        candidate: str,
        baseline: str,
        task: Task,
        sessions: Sequence[str],
        labels: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Return the candidate's rows for the ground truth that only one of the two models finds."""
        ours, theirs = (
            self.objects(name, task, sessions, labels=labels, outcomes=(FOUND, MISSED))
            for name in (candidate, baseline)
        )
        return changes_between(ours, theirs)

    def tracks(
        self, model: str, task: Task, sessions: Sequence[str], labels: Sequence[str] | None = None
    ) -> pl.DataFrame:
        """Return a row for each frame of each labelled track."""
        query = self._query(model, labels, OUTCOMES)

        def read(records: Mapping[str, pa.Table]) -> pl.DataFrame:
            return _named(task, records, TIMELINE, lambda rows: task.timeline(rows, query))

        rows = pl.concat([TIMELINE.to_frame(), *parallel_map(read, self._in_chunks(model, sessions))])
        return rows if labels is None else rows.filter(pl.col("label").is_in(labels))

    def by_session(
        self, question: object, models: Sequence[str], rows_of: Callable[[list[str]], pl.DataFrame]
    ) -> pl.DataFrame:
        """Return the few rows that `rows_of` gives for each session that all of `models` were scored on.

        They are cached under `question`, so that adding a session reads only that session's objects.
        """
        kept = [self.models[name] for name in models]
        settings = [
            pooling_release(),
            *([each.classes, each.threshold, each.class_thresholds] for each in kept),
        ]
        name, settings_key = hash_value([question, models]), hash_value(settings)
        keys = {
            session: hash_value(
                [settings_key, session, *(each.sessions[session].model_dump() for each in kept)]
            )
            for session in sorted(set.intersection(*(set(each.sessions) for each in kept)))
        }
        stored = self._memo and self._memo.get_bytes(_COUNTS, name)
        still_true = pl.read_ipc(stored).filter(pl.col("key").is_in(list(keys.values()))) if stored else None
        # A table with no valid row is dropped, since another release may have written other columns.
        parts = [] if still_true is None or still_true.is_empty() else [still_true]
        known = set(parts[0]["key"].unique()) if parts else set()
        new = [session for session, key in keys.items() if key not in known]
        for start in range(0, len(new) or not parts, _SESSIONS_AT_ONCE):
            some = new[start : start + _SESSIONS_AT_ONCE]
            owners = pl.DataFrame([some, [keys[each] for each in some]], _OWNERS, orient="col")
            # A session without rows keeps one, which shows that it has been counted.
            rows = rows_of(some).with_columns(is_row=True)
            parts.append(owners.join(rows, on="session", how="left", maintain_order="left_right"))
        rows = pl.concat(parts).sort("session", maintain_order=True)
        if self._memo and new:
            self._memo.put_bytes(_COUNTS, name, rows.write_ipc(None, compression="lz4").getvalue())
        return rows.filter("is_row").drop("key", "is_row")

    def _objects(
        self,
        model: str,
        task: Task,
        records: Mapping[str, pa.Table],
        *,
        labels: Sequence[str] | None = None,
        outcomes: Sequence[str] = OUTCOMES,
    ) -> pl.DataFrame:
        query = self._query(model, labels, outcomes)
        wanted = pl.col("label").is_in(query.classes if labels is None else labels) & pl.col("outcome").is_in(
            outcomes
        )
        return _named(
            task, records, _object_schema(task), lambda rows: task.objects(rows, query).filter(wanted)
        )

    def _query(self, model: str, labels: Sequence[str] | None, outcomes: Sequence[str]) -> ObjectQuery:
        kept = self.models[model]
        threshold = np.array(Thresholds(kept.threshold, kept.class_thresholds).for_classes(kept.classes))
        is_wanted = np.ones(len(kept.classes), bool) if labels is None else np.isin(kept.classes, labels)
        return ObjectQuery(kept.classes, threshold, is_wanted, outcomes)

    def _in_chunks(self, model: str, sessions: Sequence[str]) -> Iterator[dict[str, pa.Table]]:
        chunk: dict[str, pa.Table] = {}
        frames = 0
        for session in sessions:
            chunk[session] = self.records_of(model, session)
            frames += len(chunk[session])
            if frames >= _FRAMES_AT_ONCE:
                yield chunk
                chunk, frames = {}, 0
        if frames:
            yield chunk


def with_value(table: pl.DataFrame, column: str, values: Collection[str]) -> pl.Expr:
    """Select the objects that have one of these values, however its case and spacing are written."""
    if column == "session":  # two session names may differ only in case
        return pl.col(column).is_in(list(values))
    wanted = set(map(class_key, values))
    return pl.col(column).is_in(
        [each for each in table[column].unique().drop_nulls() if class_key(each) in wanted]
    )


def with_attribute(sessions: Sequence[SessionSummary], key: str, values: Collection[str]) -> pl.Expr:
    """Select the objects of the sessions that have one of these values for an attribute."""
    wanted = set(map(class_key, values))
    names = [
        session.name
        for session in sessions
        for own, value in session.attributes.items()
        if class_key(own) == class_key(key) and class_key(value) in wanted
    ]
    return pl.col("session").is_in(names)


def _object_schema(task: Task) -> pl.Schema:
    return schema_of(OBJECT_COLUMNS | {name: TASK_COLUMNS[name] for name in task.object_columns})


def tracking_task(tasks: Sequence[str]) -> Task | None:
    """Return the first of a model's scored tasks that has a timeline, or None."""
    known = (all_tasks()[name] for name in tasks if name in all_tasks())
    return next((task for task in known if "track" in task.object_columns), None)


def _named(
    task: Task,
    sessions: Mapping[str, pa.Table],
    schema: pl.Schema,
    rows_of: Callable[[pa.Table], pl.DataFrame],
) -> pl.DataFrame:
    records = pa.concat_tables(each.select([*_OF_FRAME, *task.read_columns]) for each in sessions.values())
    rows = rows_of(records)
    positions = rows["position"].to_numpy()
    places = np.cumsum([len(each) for each in sessions.values()]).searchsorted(positions, side="right")
    frames = pl.DataFrame(records.select(_OF_FRAME).take(positions))
    rows = rows.with_columns(*frames, session=pl.Series(list(sessions)).gather(places))
    return rows.select(conformed(rows, schema))


def changes_between(candidate: pl.DataFrame, baseline: pl.DataFrame) -> pl.DataFrame:
    """Compare two models' found and missed objects. In a class map, `count` is the net change in pixels."""
    truth = [name for name in _TRUTH if name in candidate]
    is_found = pl.col("outcome") == FOUND
    found = (pl.col("count") * is_found).sum().over(truth).alias("found")
    ours, theirs = (rows.with_columns(found) for rows in (candidate, baseline))
    theirs = theirs.sort("count", descending=True, maintain_order=True).unique(truth, keep="first")
    theirs = theirs.select(*truth, baseline_found="found", baseline_cause="cause", baseline_score="score")
    both = ours.join(theirs, on=truth, nulls_equal=True, maintain_order="left")
    gain = pl.col("found") - pl.col("baseline_found")
    # A class map has several rows per true class. Keep the largest one in the direction of the change.
    both = both.filter(pl.when(gain > 0).then(is_found).when(gain < 0).then(pl.col("outcome") == MISSED))
    both = both.filter(pl.col("count").rank("ordinal", descending=True).over(truth) == 1)
    change = pl.when(gain > 0).then(pl.lit(GAINED)).otherwise(pl.lit(LOST))
    return both.with_columns(change=change, count=gain.abs()).drop("found", "baseline_found")
