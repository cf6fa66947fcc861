"""What each inference library is asked to do."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, Sequence


class Options(NamedTuple):
    """The model's keys of the same names."""

    providers: Sequence[str] | None = None
    delegate: str | None = None
    threads: int = 1


class Engine(Protocol):
    """Failures are ModelErrors."""

    def __init__(self, path: str, options: Options, shape: Sequence[int]) -> None: ...

    @staticmethod
    def release() -> str:
        """Like `onnxruntime 1.22.0`."""

    @staticmethod
    def describe(path: str, options: Options) -> dict[str, Any]:
        """The fields of a Graph, and any `properties`, as JSON."""

    def run(self, tensor: Any) -> tuple[list[Any], int]:
        """The outputs in the graph's order, and the nanoseconds that the library took to compute them."""


def first_line(error: Exception) -> str:
    """The gist of a runtime's error, to quote inside a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
