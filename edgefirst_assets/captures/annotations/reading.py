"""Read a session: every frame ends up in the table, left out by a rule, or excluded with a finding."""

from collections.abc import Callable, Collection
from dataclasses import replace

import polars as pl

from edgefirst_assets.captures.annotations.capture import Capture
from edgefirst_assets.captures.annotations.coverage import (
    Extent,
    LabelCoverage,
    LabelExpectation,
    check_coverage,
)
from edgefirst_assets.captures.annotations.groups import frame_groups
from edgefirst_assets.captures.annotations.joining import FrameName, join_labels, name_frames
from edgefirst_assets.captures.annotations.keypoints import in_skeleton_order
from edgefirst_assets.captures.annotations.overlay import NO_CORRECTIONS, Corrector, Overlay, find_frames
from edgefirst_assets.captures.annotations.semantic import check_class_maps
from edgefirst_assets.captures.annotations.shapes import with_sizes
from edgefirst_assets.captures.annotations.table import AnnotationTable
from edgefirst_assets.captures.corrections import Corrections
from edgefirst_assets.captures.filenames import is_image, printable, stem_of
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
from edgefirst_assets.captures.frames.inventory import Frame, Inventory, Probe
from edgefirst_assets.captures.frames.lookup import FrameLookup
from edgefirst_assets.captures.frames.pixel_checks import check_pixels, range_of
from edgefirst_assets.config import Config
from edgefirst_assets.errors import SessionError
from edgefirst_assets.schema.classes import SessionClasses, apply_aliases
from edgefirst_assets.schema.columns import ANNOTATIONS, Kind
from edgefirst_assets.schema.limits import MAX_CLASSES, find_crowded_frame, over
from edgefirst_assets.schema.skeletons import Skeletons
from edgefirst_assets.storage.hashing import hash_bytes, hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.text.wording import counted, some_of

_FRAMES = pl.Schema(
    {"file": pl.String(), "name": pl.String(), "number": pl.UInt32(), "content": pl.String()}
    | {name: pl.Int64() for name in ("stored_width", "stored_height", "orientation")}
    | {name: ANNOTATIONS[name] for name in ("group", "pixel_range", "labelled")}
)


def read_session(
    source: SessionSource,
    listing: Listing,
    config: Config,
    memo: Memo,
    before: LabelCoverage | None = None,
    *,
    only_labelled: bool = False,
    corrected: bool = True,
) -> Capture:
    """Read a session's frames, labels and corrections. `before` is the label coverage from the previous read.

    `only_labelled` leaves out the unlabelled frames of a partly labelled session.

    An unusable session returns a Capture with `failure` set. Only SessionChangedError and MissingExtraError
    are raised, because a retry may succeed.
    """
    findings = Findings(source.name)
    try:
        settings = read_settings(source, config)
        files = SessionFiles(source, listing, settings, findings)
        hashes = file_hashes(source, listing, memo)
        inventory = Inventory(files, hashes, memo, findings)
        frames = inventory.frames(settings, not_frames=mask_files(files, settings))
        session = SessionView(files, settings, FrameLookup(frames), findings)
        folder = Corrections(config.corrections)
        overlay = (
            Overlay(folder.of(source.name), folder.path_of(source.name)) if corrected else NO_CORRECTIONS
        )
        read: Callable[[SessionView], tuple[str, Labels]] = read_labels
        if not frames and not config.needs_pixels:
            # Equal labels in two sessions then count as copies.
            found = read_labels(replace(session, findings=Findings("")))
            described = frames_in_labels(found[1], hash_value(sorted(hashes.values())))
            session = replace(session, frames=FrameLookup(described))
            read = (lambda _: found) if described else read
        capture = capture_of(
            session, config, before or LabelCoverage(), read, overlay, only_labelled=only_labelled
        )
        return replace(capture, has_pixels=bool(frames))
    except UnreadableFileError as error:
        findings.add(Code.UNREADABLE_FILE, error.file, error.cause, error.line, error.remedy)
        return Capture(findings=findings.table(), failure=f"{source.root}/{error}")
    except SessionError as error:
        findings.add(Code.UNUSABLE_SESSION, None, str(error).removesuffix("."))
        return Capture(findings=findings.table(), failure=str(error))


def frames_in_labels(labels: Labels, salt: str, usual_side: int = 0) -> list[Frame]:
    """Return the frames that the labels name. Without `usual_side`, there are none unless all have a size."""
    sides = (
        pl.when(pl.col(side) > 0).then(side).max().cast(pl.Int64)
        for side in ("declared_width", "declared_height")
    )
    described = (
        with_all_columns(labels.rows)
        .drop_nulls("image")
        .group_by("image", "frame", maintain_order=True)
        .agg(sides)
    )
    frames = []
    for image, number, width, height in described.iter_rows():
        stem = image.replace("\\", "/") + ("" if number is None else f"_{number}")
        file = stem if is_image(stem) else f"{stem}.jpg"
        if not ((width and height) or usual_side):
            return []
        probe = Probe(hash_bytes(f"{salt}{file}".encode()), width or usual_side, height or usual_side)
        frames.append(Frame(file, stem_of(file), probe))
    return frames


