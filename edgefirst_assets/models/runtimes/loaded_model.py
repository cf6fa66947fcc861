"""What a runtime provides."""

from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.models.declaration import Graph, TensorInfo


class LoadedModel(Protocol):
    """Computes on one thread, for one caller at a time. Failures are ModelErrors."""

    def __init__(self, path: Path, config: ModelConfig, image: TensorInfo) -> None: ...

    @staticmethod
    def describe(path: Path) -> tuple[Graph, dict[str, bytes]]:
        """The model's tensors, and its embedded properties or files by name."""

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        """The outputs in the graph's order. They stay valid after the next run."""


def first_line(error: Exception) -> str:
    """The gist of a runtime's error, to quote inside a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
