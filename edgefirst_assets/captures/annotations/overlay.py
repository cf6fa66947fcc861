"""Lay a session's corrections over its own labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edgefirst_assets.captures.annotations.joining import assemble
from edgefirst_assets.captures.annotations.keypoints import in_skeleton_order
from edgefirst_assets.captures.annotations.shapes import place_shapes
from edgefirst_assets.captures.corrections import Correction, Label, SessionCorrections
from edgefirst_assets.captures.filenames import TRAIN
from edgefirst_assets.captures.findings import Code
from edgefirst_assets.captures.formats.labels import BOX, FLAGS, SessionView, label_rows
from edgefirst_assets.captures.frames.inventory import Frame
from edgefirst_assets.config import Config, is_training
from edgefirst_assets.errors import SessionError
from edgefirst_assets.imaging.masks import (
    WIDE_VOID,
    decode_class_map,
    decode_rle,
    encode_class_map,
    encode_rle,
)
from edgefirst_assets.schema.classes import SessionClasses, apply_aliases, class_key
from edgefirst_assets.schema.columns import FRAME_COLUMNS, FRAME_KEY, Kind
from edgefirst_assets.schema.skeletons import Skeletons

_OF_FRAME = (*FRAME_COLUMNS, "checked_classes", "label_file")


def labels_of(rows: pl.DataFrame, classes: SessionClasses) -> list[Label]:
    """Return the labels in some rows of an annotation table. A class map gives one for each class in it."""
    return [label for row in rows.iter_rows(named=True) for label in _labels_in(row, classes)]


def _labels_in(row: Mapping[str, Any], classes: SessionClasses) -> Iterator[Label]:
    if row["kind"] == Kind.SEMANTIC:
        class_map = decode_class_map(row["mask"])
        for value in np.unique(class_map).tolist():
            if value != classes.ignore_index:
                name = str(value) if classes.bare_numbers else classes.semantic_labels[value]
                yield Label(label=name, rle=encode_rle(class_map == value))
    elif row["kind"] is not None:
        rings = [_rounded(np.reshape(ring, (-1, 2)) * row["size"]) for ring in row["polygon"] or ()]
        yield Label(
            label=row["label"],
            box=row["box_pixels"] and _rounded(row["box_pixels"]),
            id=row["object_id"],
            flags=[name for name in FLAGS if row[name]],
            polygon=rings or None,
            rle=None if rings else row["rle"],
            corners=row["corners"] and _rounded(row["corners"]),
            keypoints=row["keypoints"] and _rounded(row["keypoints"]),
            keypoint_names=row["keypoint_names"],
        )


def _rounded(values: Any) -> Any:
    return (np.round(np.ravel(values), 2) + 0.0).tolist()


def find_frames(corrections: Iterable[Correction], frames: Sequence[Frame]) -> dict[int, Correction]:
    """Return the corrections by their frames' positions. A renamed frame is found by its content."""
    by_file = {frame.file: at for at, frame in enumerate(frames)}
    by_content = {frame.probe.content: at for at, frame in enumerate(frames)}
    found = {by_file[each.file]: each for each in corrections if each.file in by_file}
    renamed = (each for each in corrections if each.file not in by_file and each.content in by_content)
    return {by_content[each.content]: each for each in renamed} | found


@dataclass(frozen=True)
class Overlay:
    """A session's corrections, with the path of their file."""

    corrections: SessionCorrections
    path: Path


NO_CORRECTIONS = Overlay(SessionCorrections(), Path())


