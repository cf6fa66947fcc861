"""The `corrections` folder: labels that lie over the sessions' own, and the record of picks and dismissals.

The files are JSON with one label to a line, so that they diff and merge well. Planning reads them, so this
module imports no array library.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edgefirst_assets.config import Finite
from edgefirst_assets.errors import SessionError
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets.storage.store import FORMAT_VERSION, check_format, publish_bytes
from edgefirst_assets.text.decoding import decode_text

Box = tuple[Finite, Finite, Finite, Finite]  # left, top, width and height in source pixels
Purpose = Literal["train", "test"]

BATCH_NAME = "frames.json"  # in the folder that goes to the labelling tool


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())


class Label(_Entry):
    """An object if it has a `box`, a class map's region if it has only `rle`, or else a frame's class."""

    label: str | None = None
    box: Box | None = None
    id: str | None = None
    flags: tuple[Literal["ignore", "iscrowd", "exclude", "difficult"], ...] = ()
    polygon: tuple[tuple[Finite, ...], ...] | None = None
    rle: str | None = None
    corners: Annotated[tuple[Finite, ...], Field(min_length=8, max_length=8)] | None = None
    keypoints: tuple[Finite, ...] | None = None
    keypoint_names: tuple[str | None, ...] | None = None
    model_labelled: bool = False  # a model's pre-label or suggestion that nobody has changed

    @property
    def kind(self) -> str:
        return "object" if self.box else "semantic" if self.rle else "class"

    @property
    def brief(self) -> "Label":
        return Label(label=self.label, box=self.box)


class FrameEntry(_Entry):
    file: str  # relative to the session
    content: str  # the hash of the frame's source bytes
    size: tuple[int, int]


class Correction(FrameEntry):
    """One frame's change. `keep` and `remove` together are the session's own labels when it was made."""

    purpose: Purpose | None = None  # of a frame that had no labels
    origins: tuple[str, ...] = ()
    batch: str | None = None  # the id of the batch whose import made the last change
    prelabelled_by: str | None = None  # the model whose pre-labels the labelling began with
    keep: tuple[Label, ...] = ()  # only their classes and boxes
    remove: tuple[Label, ...] = ()
    add: tuple[Label, ...] = ()


class _File(_Entry):
    format: int = FORMAT_VERSION

    def to_bytes(self) -> bytes:
        fields = {"format": self.format} | self.model_dump(mode="json", exclude_defaults=True)
        return f"{_as_lines(fields, '')}\n".encode()


class SessionCorrections(_File):
    classes: tuple[str, ...] = ()  # those that the labelling tool offered
    frames: tuple[Correction, ...] = ()


class SentFrame(FrameEntry):
    session: str
    image: str  # the name of its file in the batch's `images`
    image_hash: str
    purpose: Purpose | None = None  # None if it has labels already
    thumbnail: str | None = None  # 16 x 16 grey levels in base64, to recognise copies
    labels: tuple[Label, ...] = ()  # those that it had
    prelabels: tuple[Label, ...] = ()


class Batch(_File):
    """Frames that went to a labelling tool together."""

    name: str
    model: str | None = None  # the model that made the pre-labels
    frames: tuple[SentFrame, ...]

    @property
    def id(self) -> str:
        return hash_value([self.name, [(each.session, each.content) for each in self.frames]])[:8]


class Dismissal(_Entry):
    id: str
    session: str
    name: str
    frame: int | None = None
    kind: str
    label: str | None = None
    box: Box | None = None


class Dismissals(_File):
    suspects: tuple[Dismissal, ...] = ()


F = TypeVar("F", bound=_File)


@dataclass(frozen=True)
class Corrections:
    folder: Path

    def path_of(self, session: str) -> Path:
        return self.folder / "labels" / f"{session}.json"

    def of(self, session: str) -> SessionCorrections:
        path = self.path_of(session)
        found = read_file(path, SessionCorrections) if path.exists() else SessionCorrections()
        if len(files := [each.file for each in found.frames]) > len(set(files)):
            twice = next(file for file in files if files.count(file) > 1)
            raise SessionError(f"{path} has two entries for {twice}. Keep one.")
        return found

    def hash_of(self, session: str, memo: Memo) -> str | None:
        """Hash a session's corrections, whatever their layout and line endings. Return None without any."""

        def compute(_: Path) -> str | None:
            found = self.of(session)
            return hash_value(found.model_dump(mode="json", exclude_defaults=True)) if found.frames else None

        path = self.path_of(session)
        return memo.of_file("corrections", path, compute) if path.exists() else None

    def write(self, session: str, corrections: SessionCorrections) -> None:
        publish_bytes(self.path_of(session), corrections.to_bytes())

    def sessions(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "labels").glob("[!.]*.json"))

    def picked_frames(self) -> Iterator[SentFrame]:
        """Yield every frame that was ever picked, whether or not its labels have come back."""
        for path in sorted((self.folder / "picks").glob("[!.]*.json")):
            yield from read_file(path, Batch).frames

    def add_picks(self, batch: Batch) -> Path:
        frames = tuple(each.model_copy(update={"labels": (), "prelabels": ()}) for each in batch.frames)
        path = self.folder / "picks" / f"{batch.name.lstrip('.')[:50]}-{batch.id}.json"
        publish_bytes(path, batch.model_copy(update={"frames": frames}).to_bytes())
        return path

    def dismissals(self) -> tuple[Dismissal, ...]:
        path = self.folder / "dismissed.json"
        return read_file(path, Dismissals).suspects if path.exists() else ()

    def dismiss(self, more: list[Dismissal]) -> None:
        by_id = {each.id: each for each in (*self.dismissals(), *more)}
        ordered = sorted(by_id.values(), key=lambda each: (each.session, each.name, each.frame or 0, each.id))
        publish_bytes(self.folder / "dismissed.json", Dismissals(suspects=tuple(ordered)).to_bytes())


def read_file(path: Path, kind: type[F]) -> F:
    remedy = "Correct it, or restore it from version control."
    try:
        fields = json.loads(decode_text(path.read_bytes()))
        if isinstance(fields, dict) and isinstance(fields.get("format"), int):
            check_format(fields["format"], path)
        return kind.model_validate(fields)
    except OSError as error:
        raise SessionError(f"{path}: {error.strerror}. Make it a readable file.") from error
    except UnicodeDecodeError as error:
        raise SessionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise SessionError(
            f"{path}: `{'.'.join(map(str, problem['loc']))}`: {problem['msg']}. {remedy}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise SessionError(f"{path} is not valid JSON: {error}. {remedy}") from error


def _as_lines(value: Any, indent: str) -> str:
    """Write JSON in which each item of a list of objects starts a line, as does each such list."""

    def is_table(each: Any) -> bool:
        return isinstance(each, list) and bool(each) and isinstance(each[0], dict)

    inner = indent + " "
    if is_table(value):
        return "[\n" + ",\n".join(inner + _as_lines(each, inner) for each in value) + f"\n{indent}]"
    if isinstance(value, dict) and any(map(is_table, value.values())):
        fields = (f"{inner}{json.dumps(key)}: {_as_lines(each, inner)}" for key, each in value.items())
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    return json.dumps(value, ensure_ascii=False)
