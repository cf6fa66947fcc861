"""The settings that a model runs with: from the config, else from the model, else the default."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from edgefirst_assets.config import (
    Channels,
    GeometryConfig,
    HeadConfig,
    MeanStd,
    Merge,
    ModelConfig,
    Nms,
    Normalization,
)
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.model_info import Decoding, Graph, ModelInfo, Record, TensorInfo

DEFAULT_TIMEOUT_SECONDS = 60
FROM_CONFIG, FROM_TENSOR, FROM_DECODER, FROM_DEFAULT = "config", "input tensor", "decoder", "default"

_CHANNEL_COUNTS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1, "yuyv": 2}
_HARMLESS_FLOOR = 0.01
_USUAL_CHANNELS = {1: "grey", 2: "yuyv", 4: "rgba"}

Layout = Literal["nchw", "nhwc"]

# What models of a decoder are usually trained with, though it is not their default.
USUAL_SETTINGS = {
    "yolox": {"fit": "pad", "channels": "bgr", "normalize": "raw"},
    "classifier": {"fit": "crop"},
}


class Selection(Record):
    """The score floor, NMS and limit that decide which of a detector's candidates are kept."""

    score_floor: float = 0.001
    multi_label: bool = False
    nms: Nms = "per_class"
    nms_iou: float = 0.7
    max_detections: int = 300


class Tiling(Record):
    """How a frame is cut into tiles, and how their detections are merged."""

    size: tuple[int, int]  # width and height in source pixels
    overlap: float = 0.2  # the least share of a tile's side that its neighbour also covers
    whole_frame: bool = True
    merge: Merge = "nms"


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    input: TensorInfo  # without dynamic axes
    layout: Layout
    channels: Channels
    normalize: Normalization | None
    selection: Selection
    origins: dict[str, str]  # where each setting came from, unless it is the default
    keypoint_shape: tuple[int, int] | None = None
    tiling: Tiling | None = None
    head: HeadConfig = field(default_factory=HeadConfig)
    inputs: dict[str, Any] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the settings under the config's keys."""
        geometry = self.recipe.to_json()
        normalize = self.normalize
        return {
            "size": [geometry.pop("width"), geometry.pop("height")],
            **geometry,
            "channels": self.channels,
            "normalize": normalize.model_dump(mode="json") if isinstance(normalize, MeanStd) else normalize,
            **self.selection.model_dump(),
            **({"keypoint_shape": list(self.keypoint_shape)} if self.keypoint_shape else {}),
            **({"tiles": self.tiling.model_dump(mode="json")} if self.tiling else {}),
            **({"head": self.head.given()} if self.head.given() else {}),
            **({"inputs": self.inputs} if self.inputs else {}),
        }


def resolve_settings(
    config: ModelConfig, model_info: ModelInfo, decoding: Decoding | None = None
) -> Settings:
    tensor = image_input(model_info.graph)
    layout = _layout_of(tensor)
    depth, height, width = tensor.shape[1:] if layout == "nchw" else (tensor.shape[3], *tensor.shape[1:3])
    implied: dict[str, Any] = {"size": (width, height)} if min(width, height) > 0 else {}
    usual = {"channels": _USUAL_CHANNELS[depth]} if depth in _USUAL_CHANNELS else {}
    layers = (
        (FROM_DECODER, decoding.defaults if decoding else {}),
        (FROM_TENSOR, usual),
        (model_info.metadata.origin, model_info.metadata.settings),
        (FROM_TENSOR, implied),
        (FROM_CONFIG, config.model_dump(exclude_none=True)),
    )
    origins = {key: origin for origin, layer in layers for key in layer}
    values = {key: value for _, layer in layers for key, value in layer.items()}
    if config.tiles:  # the config's keys replace the metadata's one by one
        own = values["tiles"] if isinstance(values["tiles"], dict) else {}
        values["tiles"] = model_info.metadata.settings.get("tiles", {}) | own
    if decoding and "head" in decoding.defaults:  # it completes the config's
        values["head"] = decoding.defaults["head"]
    merged = _validated(values, origins)
    if merged.size is None:
        default = Recipe()
        size = (width if width > 0 else default.width, height if height > 0 else default.height)
        merged = merged.model_copy(update={"size": size})
    recipe = Recipe.from_config(GeometryConfig(**merged.model_dump(include=set(GeometryConfig.model_fields))))
    if width not in (-1, recipe.width) or height not in (-1, recipe.height):
        raise ModelError(
            f"`size` is {recipe.width} x {recipe.height}, but the input is {tensor.shape_text}. "
            "Remove `size`, or give the model's [width, height]."
        )
    channels = merged.channels or "rgb"
    if _CHANNEL_COUNTS[channels] != depth:
        fitting = " or ".join(f'"{name}"' for name, count in _CHANNEL_COUNTS.items() if count == depth)
        raise ModelError(
            f"the input {tensor.shape_text} cannot take {channels}. Set `channels` to {fitting}."
        )
    sides = (recipe.height, recipe.width)
    shape = (1, depth, *sides) if layout == "nchw" else (1, *sides, depth)
    tiles = merged.given().get("tiles")
    return Settings(
        recipe=recipe,
        input=tensor.model_copy(update={"shape": shape}),
        layout=layout,
        channels=channels,
        normalize=merged.normalize,
        selection=Selection(**merged.model_dump(include=set(Selection.model_fields), exclude_none=True)),
        origins=origins,
        keypoint_shape=merged.keypoint_shape,
        tiling=Tiling(**{"size": merged.size} | tiles) if isinstance(tiles, dict) else None,
        head=merged.head or HeadConfig(),
        inputs=merged.inputs,
    )


