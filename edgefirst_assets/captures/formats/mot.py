"""MOTChallenge: a line for each box, with its frame from 1, its track, and left, top, width, height."""

import configparser
import re
from dataclasses import replace
from posixpath import basename, dirname, join

import polars as pl

from edgefirst_assets.captures.filenames import without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.labels import (
    BOX,
    PASSED,
    LabelFormat,
    Labels,
    SessionView,
    label_rows,
    with_all_columns,
)
from edgefirst_assets.captures.formats.names_files import declared_names
from edgefirst_assets.captures.formats.text_lines import numbers_by_line
from edgefirst_assets.captures.formats.values import optional_number
from edgefirst_assets.schema.columns import Kind
from edgefirst_assets.schema.limits import MAX_SEQUENCE_FRAMES
from edgefirst_assets.text.wording import counted

PERSON = "person"  # MOT's class is `pedestrian`, but nearly every model calls it `person`

_LIKE_A_LINE = re.compile(r'(?m)^[ \t]*"?\d+([.,]0*)?"?([\s,;]+"?[-+.,0-9eE]+"?){5}')
# From MOT16 on: a person on a vehicle, a static person, a distractor, a reflection. MOT20 adds one.
_DISTRACTORS, _MOT20_DISTRACTOR = [2, 7, 8, 12], 6
_WITH_CLASSES = (8, 9)  # column counts; MOT15's ten columns end in world coordinates, not a class


def find(session: SessionView) -> list[str]:
    texts = session.files.with_suffix([".txt"])
    named = [file for file in texts if without_suffix(basename(file)).lower() == "gt"]
    if session.settings.format and session.settings.label_files:
        return texts
    # A file beside seqinfo.ini counts as MOT even if it is empty or damaged.
    return [
        file for file in named if _LIKE_A_LINE.search(session.head(file)[:1000]) or _info_file(session, file)
    ]


def read(session: SessionView, files: list[str]) -> Labels:
    names = declared_names(session)
    names = {number + (0 in names): name for number, name in names.items()}
    rows = pl.concat([_sequence_rows(session, file, has_names=bool(names)) for file in files], how="diagonal")
    return Labels(rows, names or {1: PERSON}, may_overhang=True)


def mot_lines(text: str) -> pl.DataFrame:
    """Parse MOT text into `line`, `number`, `object_id`, BOX, `flag`, `class`, `visibility` and `fault`."""
    lines = numbers_by_line(pl.DataFrame({"text": [text]})).filter(pl.col("text") != "")
    fields, count = pl.col("fields"), pl.col("fields").list.len()
    frame, track, *box, seventh, eighth, ninth = (
        fields.list.get(index, null_on_oob=True) for index in range(9)
    )
    is_valid = count.is_between(6, 10) & (fields.list.drop_nulls().list.len() == count)
    is_valid &= frame.is_between(0, MAX_SEQUENCE_FRAMES) & (frame == frame.floor()) & (track == track.floor())
    is_valid = is_valid.fill_null(False)
    cause = pl.format("`{}` is not a frame, a track id and a box", pl.col("text").str.slice(0, 80))
    has_class = count.is_in(_WITH_CLASSES) & (eighth >= 0)
    return lines.select(
        "line",
        *(value.alias(name) for name, value in zip(BOX, box, strict=True)),
        pl.when(has_class).then(eighth).cast(pl.Int64, strict=False).alias("class"),
        number=pl.when(frame.is_between(0, MAX_SEQUENCE_FRAMES)).then(frame).cast(pl.Int64, strict=False),
        object_id=pl.when(track >= 0).then(track).cast(pl.Int64, strict=False).cast(pl.String),
        flag=seventh,
        visibility=pl.when(has_class).then(ninth),
        fault=pl.when(~is_valid).then(cause),
    )


