"""Pick frames to label from what the last run stored, and write them out."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from edgefirst_assets.captures.corrections import Label
from edgefirst_assets.commands.correcting import SessionLabels, offered_classes, writing_corrections
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.exports.batches import Key, OutgoingFrames, write_batch
from edgefirst_assets.insight.copies import KnownFrames
from edgefirst_assets.insight.detections import RESULT_COLUMNS, detected
from edgefirst_assets.insight.picking import PickableSession, pick_at_random, pick_hardest, small_thumbnails
from edgefirst_assets.insight.settings import roles_of
from edgefirst_assets.pipeline.names import ANNOTATIONS, SESSION_PROFILE, predictions_name
from edgefirst_assets.pipeline.outputs import check_output
from edgefirst_assets.pipeline.planning import get_status
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus, State, Statuses
from edgefirst_assets.pipeline.steps.calibration import pinned_contents
from edgefirst_assets.pipeline.steps.drift_builder import drift_reasons
from edgefirst_assets.pipeline.steps.session_profile_builder import detection_filter_of
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import FRAME_KEY, Kind, in_groups, only_frames
from edgefirst_assets.storage.tables import read_batches, read_table
from edgefirst_assets.text.wording import some_of


@dataclass(frozen=True)
class Picked:
    frames: pl.DataFrame
    model: str | None  # the model whose predictions are the pre-labels
    left_out: list[str]  # sessions that failed, or are still arriving
    calibrating: dict[str, int]  # by model: how many random picks are among its calibration frames


def pick_frames(
    project: Project,
    out: Path,
    count: int,
    *,
    sessions: Sequence[str] | None,
    model: str | None,
    seed: int | None,
    prelabels: bool = True,
) -> Picked:
    """Pick the hardest frames, or random ones if `seed` is given, and write them to `out`.

    They are unlabelled frames, unless a session that is named has none.
    """
    check_output(out, project.config_path)
    roles, statuses = roles_of(project.config), get_status(project, wait_to_settle=False)
    model = project.model(model).name if model else roles.lead
    names, left_out = _sessions(project, statuses, sessions)
    reasons = drift_reasons(project, statuses)
    in_review = {name for name in names if not _has_unlabelled(statuses[name])}

    def offers() -> Iterator[PickableSession]:
        for name in names:
            rows = _profile(statuses[name])
            rows = rows.with_columns(eligible=~pl.col("labelled") | (name in in_review))
            if seed is not None and name not in in_review:  # a frame among the training data is never scored
                training = in_groups(rows, project.config.trains_on)["content"].implode()
                rows = rows.with_columns(pl.col("eligible") & ~pl.col("content").is_in(training))
            yield PickableSession(name, rows, bool(reasons.get(name)))

    pinned = pinned_contents(project) if seed is not None else {}  # these are never scored
    with writing_corrections(project):
        known = _known_frames(project, [each for name, each in statuses.items() if name not in in_review])
        if seed is None:
            picks = pick_hardest(offers(), count, model, roles.baseline, known)
        else:
            picks = pick_at_random(offers(), count, seed, known, set().union(*pinned.values()))
        if picks.is_empty():
            raise ConfigError(
                f"Every frame of {some_of(names)} is black, labelled, picked already or a copy of such a "
                "frame. To pick frames again that were never labelled, delete their file in "
                f"{project.corrections.folder / 'picks'}."
            )
        classes = offered_classes(project, [each.facts for each in statuses.values() if each.facts])
        model = model if prelabels else None

        def picked_in(session: str) -> OutgoingFrames:
            labels = SessionLabels(project, session)
            frames = only_frames(labels.frames, picks.filter(session=session))
            found = _prelabels(project, statuses[session], frames, model, classes) if model else {}
            return OutgoingFrames(labels.source, frames, labels.by_frame(frames), found)

        looks = picks.select("session", *FRAME_KEY, "look").drop_nulls("look").iter_rows()
        batch = write_batch(
            out,
            picks.drop("look"),
            "picks.csv",
            picked_in,
            classes or (project.model(roles.lead).classes if roles.lead and not model else []),
            model=model,
            purpose="train" if seed is None else "test",
            thumbnails={tuple(key): base64.b64encode(bytes(look)).decode() for *key, look in looks},
        )
        project.corrections.add_picks(batch)
    contents = {each.content for each in batch.frames}
    calibrating = {name: len(own & contents) for name, own in pinned.items() if own & contents}
    return Picked(picks.drop("look"), model, left_out, calibrating)


def _has_unlabelled(status: SessionStatus) -> bool:
    return not status.facts or sum(count for _, count, _ in status.facts.labelled_groups) < status.frames


def _sessions(
    project: Project, statuses: Statuses, asked: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """Return the sessions to pick from, and those skipped because they failed or are still arriving."""
    if asked:
        names, left_out = sorted({project.source(name).name for name in asked}), []
    else:
        others = {name: status.state for name, status in statuses.items() if _has_unlabelled(status)}
        left_out = [name for name, state in others.items() if state in (State.FAILED, State.ARRIVING)]
        names = [name for name in others if name not in left_out]
    if not names:
        raise ConfigError(
            "No usable session has unlabelled frames. To pick from labelled ones, name them with --session."
        )
    if stale := [
        name for name in names if name not in statuses or not statuses[name].current(SESSION_PROFILE)
    ]:
        raise StoreError(f"There is no current profile of {some_of(stale)}. `edgefirst-assets run` makes it.")
    return names, left_out


def _frames(status: SessionStatus) -> pl.DataFrame:
    columns = [*FRAME_KEY, "group", "content", "labelled"]
    return read_table(status.steps[ANNOTATIONS].step.output.path, columns).unique(FRAME_KEY)


def _profile(status: SessionStatus, columns: Sequence[str] | None = None) -> pl.DataFrame:
    rows = read_table(status.steps[SESSION_PROFILE].step.output.path, columns)
    return rows.join(_frames(status), on=FRAME_KEY, how="left", nulls_equal=True, maintain_order="left")


def _known_frames(project: Project, statuses: Sequence[SessionStatus]) -> KnownFrames:
    """Return the frames that are labelled or were picked before, whose copies are not worth labelling."""
    known = KnownFrames()
    for each in project.corrections.picked_frames():
        known.add(
            each.content,
            np.frombuffer(base64.b64decode(each.thumbnail), np.uint8) if each.thumbnail else None,
        )
        known.add(each.image_hash, None)
    for status in (each for each in statuses if each.facts and each.facts.labelled_groups):
        for content in _frames(status).filter("labelled")["content"]:
            known.add(content, None)
        if status.current(SESSION_PROFILE):
            rows = (
                _profile(status, [*FRAME_KEY, "large_thumbnail"])
                .filter("labelled")
                .drop_nulls("large_thumbnail")
            )
            for content, thumbnail in zip(rows["content"], small_thumbnails(rows).to_numpy(), strict=True):
                known.add(content, thumbnail)
    return known


def _prelabels(
    project: Project, status: SessionStatus, frames: pl.DataFrame, model: str, classes: Sequence[str]
) -> dict[Key, list[tuple[Label, float]]]:
    results = read_batches(status.steps[predictions_name(model)].step.output.path, RESULT_COLUMNS)
    boxes = detected(results, frames, detection_filter_of(project, model)).boxes
    if spelling := {class_key(name): name for name in classes}:  # other classes would only have to be deleted
        boxes = boxes.filter(pl.col("key").is_in(list(spelling))).with_columns(
            label=pl.col("key").replace(spelling)
        )
    found, keys, sizes = defaultdict(list), frames.select(FRAME_KEY).rows(), frames["size"].to_list()
    for row in boxes.iter_rows(named=True):
        box = None
        if row["kind"] == Kind.OBJECT:
            start, size = np.array(row["box_pixels"][:2]), sizes[row["position"]]
            low, high = (each.clip(0, size).round(2) for each in (start, start + row["box_pixels"][2:]))
            box = (*low.tolist(), *(high - low).round(2).tolist())
        found[keys[row["position"]]].append(
            (Label(label=row["label"], box=box, model_labelled=True), row["score"])
        )
    return found
