"""Read a session: every frame ends up in the table, left out by a rule, or excluded with a finding."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from edgefirst_assets.captures.annotations.coverage import (
    Extent,
    LabelCoverage,
    LabelExpectation,
    check_coverage,
)
from edgefirst_assets.captures.annotations.groups import frame_groups
from edgefirst_assets.captures.annotations.joining import FrameName, join_labels, name_frames
from edgefirst_assets.captures.annotations.keypoints import in_skeleton_order
from edgefirst_assets.captures.annotations.semantic import check_class_maps
from edgefirst_assets.captures.annotations.shapes import with_sizes
from edgefirst_assets.captures.annotations.table import AnnotationTable
from edgefirst_assets.captures.filenames import printable
from edgefirst_assets.captures.files.hashes import file_hashes
from edgefirst_assets.captures.files.listing import Listing
from edgefirst_assets.captures.files.session_files import SessionFiles
from edgefirst_assets.captures.files.settings import read_settings
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.findings import Code, Findings, UnreadableFileError, located
from edgefirst_assets.captures.formats.classnames import name_classes
from edgefirst_assets.captures.formats.labels import FLAGS, Labels, SessionView, with_all_columns
from edgefirst_assets.captures.formats.registry import UNLABELLED, mask_files, read_labels, report_unread
from edgefirst_assets.captures.frames.duplicates import identical_across_groups
from edgefirst_assets.captures.frames.inventory import Inventory
from edgefirst_assets.captures.frames.lookup import FrameLookup
from edgefirst_assets.captures.frames.pixel_checks import check_pixels, range_of
from edgefirst_assets.config import Config
from edgefirst_assets.errors import SessionError
from edgefirst_assets.schema.classes import apply_aliases
from edgefirst_assets.schema.columns import ANNOTATIONS, EDGEFIRST_SCHEMA_VERSION, FINDINGS, Kind
from edgefirst_assets.schema.limits import MAX_CLASSES, find_crowded_frame, over
from edgefirst_assets.schema.skeletons import Skeleton, Skeletons
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.text.wording import counted, some_of

_FRAMES = pl.Schema(
    {"file": pl.String(), "name": pl.String(), "number": pl.UInt32(), "content": pl.String()}
    | {name: pl.Int64() for name in ("stored_width", "stored_height", "orientation")}
    | {name: ANNOTATIONS[name] for name in ("group", "pixel_range")}
)


@dataclass(frozen=True)
class Capture:
    # The annotations of the usable frames, in canonical order and in one or more parts of whole frames.
    parts: Iterable[pl.DataFrame] = field(default_factory=lambda: [ANNOTATIONS.to_frame()])
    frames: pl.DataFrame = field(default_factory=pl.DataFrame)  # as `frames_of` gives them
    used_classes: list[str] = field(default_factory=list)
    has_class_maps: bool = False
    findings: pl.DataFrame = field(default_factory=FINDINGS.to_frame)
    format: str = "unknown"
    classes: list[str] = field(default_factory=list)  # with aliases applied, and unused classes too
    bare_numbers: bool = False  # labels are numbers that index the model's classes
    labelled: bool = False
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


def read_session(
    source: SessionSource, listing: Listing, config: Config, memo: Memo, before: LabelCoverage | None = None
) -> Capture:
    """Read a session's frames and labels. `before` is the label coverage from the previous read.

    An unusable session returns a Capture with `failure` set. Only SessionChangedError and MissingExtraError
    are raised, because a retry may succeed.
    """
    findings = Findings(source.name)
    try:
        settings = read_settings(source, config)
        files = SessionFiles(source, listing, settings, findings)
        inventory = Inventory(files, file_hashes(source, listing, memo), memo, findings)
        frames = inventory.frames(settings, not_frames=mask_files(files, settings))
        session = SessionView(files, settings, FrameLookup(frames), findings)
        return capture_of(session, config, before or LabelCoverage(), read_labels)
    except UnreadableFileError as error:
        findings.add(Code.UNREADABLE_FILE, error.file, error.cause, error.line, error.remedy)
        return Capture(findings=findings.table(), failure=f"{source.root}/{error}")
    except SessionError as error:
        findings.add(Code.UNUSABLE_SESSION, None, str(error).removesuffix("."))
        return Capture(findings=findings.table(), failure=str(error))


def capture_of(
    session: SessionView,
    config: Config,
    before: LabelCoverage,
    read: Callable[[SessionView], tuple[str, Labels]],
) -> Capture:
    format_name, labels = read(session)
    frames, findings = session.frames.all, session.findings
    labelled = format_name != UNLABELLED
    if session.settings.ignore_index is not None:
        labels = replace(labels, ignore_index=session.settings.ignore_index)
    joined = join_labels(session, session.rings.set_aside(with_all_columns(labels.rows)))
    labels = replace(labels, rows=labels.rows.clear())  # each join copies the rows, so free the old ones
    if crowd := find_crowded_frame(joined.rows["position"]):
        raise UnreadableFileError(frames[crowd[0]].file, f"Its labels hold {crowd[1]}", "Cut it into tiles.")
    names = name_frames(frames, joined.rows, names_frames=labels.names_frames)
    mentioned = set(joined.rows["position"].drop_nulls().unique()) | joined.contested
    wanted = _wanted_frames(session, mentioned, labels) if labelled else range(len(frames))
    annotated = joined.rows.filter(pl.col("kind").is_not_null())["position"].drop_nulls().n_unique()
    extent = Extent(len(mentioned), len(frames) - len(mentioned), annotated, len(wanted) - annotated)
    wanted = [position for position in wanted if not frames[position].skipped]
    groups = frame_groups(session, format_name, joined.rows, wanted)
    wanted = [position for position in wanted if position not in groups.unlisted]
    unread = report_unread(session, format_name)
    unusable = joined.contested.intersection(wanted)
    for position in wanted:
        if problem := frames[position].probe.problem:
            findings.add(Code.BAD_IMAGE, frames[position].file, problem)
            unusable.add(position)

    usable = [position for position in wanted if position not in unusable]
    check_pixels([frames[position] for position in usable], session.settings, findings)
    rows = _frame_table(session, usable, names, groups.of_frame)
    rows = rows.join(joined.rows.drop("group"), on="position", how="left", maintain_order="left_right")
    joined = replace(joined, rows=joined.rows.select("position", "image_id"))
    rows = rows.with_columns(pl.col(*FLAGS, "normalised").fill_null(False))
    rows, classes = name_classes(rows, labels, config.aliases)
    if len(classes.names) > MAX_CLASSES:
        raise SessionError(
            f"{session.files.source.path} has {over(len(classes.names), 'classes', MAX_CLASSES)}. "
            "Check that the labels give each object's class and not its id, or merge classes with `aliases`."
        )
    if classes.bare_numbers:
        cause = "No class names were found, so the labels' numbers are read as the model's class ids"
        remedy = "If they are not, add classes.txt, or set `names_file` in session.toml."
        findings.add(Code.ASSUMED, None, cause, remedy=remedy)
    skeletons = {apply_aliases(name, config.aliases): each for name, each in labels.skeletons.items()}
    rows = in_skeleton_order(rows, Skeletons(config.skeletons, skeletons))
    rows, ignore_index = check_class_maps(with_sizes(rows, findings), labels, findings)
    table = AnnotationTable(session, rows, may_overhang=labels.may_overhang)
    del rows
    unusable |= table.faulty
    present, kept = set(usable) - table.faulty, table.frames
    if labelled and present and not (unusable or joined.missing or table.kinds):
        findings.add(Code.ASSUMED, None, "The labels hold no object, so every frame counts as background")

    absent = [name for position, name in enumerate(names) if position not in present] + list(joined.missing)
    absent_ids = joined.rows.filter(~pl.col("position").is_in(present).fill_null(False))["image_id"]
    excluded = len(unusable) + len(joined.missing)
    found = pl.concat([findings.table(), identical_across_groups(kept)])
    coverage = _coverage(session, format_name, extent, kept, mentioned, wanted)
    expected = LabelExpectation(
        settings_file=session.files.source.settings_files[-1].name,
        format=session.settings.format and session.settings.format.lower(),
        label_files=session.settings.label_files,
        unlabelled_images=session.settings.unlabelled_images,
        unread=[printable(file) for file in unread],
        omits_empty_files=labels.omits_empty_files,
        unlisted=len(groups.unlisted) if labelled else 0,
        validates_on_training=groups.validates_on_training,
    )
    return Capture(
        parts=table.parts,
        frames=kept,
        used_classes=sorted(table.classes),
        has_class_maps=Kind.SEMANTIC in table.kinds,
        findings=found,
        format=format_name,
        classes=classes.names,
        bare_numbers=classes.bare_numbers,
        labelled=labelled,
        excluded=excluded,
        excluded_ids=sorted({*map(_as_stem, absent), *absent_ids.drop_nulls().unique()}),
        semantic_labels=classes.semantic_labels,
        ignore_index=ignore_index,
        category_ids=classes.category_ids,
        skeletons=skeletons,
        coverage=check_coverage(coverage, before, expected),
        failure=_failure(session.files.source, len(present), excluded, found, config),
    )


def _wanted_frames(session: SessionView, mentioned: set[int], labels: Labels) -> list[int]:
    """Return the positions of the frames to score in a labelled session."""
    frames, rule = session.frames.all, session.settings.unlabelled_images
    is_background = rule == "background" if rule else labels.absent_is_background
    others = [frame.file for at, frame in enumerate(frames) if at not in mentioned and not frame.skipped]
    if others:
        outcome = "scored as background" if is_background else "left out"
        cause = f"{counted(len(others), 'image')} without labels, {outcome}: {some_of(others)}"
        session.findings.add(Code.LEFT_OUT if rule else Code.UNLABELLED_IMAGE, others[0], cause)
    return list(range(len(frames))) if is_background else sorted(mentioned)


def _coverage(
    session: SessionView,
    format_name: str,
    extent: Extent,
    kept: pl.DataFrame,
    mentioned: set[int],
    wanted: list[int],
) -> LabelCoverage:
    if format_name == UNLABELLED:
        return LabelCoverage(replace(extent, blank=0))
    frames = session.frames.all
    unmentioned = [frames[position].file for position in wanted if position not in mentioned]
    background = kept.filter(pl.col("file").is_in(unmentioned)).group_by("group", maintain_order=True).len()
    skipped = sum(frame.skipped for frame in frames)
    is_guessed = format_name == "folders" and session.settings.format is None
    return LabelCoverage(extent, background.rows(), len(frames) - skipped - len(wanted), skipped, is_guessed)


def _frame_table(
    session: SessionView, positions: list[int], names: list[FrameName], groups: dict[int, str]
) -> pl.DataFrame:
    frames = session.frames.all
    records = [
        (
            frames[at].file,
            *names[at],
            *frames[at].probe[:4],
            groups.get(at),
            range_of(frames[at], session.settings),
        )
        for at in positions
    ]
    table = pl.DataFrame(records, _FRAMES, orient="row")
    return table.with_columns(position=pl.Series(positions, dtype=pl.UInt32))


def _as_stem(name: FrameName) -> str:
    return name[0] if name[1] is None else f"{name[0]}_{name[1]}"


def _failure(
    source: SessionSource, usable: int, excluded: int, findings: pl.DataFrame, config: Config
) -> str | None:
    if usable and excluded / (usable + excluded) <= config.max_excluded:
        return None
    if not excluded:
        return f"{source.path} has no frames, or labels for none of them. Add them, or remove the session."
    first = findings.row(0, named=True)
    limit = f", more than `max_excluded` ({config.max_excluded:g}) allows" if usable else ""
    return (
        f"{source.path}: {excluded:,} of {counted(usable + excluded, 'frame')} cannot be used{limit}. "
        f"{located(first['file'], first['line'])}: {first['cause']} {first['remedy']}"
    )
