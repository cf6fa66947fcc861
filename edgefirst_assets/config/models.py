"""A model's table in the config."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StrictBool, model_validator

from edgefirst_assets.config.values import (
    Channels,
    Command,
    ConfigPath,
    ConfigPlace,
    Count,
    DecoderName,
    Finite,
    Fit,
    Fraction,
    Interpolation,
    Merge,
    NamedNormalization,
    Names,
    Nms,
    Offset,
    Size,
    Table,
    TextFormat,
    as_list,
    checked_thresholds,
)


class MeanStd(Table):
    """Normalisation as (pixel / 255 - mean) / std, with one entry for each channel of the tensor."""

    mean: tuple[Finite, ...] = Field(min_length=1)
    std: tuple[Annotated[Finite, Field(gt=0)], ...] = Field(min_length=1)


Normalization = NamedNormalization | MeanStd
BoxEncoding = Literal["xyxy", "cxcywh", "xywh", "yxyx"]


class GeometryConfig(Table):
    """The settings of a recipe. None leaves the choice to the model's metadata, then to the default."""

    size: Size | None = None  # width, height
    fit: Fit | None = None
    window: tuple[Offset, Offset, Count, Count] | None = None  # x, y, width, height
    crop_fraction: Annotated[Fraction, Field(gt=0)] | None = None
    interpolation: Interpolation | None = None
    fill: Annotated[Offset, Field(le=255)] | None = None
    reduced_decode: bool | None = None


class TilesConfig(Table):
    """How a frame is cut into tiles. None leaves the choice to the model's metadata, then to the default."""

    size: Size | None = None  # in source pixels
    overlap: Annotated[Fraction, Field(lt=1)] | None = None
    whole_frame: StrictBool | None = None
    merge: Merge | None = None


class TrackerConfig(Table):
    name: Literal["bytetrack"]
    high_conf: Finite = 0.5  # a detection with this score can start a track
    low_conf: Finite = 0.1  # one with this score can continue a track
    iou: Fraction = 0.25
    update: Fraction = 0.25
    lifespan_frames: Count = 15


class QuantizeConfig(Table):
    max_drop: Fraction | None = None  # the aim. None derives it from the gate
    max_float_layers: Offset | None = None
    per_channel: StrictBool = True
    activations: Literal["int8", "uint8", "int16"] = "int8"


class ConvertConfig(Table):
    command: Command
    suffix: Annotated[str, Field(pattern=r"^\.\w+$")]
    images: StrictBool = False  # calibrate on PNG images instead of tensors
    timeout_seconds: Annotated[Finite, Field(gt=0, le=86400)] = 3600

    def uses(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.command)

    def files_in(self, folder: Path) -> list[str]:
        """Return the command's words, or their values after `=`, that name a file as seen from `folder`."""
        parts = (part for word in self.command for part in (word, word.partition("=")[2]))
        # Path.is_file would raise for a word that is too long for a name.
        return [part for part in parts if os.path.isfile(folder / part)]  # noqa: PTH113

    @model_validator(mode="after")
    def _names_its_target(self) -> Self:
        if not self.uses("target"):
            raise ValueError("`command` has no {target}. Add it where the converter takes its output's path")
        return self


_PARTS = "box|xy|wh|scores|objectness|score|class|coefficients|skip"
_WHOLE_OUTPUTS = "count|prototypes|semantic"


def _checked_parts(text: str) -> str:
    if not re.fullmatch(rf"({_WHOLE_OUTPUTS})|(({_PARTS}) )*({_PARTS})", text := " ".join(text.split())):
        parts, wholes = (each.replace("|", ", ") for each in (_PARTS, _WHOLE_OUTPUTS))
        raise ValueError(f"an output is one of {wholes}, or its columns in order, from: {parts}")
    return text


class HeadConfig(Table):
    """A head, described by its parts. None leaves a part to the metadata, then to the outputs' values."""

    # What each of the model's outputs holds, such as "box score class".
    outputs: (
        Annotated[tuple[Annotated[str, AfterValidator(_checked_parts)], ...], BeforeValidator(as_list)] | None
    ) = None
    boxes: BoxEncoding | None = None
    units: Literal["pixels", "fractions"] | None = None
    activation: Literal["none", "sigmoid", "softmax"] | None = None  # the one that the scores still need
    anchors: tuple[tuple[tuple[Finite, Finite], ...], ...] | None = None  # by output, in input pixels

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


Option = str | StrictBool | int | float


def _checked_provider(provider: str | dict[str, Option]) -> str | dict[str, Option]:
    if isinstance(provider, dict) and not isinstance(provider.get("name"), str):
        raise ValueError('a provider with options needs a `name`, like { name = "CUDAExecutionProvider" }')
    return provider


Provider = Annotated[str | dict[str, Option], AfterValidator(_checked_provider)]


def _as_switch(setting: object) -> object:
    return {} if setting is True else None if setting is False else setting


def _as_table(name: object) -> object:
    return {"name": name} if isinstance(name, str) else name