class Corrector:
    """Applies corrections to the parts of an annotation table, and counts what it applied."""

    def __init__(
        self,
        session: SessionView,
        overlay: Overlay,
        config: Config,
        classes: SessionClasses,
        skeletons: Skeletons,
    ) -> None:
        self._session, self._overlay, self._config, self._skeletons = session, overlay, config, skeletons
        frames, corrections = session.frames.all, overlay.corrections.frames
        self._by_file = {frames[at].file: each for at, each in find_frames(corrections, frames).items()}
        self._own_classes = self.classes = classes
        self._spelling = {class_key(name): name for name in (*classes.semantic_labels, *classes.names)}
        self._causes: dict[str, str] = {}
        self.applied: list[tuple[str | None, Correction]] = []  # each with its frame's group

    def apply(self, annotations: pl.DataFrame) -> pl.DataFrame:
        if not self._by_file:
            return annotations
        is_corrected = pl.col("file").is_in(list(self._by_file))
        frames = annotations.filter(is_corrected).partition_by("file", maintain_order=True)
        kept, added = [annotations.filter(~is_corrected)], list[dict[str, Any]]()
        for position, rows in enumerate(frames):
            rows, labels = self._corrected(rows, self._by_file[rows["file"][0]])
            if labels is not None:
                frame = rows.select(_OF_FRAME).row(0, named=True) | {"position": position}
                added += [frame | record for record in self._records(labels, rows["size"][0].to_list())]
                rows = rows.filter(pl.col("kind").is_not_null() | (not labels and rows["kind"].count() == 0))
                rows = rows.head(1) if rows["kind"].count() == 0 else rows
            kept.append(rows)
        parts = [*kept, *([self._rows(added)] if added else [])]
        return pl.concat(parts, how="diagonal").sort(FRAME_KEY, maintain_order=True)

    def report_unapplied(self) -> int:
        """Add a finding for each correction that was not applied, and return their number."""
        applied = {each.file for _, each in self.applied}
        stale = [each for each in self._overlay.corrections.frames if each.file not in applied]
        for each in stale:
            cause = self._causes.get(each.file, "the session no longer has that frame")
            remedy = f"Undo that change, or delete the frame's entry from {self._overlay.path}."
            self._session.findings.add(
                Code.STALE_CORRECTION, each.file, f"Its correction is not applied: {cause}", remedy=remedy
            )
        return len(stale)

    def _corrected(
        self, rows: pl.DataFrame, correction: Correction
    ) -> tuple[pl.DataFrame, list[Label] | None]:
        """Return a frame's rows with those of removed labels blanked, and the labels to add, if any apply."""
        if (rows["content"][0], tuple(rows["size"][0])) != (correction.content, correction.size):
            self._causes[correction.file] = "the frame has changed since"
            return rows, None
        group = self._group(rows["group"][0], correction)
        own = [list(_labels_in(row, self._own_classes)) for row in rows.iter_rows(named=True)]
        present = [self._keyed(label) for labels in own for label in labels]
        removed = Counter(map(self._keyed, correction.remove))
        remaining = Counter(each.brief for each in (Counter(present) - removed).elements())
        if removed - Counter(present) or remaining != Counter(map(self._keyed, correction.keep)):
            self._causes[correction.file] = "the session's own labels for it have changed since"
            # A model may have been trained on it, whatever its labels are now.
            return rows.with_columns(group=pl.lit(group)) if correction.purpose == "train" else rows, None
        added, is_kept = list(correction.add), []
        repaints = any(each.kind == Kind.SEMANTIC for each in (*correction.add, *correction.remove))
        for labels in own:
            staying = [each for each in labels if not _take(removed, self._keyed(each))]
            is_repainted = repaints and any(each.kind == Kind.SEMANTIC for each in labels)
            added += staying if is_repainted else []
            is_kept.append(len(staying) == len(labels) and not is_repainted)
        self.applied.append((group, correction))
        of_objects = pl.exclude(*_OF_FRAME, *FLAGS, "track_boxes", "corrected")
        kept = pl.Series(is_kept)
        rows = rows.with_columns(pl.when(kept).then(of_objects), pl.col(FLAGS) & kept)
        return rows.with_columns(group=pl.lit(group, pl.String), labelled=True), added

    def _group(self, own: str | None, correction: Correction) -> str | None:
        config = self._config
        if correction.purpose == "train":
            return f"{TRAIN}_picks" if config.scores_group(TRAIN) else TRAIN
        is_unused = not (config.scores_group(own) or is_training(own))
        if correction.purpose == "test" and config.groups and is_unused:
            return config.groups[0]
        return own

    def _keyed(self, label: Label) -> Label:
        """Return a label in the form that is compared. Renumbering the source's ids changes nothing."""
        name = label.label and class_key(self._aliased(label.label))
        return label.model_copy(update={"label": name, "id": None})

    def _aliased(self, name: str) -> str:
        return name if class_key(name) in self._spelling else apply_aliases(name, self._config.aliases)

    def _named(self, name: str) -> str:
        """Return a class's name as the session spells it, and declare it if it is new."""
        name = self._aliased(name)
        if self.classes.bare_numbers:
            if not name.isdecimal():
                raise SessionError(
                    f"{self._overlay.path} names the class `{name}`, but the session's own labels are class "
                    "numbers. Add a classes.txt to the session."
                )
        elif class_key(name) not in self._spelling:
            self._spelling[class_key(name)] = name
            self.classes = replace(self.classes, names=[*self.classes.names, name])
        return self._spelling.get(class_key(name), name)

    def declare_classes(self) -> None:
        """Declare the classes that the labelling tool offered, so that their false positives count."""
        if self.applied and not self.classes.bare_numbers:
            for name in self._overlay.corrections.classes:
                self._named(name)

    def _records(self, labels: Sequence[Label], size: Sequence[int]) -> Iterator[dict[str, Any]]:
        if regions := [each for each in labels if each.kind == Kind.SEMANTIC]:
            yield {"kind": Kind.SEMANTIC.value, "mask": self._painted(regions, size)}
        for each in (each for each in labels if each.kind != Kind.SEMANTIC):
            if not (each.label or "").strip() and not each.flags:
                raise SessionError(f"{self._overlay.path} adds a label without a class. Give it a `label`.")
            yield {
                "kind": each.kind,
                "label": each.label and self._named(each.label),
                "object_id": each.id,
                "rings": each.polygon and [list(ring) for ring in each.polygon],
                "rle": each.rle,
                **dict(zip(BOX, each.box or (), strict=False)),
                **{name: name in each.flags for name in FLAGS},
                **{
                    name: list(own)
                    for name in ("corners", "keypoints", "keypoint_names")
                    if (own := vars(each)[name])
                },
            }

    def _painted(self, regions: Sequence[Label], size: Sequence[int]) -> bytes:
        void = WIDE_VOID if self.classes.ignore_index is None else self.classes.ignore_index
        class_map = np.full((size[1], size[0]), void, np.uint16)
        for each in regions:
            name = self._named(str(each.label))
            names = list(self.classes.semantic_labels)
            while not self.classes.bare_numbers and name not in names:
                names.append(f"class {void}" if len(names) == void else name)
            self.classes = replace(self.classes, semantic_labels=names, ignore_index=void)
            index = int(name) if self.classes.bare_numbers else names.index(name)
            class_map[decode_rle(str(each.rle), size) > 0] = index
        return encode_class_map(class_map)

    def _rows(self, records: list[dict[str, Any]]) -> pl.DataFrame:
        """Check the added labels as a reader's are checked, and return them as annotations."""
        frames = pl.DataFrame(
            [{name: each[name] for name in ("position", *_OF_FRAME)} for each in records],
            infer_schema_length=None,
        )
        rows = label_rows(records).drop("frame", "group", "degradation", "image_id", "checked_classes")
        rows = rows.hstack(frames.rename({"frame": "number"})).with_columns(
            pl.col(*FLAGS, "normalised").fill_null(False),
            image="file",
            source="label_file",
            image_width=pl.col("size").list.get(0),
            image_height=pl.col("size").list.get(1),
        )
        rows = place_shapes(in_skeleton_order(rows, self._skeletons), self._session.findings)
        for file, fault in rows.drop_nulls("fault").select("file", "fault").iter_rows():
            raise SessionError(f"{self._overlay.path}, a label of {file}: {fault}. Correct it.")
        return assemble(rows, self._session).with_columns(corrected=pl.col("kind").is_not_null())


def _take(counts: Counter[Label], label: Label) -> bool:
    """Remove one of `label` from `counts`, and return whether there was one."""
    if is_there := counts[label] > 0:
        counts[label] -= 1
    return is_there