def capture_of(
    session: SessionView,
    config: Config,
    before: LabelCoverage,
    read: Callable[[SessionView], tuple[str, Labels]],
    overlay: Overlay = NO_CORRECTIONS,
    *,
    only_labelled: bool = True,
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
    corrected = find_frames(overlay.corrections.frames, frames).keys()
    own = set(wanted) if labelled else set()
    wanted = [at for at in wanted if not frames[at].skipped or at in corrected]
    others = _other_frames(session, set(wanted), corrected, only_corrected=only_labelled)
    groups = frame_groups(session, format_name, joined.rows, wanted, others)
    wanted = [position for position in wanted if position not in groups.unlisted]
    unread = report_unread(session, format_name)
    unusable = joined.contested.intersection(wanted)
    for position in wanted:
        if problem := frames[position].probe.problem:
            findings.add(Code.BAD_IMAGE, frames[position].file, problem)
            unusable.add(position)

    usable = sorted({*wanted, *others} - unusable)
    check_pixels([frames[position] for position in usable], session.settings, findings)
    rows = _frame_table(session, usable, names, groups.of_frame, own)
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
    known_skeletons = Skeletons(config.skeletons, skeletons)
    rows = in_skeleton_order(rows, known_skeletons)
    rows, ignore_index = check_class_maps(with_sizes(rows, findings), labels, findings)
    declared = SessionClasses(classes.names, classes.semantic_labels, ignore_index, classes.bare_numbers)
    corrector = Corrector(session, overlay, config, declared, known_skeletons)
    table = AnnotationTable(session, rows, corrector, may_overhang=labels.may_overhang)
    del rows
    corrector.declare_classes()
    stale = corrector.report_unapplied()
    unusable |= table.faulty
    present, kept = set(usable) - table.faulty, table.frames
    if labelled and present and not (unusable or joined.missing or table.kinds):
        findings.add(Code.ASSUMED, None, "The labels hold no object, so every frame counts as background")

    absent = [name for position, name in enumerate(names) if position not in present] + list(joined.missing)
    absent_ids = joined.rows.filter(~pl.col("position").is_in(present).fill_null(False))["image_id"]
    excluded = len(unusable) + len(joined.missing)
    found = pl.concat([findings.table(), identical_across_groups(kept)])
    coverage = _coverage(session, format_name, extent, kept, mentioned, wanted)
    coverage = replace(coverage, stale_corrections=stale)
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
        classes=list(corrector.classes.names),
        bare_numbers=classes.bare_numbers,
        labelled=labelled or any(each.purpose != "train" for _, each in corrector.applied),
        corrections=corrector.applied,
        excluded=excluded,
        excluded_ids=sorted({*map(_as_stem, absent), *absent_ids.drop_nulls().unique()}),
        semantic_labels=list(corrector.classes.semantic_labels),
        ignore_index=corrector.classes.ignore_index,
        category_ids=classes.category_ids,
        skeletons=skeletons,
        coverage=check_coverage(coverage, before, expected),
        failure=_failure(session.files.source, len(present.difference(others)), excluded, found, config),
    )


def _wanted_frames(session: SessionView, mentioned: set[int], labels: Labels) -> list[int]:
    """Return the positions of the frames to score in a labelled session."""
    frames, rule = session.frames.all, session.settings.unlabelled_images
    is_background = rule == "background" if rule else labels.absent_is_background
    others = [frame.file for at, frame in enumerate(frames) if at not in mentioned and not frame.skipped]
    if others:
        outcome = "scored as background" if is_background else "not scored"
        cause = f"{counted(len(others), 'image')} without labels, {outcome}: {some_of(others)}"
        session.findings.add(Code.LEFT_OUT if rule else Code.UNLABELLED_IMAGE, others[0], cause)
    return list(range(len(frames))) if is_background else sorted(mentioned)


def _other_frames(
    session: SessionView, main: set[int], corrected: Collection[int], *, only_corrected: bool
) -> list[int]:
    """Return the positions of the usable frames that the session's own labels leave out."""
    return [
        at
        for at, frame in enumerate(session.frames.all)
        if at not in main and not frame.probe.problem
        if at in corrected or not (only_corrected or frame.skipped)
    ]


def _coverage(
    session: SessionView,
    format_name: str,
    extent: Extent,
    kept: pl.DataFrame,
    mentioned: set[int],
    wanted: list[int],
) -> LabelCoverage:
    frames = session.frames.all
    with_labels = set(kept.filter("labelled")["file"])
    own = set(wanted) if format_name != UNLABELLED else set()
    without = [each for at, each in enumerate(frames) if at not in own and each.file not in with_labels]
    skipped = sum(frame.skipped for frame in without)
    if format_name == UNLABELLED:
        return LabelCoverage(replace(extent, blank=0), left_out=len(without) - skipped, skipped=skipped)
    unmentioned = [frames[position].file for position in wanted if position not in mentioned]
    background = kept.filter(pl.col("file").is_in(unmentioned)).group_by("group", maintain_order=True).len()
    is_guessed = format_name == "folders" and session.settings.format is None
    return LabelCoverage(extent, background.rows(), len(without) - skipped, skipped, is_guessed)


def _frame_table(
    session: SessionView,
    positions: list[int],
    names: list[FrameName],
    groups: dict[int, str],
    labelled: set[int],
) -> pl.DataFrame:
    frames = session.frames.all
    records = [
        (
            frames[at].file,
            *names[at],
            *frames[at].probe[:4],
            groups.get(at),
            range_of(frames[at], session.settings),
            at in labelled,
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
