"""Sessions' match records as tables of objects."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.metrics.evidence.objects import OBJECT_COLUMNS, TASK_COLUMNS, ObjectQuery
from edgefirst_assets.metrics.tasks.registry import all_tasks
from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.schema import conformed, schema_of

TIMELINE = schema_of(OBJECT_COLUMNS | {name: TASK_COLUMNS[name] for name in ("track", "result_track")})
_OF_FRAME = ("name", "frame", "group", "degradation")


def object_schema(task: Task) -> pl.Schema:
    return schema_of(OBJECT_COLUMNS | {name: TASK_COLUMNS[name] for name in task.object_columns})


def object_table(
    task: Task, sessions: Mapping[str, pa.Table], query: ObjectQuery, wanted: pl.Expr
) -> pl.DataFrame:
    return _named(
        task, sessions, object_schema(task), lambda records: task.objects(records, query).filter(wanted)
    )


def following_task(tasks: Sequence[str]) -> Task | None:
    """Of a model's scored tasks, the first that has a timeline."""
    known = (all_tasks()[name] for name in tasks if name in all_tasks())
    return next((task for task in known if "track" in task.object_columns), None)


def timeline_table(task: Task, sessions: Mapping[str, pa.Table], query: ObjectQuery) -> pl.DataFrame:
    return _named(task, sessions, TIMELINE, lambda records: task.timeline(records, query))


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
