"""Read a session's present labels, and change them by writing corrections."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from edgefirst_assets.captures.annotations.overlay import labels_of
from edgefirst_assets.captures.annotations.reading import read_session
from edgefirst_assets.captures.corrections import Correction, FrameEntry, Label, Purpose, SessionCorrections
from edgefirst_assets.captures.files.listing import list_session
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.pipeline.facts import SessionFacts, classes_in
from edgefirst_assets.pipeline.outputs import check_corrections
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.step import Plan
from edgefirst_assets.pipeline.steps.annotations import AnnotationsStep
from edgefirst_assets.pipeline.steps.label_suspects_builder import class_numbers
from edgefirst_assets.pipeline.steps.session_profile_builder import chosen_classes
from edgefirst_assets.schema.classes import SessionClasses, class_key
from edgefirst_assets.schema.columns import FRAME_KEY, frames_of, only_frames
from edgefirst_assets.storage.tables import read_table


class CorrectionError(ConfigError):
    """One frame's labels cannot be changed as asked."""


@contextlib.contextmanager
def writing_corrections(project: Project) -> Iterator[None]:
    """Hold the lock on the corrections, so that two commands cannot undo each other's work."""
    check_corrections(project.config)
    with project.store.named_lock("corrections"):
        yield


class SessionLabels:
    """A session's labels with its corrections applied. Class numbers are given the lead model's names."""

    def __init__(self, project: Project, session: str) -> None:
        self._project, self.source = project, project.source(session)
        step = AnnotationsStep(Plan(project, self.source.name))
        step.ensure()
        self.facts, self.rows = step.facts(), read_table(step.output.path)
        self._stored = project.corrections.of(self.source.name)
        self._corrections = {each.file: each for each in self._stored.frames}
        self._changed: dict[str, list[Label]] = {}

    @cached_property
    def frames(self) -> pl.DataFrame:
        return frames_of(self.rows)

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each class number. It is empty if the labels have names of their own."""
        return class_numbers(self._project) if self.facts.bare_numbers else {}

    def find(self, entry: FrameEntry) -> FrameEntry:
        """Return the frame as it is now. A renamed one is found by its content."""
        same = self.frames.filter(content=entry.content)
        same = same.filter(file=entry.file) if entry.file in same["file"] else same
        if same.is_empty() or tuple(same["size"][0]) != entry.size:
            raise CorrectionError(f"{entry.file} of {self.source.name} has changed or gone since")
        return FrameEntry(file=same["file"][0], content=entry.content, size=entry.size)

    def by_frame(self, frames: pl.DataFrame) -> dict[tuple[str, int | None], list[Label]]:
        """Return the labels of these frames, by name and number."""
        parts = only_frames(self.rows, frames).partition_by(*FRAME_KEY)
        return {(rows["name"][0], rows["frame"][0]): self._labels_in(rows) for rows in parts}

    def present(self, file: str) -> list[Label]:
        return self._changed[file] if file in self._changed else self._labels_in(self.rows.filter(file=file))

    def correction(self, frame: FrameEntry) -> Correction | None:
        renamed = (each for each in self._corrections.values() if each.file not in self.frames["file"])
        found = self._corrections.get(frame.file) or next(
            (each for each in renamed if each.content == frame.content), None
        )
        return found if found and found.content == frame.content else None

    def is_labelled(self, file: str) -> bool:
        return file in self._changed or bool(self.frames.filter(file=file)["labelled"].any())

    def change(
        self,
        frame: FrameEntry,
        wanted: Sequence[Label],
        origin: str,
        *,
        purpose: Purpose | None = None,
        batch: str | None = None,
        prelabelled_by: str | None = None,
    ) -> None:
        """Make `wanted` the frame's labels, once `save` is called."""
        rows, earlier = self.rows.filter(file=frame.file), self.correction(frame)
        own = [*map(self._named, labels_of(self._own[0].filter(file=frame.file), self._own[1]))]
        added, removed = Counter(wanted) - Counter(own), Counter(own) - Counter(wanted)
        if self._is_tracked(rows) and any(each.box and each.id is None for each in added):
            raise CorrectionError(
                f"{frame.file} of {self.source.name} is part of a sequence with tracks, and a new object "
                "there needs a track id. Add it to the session's own labels"
            )
        correction = Correction(
            **vars(frame),
            purpose=(earlier and earlier.purpose) or (None if self.is_labelled(frame.file) else purpose),
            origins=tuple(dict.fromkeys([*(earlier.origins if earlier else ()), origin])),
            batch=batch,
            prelabelled_by=prelabelled_by or (earlier.prelabelled_by if earlier else None),
            keep=tuple(self._stored_form(each.brief) for each in (Counter(own) - removed).elements()),
            remove=tuple(map(self._stored_form, removed.elements())),
            add=tuple(map(self._stored_form, added.elements())),
        )
        self._corrections.pop(earlier.file if earlier else frame.file, None)
        if correction.purpose or correction.add or correction.remove:
            self._corrections[frame.file] = correction
        self._changed[frame.file] = list(wanted)

    def save(self, classes: Sequence[str] = ()) -> None:
        """Write the corrections if they have changed. `classes` are those that the labelling tool offered."""
        order = {file: at for at, file in enumerate(self.frames["file"])}
        frames = tuple(
            sorted(self._corrections.values(), key=lambda each: (order.get(each.file, -1), each.file))
        )
        if self._changed and frames != self._stored.frames:
            declared = tuple(sorted({*self._stored.classes, *classes})) if not self.facts.bare_numbers else ()
            self._project.corrections.write(
                self.source.name, SessionCorrections(classes=declared, frames=frames)
            )

    @cached_property
    def _own(self) -> tuple[pl.DataFrame, SessionClasses]:
        """The annotations and the classes without the corrections."""
        if not self._stored.frames:
            return self.rows, self.facts.session_classes
        config, memo = self._project.config, self._project.store.memo
        own = read_session(self.source, list_session(self.source, config), config, memo, corrected=False)
        return own.annotations, own.session_classes

    def _labels_in(self, rows: pl.DataFrame) -> list[Label]:
        """Return one frame's labels. Those that a correction added say whether a model made them."""
        correction = self._corrections.get(rows["file"][0])
        by_model = {each.box for each in correction.add if each.model_labelled} if correction else set()
        own, added = (
            labels_of(rows.filter(corrected=each), self.facts.session_classes) for each in (False, True)
        )
        added = [each.model_copy(update={"model_labelled": each.box in by_model}) for each in added]
        return [*map(self._named, own + added)]

    def _is_tracked(self, rows: pl.DataFrame) -> bool:
        """Return whether the frame has labels of its own, in a sequence whose objects have tracks."""
        if rows["frame"][0] is None or rows["label_file"][0] is None:
            return False
        ids = self.rows.filter(name=rows["name"][0]).select("label", "object_id").drop_nulls()
        return bool(ids.is_duplicated().any())

    def _named(self, label: Label) -> Label:
        return label.model_copy(update={"label": self.names.get(label.label or "", label.label)})

    def _stored_form(self, label: Label) -> Label:
        if not self.facts.bare_numbers or label.label is None or label.label.isdecimal():
            return label
        numbers = {class_key(name): number for number, name in reversed(self.names.items())}
        if class_key(label.label) not in numbers:
            raise CorrectionError(
                f"The labels of {self.source.name} are class numbers, and `{label.label}` has none. "
                "Add a classes.txt to the session"
            )
        return label.model_copy(update={"label": numbers[class_key(label.label)]})


def offered_classes(project: Project, sessions: Sequence[SessionFacts]) -> list[str]:
    """Return the config's classes, or else those in the labels. The list is empty if they are unknown."""
    return chosen_classes(project) or classes_in(sessions) or []
