"""The registered tasks, and their metrics."""

import functools

import polars as pl

from edgefirst_assets.metrics.matching.records import FRAME_COLUMNS
from edgefirst_assets.metrics.results import Metrics
from edgefirst_assets.metrics.tasks.cost import Cost
from edgefirst_assets.metrics.tasks.family import MetricFamily
from edgefirst_assets.metrics.tasks.footage import FOOTAGE_FAMILIES
from edgefirst_assets.metrics.tasks.task import Metric, Task
from edgefirst_assets.plugins import load_plugins
from edgefirst_assets.schema.columns import Column


@functools.cache
def all_tasks() -> dict[str, Task]:
    """Return the registered tasks by name, in order of rank."""
    classes = sorted(load_plugins("tasks").values(), key=lambda task: task.rank)
    return {task.name: task() for task in classes}


@functools.cache
def all_metrics() -> dict[str, Metric]:
    """Return all metrics by full name, in display order."""
    metrics = [item for family in _families() for item in family.metrics.items()]
    return dict(sorted(metrics, key=lambda item: not item[1].is_sliced))


def family_of(metric: str) -> MetricFamily:
    return next(family for family in _families() if metric in family.metrics)


def task_of(metric: str) -> Task:
    """Return the task of a metric that needs labels."""
    return next(task for task in all_tasks().values() if metric in task.metrics)


def _families() -> list[MetricFamily]:
    return [*all_tasks().values(), *FOOTAGE_FAMILIES, Cost()]


def main_metric(metrics: Metrics) -> str | None:
    """Return the metric that best summarizes a model. Without ground truth, that is a per-frame rate."""
    firsts = [next(iter(task.metrics)) for task in all_tasks().values()]
    rates = [name for name, metric in all_metrics().items() if metric.per == "frame" and metric.needs_labels]
    return next((name for name in (*firsts, *rates) if metrics.get(name) is not None), None)


def tasks_in(predictions: pl.DataFrame) -> list[str]:
    """Return the names of the tasks that imported predictions are for."""
    tasks = all_tasks().values()
    found = [task for task in tasks if task.is_in(predictions)]
    return [task.name for task in found or tasks if found or task.is_default]


def result_warnings(predictions: pl.DataFrame) -> list[str]:
    return [warning for task in all_tasks().values() for warning in task.result_warnings(predictions)]


def shared_columns() -> dict[str, Column]:
    """Return the columns of a frame's record that belong to no single task."""
    flags = {
        "labelled": "Whether the frame can be scored for",
        "predicts": "Whether the model has predictions for",
    }
    return FRAME_COLUMNS | {
        f"{flag}_{name}": Column(pl.Boolean(), f"{meaning} `{name}`")
        for flag, meaning in flags.items()
        for name in all_tasks()
    }


def task_columns() -> dict[str, Column]:
    return {name: column for task in all_tasks().values() for name, column in task.columns.items()}


def record_columns() -> dict[str, Column]:
    return shared_columns() | task_columns()
