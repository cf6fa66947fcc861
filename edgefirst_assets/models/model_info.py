"""Records of a model file's tensors, metadata and decoder. They are cached by the file's hash."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Role = Literal[
    "boxes",
    "scores",
    "classes",
    "count",
    "coefficients",
    "prototypes",
    "semantic",
    "keypoints",
    "angles",
    "centres",
    "sizes",
    "unused",
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class TensorInfo(Record):
    name: str
    shape: tuple[int, ...]  # -1 for a dynamic axis
    dtype: str
    scale: float = 0.0  # 0: not quantised
    zero_point: int = 0
    role: Role | None = None  # where the metadata gives it
    normalized: bool | None = None  # whether boxes are fractions of the input, where the metadata says
    activated: bool | None = None  # whether scores have been through their sigmoid, where the metadata says
    anchors: tuple[tuple[float, float], ...] = ()  # widths and heights, as fractions of the input
    # For a float output that comes from DequantizeLinear: its quantisation step and its largest value.
    step: float = 0.0
    reach: float = 0.0

    @property
    def is_plain_integer(self) -> bool:
        """Whether the tensor holds integers that have no quantisation scale."""
        return "int" in self.dtype and not self.scale

    @property
    def shape_text(self) -> str:
        return "(" + ", ".join("?" if side < 0 else str(side) for side in self.shape) + ")"


class Graph(Record):
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    companions: tuple[str, ...] = ()  # external weight files, relative to the model's folder
    score_floor: float | None = None  # the score under which a built-in NMS drops detections
    accelerator_op: str | None = None  # an operator that only a delegate can run


class Metadata(Record):
    origin: str = "the model's metadata"
    settings: dict[str, Any] = {}  # by the config's keys, not yet validated
    classes: tuple[str, ...] = ()
    outputs: tuple[TensorInfo, ...] = ()
    head: dict[str, Any] = {}  # the parts that it settles, if no named decoder fits
    score_floor: float | None = None  # of a built-in NMS


class ModelInfo(Record):
    sha256: str
    graph: Graph
    metadata: Metadata


class Decoding(Record):
    """The decoder that fits a model's outputs at one input size."""

    decoder: str
    origin: str
    outputs: tuple[TensorInfo, ...]  # without dynamic axes
    tasks: tuple[str, ...]
    detects: bool
    needs_nms: bool
    warnings: tuple[str, ...]
    defaults: dict[str, Any] = {}
    version: int = 1
