"""The sample transforms that come with the package."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from edgefirst_assets.cache.batches import as_numpy, as_torch
from edgefirst_assets.cache.chain import SampleTransform, Slot
from edgefirst_assets.cache.class_ids import NO_CLASS
from edgefirst_assets.cache.sample import OBJECT_KEYS, OPTIONAL_KEYS
from edgefirst_assets.config import Interpolation
from edgefirst_assets.errors import ConfigError, SessionError
from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor

_INTERPOLATIONS: dict[str, Interpolation] = {"bilinear": "linear", "nearest": "nearest"}
_FOLLOWS_THE_IMAGE = ("image", *OBJECT_KEYS, "semantic", "transform", "transforms")
_NORMALIZED = "tensor"


class Rename(SampleTransform):
    """Rename keys, old to new. With `keep`, the old ones stay too."""

    def __init__(self, names: Mapping[str, str], *, keep: bool = False) -> None:
        self._names = dict(names)
        self._keep = keep
        self.needs, self.gives = tuple(names), tuple(names.values())

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: sample[key] for key in sample if self._keep or key not in self._names}
        return {**kept, **{new: sample[old] for old, new in self._names.items()}}

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        after = self(slots)
        # The optional keys may be overwritten: a chain written before samples had them may use their names.
        replaced = [
            key
            for key in self.gives
            if key in OPTIONAL_KEYS and key not in self.needs and slots.get(key) == Slot(key)
        ]
        if len(after) + len(replaced) != len(slots) + (len(self._names) if self._keep else 0):
            raise ConfigError("would put two values under one key. Choose unused names.")
        return after


class Keep(SampleTransform):
    """Keep only these keys. As the first step, it avoids decoding the masks that it drops."""

    def __init__(self, *keys: str) -> None:
        self.needs = self.gives = keys

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        return {key: sample[key] for key in self.needs}

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        return self(slots)


class CropResize(SampleTransform):
    """Cut `window` (x, y, width, height) from the image and stretch it to `size` (width, height).

    Boxes, keypoints and masks are transformed too, and objects that end up out of view are dropped. The key
    `transform` is replaced by `transforms`, which lists every stage from the source frame to the new image.
    """

    needs = gives = ("image",)

    def __init__(
        self,
        *,
        window: tuple[int, int, int, int] | None = None,
        size: tuple[int, int] | None = None,
        interpolation: Literal["bilinear", "nearest"] = "bilinear",
    ) -> None:
        if interpolation not in _INTERPOLATIONS:
            raise ConfigError(f"CropResize has no interpolation `{interpolation}`. Use bilinear or nearest.")
        size = size or (window[2:] if window else None)
        if size is None or min(size) < 1 or (window and (min(window[:2]) < 0 or min(window[2:]) < 1)):
            raise ConfigError("CropResize needs a `window` inside the image, a positive `size`, or both.")
        self._recipe = Recipe(*size, "resize", window, interpolation=_INTERPOLATIONS[interpolation])

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        height, width = sample["image"].shape[:2]
        try:
            stage = plan_transform(self._recipe, (width, height))
        except SessionError as error:
            raise ConfigError(f"CropResize: {error}") from None
        result = {**sample, "image": stage.image_to_input(sample["image"], self._recipe)}
        if "boxes" in result:
            boxes = result["boxes"] = stage.boxes_to_input(result["boxes"]).astype(np.float32)
            in_view = np.all(boxes[:, 2:] > boxes[:, :2], axis=1)
            result.update({key: result[key][in_view] for key in OBJECT_KEYS if result.get(key) is not None})
        for key, moved in (("corners", stage.points_to_input), ("keypoints", stage.keypoints_to_input)):
            if result.get(key) is not None:
                result[key] = moved(result[key]).astype(np.float32)
        if result.get("masks") is not None:
            masks = [stage.labels_to_input(mask, fill=0) for mask in result["masks"]]
            result["masks"] = np.array(masks, bool).reshape(-1, *stage.input_size[::-1])
        if result.get("semantic") is not None:
            result["semantic"] = stage.labels_to_input(result["semantic"], fill=NO_CLASS)
        if "transform" in result:
            result["transforms"] = (result.pop("transform"),)
        if "transforms" in result:
            result["transforms"] += (stage,)
        return result

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        for key, slot in slots.items():
            follows = slot.origin in _FOLLOWS_THE_IMAGE
            if slot.origin == _NORMALIZED or (follows and (slot.origin != key or slot.is_torch)):
                raise ConfigError(f"would leave `{key}` as it is. Crop before the step that made it.")
        after = dict(slots)
        if after.pop("transform", None):
            after["transforms"] = Slot("transforms")
        return after


class Normalize(SampleTransform):
    """Convert the image under `source` to a model input without the batch axis, and put it under `target`."""

    def __init__(self, settings: TensorSettings, *, source: str = "image", target: str = _NORMALIZED) -> None:
        self._settings = settings
        self.needs, self.gives = (source,), (target,)

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        return {**sample, self.gives[0]: to_tensor(sample[self.needs[0]], self._settings)[0]}

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        source = slots[self.needs[0]]
        if source.is_torch or source.origin == _NORMALIZED:
            raise ConfigError(
                f"needs `{self.needs[0]}` as uint8 pixels in NumPy. Normalize only once, and before ToDevice."
            )
        return {**slots, self.gives[0]: Slot(_NORMALIZED)}


class ToDevice(SampleTransform):
    """Turn the arrays under `keys` into PyTorch tensors on `device`. Works on a batch too."""

    def __init__(self, device: Any, *keys: str) -> None:
        self._device = device
        self.needs = self.gives = keys

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        return {**sample, **{key: as_torch(sample[key], self._device) for key in self.needs}}

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        return {**slots, **{key: slots[key]._replace(is_torch=True) for key in self.needs}}


class ToNumpy(SampleTransform):
    """Bring the tensors under `keys` back to the CPU as NumPy arrays. Works on a batch too."""

    def __init__(self, *keys: str) -> None:
        self.needs = self.gives = keys

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        return {**sample, **{key: as_numpy(sample[key]) for key in self.needs}}

    def slots_after(self, slots: Mapping[str, Slot]) -> dict[str, Slot]:
        return {**slots, **{key: slots[key]._replace(is_torch=False) for key in self.needs}}
