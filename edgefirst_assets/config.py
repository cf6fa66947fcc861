"""The config file: its keys, their defaults, and errors that say what to change."""

import contextlib
import os
import re
import shlex
import tomllib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from edgefirst_assets.buckets.paths import BucketPath, Place
from edgefirst_assets.buckets.s3 import SCHEME
from edgefirst_assets.classes import apply_aliases, class_key
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.plugins import registered
from edgefirst_assets.skeletons import Skeleton, skeleton_from
from edgefirst_assets.text import decode_text, near_miss, nearest

CONFIG_NAME = "edgefirst-assets.toml"
CONFIG_VARIABLE = "EDGEFIRST_ASSETS_CONFIG"
EXPLORER_VARIABLE = "EDGEFIRST_ASSETS_EXPLORER_URL"
SET_VARIABLE = "EDGEFIRST_ASSETS_SET"
WILDCARD = "*"
_ALSO_OF_A_SESSION = {"name", "set", "columns", "frame_stride", "keypoints"}

Fit = Literal["letterbox", "pad", "resize", "crop"]
Interpolation = Literal["linear", "nearest", "cubic", "area"]
Channels = Literal["rgb", "bgr", "rgba", "bgra", "grey", "yuyv"]
NamedNormalization = Literal["unsigned", "signed", "raw", "imagenet"]
Nms = Literal["per_class", "agnostic", "none"]
TextFormat = Literal["cxcywh_score", "score_xyxy", "xyxy_score", "xywh_score", "score_xywh", "score_cxcywh"]


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder = info.context["folder"] if info.context else Path.cwd()
    return Path(os.path.normpath(folder / path.expanduser()))


def _not_an_address(path: object) -> object:
    if isinstance(path, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path):
        raise ValueError(
            f"{path} is an address, and only paths work, but for {SCHEME} in `sessions` and `predictions`. "
            "Mount or copy it, and give that path"
        )
    return path


def _path_or_bucket(place: object, info: ValidationInfo) -> Place:
    if isinstance(place, str) and place.startswith(SCHEME):
        if not re.fullmatch(r"[\w.-]+(/[^/]+)*/?", place.removeprefix(SCHEME)):
            raise ValueError(f"{place} is no folder in a bucket. Write it like 's3://bucket/captures'")
        return BucketPath(place.removesuffix("/"))
    if isinstance(place, BucketPath):
        return place
    return _CONFIG_PATH.validate_python(place, context=info.context)


def _square(size: object) -> object:
    return (size, size) if isinstance(size, int) else size


