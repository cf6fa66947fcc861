"""A resolved model, whether its predictions are computed from a file or imported."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgefirst_assets.buckets.paths import Place
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.models.boards.board import Board
from edgefirst_assets.models.model_info import Decoding, ModelInfo
from edgefirst_assets.models.settings import (
    DEFAULT_TIMEOUT_SECONDS,
    Settings,
)
from edgefirst_assets.schema.thresholds import Thresholds


@dataclass(frozen=True)
class ModelSpec:
    name: str
    config: ModelConfig
    error: str | None = None  # why the model cannot be used; the fields below hold what was learnt before
    recipe: Recipe | None = None
    classes: tuple[str, ...] = ()  # by output index, not aliased
    tasks: frozenset[str] = frozenset()  # by name; empty if imported
    inputs: dict[str, str] = field(default_factory=dict)  # hashes of what predictions depend on
    audit: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    files: dict[Path, str] = field(default_factory=dict)  # the model and its weights, with their hashes
    model_info: ModelInfo | None = None
    settings: Settings | None = None
    decoding: Decoding | None = None
    board: Board | None = None  # the board that its `runner` connects to
    # Another program made the predictions, so only their files tell their tasks, classes and numbering.
    imported: bool = False
    is_made: bool = False  # a step of the project makes its file. Until it has, `files` is empty

    @property
    def location(self) -> Place | None:
        """The model's file or the folder of its imported predictions, if it has either."""
        return self.config.path or self.config.predictions

    @property
    def file(self) -> Path:
        """The model's file. Use this only for a model that is known to have one."""
        assert self.config.path is not None
        return self.config.path

    @property
    def frame_recipe(self) -> Recipe | None:
        """The recipe of the frames that its predictor takes. None means that it takes them at full size."""
        return None if self.settings and self.settings.tiling else self.recipe

    @property
    def label_offset(self) -> int:
        """The offset by which an unnamed class number n in the labels means `classes[n + label_offset]`."""
        return self.config.label_offset or 0

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds.of(self.config.threshold)

    @property
    def threshold(self) -> float:
        """The score threshold of the classes that have none of their own."""
        return self.thresholds.default

    @property
    def timeout_seconds(self) -> float:
        return self.config.timeout_seconds or DEFAULT_TIMEOUT_SECONDS

    @property
    def megabytes(self) -> float | None:
        """The total size of the model's files, in millions of bytes."""
        return self.audit.get("bytes") and self.audit["bytes"] / 1e6

    @property
    def has_board_changed(self) -> bool:
        """Whether the board's identity has changed since this model was resolved."""
        return self.board is not None and self.board.last_seen() not in (None, self.board.machine)

    @property
    def awaits_its_file(self) -> bool:
        """Whether a step has yet to make this model's file."""
        return self.is_made and not self.files

    def check_usable(self) -> None:
        if self.error:
            raise ModelError(self.error)
        if self.awaits_its_file:
            raise ModelError(f"Model `{self.name}` has not been made yet. `edgefirst-assets run` makes it.")

    def explain(self, problem: object) -> str:
        """Prefix a problem with the model's name and file."""
        return f"Model `{self.name}`{f' ({self.location})' if self.location else ''}: {problem}"
