"""The kinds of value that the config holds, and their checks."""

import os
import re
import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.buckets.s3 import SCHEME
from edgefirst_assets.plugins import registered
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import nearest

Fit = Literal["letterbox", "pad", "resize", "crop"]
Interpolation = Literal["linear", "nearest", "cubic", "area", "linear_antialias", "cubic_antialias"]
Channels = Literal["rgb", "bgr", "rgba", "bgra", "grey", "yuyv"]
NamedNormalization = Literal["unsigned", "signed", "raw", "imagenet"]
Merge = Literal["nms", "ios"]
Nms = Literal["per_class", "agnostic", "none"]
Scope = Literal["field", "recorded"]
TextFormat = Literal["cxcywh_score", "score_xyxy", "xyxy_score", "xywh_score", "score_xywh", "score_cxcywh"]


class Table(BaseModel):
    """A table of the config, which refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any, info: ValidationInfo) -> Any:
        known = [each.alias or name for name, each in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                if key in (info.context or {}).get("top_level_keys", ()) and key != "name":
                    raise ValueError(f"`{key}` belongs above the first [table] of the file. Move it up")
                guess = nearest(key, known)
                remedy = f"Did you mean `{guess}`?" if guess else f"Use: {', '.join(known)}."
                raise ValueError(f"unknown key `{key}`. {remedy}")
        return table


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder = info.context["folder"] if info.context else Path.cwd()
    try:
        return Path(os.path.normpath(folder / path.expanduser()))
    except RuntimeError:
        raise ValueError(f"{path} starts with the home folder of no known user. Give the full path") from None


def _not_a_url(path: object) -> object:
    if isinstance(path, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path):
        raise ValueError(
            f"{path} is a URL. Only paths are supported, except {SCHEME} in `sessions` and `predictions`. "
            "Mount or copy it, and give that path"
        )
    return path


def _path_or_bucket(place: object, info: ValidationInfo) -> Place:
    if isinstance(place, str) and place.startswith(SCHEME):
        if not re.fullmatch(r"[\w.-]+(/[^/]+)*/?", place.removeprefix(SCHEME)):
            raise ValueError(f"{place} is not a folder in a bucket. Write it like 's3://bucket/captures'")
        return BucketPath(place.removesuffix("/"))
    if isinstance(place, BucketPath):
        return place
    return _CONFIG_PATH.validate_python(place, context=info.context)


def _square(size: object) -> object:
    return (size, size) if isinstance(size, int) else size


def has_a_unit(size: object) -> object:
    """Require a unit. A bare 200 probably means gigabytes, and as bytes it would drop every cache."""
    if size != 0 and not (
        isinstance(size, str) and re.fullmatch(r"(?i)\d+(\.\d+)? ?([kmgtp]i?)?b", size.strip())
    ):
        raise ValueError(f'{size!r} is not a size. Write it like "200GB" or "1.5TiB"')
    return size


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _program_beside_config(command: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    return (str(_beside_config(Path(command[0]), info)), *command[1:]) if "/" in command[0] else command


def checked_cron(expression: str) -> str:
    try:
        if len(expression.split()) != 5:
            raise CronSimError("it needs five fields")
        CronSim(expression, datetime.now())
    except CronSimError as error:
        raise ValueError(
            f"{expression!r} is not a cron expression ({error}). Nightly is '0 2 * * *'"
        ) from None
    return expression


def _installed_decoder(name: str) -> str:
    if name not in (known := registered("decoders")):
        raise ValueError(
            f"there is no decoder {name!r}. Install its plugin, or use one of: {', '.join(known)}"
        )
    return name


def checked_origin(url: str) -> str:
    found = re.fullmatch(r"https?://[A-Za-z0-9.-]+(?::([0-9]{1,5}))?/?", url)
    if not found or int(found[1] or 0) > 65535:
        raise ValueError(
            f"{url!r} is not the address of a host. Write it like 'https://explorer.example.com'"
        )
    return url.removesuffix("/")


def name_of_a_set(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ValueError(
            f"the set's name `{name}` becomes a file name. Use letters, digits, `.`, `-` and `_` only"
        )
    return name


def part_of_asset_names(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]+", name):
        raise ValueError(f"the name `{name}` becomes part of asset names. Use letters, digits and `_` only")
    return name


DecoderName = Annotated[str, AfterValidator(_installed_decoder)]
SetName = Annotated[str, AfterValidator(name_of_a_set)]
ConfigPath = Annotated[Path, BeforeValidator(_not_a_url), AfterValidator(_beside_config)]
_CONFIG_PATH: TypeAdapter[Path] = TypeAdapter(ConfigPath)
ConfigPlace = Annotated[
    Place,
    PlainValidator(_path_or_bucket),
    PlainSerializer(lambda place: place if isinstance(place, Path) else str(place)),
]
Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]
Side = Annotated[int, Field(gt=0, le=16384, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]
Offset = Annotated[int, Field(ge=0, strict=True)]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Command = Annotated[
    tuple[Word, ...], Field(min_length=1), BeforeValidator(_as_words), AfterValidator(_program_beside_config)
]
Finite = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_square)]
Names = ConfigPath | tuple[str, ...]


def checked_thresholds(setting: object, info: ValidationInfo) -> object:
    """Validate one threshold, or one per class. They lie in [0, 1], unless the scores may be imported."""
    score: Any = Finite if info.data.get("predictions") or info.data.get("from_") else Fraction
    if not isinstance(setting, dict):
        return TypeAdapter(score | None).validate_python(setting)
    if len(set(map(class_key, setting))) < len(setting):
        raise ValueError("it names one class twice. Keep one")
    return TypeAdapter(dict[str, score]).validate_python(setting)


def one_or_several(names: object) -> object:
    return names[0] if isinstance(names, list | tuple) and len(names) == 1 else names
