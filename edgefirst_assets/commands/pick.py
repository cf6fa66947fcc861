"""Pick frames to label from what the last run stored, and write them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.frames.loading import FRAME_COLUMNS
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.exports.frames import PickedSession, write_picks
from edgefirst_assets.insight.detections import RESULT_COLUMNS, detected
from edgefirst_assets.insight.picking import PickableSession, pick_at_random, pick_hardest
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.pipeline.facts import classes_in
from edgefirst_assets.pipeline.names import ANNOTATIONS, SESSION_PROFILE, predictions_name
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning import get_status
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import State, Statuses
from edgefirst_assets.pipeline.steps.drift_builder import drift_reasons, stored_profiles
from edgefirst_assets.pipeline.steps.session_profile_builder import chosen_classes, detection_filter_of
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.storage.tables import read_batches, read_table
from edgefirst_assets.text.wording import some_of


@dataclass(frozen=True)
class Picked:
    frames: pl.DataFrame
    model: str | None  # the model whose predictions are the pre-labels
    left_out: list[str]  # sessions that failed, or are still arriving


def pick_frames(
    project: Project,
    out: Path,
    count: int,
    *,
    sessions: Sequence[str] | None,
    model: str | None,
    seed: int | None,
) -> Picked:
    """Pick the hardest frames, or random ones if `seed` is given, and write them to `out`.

    By default, they come from the sessions that have no labels.
    """
    check_output(out, project.config_path)
    roles, statuses = roles_of(project.config), get_status(project, wait_to_settle=False)
    model = project.model(model).name if model else roles.lead
    names, left_out = _sessions(project, statuses, sessions)
    reasons = drift_reasons(project, statuses, stored_profiles(statuses))

    def path_of(session: str, step: str) -> Path:
        return statuses[session].steps[step].step.output.path

    def offers() -> Iterator[PickableSession]:
        return (
            PickableSession(name, read_table(path_of(name, SESSION_PROFILE)), bool(reasons.get(name)))
            for name in names
        )

    picks = (
        pick_hardest(offers(), count, model, roles.baseline)
        if seed is None
        else pick_at_random(offers(), count, seed)
    )
    if picks.is_empty():
        raise ConfigError(f"Every frame of {some_of(names)} is black. Name other sessions with --session.")
    classes = _classes(project, statuses)
    spelling = {class_key(name): name for name in classes}

    def picked_in(session: str) -> PickedSession:
        frames = read_table(path_of(session, ANNOTATIONS), FRAME_COLUMNS).unique(
            FRAME_KEY, maintain_order=True
        )
        frames = frames.join(
            picks.filter(session=session), on=FRAME_KEY, how="semi", nulls_equal=True, maintain_order="left"
        )
        if model is None:
            return PickedSession(project.source(session), frames, None)
        results = read_batches(path_of(session, predictions_name(model)), RESULT_COLUMNS)
        boxes = detected(results, frames, detection_filter_of(project, model)).boxes
        if spelling:  # a class that nobody labels would only have to be deleted
            boxes = boxes.filter(pl.col("key").is_in(list(spelling))).with_columns(
                label=pl.col("key").replace(spelling)
            )
        return PickedSession(project.source(session), frames, boxes)

    write_picks(out, picks, picked_in, classes, model or "")
    return Picked(picks, model, left_out)


def _sessions(
    project: Project, statuses: Statuses, asked: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """Return the sessions to pick from, and those skipped because they failed or are still arriving."""
    if asked:
        names, left_out = sorted({project.source(name).name for name in asked}), []
    else:
        others = {name: status.state for name, status in statuses.items() if not status.is_labelled}
        left_out = [name for name, state in others.items() if state in (State.FAILED, State.ARRIVING)]
        names = [name for name in others if name not in left_out]
    if not names:
        raise ConfigError(
            "There is no usable unlabelled session. To pick from labelled ones, name them with --session."
        )
    if stale := [
        name for name in names if name not in statuses or not statuses[name].current(SESSION_PROFILE)
    ]:
        raise StoreError(f"There is no current profile of {some_of(stale)}. `edgefirst-assets run` makes it.")
    return names, left_out


def _classes(project: Project, statuses: Statuses) -> list[str]:
    """Return the config's classes, or else those in the labels. The list is empty if they are unknown."""
    facts = [status.facts for status in statuses.values() if status.facts]
    return chosen_classes(project) or classes_in(facts) or []
