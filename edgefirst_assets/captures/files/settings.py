"""session.toml: the reader's settings, zones and lines, and free-form attributes."""

import contextlib
import difflib
import fnmatch
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from edgefirst_assets.captures.filenames import to_nfc
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.files.zones import GEOMETRY_KEYS, ZoneError, Zones, is_geometry
from edgefirst_assets.config import Config, Count, Finite, Gate, ModelConfig, Rule, as_list
from edgefirst_assets.errors import SessionError
from edgefirst_assets.text.decoding import decode_text

_Texts = Annotated[tuple[str, ...], BeforeValidator(as_list)]
# Config keys that are more likely meant as attributes when their value is a string.
_ORDINARY_WORDS = frozenset(
    {"corrections", "name", "options", "path", "schedule", "set", "size", "source", "store"}
    | {"head", "inputs", "tiles", "tracker", "unit"}
)


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("the value for black must be below that for white")
    return ends


class RawFrames(BaseModel):
    """The layout of a camera's raw dumps, each of which holds one frame."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: tuple[Count, Count]  # width, height
    encoding: str
    step: Count | None = None  # bytes from one row to the next, if the rows are padded


class ReaderSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: str | None = None
    label_files: _Texts = ()
    names_file: str | None = None
    columns: dict[str, str] = {}
    group: str | None = None
    unlabelled_images: Literal["background", "skip"] | None = None
    ignore_index: Annotated[int, Field(ge=0, le=65535, strict=True)] | None = None
    frame_stride: Count = 1
    camera_topic: str | None = None
    pixel_range: Annotated[tuple[Finite, Finite], AfterValidator(_ascending)] | Literal["auto"] | None = None
    raw_frames: RawFrames | None = None
    class_level: Count | None = None
    ignore_files: _Texts = ()
    ignore_fields: _Texts = ()

    def ignores(self, file: str) -> bool:
        return matches(file, self.ignore_files)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == each or fnmatch.fnmatchcase(name, each) for each in patterns)


def read_settings(source: SessionSource, config: Config) -> ReaderSettings:
    """Return the session's reader settings, with defaults from the config."""
    table = {"frame_stride": config.frame_stride, **_read_table(source)}
    for key in sorted(table.keys() - ReaderSettings.model_fields.keys() - set(GEOMETRY_KEYS)):
        if (home := _home_of(key)) and not (key in _ORDINARY_WORDS and isinstance(table[key], str)):
            raise SessionError(
                f"{_place_of(key, source)}: `{key}` has no effect on a session. It belongs {home} of the "
                "config file. If it is meant as an attribute, rename it."
            )
        if meant := _misspelt_setting(key, table[key]):
            raise SessionError(
                f"{_place_of(key, source)}: unknown setting `{key}`. Did you mean `{meant}`? "
                "If it is meant as an attribute, rename it."
            )
    try:
        settings = ReaderSettings.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        raise SessionError(
            f"{_place_of(str(problem['loc'][0]), source)}: `{problem['loc'][0]}`: {problem['msg']}, "
            f"not {problem['input']!r}. Correct it."
        ) from None
    return settings.model_copy(update={"columns": config.columns | settings.columns})


def _place_of(key: str, source: SessionSource) -> object:
    is_own = key in _read_table(replace(source, preset={})) or key not in source.preset
    return source.settings_files[-1] if is_own else f'The config\'s [session."..."] for {source.name}'


def _home_of(key: str) -> str | None:
    homes = {
        "at the top": Config.model_fields,
        "under [models.NAME]": ModelConfig.model_fields,
        "under [gate]": Gate.model_fields,
        "in a rule": Rule.model_fields,
    }
    return next((home for home, keys in homes.items() if key in keys), None)


def _misspelt_setting(key: str, value: object) -> str | None:
    """Return the setting that `key` probably misspells, or None.

    One-word settings are not considered, because a key such as `column` may be an attribute. A list of
    points is no attribute, so it may misspell any key of zones and lines.
    """
    settings, cutoff = [name for name in ReaderSettings.model_fields if "_" in name], 0.9
    if _holds_points(value):
        settings, cutoff = list(GEOMETRY_KEYS), 0.6
    return next(iter(difflib.get_close_matches(key.lower().replace("-", "_"), settings, cutoff=cutoff)), None)


def _holds_points(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_points, value.values()))
    return isinstance(value, list) and any(isinstance(each, list) for each in value)


def read_raw_frames(source: SessionSource) -> RawFrames | None:
    return read_settings(source, Config()).raw_frames


def read_zones(source: SessionSource) -> Zones:
    with naming_the_file(source):
        return Zones.of(_read_table(source))


@contextlib.contextmanager
def naming_the_file(source: SessionSource) -> Iterator[None]:
    """Turn a ZoneError into an error that says where the zone is written."""
    try:
        yield
    except ZoneError as error:
        raise SessionError(f"{_place_of(error.key, source)}: {error}") from None


def read_attributes(source: SessionSource) -> dict[str, str]:
    """Return the keys that are not reader settings, as text. A nested table gives `camera.model`."""
    table = {key: value for key, value in _read_table(source).items() if not is_geometry(key, value)}
    return _flattened({key: table[key] for key in table if key not in ReaderSettings.model_fields})


def _read_table(source: SessionSource) -> dict[str, Any]:
    table = dict(source.preset)
    for path in source.settings_files:
        try:
            table |= tomllib.loads(decode_text(path.read_bytes())) if path.is_file() else {}
        except OSError as error:
            raise SessionError(f"{path}: {error.strerror}. Make it a readable file.") from error
        except UnicodeDecodeError as error:
            raise SessionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except (ValueError, RecursionError) as error:
            raise SessionError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    return table


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    attributes: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            attributes |= _flattened(value, f"{prefix}{key}.")
        else:
            attributes[to_nfc(prefix + key)] = to_nfc(_as_text(value))
    return attributes


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
