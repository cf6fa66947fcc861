"""Which of a model's tasks the labels can score, and what to say about the others."""

from collections.abc import Sequence

import polars as pl

from edgefirst_assets.metrics.tasks.task import Task
from edgefirst_assets.text import counted, some_of

_SESSIONS_SHOWN = 5


def choose_tasks(
    frames: pl.DataFrame, sessions: Sequence[str], predicted: Sequence[Task], with_truths: Sequence[Task]
) -> tuple[list[Task], list[str], list[str]]:
    """The tasks to score, errors and warnings.

    A task without a single truth is scored only if every frame is labelled for it, as background.
    """

    def names(rows: pl.DataFrame) -> str:
        members = [f"`{sessions[index]}`" for index in rows["session"].unique().sort()]
        return some_of(members, _SESSIONS_SHOWN)

    tasks, errors, warnings = list[Task](), [], []
    for task in predicted:
        labelled = pl.col(f"labelled_{task.name}")
        unlabelled = frames.filter(~labelled)
        if task.is_extra:
            if task in with_truths and any(each.name == task.predicted_with for each in tasks):
                tasks.append(task)
            continue
        of_another_kind = frames.filter(
            labelled, ~pl.col(f"predicts_{task.name}"), pl.col("shapes_hash").is_not_null()
        )
        if task.needs_it_everywhere and not of_another_kind.is_empty():
            warnings.append(
                f"`{task.name}.*` is not scored, because the results for {names(of_another_kind)} are "
                "not for it. Import results of one kind for every session."
            )
            continue
        if task not in with_truths and not unlabelled.is_empty():
            warnings.append(
                f"No session has ground truth for `{task.name}.*`, which needs {task.needs}. "
                "Add such labels, or use a model for the task that the sessions are labelled for."
            )
            continue
        tasks.append(task)
        if not unlabelled.is_empty():
            warnings.append(
                f"`{task.name}.*` leaves out {counted(len(unlabelled), 'frame')} without {task.needs}, "
                f"in {names(unlabelled)}."
            )
        unanswered = frames.filter(labelled, ~pl.col(f"predicts_{task.name}"))
        if task.answers_every_frame and not unanswered.is_empty():
            errors.append(f"The predictions for {names(unanswered)} have no {task.name} results. Add them.")
    return (tasks, errors, warnings) if tasks else ([], warnings, [])
