"""Views of a model's output tensors, which decoders use to check whether they fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.config import HeadConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.models.model_info import Role, TensorInfo
from edgefirst_assets.models.settings import Layout, Settings
from edgefirst_assets.schema.classes import BACKGROUND, class_key

Arrays = Sequence[NDArray[Any]]  # one run's outputs, in the graph's order

NAME_HINTS: dict[Role, tuple[str, ...]] = {
    "boxes": ("box", "dets"),
    "scores": ("score", "logit", "cls", "conf"),
    "classes": ("class", "label", "categor"),
    "coefficients": ("coef",),
    "prototypes": ("proto",),
    "keypoints": ("kpt", "keypoint", "landmark"),
    "angles": ("angle", "theta"),
}


@dataclass(frozen=True)
class OutputTensor:
    index: int
    info: TensorInfo

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.shape

    def real(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """Dequantise some of this output's values."""
        values = stored.astype(np.float32, copy=bool(self.info.scale))
        if self.info.scale:
            values -= self.info.zero_point
            values *= np.float32(self.info.scale)
        return values


@dataclass(frozen=True)
class Rows(OutputTensor):
    """An output that holds `width` values for each of `count` candidates."""

    count: int
    width: int
    transposed: bool

    def read(self, arrays: Arrays) -> NDArray[Any]:
        """Return the stored values as count x width, without a copy. Built-in NMS may vary the count."""
        array = arrays[self.index]
        return array.reshape(self.width, -1).T if self.transposed else array.reshape(-1, self.width)


@dataclass(frozen=True)
class Grid(Rows):
    """An output whose rows are the cells of a feature map over the input."""

    size: tuple[int, int]  # columns, rows


@dataclass(frozen=True)
class Head:
    outputs: tuple[OutputTensor, ...]
    classes: tuple[str, ...]
    size: tuple[int, int]  # the input's width and height
    layout: Layout  # the input's layout, which is assumed for an ambiguous output
    keypoint_shape: tuple[int, int] | None = None  # the `keypoint_shape` setting
    described: HeadConfig = field(default_factory=HeadConfig)  # the `head` setting

    @classmethod
    def of(cls, outputs: Sequence[TensorInfo], classes: Sequence[str], settings: Settings) -> Self:
        numbered = tuple(OutputTensor(index, info) for index, info in enumerate(outputs))
        size = settings.recipe.width, settings.recipe.height
        return cls(numbered, tuple(classes), size, settings.layout, settings.keypoint_shape, settings.head)

    def without(self, taken: OutputTensor) -> Self:
        return replace(self, outputs=tuple(output for output in self.outputs if output.index != taken.index))

    @property
    def class_choices(self) -> list[NDArray[np.intp]]:
        """The classes that a box head's columns may stand for: all, or all but the background."""
        is_object = np.array([class_key(name) != BACKGROUND for name in self.classes])
        every = np.arange(len(self.classes))
        return [every] if is_object.all() or not is_object.any() else [every, every[is_object]]

    def grid(self, output: OutputTensor, width: int | None = None) -> Grid | None:
        """View the output as a feature map of `width` channels, or return None if it is not one.

        Without `width`, the map must have the input's aspect ratio.
        """
        if len(output.shape) != 4 or output.shape[0] != 1:
            return None
        _, first, second, third = output.shape
        readings = [(first, second, third, True), (third, first, second, False)]
        for channels, rows, columns, transposed in readings[:: 1 if self.layout == "nchw" else -1]:
            is_proportional = abs(rows * self.size[0] - columns * self.size[1]) < max(self.size)
            if is_proportional if width is None else channels == width:
                return Grid(output.index, output.info, rows * columns, channels, transposed, (columns, rows))
        return None


def rows_of(output: OutputTensor, width: int, *, either_way: bool = False) -> Rows | None:
    """View a (1, N, width) output as rows, or return None. `either_way` tries (1, width, N) first."""
    if len(output.shape) != 3 or output.shape[0] != 1:
        return None
    if either_way and output.shape[1] == width:
        return Rows(output.index, output.info, output.shape[2], width, True)
    return (
        Rows(output.index, output.info, output.shape[1], width, False) if output.shape[2] == width else None
    )


def assign_roles(options: dict[Role, list[Rows]]) -> dict[Role, Rows] | None:
    """Assign each role one of the outputs that have its shape. Metadata, then names, break a tie."""
    if not all(options.values()) or len({o.index for each in options.values() for o in each}) != len(options):
        return None
    assigned: dict[Role, Rows] = {}
    for _ in options:
        for role, outputs in options.items():
            free = [o for o in outputs if all(o.index != taken.index for taken in assigned.values())]
            declared = [o for o in free if o.info.role == role]
            named = [o for o in free if any(hint in o.info.name.lower() for hint in NAME_HINTS[role])]
            choice = declared or (named if len(named) == 1 else free)
            if role not in assigned and len(choice) == 1:
                assigned[role] = choice[0]
    if open_roles := [role for role in options if role not in assigned]:
        raise ModelError(
            f"its outputs for {' and '.join(open_roles)} have the same shape and cannot be told apart. "
            "Export it with outputs of those names, or with EdgeFirst metadata."
        )
    return assigned