def _validated(values: dict[str, Any], origins: dict[str, str]) -> ModelConfig:
    try:
        return ModelConfig.model_validate(values)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise ModelError(
            f"{origins[key]} gives `{key}` as {values[key]!r}, which is not supported. Set `{key}`."
        ) from None


def image_input(graph: Graph) -> TensorInfo:
    images = [tensor for tensor in graph.inputs if len(tensor.shape) == 4]
    if len(images) != 1 or images[0].shape[0] not in (-1, 1):
        found = ", ".join(f"{tensor.name} {tensor.shape_text}" for tensor in graph.inputs) or "nothing"
        raise ModelError(
            f"the model takes {found}. Export it with one input that is a batch of one image, NCHW or NHWC."
        )
    (image,) = images
    # Hugging Face's exports leave even the channels dynamic.
    return image.model_copy(update={"shape": (1, 3, -1, -1)}) if max(image.shape[1:]) < 0 else image


def _layout_of(tensor: TensorInfo) -> Layout:
    if tensor.shape[1] in _CHANNEL_COUNTS.values():
        return "nchw"
    if tensor.shape[3] in _CHANNEL_COUNTS.values():
        return "nhwc"
    raise ModelError(f"the input {tensor.shape_text} has no axis of 1 to 4 channels. Export it with one.")


def advise(model_info: ModelInfo, settings: Settings, decoding: Decoding, threshold: float) -> Iterator[str]:
    given, recipe = settings.origins, settings.recipe
    floor = model_info.graph.score_floor or model_info.metadata.score_floor or 0
    if floor > _HARMLESS_FLOOR:
        yield (
            f"Its built-in NMS drops every score under {floor:g}, so its AP is lower than the network's. "
            "To compare AP, export it with conf=0.001, or without NMS."
        )
    if given.get("size", FROM_DECODER) == FROM_DECODER:
        yield (
            f"The input {image_input(model_info.graph).shape_text} is dynamic, so the model runs at "
            f"{recipe.width} x {recipe.height}. Set `size` to the size it ships with."
        )
    if decoding.decoder == "yolox" and not USUAL_SETTINGS["yolox"].keys() & given:
        yield 'YOLOX usually needs `fit = "pad"`, `channels = "bgr"` and `normalize = "raw"`. None is set.'
    if decoding.decoder == "classifier" and "fit" not in given:
        yield 'Classifiers are usually validated with `fit = "crop"`, but this one is letterboxed. Set `fit`.'
    is_unscaled = settings.input.is_plain_integer
    if is_unscaled and given.get("normalize") == FROM_CONFIG and settings.normalize != "raw":
        yield f"The {settings.input.dtype} input has no scale and takes the pixels. Remove `normalize`."
    if decoding.detects and threshold < settings.selection.score_floor:
        yield (
            f"Scores under `score_floor` ({settings.selection.score_floor:g}) are dropped, "
            f"though `threshold` is {threshold:g}. Lower `score_floor`."
        )