def _has_a_unit(size: object) -> object:
    """A bare 200 more likely means gigabytes than bytes, and would drop every cache."""
    if size != 0 and not (
        isinstance(size, str) and re.fullmatch(r"(?i)\d+(\.\d+)? ?([kmgtp]i?)?b", size.strip())
    ):
        raise ValueError(f'{size!r} is no size. Write it like "200GB" or "1.5TiB"')
    return size


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _program_beside_config(command: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    return (str(_beside_config(Path(command[0]), info)), *command[1:]) if "/" in command[0] else command


def _cron(expression: str) -> str:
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


def _origin(url: str) -> str:
    if not re.fullmatch(r"https?://[A-Za-z0-9.-]+(:\d{1,5})?/?", url):
        raise ValueError(
            f"{url!r} is not the address of a host. Write it like 'https://explorer.example.com'"
        )
    return url.removesuffix("/")


def name_of_a_set(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ValueError(
            f"the set's name `{name}` becomes a file's. Use letters, digits, `.`, `-` and `_` only"
        )
    return name


def _part_of_asset_names(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]+", name):
        raise ValueError(f"the name `{name}` becomes part of asset names. Use letters, digits and `_` only")
    return name


DecoderName = Annotated[str, AfterValidator(_installed_decoder)]
SetName = Annotated[str, AfterValidator(name_of_a_set)]
ConfigPath = Annotated[Path, BeforeValidator(_not_an_address), AfterValidator(_beside_config)]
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


def _thresholds(setting: object, info: ValidationInfo) -> object:
    """Imported scores may be on any scale."""
    score: Any = Finite if info.data.get("predictions") else Fraction
    if not isinstance(setting, dict):
        return TypeAdapter(score | None).validate_python(setting)
    if len(set(map(class_key, setting))) < len(setting):
        raise ValueError("it names one class twice. Keep one")
    return TypeAdapter(dict[str, score]).validate_python(setting)


def _one_or_several(names: object) -> object:
    return names[0] if isinstance(names, list | tuple) and len(names) == 1 else names


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                if key in Config.model_fields and key != "name":
                    raise ValueError(f"`{key}` belongs above the first [table] of the file. Move it up")
                guess = nearest(key, cls.model_fields)
                remedy = f"Did you mean `{guess}`?" if guess else f"Use: {', '.join(cls.model_fields)}."
                raise ValueError(f"unknown key `{key}`. {remedy}")
        return table


class MeanStd(_Table):
    """(pixel / 255 - mean) / std, with one entry for each channel of the tensor."""

    mean: tuple[Finite, ...] = Field(min_length=1)
    std: tuple[Annotated[Finite, Field(gt=0)], ...] = Field(min_length=1)


Normalization = NamedNormalization | MeanStd


class GeometryConfig(_Table):
    """The settings of a recipe. None leaves the choice to the model's metadata, then to the default."""

    size: Size | None = None  # width, height
    fit: Fit | None = None
    window: tuple[Offset, Offset, Count, Count] | None = None  # x, y, width, height
    crop_fraction: Annotated[Fraction, Field(gt=0)] | None = None
    interpolation: Interpolation | None = None
    fill: Annotated[Offset, Field(le=255)] | None = None
    reduced_decode: bool | None = None


class ModelConfig(GeometryConfig):
    path: ConfigPath | None = None
    predictions: ConfigPlace | None = None
    text_format: TextFormat | None = None  # the columns after the class in imported YOLO text
    first_frame: Offset | None = None  # imported results' number for a sequence's first frame
    first_class: Offset | None = None  # and for the first class
    labels: Names | None = None
    label_offset: Annotated[int, Field(strict=True)] | None = None
    decoder: DecoderName | None = None
    keypoint_shape: tuple[Count, Literal[2, 3]] | None = None  # how many, and the values of each
    channels: Channels | None = None
    normalize: Normalization | None = None
    nms: Nms | None = None
    nms_iou: Fraction | None = None
    score_floor: Fraction | None = None
    max_detections: Count | None = None
    multi_label: bool | None = None
    threshold: Annotated[float | dict[str, float] | None, BeforeValidator(_thresholds)] = None
    sparse: bool | None = None  # imported results may leave long stretches of frames without any
    timeout_seconds: Annotated[Finite, Field(gt=0, le=86400)] | None = None
    providers: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] | None = None
    delegate: str | None = None
    runner: Command | None = None
    threads: Count | None = None  # on the board

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.predictions is None):
            raise ValueError("set either `path` (a model file) or `predictions` (a folder of results)")
        if self.path and (self.first_frame, self.first_class) != (None, None):
            raise ValueError("`first_frame` and `first_class` are for imported `predictions`. Remove them")
        if self.runner and self.predictions:
            raise ValueError(
                "`runner` runs a model's file. Set `path` in place of `predictions`, or remove it"
            )
        if self.threads and not self.runner:
            raise ValueError("`threads` is for a `runner`, since here each core takes a frame. Remove it")
        return self


class KeypointsConfig(_Table):
    names: tuple[str, ...] = ()  # in the models' order
    sigmas: tuple[Finite, ...] = ()
    skeleton: tuple[tuple[str | Offset, str | Offset], ...] = ()

    def as_skeleton(self) -> Skeleton:
        return skeleton_from(self.names, self.sigmas, self.skeleton)

    @model_validator(mode="after")
    def _is_a_skeleton(self) -> Self:
        if len(set(map(class_key, self.as_skeleton().names))) < len(self.names):
            raise ValueError("`names` has one keypoint twice. Give each a name of its own")
        return self


SliceValues = Annotated[tuple[str | bool | int | float, ...], BeforeValidator(as_list), Field(min_length=1)]


class Rule(_Table):
    metric: str
    min: Finite | None = None
    max: Finite | None = None
    max_drop: Annotated[Finite, Field(ge=0)] | None = None
    where: dict[str, SliceValues] = {}
    with_interval: bool = False
    min_objects: Count | None = None  # with a wildcard: values that have fewer are listed and not judged

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.min is None and self.max is None and self.max_drop is None:
            raise ValueError("a rule needs `min`, `max` or `max_drop`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no model could pass. Swap them")
        if any(WILDCARD in values and len(values) > 1 for values in self.where.values()):
            raise ValueError(f'"{WILDCARD}" in `where` stands for every value. Remove the others beside it')
        if self.min_objects and (WILDCARD,) not in self.where.values():
            raise ValueError(
                f'`min_objects` chooses among the values of a "{WILDCARD}" in `where`. Remove it'
            )
        return self


