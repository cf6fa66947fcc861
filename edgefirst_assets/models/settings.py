"""The settings that a model runs with: from the config, else from the model, else the default."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError

from edgefirst_assets.config import Channels, GeometryConfig, MeanStd, ModelConfig, Nms, Normalization
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.declaration import Declaration, Decoding, Graph, Record, TensorInfo

DEFAULT_TIMEOUT_SECONDS = 60
FROM_CONFIG, FROM_TENSOR, FROM_DECODER, FROM_DEFAULT = "config", "input tensor", "decoder", "default"

_CHANNEL_COUNTS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1, "yuyv": 2}
_USUAL_CHANNELS = {1: "grey", 2: "yuyv", 4: "rgba"}

Layout = Literal["nchw", "nhwc"]


class Selection(Record):
    """Which of a detector's candidates are kept."""

    score_floor: float = 0.001
    multi_label: bool = False
    nms: Nms = "per_class"
    nms_iou: float = 0.7
    max_detections: int = 300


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

    def to_json(self) -> dict[str, Any]:
        """Under the config's keys."""
        geometry = self.recipe.to_json()
        normalize = self.normalize
        return {
            "size": [geometry.pop("width"), geometry.pop("height")],
            **geometry,
            "channels": self.channels,
            "normalize": normalize.model_dump(mode="json") if isinstance(normalize, MeanStd) else normalize,
            **self.selection.model_dump(),
            **({"keypoint_shape": list(self.keypoint_shape)} if self.keypoint_shape else {}),
        }


def resolve_settings(
    config: ModelConfig, declaration: Declaration, decoding: Decoding | None = None
) -> Settings:
    tensor = _image_input(declaration.graph)
    layout = _layout_of(tensor)
    depth, height, width = tensor.shape[1:] if layout == "nchw" else (tensor.shape[3], *tensor.shape[1:3])
    implied: dict[str, Any] = {"size": (width, height)} if min(width, height) > 0 else {}
    usual = {"channels": _USUAL_CHANNELS[depth]} if depth in _USUAL_CHANNELS else {}
    layers = (
        (FROM_DECODER, decoding.defaults if decoding else {}),
        (FROM_TENSOR, usual),
        (declaration.metadata.origin, declaration.metadata.settings),
        (FROM_TENSOR, implied),
        (FROM_CONFIG, config.model_dump(exclude_none=True)),
    )
    origins = {key: origin for origin, layer in layers for key in layer}
    merged = _validated({key: value for _, layer in layers for key, value in layer.items()}, origins)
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
    return Settings(
        recipe=recipe,
        input=tensor.model_copy(update={"shape": shape}),
        layout=layout,
        channels=channels,
        normalize=merged.normalize,
        selection=Selection(**merged.model_dump(include=set(Selection.model_fields), exclude_none=True)),
        origins=origins,
        keypoint_shape=merged.keypoint_shape,
    )


def _validated(values: dict[str, Any], origins: dict[str, str]) -> ModelConfig:
    try:
        return ModelConfig.model_validate(values)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise ModelError(
            f"{origins[key]} gives `{key}` as {values[key]!r}, which is not supported. Set `{key}`."
        ) from None


def _image_input(graph: Graph) -> TensorInfo:
    if len(graph.inputs) != 1 or len(graph.inputs[0].shape) != 4 or graph.inputs[0].shape[0] not in (-1, 1):
        found = ", ".join(f"{tensor.name} {tensor.shape_text}" for tensor in graph.inputs) or "nothing"
        raise ModelError(
            f"the model takes {found}. Export it with one input: a batch of one image, NCHW or NHWC."
        )
    return graph.inputs[0]


def _layout_of(tensor: TensorInfo) -> Layout:
    if tensor.shape[1] in _CHANNEL_COUNTS.values():
        return "nchw"
    if tensor.shape[3] in _CHANNEL_COUNTS.values():
        return "nhwc"
    raise ModelError(f"the input {tensor.shape_text} has no axis of 1 to 4 channels. Export it with one.")
