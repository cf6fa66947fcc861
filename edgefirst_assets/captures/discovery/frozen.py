"""Frozen sets: sessions pinned by name and content, in a file that is the same on any machine."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from edgefirst_assets.captures.corrections import Corrections
from edgefirst_assets.captures.discovery.datasets import table_summary
from edgefirst_assets.captures.filenames import holds_frames, is_raw_dump, to_nfc
from edgefirst_assets.captures.files.hashes import UNREADABLE, file_hashes
from edgefirst_assets.captures.files.listing import list_session
from edgefirst_assets.captures.files.settings import read_attributes, read_settings, read_zones
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.config import Config
from edgefirst_assets.errors import ConfigError, SessionError
from edgefirst_assets.storage.hashing import hash_bytes, hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.storage.store import FORMAT_VERSION, check_format
from edgefirst_assets.text.decoding import decode_text


class Content(BaseModel):
    """A session's hashes, which do not depend on the package version, file times or the session's path."""

    frames: str
    labels: str
    settings: str
    corrections: str | None = None


class FrozenSet(BaseModel):
    format: int = FORMAT_VERSION
    sessions: dict[str, Content] = Field(min_length=1)

    def to_bytes(self) -> bytes:
        return f"{self.model_dump_json(indent=1, exclude_none=True)}\n".encode()


def set_path(config_path: Path, name: str) -> Path:
    return config_path.parent / "sets" / f"{name}.json"


def read_set(path: Path) -> FrozenSet:
    try:
        fields = json.loads(decode_text(path.read_bytes()))
        check_format(fields["format"], path)
        return FrozenSet.model_validate(fields)
    except OSError as error:
        known = ", ".join(sorted(each.stem for each in path.parent.glob("*.json"))) or "none"
        raise ConfigError(
            f"{path}: {error.strerror}. Make the set with `edgefirst-assets freeze`, or name one of: {known}."
        ) from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise ConfigError(f"{path} is not a valid frozen set. Restore it from version control.") from error


def freeze(sources: Iterable[SessionSource], config: Config, memo: Memo) -> FrozenSet:
    return FrozenSet(sessions={source.name: content_of(source, config, memo) for source in sources})


def departures(
    frozen: FrozenSet, name: str, sources: Mapping[str, SessionSource], config: Config, memo: Memo
) -> list[str]:
    """Return a message for each session of the set that is missing or has changed since it was frozen."""
    sentences = []
    for session, was in frozen.sessions.items():
        try:
            now = content_of(sources[session], config, memo) if session in sources else None
        except SessionError as error:
            sentences.append(f"Session {session} of the set `{name}` cannot be checked. {error}")
            continue
        changed = [part for part in Content.model_fields if now and getattr(now, part) != getattr(was, part)]
        if now is None or changed:
            problem = f"has changed: its {' and '.join(changed)} differ" if changed else "is missing"
            sentences.append(
                f"Session {session} of the set `{name}` {problem}. Restore it, or freeze a new set."
            )
    return sentences


def content_of(source: SessionSource, config: Config, memo: Memo) -> Content:
    listing = list_session(source, config)
    if not listing.ready:
        raise SessionError(f"{source.path} is still arriving: it has no {config.ready_marker} file.")
    settings = read_settings(source, config)
    hashes = {to_nfc(file): content for file, content in file_hashes(source, listing, memo).items()}
    hashes = {file: each for file, each in hashes.items() if settings.raw_frames or not is_raw_dump(file)}
    if unreadable := [file for file, content in hashes.items() if content == UNREADABLE]:
        raise SessionError(f"{source.root / unreadable[0]} cannot be read. Make it a readable file.")
    frames = {file: content for file, content in hashes.items() if holds_frames(file)}
    labels = _rows_hash(source, config, memo) or hash_value(
        {file: hashes[file] for file in hashes.keys() - frames}
    )
    chosen = settings.model_dump(mode="json", exclude_defaults=True)
    chosen |= read_zones(source).shapes()
    return Content(
        frames=hash_value(frames),
        labels=labels,
        settings=hash_value([chosen, read_attributes(source)]),
        corrections=Corrections(config.corrections).hash_of(source.name, memo),
    )


def _rows_hash(source: SessionSource, config: Config, memo: Memo) -> str | None:
    """Hash a sequence's rows in a shared table, or return None if the session shares no table.

    The hash in `table_summary` is unsuitable, because it may change with the polars version.
    """
    if source.share is None:
        return None
    table, sequence = source.share.dataset.table, source.share.sequence
    quick = str(table_summary(source.path, table, config, memo)["rows"].get(sequence))
    if (known := memo.get("frozen-rows", quick)) is None:
        from edgefirst_assets.captures.formats.edgefirst_sequences import load_sequence

        rows, _ = load_sequence(source.root / table, sequence, read_settings(source, config).columns)
        known = hash_bytes(ascii([rows.columns, rows.rows()]).encode())
        memo.put("frozen-rows", quick, known)
    return str(known)