class ModelConfig(GeometryConfig):
    source: str | None = None  # a plugin that gives the predictions
    from_: str | None = Field(None, alias="from")  # the model that this one is made from
    options: dict[str, JsonValue] | None = None  # settings for the `source` plugin
    path: ConfigPath | None = None
    predictions: ConfigPlace | None = None
    tiles: TilesConfig | StrictBool | None = None
    tracker: Annotated[TrackerConfig | None, BeforeValidator(_as_table)] = None
    quantize: Annotated[QuantizeConfig | None, BeforeValidator(_as_switch)] = None
    convert: ConvertConfig | None = None
    text_format: TextFormat | None = None  # the columns after the class in imported YOLO text
    first_frame: Offset | None = None  # the number of a sequence's first frame in imported predictions
    first_class: Offset | None = None  # the number of the first class in imported predictions
    labels: Names | None = None
    label_offset: Annotated[int, Field(strict=True)] | None = None
    decoder: DecoderName | None = None
    head: HeadConfig | None = None
    inputs: dict[str, JsonValue] | None = None  # constant values for the inputs beside the image
    trial_frames: ConfigPath | None = Field(None, exclude=True)  # no result depends on which they are
    keypoint_shape: tuple[Count, Literal[2, 3]] | None = None  # keypoints, values per keypoint
    channels: Channels | None = None
    normalize: Normalization | None = None
    nms: Nms | None = None
    nms_iou: Fraction | None = None
    score_floor: Fraction | None = None
    max_detections: Count | None = None
    multi_label: bool | None = None
    threshold: Annotated[float | dict[str, float] | None, BeforeValidator(checked_thresholds)] = None
    sparse: bool | None = None  # long runs of frames may have no imported predictions
    timeout_seconds: Annotated[Finite, Field(gt=0, le=86400)] | None = None
    providers: Annotated[tuple[Provider, ...], BeforeValidator(as_list), Field(min_length=1)] | None = None
    delegate: str | None = None
    delegate_options: dict[str, Option] | None = None
    runner: Command | None = None
    load_timeout_seconds: Annotated[Finite, Field(gt=0, le=86400)] | None = None  # on the board
    threads: Count | None = None  # inference threads on the board

    @property
    def source_name(self) -> str:
        """The name under which this model's source of predictions is registered."""
        if self.source:
            return self.source
        if self.from_:
            return "tracker" if self.tracker else "second_stage"
        return "imported" if self.predictions else "board" if self.runner else "file"

    @property
    def made_suffix(self) -> str | None:
        """The suffix of the file that the pipeline makes for this model, if it makes one."""
        return self.convert.suffix if self.convert else ".onnx" if self.quantize else None

    def given(self) -> dict[str, Any]:
        """Return the keys that are set, as the config file spells them."""
        return self.model_dump(exclude_none=True, by_alias=True)

    @model_validator(mode="after")
    def _is_made_in_one_way(self) -> Self:
        if not self.made_suffix:
            return self
        key = "convert" if self.convert else "quantize"
        if not self.from_:
            raise ValueError(
                f"`{key}` makes a new model. Give it a table, and name the float model in `from`"
            )
        if others := self.given().keys() & {"path", "predictions", "source", "quantize"} - {key}:
            raise ValueError(
                f"`{key}` makes this model's file, so it cannot have `{min(others)}`. Remove one"
            )
        return self

    @model_validator(mode="after")
    def _follows_another_model(self) -> Self:
        if self.tracker and not self.from_:
            raise ValueError(
                "a tracker is a model of its own. Give it a table, and name the detector in `from`"
            )
        if self.tracker and (unused := self.given().keys() - {"from", "tracker", "threshold"}):
            raise ValueError(f"`{min(unused)}` has no effect on a tracker. Move it to the model in `from`")
        if self.from_ and not (self.source or self.made_suffix):
            if not (self.tracker or self.path):
                raise ValueError(
                    "`from` needs `quantize`, `convert`, a `tracker`, a classifier's `path` or a plugin's "
                    "`source`. Add one"
                )
            if self.tiles or self.window:
                raise ValueError(
                    "a second stage sees only crops. Move `tiles` and `window` to the model in `from`"
                )
        return self

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.source is None and self.options:
            raise ValueError("`options` is for a plugin. Name it in `source`, or remove `options`")
        is_derived = self.source or self.tracker or self.made_suffix
        if not is_derived and (self.path is None) == (self.predictions is None):
            raise ValueError("set either `path` (a model file) or `predictions` (a folder of predictions)")
        if self.path and (self.first_frame, self.first_class) != (None, None):
            raise ValueError("`first_frame` and `first_class` are for imported `predictions`. Remove them")
        if self.runner and self.predictions:
            raise ValueError(
                "`runner` runs a model's file. Set `path` in place of `predictions`, or remove it"
            )
        if self.delegate_options and not self.delegate:
            raise ValueError("`delegate_options` needs a `delegate`. Name its library")
        if self.load_timeout_seconds and not self.runner:
            raise ValueError("`load_timeout_seconds` needs a `runner`. Use `timeout_seconds` here")
        if self.threads and not self.runner:
            raise ValueError("`threads` needs a `runner`. Local runs use one core per frame. Remove it")
        return self
