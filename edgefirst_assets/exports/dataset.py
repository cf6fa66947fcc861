"""Sessions of any source format as one EdgeFirst dataset, with a sequence for each session."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.filenames import SETTINGS_NAME
from edgefirst_assets.captures.files.settings import read_attributes
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.exports.dataset_classes import DatasetClasses, Summary
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.schema.columns import FRAME_KEY, Kind, frame_position, frames_of
from edgefirst_assets.storage.hashing import hash_bytes, hash_file, hash_value
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import read_table, verified_stamp, with_categories, write_table

_FILES = "exported files"  # in the table's stamp: a hash of every other file's place and content
_VALIDATORS_TABLE = "dataset.arrow"  # the client wants the table named after its folder instead
_ABOUT_THE_SOURCE = (
    *("session", "file", "content", "orientation", "pixel_range"),
    *("labelled", "label_file", "label_line", "corrected"),
)


def export_dataset(out: Path, sessions: Sequence[tuple[SessionSource, Path]]) -> int:
    """Write `out/<name>.arrow` beside `out/<name>/<session>/`, and return how many frames that holds.

    `sessions` pairs each source with its stored annotation table.
    """
    out = out.resolve()
    check_replaceable(out)
    if not sessions:
        raise ConfigError("There is no session to export. Check `sessions` in the config file.")
    summaries = {source.name: _summary_of(table) for source, table in sessions}
    if out.name in summaries:
        # When the dataset is read back, the folder of all frames would be mistaken for that session's.
        raise ConfigError(f"{out} has the name of a session in it. Choose another, like {out.name}_dataset.")
    classes = DatasetClasses(summaries)
    with staging(out) as folder:
        new, files, parts, count = folder / "new", {}, [], 0
        for source, table in sorted(sessions, key=lambda session: session[0].name):
            rows, summary = read_table(table), summaries[source.name]
            # The format takes the other frames of a labelled sequence for background.
            rows = _as_sequence(rows.filter(pl.col("labelled") | ~pl.col("labelled").any()), source.name)
            frames = frames_of(rows)
            count += frames.height
            (new / out.name / source.name).mkdir(parents=True)
            for name, content in _session_files(source, frames):
                place = f"{out.name}/{source.name}/{name}"
                (new / place).write_bytes(content)
                files[place] = hash_bytes(content)
            # A row without a label would declare its frame to be background.
            rows = classes.applied_to(rows.filter("labelled"), summary)
            parts.append(rows.drop(_ABOUT_THE_SOURCE))
        if (table_name := f"{out.name}.arrow") != _VALIDATORS_TABLE:
            # Read as a single session, the folder would have two tables. Discovery takes the first.
            settings = _as_toml({"label_files": min(table_name, _VALIDATORS_TABLE)})
            (new / SETTINGS_NAME).write_bytes(settings)
            files[SETTINGS_NAME] = hash_bytes(settings)
        merged = _merged(parts)
        metadata = classes.metadata(has_class_maps=(merged["kind"] == Kind.SEMANTIC).any())
        stamp = Stamp({_FILES: hash_value(files)})
        write_table(new / table_name, [with_categories(merged)], stamp, metadata)
        _link_for_the_validator(new / table_name)
        check_replaceable(out)
        if out.exists():
            out.replace(folder / "old")
        new.replace(out)
    return count


def check_replaceable(out: Path) -> None:
    """Raise unless `out` can be safely replaced.

    This is called again just before the export is moved into place, since `out` may have changed.
    """
    if out.exists() and not is_an_export(out):
        raise ConfigError(f"{out} is not an unmodified earlier export. Remove it, or name a new folder.")
    if Path.cwd().is_relative_to(out):
        raise ConfigError(f"{out} is the working directory, or holds it. Name a new folder.")


def _link_for_the_validator(table: Path) -> None:
    link = table.with_name(_VALIDATORS_TABLE)
    if not link.exists():
        try:
            link.symlink_to(table.name)
        except OSError:  # a memory card's file system has no links
            shutil.copyfile(table, link)


def is_an_export(out: Path) -> bool:
    """Return whether `out` is an earlier export that nobody has changed or added to."""
    table = out / f"{out.name}.arrow"
    stamp = verified_stamp(table) if table.is_file() else None
    if stamp is None:
        return out.is_dir() and not any(out.iterdir())
    others = (path for path in out.rglob("*") if path != table and not path.is_dir())
    files = {path.relative_to(out).as_posix(): hash_file(path) for path in others if path.name != ".DS_Store"}
    is_same_table = files.pop(_VALIDATORS_TABLE, None) in (None, hash_file(table))
    return is_same_table and stamp.inputs == {_FILES: hash_value(files)}


def _summary_of(table: Path) -> Summary:
    stamp = verified_stamp(table)
    if stamp is None:
        raise StoreError(f"{table} is damaged. Build it again with `edgefirst-assets run`.")
    return stamp.summary


def _as_sequence(rows: pl.DataFrame, session: str) -> pl.DataFrame:
    """Make the rows one sequence. Frames keep their numbers if they are one already, or are renumbered."""
    is_sequence = rows["name"].n_unique() == 1 and not rows["frame"].has_nulls()
    former_name = pl.concat_str(FRAME_KEY, separator="_", ignore_nulls=True)
    # An id that two sequences use gets a prefix, or their objects would become one track.
    is_shared = pl.col("object_id").is_not_null() & (pl.col("name").n_unique().over("object_id") > 1)
    return rows.with_columns(
        object_id=pl.when(is_shared).then(pl.format("{}/{}", "name", "object_id")).otherwise("object_id"),
        name=pl.lit(session),
        frame=pl.col("frame") if is_sequence else frame_position().cast(pl.UInt32) + 1,
        image_id=pl.coalesce("image_id", former_name),
    )


def _session_files(source: SessionSource, frames: pl.DataFrame) -> Iterator[tuple[str, bytes]]:
    images = parallel_map(lambda frame: frame.encoded(), load_frames(source, frame_refs(frames)))
    for number, (content, suffix) in zip(frames["frame"], images, strict=True):
        yield f"{source.name}_{number}.camera{suffix}", content
    if attributes := read_attributes(source):
        yield SETTINGS_NAME, _as_toml(attributes)


def _as_toml(texts: Mapping[str, str]) -> bytes:
    """Write string pairs as TOML. A JSON string is also a valid TOML string."""
    pairs = ([json.dumps(text, ensure_ascii=False) for text in pair] for pair in texts.items())
    return "".join(f"{key} = {value}\n" for key, value in pairs).encode()


def _merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    try:
        return pl.concat(parts, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise ConfigError(
            f"The sessions' columns do not fit into one table ({reason}). "
            "Export them separately with --session."
        ) from error
