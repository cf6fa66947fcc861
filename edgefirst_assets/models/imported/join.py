"""Finding the frames and classes that results refer to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from edgefirst_assets.captures.filenames import stem_of
from edgefirst_assets.config import TextFormat
from edgefirst_assets.errors import ModelError


class FrameIndex:
    """Positions in `frames`. None stands for an excluded frame, whose results are dropped."""

    def __init__(self, frames: pl.DataFrame, excluded_ids: Collection[str]) -> None:
        self.sizes: list[list[int]] = frames["size"].to_list()
        self._excluded = {_stem(name) for name in excluded_ids}
        self._excluded |= {_unpadded(stem) for stem in self._excluded}
        self._by_id: dict[str, set[int]] = defaultdict(set)
        self._by_stem: dict[str, set[int]] = defaultdict(set)
        self._by_number: dict[str, set[int]] = defaultdict(set)
        for position, (name, frame, file, image_id) in enumerate(
            frames.select("name", "frame", "file", "image_id").iter_rows()
        ):
            if image_id is not None:
                self._by_id[image_id].add(position)
            for stem in (_stem(name if frame is None else f"{name}_{frame}"), _stem(file or name)):
                self._by_stem[stem].add(position)
                self._by_number[_unpadded(stem)].add(position)

    def by_name(self, name: str) -> int | None:
        """By file name or stem, with any zero padding of its number."""
        stem = _stem(name)
        if stem in self._excluded and stem not in self._by_stem:
            return None
        return self._only(self._by_stem.get(stem) or self._by_number.get(_unpadded(stem)), name)

    def by_id(self, image_id: str) -> int | None:
        """By the labels' own id. Without such ids, or if it is no number, it is a name."""
        if self._by_id and (image_id in self._by_id or image_id.isdecimal()):
            return self._only(self._by_id.get(image_id), image_id)
        return self.by_name(image_id)

    def _only(self, positions: set[int] | None, name: str) -> int | None:
        if positions and len(positions) > 1:
            raise ModelError(f"`{name}` could mean {len(positions)} frames. Give the frames distinct names.")
        if positions:
            return next(iter(positions))
        if _unpadded(_stem(name)) in self._excluded:
            return None
        raise ModelError(
            f"the session has no frame `{name}`. Import results made from this session's frames."
        )


@dataclass(frozen=True)
class Target:
    """The session that results are read for."""

    frames: FrameIndex
    labels: Sequence[str]  # the `labels` setting
    category_ids: Mapping[str, str]
    text_format: TextFormat | None

    def class_name(self, number: int) -> str:
        if self.labels:
            if number >= len(self.labels):
                raise ModelError(
                    f"class {number} is beyond `labels`, which names 0 to {len(self.labels) - 1}. Complete "
                    "`labels`, or remove it if the results use the session's own category ids. If they count "
                    "from 1, as Ultralytics' predictions.json can, start `labels` with `background`."
                )
            return self.labels[number]
        if self.category_ids and str(number) not in self.category_ids:
            raise ModelError(
                f"the session has no class id {number}. Set `labels` to the model's class names."
            )
        return self.category_ids.get(str(number), str(number))

    def with_labels(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the `label` that each row's `label_index` stands for."""
        names = {
            number: self.class_name(number) for number in rows["label_index"].drop_nulls().unique().sort()
        }
        return rows.with_columns(
            label=pl.col("label_index").replace_strict(names, default=None, return_dtype=pl.String)
        )


class Results(NamedTuple):
    rows: pl.DataFrame  # a POSITION and some columns of PREDICTIONS, in the source's order
    semantic_labels: Sequence[str] = ()


def _stem(name: str) -> str:
    return stem_of(name.replace("\\", "/"))


def _unpadded(stem: str) -> str:
    sequence, separator, number = stem.rpartition("_")
    return f"{sequence}{separator}{int(number)}" if number.isdecimal() else stem
