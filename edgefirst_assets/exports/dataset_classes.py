"""Merge the classes of many sessions into the one set that an EdgeFirst table has."""

import io
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.imaging.masks import VOID, WIDE_VOID, decode_class_map, decode_rle, encode_class_map
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.schema.columns import EDGEFIRST_SCHEMA_VERSION, Kind

Summary = Mapping[str, Any]  # of an annotation table's stamp


class DatasetClasses:
    """Keeps the sources' ids and mask indices where the sessions agree on them, and renumbers otherwise."""

    def __init__(self, summaries: Mapping[str, Summary]) -> None:
        bare = [name for name, summary in summaries.items() if summary["bare_numbers"]]
        self._spelling: dict[str, str] = {}
        for name, summary in summaries.items():
            for label in (*summary["classes"], *summary["semantic_labels"]):
                self._spelling.setdefault(class_key(label), label)
                if bare:
                    raise ConfigError(
                        f"`{bare[0]}` has class numbers and `{name}` has names, and one table cannot hold "
                        f"both. Add a classes.txt to `{bare[0]}`, or export them separately with --session."
                    )
        self._bare_numbers = bool(bare)
        self._skeletons = _one_skeleton_each(summaries)
        self._ids = self._class_ids(summaries)

        numberings = [_numbering(summary) for summary in summaries.values()]
        numberings = [numbering for numbering in dict.fromkeys(numberings) if numbering != ((), None)]
        self._renumbers = len(numberings) > 1
        labels, self._void = numberings[0] if numberings else ((), None)
        self._semantic = [self._spelt(label) for label in labels]
        if self._renumbers:
            scored = (label for labels, void in numberings for at, label in enumerate(labels) if at != void)
            self._semantic = list(dict.fromkeys(map(self._spelt, scored)))
            self._void = WIDE_VOID if bare or len(self._semantic) > VOID else VOID

    def metadata(self, *, has_class_maps: bool) -> dict[str, str]:
        metadata = {"schema_version": EDGEFIRST_SCHEMA_VERSION}
        if self._spelling:
            metadata["labels"] = json.dumps(self._semantic or list(self._ids))
            metadata["category_metadata"] = json.dumps({name: {"id": n} for name, n in self._ids.items()})
        if self._skeletons:
            metadata["skeletons"] = json.dumps(self._skeletons)
        if has_class_maps:
            metadata["mask_interpretation"] = "class_index"
        if self._void is not None:
            metadata["ignore_index"] = str(self._void)
        return metadata

    def applied_to(self, rows: pl.DataFrame, summary: Summary) -> pl.DataFrame:
        """Return one session's rows with the dataset's `label`, `label_index` and `mask`."""
        rows = rows.with_columns(mask=self._masks(rows, summary))
        if self._bare_numbers:
            return rows.with_columns(label=pl.lit(None, pl.String))
        spelt = {label: self._spelt(label) for label in summary["classes"]}
        label = pl.col("label").replace_strict(spelt, default=None, return_dtype=pl.String)
        index = label.replace_strict(self._ids, default=None, return_dtype=pl.UInt64)
        return rows.with_columns(label=label, label_index=index)

    def _spelt(self, label: str) -> str:
        return self._spelling[class_key(label)]

    def _class_ids(self, summaries: Mapping[str, Summary]) -> dict[str, int]:
        names = dict.fromkeys(self._spelt(name) for each in summaries.values() for name in each["classes"])
        pairs = {
            (self._spelt(name), int(number))
            for summary in summaries.values()
            for number, name in summary["category_ids"].items()
        }
        ids = dict(pairs)
        if not len(pairs) == len(ids) == len(set(ids.values())):
            ids = {}
        unused = itertools.count(max(ids.values(), default=-1) + 1)
        return {name: ids[name] if name in ids else next(unused) for name in names}

    def _masks(self, rows: pl.DataFrame, summary: Summary) -> pl.Series:
        indices = self._new_indices(summary) if self._renumbers else None

        def mask_of(row: tuple[Any, ...]) -> bytes:
            kind, png, rle, size = row
            if kind == Kind.SEMANTIC and indices is not None:
                return encode_class_map(indices[decode_class_map(png)])
            buffer = io.BytesIO()
            Image.fromarray(decode_rle(rle, size).astype(bool)).save(buffer, "PNG")
            return buffer.getvalue()

        # EdgeFirst's tools cannot read RLE, so a mask that has no other form becomes a 1-bit PNG.
        only_rle = pl.col("rle").is_not_null() & pl.col("polygon").is_null() & pl.col("mask").is_null()
        changes = rows.select(only_rle | (pl.col("kind").eq_missing(Kind.SEMANTIC) & self._renumbers))
        places = changes.to_series().arg_true()
        masks = rows["mask"].to_list()
        changed = parallel_map(mask_of, rows[places].select("kind", "mask", "rle", "size").iter_rows())
        for place, png in zip(places, changed, strict=True):
            masks[place] = png
        return pl.Series(masks, dtype=pl.Binary)

    def _new_indices(self, summary: Summary) -> NDArray[np.uint16]:
        labels, void = _numbering(summary)
        indices = np.arange(WIDE_VOID + 1, dtype=np.uint16)
        for at, label in enumerate(labels):
            if at != void:
                indices[at] = self._semantic.index(self._spelt(label))
        if void is not None and self._void is not None:
            indices[void] = self._void
        return indices


def _one_skeleton_each(summaries: Mapping[str, Summary]) -> dict[str, Any]:
    first: dict[str, tuple[str, Any]] = {}
    for session, summary in summaries.items():
        for label, skeleton in summary.get("skeletons", {}).items():
            if (known := first.setdefault(label, (session, skeleton)))[1] != skeleton:
                raise ConfigError(
                    f"`{known[0]}` and `{session}` give `{label}` different keypoints, and one table "
                    "cannot hold both. Make them match, or export them separately with --session."
                )
    return {label: skeleton for label, (_, skeleton) in first.items()}


def _numbering(summary: Summary) -> tuple[tuple[str, ...], int | None]:
    return tuple(summary["semantic_labels"]), summary["ignore_index"]
