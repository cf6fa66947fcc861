"""A recipe: the geometry that turns a frame into a model's input."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

from edgefirst_assets.config import Fit, GeometryConfig, Interpolation
from edgefirst_assets.storage.hashing import hash_value


@dataclass(frozen=True)
class Recipe:
    width: int = 640
    height: int = 640
    fit: Fit = "letterbox"
    window: tuple[int, int, int, int] | None = None  # x, y, width, height in source pixels
    crop_fraction: float = 0.875
    interpolation: Interpolation = "linear"
    fill: int = 114
    reduced_decode: bool = False  # let the JPEG decoder do part of the shrinking

    @classmethod
    def from_config(cls, geometry: GeometryConfig) -> Self:
        """Build a recipe without the settings that its fit ignores, so that equal pixels share a cache."""
        given = geometry.model_dump(include=set(GeometryConfig.model_fields), exclude_none=True)
        if "size" in given:
            given["width"], given["height"] = given.pop("size")
        if geometry.fit != "crop":
            given.pop("crop_fraction", None)
        if geometry.fit in ("crop", "resize"):
            given.pop("fill", None)
        return cls(**given)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "window": self.window and list(self.window)}

    @cached_property
    def name(self) -> str:
        """A name like `letterbox_640x640`, plus a short hash if any other setting is not the default."""
        plain = Recipe(self.width, self.height, self.fit).to_json()
        # Hashing only what differs keeps names stable when a later release adds a setting.
        special = {key: value for key, value in self.to_json().items() if value != plain[key]}
        return f"{self.fit}_{self.width}x{self.height}" + (f"_{hash_value(special)[:8]}" if special else "")