def _sequence_rows(session: SessionView, file: str, *, has_names: bool) -> pl.DataFrame:
    info, lines = _info(session, file), mot_lines(session.files.text(file))
    if (unplaced := lines.filter(pl.col("number").fill_null(0) < 1)).height:
        line, fault = unplaced.select("line", "fault").row(0)
        remedy = "Correct that line." if fault else "Add 1 to each frame number."
        raise UnreadableFileError(
            file, fault or "It has a frame 0, but MOTChallenge counts from 1", remedy, line
        )
    folder = _sequence_folder(file)
    hints = [info.get("imdir", ""), info.get("name", ""), without_suffix(basename(file))]
    sequence = session.frames.sequence_near(
        file, hints, info.get("name") or basename(folder) or session.files.source.name
    )
    sequence = sequence.counted_from_one()
    try:
        width, height, length = (
            optional_number(info.get(key)) for key in ("imwidth", "imheight", "seqlength")
        )
    except ValueError as error:
        raise UnreadableFileError(join(folder, "seqinfo.ini"), f"A number is malformed ({error})") from error
    if not session.frames.all:  # the labels alone describe the sequence
        sequence = replace(sequence, first=1)
    elif length and length != len(sequence.frames):
        cause = f"The sequence has {counted(len(sequence.frames), 'frame')}, but `seqLength` is {length:g}"
        remedy = "Use exactly the frames that were labelled, or correct `seqLength`."
        session.findings.add(Code.DOUBTFUL, join(folder, "seqinfo.ini"), cause, remedy=remedy)

    kind, is_off = pl.col("class").fill_null(1), pl.col("flag").eq_missing(0)
    is_distractor = others = pl.lit(False)
    if not has_names:
        is_mot20 = "MOT20" in info.get("name", "")
        is_distractor = kind.is_in(_DISTRACTORS + [_MOT20_DISTRACTOR] * is_mot20)
        others = (kind != 1) & ~is_distractor & is_off & pl.col("fault").is_null()
        if count := lines.filter(others).height:
            session.findings.add(
                Code.LEFT_OUT, file, f"{count:,} boxes of vehicles and occluders are not scored"
            )
    # Every frame counts as labelled, even one that has no line.
    indices = sequence.frames or range(min(int(length or 0), MAX_SEQUENCE_FRAMES))
    numbers = sorted({index + 1 for index in indices if not length or index < length} | set(lines["number"]))
    places = label_rows(sequence.reference(number - 1) for number in numbers)
    places = places.select(
        "image", "frame", "sequence", "sequence_frame", number=pl.Series(numbers, dtype=pl.Int64)
    )
    obstacle = pl.struct(
        "object_id", label=pl.lit(None, pl.String), box_pixels=pl.concat_arr(BOX), ignore=True, exclude=False
    )
    objects = lines.with_columns(
        pl.col("visibility").alias(f"{PASSED}visibility"),
        pl.when(~others).then(pl.col(BOX)),
        kind=pl.when(~others).then(pl.lit(Kind.OBJECT.value)),
        label_index=pl.when(~is_distractor & ~others).then(kind),
        # Vehicles and occluders are kept, so that a detection on one is not matched to a distractor.
        track_boxes=pl.when(others).then(pl.concat_list(obstacle)),
        exclude=is_distractor,
        ignore=is_off & ~is_distractor,
        difficult=is_off & ~is_distractor,
    )
    rows = places.join(objects, on="number", how="left", maintain_order="left_right")
    rows = rows.drop("number", "flag", "class", "visibility")
    return with_all_columns(
        rows.with_columns(source=pl.lit(file), declared_width=width, declared_height=height)
    )


def _sequence_folder(file: str) -> str:
    """Return the folder of the sequence that a label file belongs to."""
    return dirname(dirname(file)) if basename(dirname(file)).lower() == "gt" else dirname(file)


def _info_file(session: SessionView, file: str) -> str | None:
    path = join(_sequence_folder(file), "seqinfo.ini")
    return path if path in session.files.names else None


def _info(session: SessionView, file: str) -> dict[str, str]:
    """Return the values in the sequence's seqinfo.ini, with keys in lower case."""
    if (path := _info_file(session, file)) is None:
        return {}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string("\n".join(map(str.strip, session.files.text(path).splitlines())))
    except configparser.Error as error:
        raise UnreadableFileError(path, "It is not a valid INI file", "Correct it, or remove it.") from error
    return {key: value.strip("\"'") for section in parser.values() for key, value in section.items()}


FORMAT = LabelFormat(find, read)
