"""Match imported predictions to the session's frames and classes."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import polars as pl

from edgefirst_assets.captures.filenames import is_image, sequence_of, stem_of, unnamed_frame
from edgefirst_assets.config import TextFormat
from edgefirst_assets.errors import ModelError
from edgefirst_assets.text.wording import some_of

UNSCORED = "Its results have no scores, so each counts as 1, and AP says little. Export them with scores."


class FrameIndex:
    """Looks up a frame's position in `frames`.

    None means an excluded frame, whose predictions are dropped.
    """

    def __init__(
        self, frames: pl.DataFrame, excluded_ids: Collection[str], first_frame: int | None = None
    ) -> None:
        self.sizes: list[list[int]] = frames["size"].to_list()
        self._first_frame = first_frame
        self._is_scored = frames["is_scored"].to_list() if "is_scored" in frames else [True] * len(frames)
        self._is_labelled = frames["labelled"].to_list() if "labelled" in frames else self._is_scored
        self._excluded = {_stem(name) for name in excluded_ids}
        self._excluded |= {_unpadded(stem) for stem in self._excluded}
        self._by_id: dict[str, set[int]] = defaultdict(set)
        self._without_id: set[int] = set()
        self._by_stem: dict[str, set[int]] = defaultdict(set)
        self._by_number: dict[str, set[int]] = defaultdict(set)
        # The number of each sequence's first frame: 0 in a recording, and 0 or 1 in a folder.
        self.sequences: dict[str, int] = {}
        for position, (name, frame, file, image_id) in enumerate(
            frames.select("name", "frame", "file", "image_id").iter_rows()
        ):
            if image_id is not None:
                self._by_id[image_id].add(position)
            else:
                self._without_id.add(position)
            is_recorded = frame is not None and bool(file) and not is_image(file)
            if frame is not None:
                self.sequences[name] = min(self.sequences.get(name, 1), 0 if is_recorded else frame)
            for stem in (
                _stem(name if frame is None else f"{name}_{frame}"),
                *[_stem(file or name)] * (not is_recorded),
            ):
                self._by_stem[stem].add(position)
                self._by_number[_unpadded(stem)].add(position)

    def has(self, name: str) -> bool:
        return _stem(name) in self._by_stem

    def by_name(self, name: str) -> int | None:
        """Look up a frame by file name or stem, ignoring any zero padding of its number."""
        stem = _stem(name)
        sequence, number = sequence_of(stem) or ("", 0)
        if sequence in self.sequences and self._first_frame is not None:
            return self.by_number(number, self._first_frame, sequence)
        is_known = stem in self._excluded or _unpadded(stem) in self._by_number
        if (
            not is_known
            and len(self.sequences) == 1
            and (stem.isdecimal() or unnamed_frame(stem) is not None)
        ):
            return self.by_number(int(stem.removeprefix("frame_")), min(self.sequences.values()))
        return self._by_spelling(stem, name)

    def by_number(self, number: int, usual_first: int, sequence: str | None = None) -> int | None:
        """Look up a frame by its number in a sequence, counted from `first_frame` or else `usual_first`."""
        if sequence is None and len(self.sequences) > 1:
            raise ModelError(
                f"it identifies frames only by number, but the session has the sequences "
                f"{some_of([*self.sequences])}. "
                "Give each a <sequence>.txt in a folder named after the session."
            )
        sequence = sequence or next(iter(self.sequences), None)
        index = number - (usual_first if self._first_frame is None else self._first_frame)
        if sequence is None:  # images that are named by their numbers
            is_unnamed = any(unnamed_frame(stem) is not None for stem in itertools.islice(self._by_stem, 1))
            stem = f"frame_{index}" if is_unnamed else str(index + ("0" not in self._by_number))
        else:
            stem = f"{sequence}_{index + self.sequences[sequence]}"
        return self._by_spelling(stem, f"{sequence}_{number}" if sequence else str(number))

    def by_id(self, image_id: str) -> int | None:
        """Look up a frame by the labels' image id.

        If the labels have no ids, or this one is unknown and not numeric, it is treated as a name.
        """
        if self._by_id and (image_id in self._by_id or image_id.isdecimal()):
            named = self._by_number.get(_unpadded(image_id), set()) & self._without_id
            return self._only(self._by_id.get(image_id) or named, image_id, image_id)
        return self.by_name(image_id)

    def _by_spelling(self, stem: str, name: str) -> int | None:
        if stem in self._excluded and stem not in self._by_stem:
            return None
        return self._only(self._by_stem.get(stem) or self._by_number.get(_unpadded(stem)), stem, name)

    def _only(self, positions: set[int] | None, stem: str, name: str) -> int | None:
        if positions and len(positions) > 1:  # each split's file may number its images from 1
            positions = {position for position in positions if self._is_scored[position]} or {min(positions)}
            positions = {position for position in positions if self._is_labelled[position]} or positions
        if positions and len(positions) > 1:
            raise ModelError(
                f"`{name}` could mean {len(positions)} frames. Give each result its `file_name` and the "
                "frames distinct names, or score one split with `groups`."
            )
        if positions:
            return next(iter(positions))
        if _unpadded(_stem(stem)) in self._excluded:
            return None
        hint = (
            " If they count a sequence's frames from another number, set `first_frame`."
            if self.sequences
            else ""
        )
        raise ModelError(
            f"the session has no frame `{name}`. Import results made from this session's frames.{hint}"
        )


@dataclass(frozen=True)
class Target:
    """The session that predictions are read for, and the model's import settings."""

    frames: FrameIndex
    labels: Sequence[str]  # the `labels` setting
    category_ids: Mapping[str, str]
    text_format: TextFormat | None
    first_class: int | None = None
    keypoint_shape: tuple[int, int] | None = None

    @property
    def own_first_class(self) -> int:
        """The lowest class number in `labels` or, without it, in the session's category ids."""
        return 0 if self.labels else min(map(int, self.category_ids), default=0)

    def class_name(self, number: int) -> str:
        counting = "If the results count classes from another number, set `first_class`."
        if self.labels:
            if not 0 <= number < len(self.labels):
                raise ModelError(
                    f"class {number} is beyond `labels`, which names 0 to {len(self.labels) - 1}. Complete "
                    f"`labels`, or remove it if the results use the session's own category ids. {counting}"
                )
            return self.labels[number]
        if number < 0 or (self.category_ids and str(number) not in self.category_ids):
            raise ModelError(
                f"the session has no class id {number}. Set `labels` to the model's class names. {counting}"
            )
        return self.category_ids.get(str(number), str(number))

    def with_labels(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Renumber `label_index` by `first_class`, and add the `label` that it stands for."""
        shift = 0 if self.first_class is None else self.own_first_class - self.first_class
        index = pl.col("label_index").cast(pl.Int64, strict=False) + shift
        names = {
            number: self.class_name(number)
            for number in rows.select(index).to_series().drop_nulls().unique().sort()
        }
        return rows.with_columns(
            index, label=index.replace_strict(names, default=None, return_dtype=pl.String)
        )


class Results(NamedTuple):
    rows: pl.DataFrame  # a POSITION and some columns of PREDICTIONS, in the source's order
    semantic_labels: Sequence[str] = ()
    warnings: Sequence[str] = ()
    first_frame: int | None = None  # the format's number for a sequence's first frame, if it has its own
    machine: Mapping[str, str] = MappingProxyType({})  # `cpu` and `timed_with`, where the file names them


def _stem(name: str) -> str:
    return stem_of(name.replace("\\", "/"))


def _unpadded(stem: str) -> str:
    sequence, separator, number = stem.rpartition("_")
    return f"{sequence}{separator}{int(number)}" if number.isdecimal() else stem
