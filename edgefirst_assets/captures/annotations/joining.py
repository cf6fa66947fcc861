"""Give each label its frame and each frame its name, and assemble the annotation table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import dirname

import polars as pl

from edgefirst_assets.captures.filenames import sequence_of, stem_of, to_nfc, without_suffix
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import BOX, FLAGS, PASSED, SessionView
from edgefirst_assets.captures.frames.inventory import Frame, is_in_sequence_folder
from edgefirst_assets.captures.frames.lookup import Match
from edgefirst_assets.schema.columns import ANNOTATIONS, FRAME_KEY
from edgefirst_assets.text.wording import some_of

FrameName = tuple[str, int | None]

_REFERENCE = ("source", "image", "frame", "image_id")

_OBJECT_COLUMNS = (
    "object_id",
    "label",
    "label_index",
    "polygon",
    "mask",
    "rle",
    "whole_box",
    "corners",
    "rotation",
    "keypoints",
    "keypoint_names",
    "keypoint_area",
)


@dataclass(frozen=True)
class Joined:
    rows: pl.DataFrame  # with `position`, the frame's place in the inventory; null where there is none
    contested: set[int]  # frames whose labels conflict or are ambiguous
    missing: set[FrameName]  # frames that have labels but no image


def join_labels(session: SessionView, rows: pl.DataFrame) -> Joined:
    frames, findings = session.frames.all, session.findings
    references = rows.group_by(_REFERENCE, maintain_order=True).agg(pl.first("line", "fault"))
    listed = references.rows()
    matches = [
        session.frames.find(image, number, source) if image else Match([], ())
        for source, image, number, *_ in listed
    ]
    claims = defaultdict(list)
    for index, match in enumerate(matches):
        if len(match.frames) == 1:
            claims[match.frames[0]].append(index)
    positions: list[int | None] = [None] * len(listed)
    contested: set[int] = set()
    for position, claimants in claims.items():
        # A label loses to one that names the frame's stem or folder more exactly.
        best = max(matches[index].name_fit for index in claimants)
        winners = [index for index in claimants if matches[index].name_fit == best]
        for index in winners:
            positions[index] = position
        if len(winners) > 1 and (
            conflicts := _conflicting_references([listed[index][:4] for index in winners])
        ):
            contested.add(position)
            findings.add(
                Code.CONFLICTING_LABELS, frames[position].file, f"It is labelled by {some_of(conflicts)}"
            )
    missing: set[FrameName] = set()
    for (source, image, number, _, line, fault), match, found in zip(listed, matches, positions, strict=True):
        shown = image if number is None else f"frame {number} of {image}"
        if len(match.frames) > 1:
            contested.update(match.frames)
            both = some_of([frames[position].file for position in match.frames])
            findings.add(Code.AMBIGUOUS_IMAGE, source, f"`{shown}` could mean any of {both}", line)
        elif not image:
            missing.add((f"{source}:{line}", None))
            findings.add(Code.BAD_LABEL, source, fault or "A label names no image", line)
        elif found is None:
            missing.add((stem_of(image.replace("\\", "/")), number))
            findings.add(Code.MISSING_IMAGE, source, f"The session has no image for `{shown}`", line)
    located = references.select(*_REFERENCE, position=pl.Series(positions, dtype=pl.UInt32))
    rows = rows.join(located, on=_REFERENCE, how="left", nulls_equal=True, maintain_order="left")
    return Joined(rows, contested, missing)


def _conflicting_references(references: list[tuple[str, str, int | None, str | None]]) -> list[str]:
    """Describe the references to one frame if they differ in label file, image id or folder."""
    distinct = {
        (source, dirname(image.replace("\\", "/")), image_id): f"{source} (as `{image_id or image}`)"
        for source, image, _, image_id in references
    }
    return list(distinct.values()) if len(distinct) > 1 else []


def name_frames(frames: Sequence[Frame], rows: pl.DataFrame, *, names_frames: bool) -> list[FrameName]:
    """Return a distinct (name, frame number) for each frame."""
    stated = rows.filter(pl.col("position").is_not_null() & (pl.col("frame").is_not_null() | names_frames))
    numbers = dict(stated.select("position", "frame").unique("position", keep="first").iter_rows())
    counted = rows.select("position", "sequence", "sequence_frame").drop_nulls().unique("position")
    given = {position: (sequence, number) for position, sequence, number in counted.iter_rows()}
    names: list[FrameName] = []
    for position, frame in enumerate(frames):
        numbered = frame.recorded or sequence_of(frame.stem)
        if position in numbers and not frame.recorded:
            in_sequence = numbers[position] is not None
        else:
            in_sequence = frame.recorded is not None or is_in_sequence_folder(frame)
        names.append(given.get(position) or (numbered if numbered and in_sequence else (frame.stem, None)))
    for spelling in (_path_without_suffix, to_nfc, str):
        uses = Counter(names)
        if len(uses) == len(names):
            break
        names = [
            (spelling(frame.file), None) if uses[name] > 1 else name
            for frame, name in zip(frames, names, strict=True)
        ]
    return names


def _path_without_suffix(file: str) -> str:
    return to_nfc(without_suffix(file).removesuffix(".camera"))


def assemble(rows: pl.DataFrame, session: SessionView) -> pl.DataFrame:
    """Return the ANNOTATIONS columns and the passed-through columns, with rows in canonical order."""
    is_blank = pl.col("kind").is_null()
    rows = _without_repeats(rows, session.findings)
    rows = rows.with_columns(pl.col("degradation", "image_id").drop_nulls().first().over("position"))
    of_frames = rows.drop_nulls("track_boxes").group_by("position").agg(pl.col("track_boxes").list.explode())
    is_first = pl.col("position").is_first_distinct()
    rows = rows.filter(~is_blank | (is_blank.all().over("position") & is_first))
    if of_frames.height:
        rows = rows.drop("track_boxes").join(of_frames, on="position", how="left", maintain_order="left")
        rows = rows.with_columns(pl.when(is_first).then("track_boxes"))
    rows = rows.with_columns(
        pl.when(~is_blank).then(pl.col(_OBJECT_COLUMNS)),
        pl.col(FLAGS) & ~is_blank,
        frame="number",
        size=pl.concat_arr("image_width", "image_height"),
        session=pl.lit(session.files.source.name),
        label_file="source",
        label_line=pl.when(~is_blank).then("line"),
        corrected=False,
    )
    passed = [pl.col(name).alias(name[1:]) for name in rows.columns if name.startswith(PASSED)]
    return rows.select(*ANNOTATIONS, *passed).cast(ANNOTATIONS).sort(FRAME_KEY, maintain_order=True)


def _without_repeats(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """Drop duplicate rows. Rows with distinct ids are kept, because the source counts them separately."""
    same = ["position", "kind", "label", *BOX, "rle", "corners", *FLAGS]
    is_repeat = pl.col("kind").is_not_null() & ~pl.struct(same).is_first_distinct()
    rows = rows.with_columns(is_repeat=is_repeat)
    if not rows["is_repeat"].any():
        return rows
    is_dropped = pl.col("is_repeat") & ~pl.struct(*same, "object_id").is_first_distinct()
    kept = rows.filter(~is_dropped)
    findings.add_counts(Code.DUPLICATE_ROW, rows.filter(is_dropped), "Repeated labels, dropped")
    findings.add_counts(
        Code.DUPLICATE_ROW, kept.filter("is_repeat"), "Labels that differ only in their id, kept"
    )
    return kept