class Gate(_Table):
    candidate: Annotated[str | tuple[str, ...], BeforeValidator(_one_or_several)]
    baseline: str | None = None
    independent_frames: bool = False
    sequential: bool = False
    require_labels: bool = False
    rules: tuple[Rule, ...] = Field(min_length=1)

    @property
    def candidates(self) -> tuple[str, ...]:
        return (self.candidate,) if isinstance(self.candidate, str) else self.candidate

    @model_validator(mode="after")
    def _can_compare(self) -> Self:
        if len(set(self.candidates)) < max(1, len(self.candidates)):
            raise ValueError("`candidate` is empty, or names a model twice. Name each candidate once")
        if self.baseline is None and any(rule.max_drop is not None for rule in self.rules):
            raise ValueError("`max_drop` compares two models. Set `baseline`")
        if self.baseline in self.candidates:
            raise ValueError("`candidate` and `baseline` are the same model. Name two, or drop `baseline`")
        return self


class Config(_Table):
    name: Annotated[str, AfterValidator(_part_of_asset_names)] | None = None
    sessions: ConfigPlace = Path("sessions")
    store: ConfigPath = Path("store")
    set: SetName | None = None
    classes: Names | None = None
    groups: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] | None = None
    aliases: dict[str, str] = {}
    keypoints: dict[str, KeypointsConfig] = {}  # by class
    columns: dict[str, str] = {}  # a foreign table's column to ours; "" drops it
    frame_stride: Count = 1
    max_excluded: Fraction = 0.01
    settle_seconds: Annotated[Finite, Field(ge=0)] = 60
    ready_marker: Annotated[str, Field(min_length=1)] | None = None
    schedule: Annotated[str, AfterValidator(_cron)] = "0 2 * * *"
    workers: Count | None = None
    explorer_url: Annotated[str, AfterValidator(_origin)] = "http://127.0.0.1:3001"
    cache_limit: Annotated[ByteSize, BeforeValidator(_has_a_unit)] | None = None
    caches: tuple[GeometryConfig, ...] = ()
    session: dict[str, dict[str, Any]] = {}  # by a pattern of names: what session.toml takes
    models: dict[str, ModelConfig] = {}
    gate: Gate | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.models:
            _part_of_asset_names(name)
        for pattern, table in self.session.items():
            if misplaced := table.keys() & Config.model_fields.keys() - _ALSO_OF_A_SESSION:
                raise ValueError(
                    f'`{min(misplaced)}` is under [session."{pattern}"], and belongs above the first [table] '
                    "of the file. Move it up"
                )
        gate = self.gate
        for role, names in (("candidate", gate.candidates), ("baseline", [gate.baseline])) if gate else ():
            if unknown := [each for each in names if each is not None and each not in self.models]:
                known = ", ".join(self.models) or "none yet"
                raise ValueError(
                    f"`gate.{role}` is `{unknown[0]}`, which is not under [models]. Models: {known}"
                )
        sessions = self.sessions
        if isinstance(sessions, Path) and (
            self.store.is_relative_to(sessions) or sessions.is_relative_to(self.store)
        ):
            raise ValueError("`store` and `sessions` overlap, and sessions are only read. Move one of them")
        return self

    @property
    def skeletons(self) -> dict[str, Skeleton]:
        return {
            apply_aliases(name, self.aliases): each.as_skeleton() for name, each in self.keypoints.items()
        }

    @property
    def has_sessions_in_a_bucket(self) -> bool:
        return isinstance(self.sessions, BucketPath)

    @property
    def reads_a_bucket(self) -> bool:
        places = self.sessions, *(model.predictions for model in self.models.values())
        return any(isinstance(place, BucketPath) for place in places)

    def scores_group(self, group: str | None) -> bool:
        if self.groups is None:
            return not is_training(group)
        return group is not None and class_key(group) in map(class_key, self.groups)


def is_training(group: str | None) -> bool:
    return bool(re.fullmatch(r"train(ing|val)?[0-9]*", class_key(group or "")))


def find_config() -> Path:
    """Where the config file is, or would be. Only a file named by the environment has to exist."""
    named = os.environ.get(CONFIG_VARIABLE)
    if named and not Path(named).is_file():
        raise ConfigError(f"{CONFIG_VARIABLE} names {named}, which is not a file. Correct or unset it.")
    return Path(named or CONFIG_NAME).absolute()


