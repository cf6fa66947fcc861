"""A confusion matrix cut down to the classes with the most mistakes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgefirst_assets.metrics.results import ConfusionCell
from edgefirst_assets.metrics.tasks.registry import all_tasks

_MAX_CLASSES = 15


class Cell(NamedTuple):
    amount: int
    share: float  # of its row
    right: bool


@dataclass(frozen=True)
class Matrix:
    unit: str
    classes: list[str]
    total_classes: int
    extra_columns: list[str]  # after those of the classes
    rows: list[list[Cell]]  # one for each class
    false_positives: list[Cell] | None


def confusion_matrix(task: str, cells: Sequence[ConfusionCell]) -> Matrix:
    mistakes: Counter[str] = Counter()
    for cell in cells:
        for name in (cell.truth, cell.predicted):
            if name is not None:
                mistakes[name] += cell.count * (cell.truth != cell.predicted)
    classes = [name for name, _ in mistakes.most_common(_MAX_CLASSES)]
    extra_columns = ["another class"] if len(mistakes) > len(classes) else []
    columns: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    if any(cell.predicted is None for cell in cells):
        columns[None] = len(classes) + len(extra_columns)
        extra_columns.append(all_tasks()[task].unpredicted)

    counts = {name: [0] * (len(classes) + len(extra_columns)) for name in (*classes, None)}
    for cell in cells:
        if cell.truth in counts:
            counts[cell.truth][columns.get(cell.predicted, len(classes))] += cell.count
    *rows, false_positives = (
        [
            Cell(count, count / max(sum(row), 1), name is not None and index == columns[name])
            for index, count in enumerate(row)
        ]
        for name, row in counts.items()
    )
    return Matrix(
        f"{all_tasks()[task].unit}s",
        classes,
        len(mistakes),
        extra_columns,
        rows,
        false_positives if any(counts[None]) else None,
    )
