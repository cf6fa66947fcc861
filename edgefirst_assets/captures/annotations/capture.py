"""The result of reading a session: its annotations, frames, classes and findings."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from edgefirst_assets.captures.annotations.coverage import LabelCoverage
from edgefirst_assets.captures.corrections import Correction
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.columns import ANNOTATIONS, EDGEFIRST_SCHEMA_VERSION, FINDINGS
from edgefirst_assets.schema.skeletons import Skeleton


@dataclass(frozen=True)
class Capture:
    # The annotations of the usable frames, in canonical order and in one or more parts of whole frames.
    parts: Iterable[pl.DataFrame] = field(default_factory=lambda: [ANNOTATIONS.to_frame()])
    frames: pl.DataFrame = field(default_factory=pl.DataFrame)  # as `frames_of` gives them
    used_classes: list[str] = field(default_factory=list)
    has_class_maps: bool = False
    has_pixels: bool = True  # otherwise the frames are known only from the labels
    findings: pl.DataFrame = field(default_factory=FINDINGS.to_frame)
    format: str = "unknown"
    classes: list[str] = field(default_factory=list)  # with aliases applied, and unused classes too
    bare_numbers: bool = False  # labels are numbers that index the model's classes
    labelled: bool = False  # whether it has labels of its own, or corrections other than hard picks
    corrections: list[tuple[str | None, Correction]] = field(default_factory=list)  # applied, with the group
    excluded: int = 0  # unusable frames
    excluded_ids: list[str] = field(default_factory=list)  # prediction image ids of frames not in the table
    semantic_labels: list[str] = field(default_factory=list)  # by pixel value
    ignore_index: int | None = None
    category_ids: dict[str, str] = field(default_factory=dict)  # the source's own class id to its name
    skeletons: dict[str, Skeleton] = field(default_factory=dict)  # by class, as the labels declare them
    coverage: LabelCoverage = field(default_factory=LabelCoverage)
    failure: str | None = None

    @cached_property
    def annotations(self) -> pl.DataFrame:
        return pl.concat(self.parts)

    @property
    def session_classes(self) -> SessionClasses:
        return SessionClasses(self.classes, self.semantic_labels, self.ignore_index, self.bare_numbers)

    def table_metadata(self) -> dict[str, str]:
        """Return the file metadata for an EdgeFirst table."""
        metadata = {"schema_version": EDGEFIRST_SCHEMA_VERSION}
        if self.classes or self.semantic_labels:
            ids = {name: {"id": int(number)} for number, name in reversed(self.category_ids.items())}
            metadata["labels"] = json.dumps(self.semantic_labels or self.classes)
            metadata["category_metadata"] = json.dumps({name: ids.get(name, {}) for name in self.classes})
        if self.has_class_maps:
            metadata["mask_interpretation"] = "class_index"
        if self.ignore_index is not None:
            metadata["ignore_index"] = str(self.ignore_index)
        return metadata
