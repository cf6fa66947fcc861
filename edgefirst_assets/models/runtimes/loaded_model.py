"""The interfaces that a runtime implements."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol

from numpy.typing import NDArray

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.model_info import Graph, TensorInfo
from edgefirst_assets.models.runtimes.portable.engine import Engine, Options


class LoadedModel(Protocol):
    """A model that computes on one thread, for one caller at a time. Failures raise ModelError."""

    def __init__(self, path: Path, config: ModelConfig, image: TensorInfo) -> None: ...

    @staticmethod
    def describe(path: Path) -> tuple[Graph, dict[str, bytes]]:
        """Return the model's tensors, and its embedded properties or files by name."""

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the outputs in the graph's order. They stay valid after the next run."""


class EngineModel:
    """The part of a LoadedModel that a portable engine provides."""

    engine: ClassVar[type[Engine]]

    def __init__(self, path: Path, config: ModelConfig, image: TensorInfo) -> None:
        self._engine = self.engine(str(path), Options.of(config), image.shape)

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        return self._engine.run(tensor)[0]


class ModelFile(Protocol):
    """Reads a model's file without its inference library, which only a board may have."""

    def __init__(self, path: Path) -> None: ...

    def companions(self) -> tuple[str, ...]:
        """Return the external weight files, relative to the model's folder."""

    def declared(self, described: Mapping[str, Any]) -> tuple[Graph, dict[str, bytes]]:
        """Return the same as `LoadedModel.describe`, given the result of `Engine.describe`."""