def config_at(place: Path | None) -> Path:
    """The config of a command. One that is named has to exist, or a slip would read as "no gate"."""
    path = find_config() if place is None else config_in(place)
    if place is not None and not path.is_file():
        raise ConfigError(f"{path} does not exist. Name a project's config file, or its folder.")
    return path


def config_in(place: Path | str) -> Path:
    """A config file, given itself or its folder."""
    path = Path(place).expanduser().absolute()
    if not path.exists():
        raise ConfigError(f"{path} does not exist. Name a project's config file, or its folder.")
    return path / CONFIG_NAME if path.is_dir() else path


def load_config(path: Path) -> Config:
    """Read a config file. Without one, the defaults hold beside where it would be."""
    if meant := misnamed_config(path):
        raise ConfigError(
            f"{meant} is not read, because the config must be named {path.name}. "
            f"Rename it, or name it in {CONFIG_VARIABLE}."
        )
    try:
        table = tomllib.loads(decode_text(path.read_bytes())) if path.exists() else {}
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Make it a readable file.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    overrides = {"set": os.environ.get(SET_VARIABLE), "explorer_url": os.environ.get(EXPLORER_VARIABLE)}
    table |= {key: value for key, value in overrides.items() if value}
    return config_from(table, path.absolute().parent, str(path))


def config_from(table: dict[str, Any], folder: Path, origin: str) -> Config:
    """Paths are relative to `folder`, and errors name `origin`."""
    try:
        return Config.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        raise ConfigError(_explain(origin, table, error)) from None


def misnamed_config(path: Path) -> Path | None:
    """Where the config is absent, a file beside it that was evidently meant to be it."""
    if path.exists():
        return None
    if path.is_symlink():
        raise ConfigError(f"{path} is a link to nowhere. Restore what it points to, or remove it.")
    for other in sorted(path.parent.glob("*")):
        name = re.sub(r"[\W_]", "", other.name.casefold())
        is_toml = "toml" in name or "tmol" in name
        is_named_so = re.fullmatch(r"edgefirstassets?(ya?ml|json|ini|cfg|conf|config|txt|to?ml?)?", name)
        if (is_named_so or is_toml) and other.is_file():
            if is_named_so or near_miss(name.removesuffix("toml"), ["edgefirstassets"]):
                return other
            if re.search(r"^\s*\[gate\]", _rough_text(other), re.MULTILINE):
                return other
    return None


def store_of(path: Path) -> Path:
    """The store that a config names, even if the file has a mistake or a wrong name."""
    with contextlib.suppress(ConfigError):
        return load_config(path).store
    with contextlib.suppress(ConfigError):
        path = misnamed_config(path) or path
    for line in _rough_text(path).splitlines():
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            for key, value in tomllib.loads(line).items():
                if near_miss(key, ["store"]):
                    return Path(os.path.normpath(path.parent / Path(value).expanduser()))
    return path.parent / Config.model_fields["store"].get_default()  # type: ignore[no-any-return]


def _rough_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), errors="replace")
    except OSError:
        return ""


def _explain(path: str, table: dict[str, Any], error: ValidationError) -> str:
    problems: dict[str, str] = {}
    for problem in error.errors():
        key = _key_of(table, problem["loc"], missing=problem["type"] == "missing")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this is missing. Add it"
        elif problem["type"] != "value_error":
            message += f", not {problem['input']!r}"
        problems.setdefault(key, message)
    # A union reports once for each alternative, and a list once more for its bad items: keep the deepest.
    for key in list(problems):
        if any(other.startswith((f"{key}.", f"{key}[")) for other in problems):
            del problems[key]
    return "\n".join(f"{path}: {f'`{key}`: ' if key else ''}{text}" for key, text in problems.items())


def _key_of(table: Any, location: tuple[int | str, ...], *, missing: bool) -> str:
    """The dotted key as the user wrote it, without the names that pydantic gives to a union's members."""
    key = ""
    for part in location:
        if isinstance(table, dict) and part in table:
            key, table = f"{key}.{part}", table[part]
        elif isinstance(table, list) and isinstance(part, int) and part < len(table):
            key, table = f"{key}[{part}]", table[part]
        elif missing and part == location[-1] and isinstance(part, str):
            key = f"{key}.{part}"
    return key.lstrip(".")
