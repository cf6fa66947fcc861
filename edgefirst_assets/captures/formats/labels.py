"""The interface of a label format's reader. Joining, checking and unit conversion happen afterwards."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.files.session_files import SessionFiles
from edgefirst_assets.captures.files.settings import ReaderSettings, matches
from edgefirst_assets.captures.findings import Code, Findings, UnreadableFileError
from edgefirst_assets.captures.formats.fields import UnreadFields
from edgefirst_assets.captures.formats.ring_store import RingStore
from edgefirst_assets.captures.frames.lookup import FrameLookup
from edgefirst_assets.schema.columns import ANNOTATIONS
from edgefirst_assets.schema.skeletons import Skeleton
from edgefirst_assets.storage.tables import in_batches

# A reader gives the columns that it knows. A row that names only its image declares a background frame.
LABEL_ROWS = pl.Schema(
    {
        "source": pl.String(),  # the label file
        "line": pl.UInt32(),
        "image": pl.String(),  # a path or stem as the labels write it; with `frame`, a sequence
        "frame": pl.UInt32(),
        "image_id": pl.String(),
        "sequence": pl.String(),  # with `sequence_frame`, names the frame in place of its file name
        "sequence_frame": pl.UInt32(),
        "declared_width": pl.Float64(),
        "declared_height": pl.Float64(),
        "group": pl.String(),
        "subset": pl.String(),  # sets the group only if it is the name of a split
        "degradation": pl.String(),
        "kind": pl.String(),
        "object_id": pl.String(),
        "label": pl.String(),
        "label_index": pl.Int64(),
        "normalised": pl.Boolean(),  # whether the coordinates are fractions of the image, or pixels
        "left": pl.Float64(),
        "top": pl.Float64(),
        "width": pl.Float64(),
        "height": pl.Float64(),
        "rings": pl.List(pl.List(pl.Float64)),
        "stored_rings": pl.UInt32(),  # in place of `rings`: their row in the session's RingStore
        "mask": pl.Binary(),  # PNG
        "runs": pl.List(pl.Int64),  # COCO's uncompressed counts
        "rle": pl.String(),
        "corners": pl.List(pl.Float64),  # of an oriented box; BOX then holds its bounds
        "keypoints": pl.List(pl.Float64),  # x, y, visibility
        "keypoint_names": pl.List(pl.String),
        "track_boxes": ANNOTATIONS["track_boxes"],  # of the row's frame
        "checked_classes": pl.List(pl.String),
        "area": pl.Float64(),
        "ignore": pl.Boolean(),
        "iscrowd": pl.Boolean(),
        "exclude": pl.Boolean(),
        "difficult": pl.Boolean(),
        # These come from a table that we exported, and apply only while the standard columns still match.
        "exported_box": pl.Array(pl.Float64, 4),
        "exported_rle": pl.String(),
        "exported_area": pl.Float64(),
        "exported_whole_box": pl.Array(pl.Float64, 4),
        "exported_corners": pl.Array(pl.Float64, 8),
        "exported_keypoints": pl.List(pl.Float64),
        "exported_keypoint_area": pl.Float64(),
        "fault": pl.String(),  # why the row is unusable, which makes its frame unusable
        "fault_code": pl.String(),  # a Code's name; BAD_LABEL if null
    }
)
_HEAD_CHARACTERS = 1 << 16
BOX = ("left", "top", "width", "height")
FLAGS = ("ignore", "iscrowd", "exclude", "difficult")
LARGEST_FRACTION = 2.0  # a larger coordinate is taken to be in pixels
PASSED = "+"  # starts the name of a column that passes through untouched


@dataclass(frozen=True)
class SessionView:
    """The parts of a session that a label reader can use."""

    files: SessionFiles
    settings: ReaderSettings
    frames: FrameLookup
    findings: Findings
    fields: UnreadFields = field(default_factory=UnreadFields)
    rings: RingStore = field(default_factory=RingStore)
    used: set[str] = field(default_factory=set)  # files that are accounted for; a reader adds its side files

    def may_read(self, file: str) -> bool:
        return not self.settings.label_files or matches(file, self.settings.label_files)

    def head(self, file: str) -> str:
        """Return the start of a file for format detection, or an empty string if it cannot be read."""
        try:
            return self.files.lenient_text(file)[:_HEAD_CHARACTERS]
        except UnreadableFileError:
            return ""

    def json_files(self, keys: Iterable[str]) -> list[str]:
        """Return the JSON files that mention one of `keys`, except per-frame sidecar files.

        The files are searched as text, so that a truncated file is still returned and later reported.
        """
        marks = [f'"{key}"' for key in keys]
        files = [file for file in self.files.with_suffix([".json"]) if self.may_read(file)]
        beside_frames = {file for file in files if self.frames.has(without_suffix(file))}
        if len(beside_frames) > 1:  # A single one may be the session's labels, named like a frame by chance.
            files = [file for file in files if file not in beside_frames]
        return [file for file in files if self.files.mentions(file, marks)]


@dataclass(frozen=True)
class Labels:
    rows: pl.DataFrame
    names: Mapping[int, str] = field(default_factory=dict)  # by the source's own class id
    more_classes: tuple[str, ...] = ()  # declared without an id
    only_declared: bool = False  # whether a label that is not among `names` is a fault
    semantic_labels: tuple[str, ...] = ()
    ignore_index: int | None = None
    absent_is_background: bool = False  # whether the format treats an image that it omits as background
    omits_empty_files: bool = False  # whether each frame has its own label file, absent for background
    names_frames: bool = False  # whether a row without `frame` says that its image is in no sequence
    may_overhang: bool = False  # whether the format lets boxes extend beyond the frame
    mask_colours: Mapping[tuple[int, ...], int] = field(default_factory=dict)  # class indices by R, G, B
    skeletons: Mapping[str, Skeleton] = field(default_factory=dict)  # by class, as the source spells it


@dataclass(frozen=True)
class LabelFormat:
    find: Callable[[SessionView], list[str]]  # returns the session's files that are in this format
    read: Callable[[SessionView, list[str]], Labels]
    is_fallback: bool = False  # detected only if no other format matches


def label_rows(records: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    batches = (pl.from_dicts(batch, LABEL_ROWS) for batch in in_batches(records))
    return pl.concat([LABEL_ROWS.to_frame(), *batches], rechunk=True)


def with_all_columns(rows: pl.DataFrame) -> pl.DataFrame:
    given = set(rows.columns)
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in LABEL_ROWS.items() if name not in given]
    rows = rows.with_columns(absent).cast(LABEL_ROWS)
    schema = rows.schema
    # Casting a struct casts its fields, and leaves it a struct.
    if wrong := [name for name, dtype in LABEL_ROWS.items() if schema[name] != dtype]:
        raise pl.exceptions.SchemaError(f"{wrong[0]} is {schema[wrong[0]]}")
    return rows


def with_fault(rows: pl.DataFrame, where: pl.Expr, code: Code, cause: pl.Expr | str) -> pl.DataFrame:
    """Mark rows as unusable. A row keeps its first fault."""
    is_new = where & pl.col("fault").is_null()
    text = pl.lit(cause) if isinstance(cause, str) else cause
    return rows.with_columns(
        fault=pl.when(is_new).then(text).otherwise("fault"),
        fault_code=pl.when(is_new).then(pl.lit(code.name)).otherwise("fault_code"),
    )


def box_columns(form: str, a: pl.Expr, b: pl.Expr, c: pl.Expr, d: pl.Expr) -> list[pl.Expr]:
    """Return the BOX columns (left, top, width, height) from four values in ltwh, xyxy or cxcywh form."""
    box = {"ltwh": (a, b, c, d), "xyxy": (a, b, c - a, d - b), "cxcywh": (a - c / 2, b - d / 2, c, d)}[form]
    return [value.alias(name) for name, value in zip(BOX, box, strict=True)]
