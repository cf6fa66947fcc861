"""Merge sessions' caches into one that edgefirst-validator can open, for one model."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.cache import validator_layout as layout
from edgefirst_assets.cache.class_ids import NO_CLASS
from edgefirst_assets.cache.lmdb_writing import Record, write_lmdb
from edgefirst_assets.cache.reader import open_cache
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.errors import ConfigError, ModelError, StoreError
from edgefirst_assets.exports.staging import staging
from edgefirst_assets.metrics.tasks.box import Box
from edgefirst_assets.metrics.tasks.mask import Mask
from edgefirst_assets.metrics.tasks.semantic import Semantic
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.schema.classes import BACKGROUND, apply_aliases, class_key
from edgefirst_assets.storage.lmdb_reading import LmdbFile
from edgefirst_assets.storage.store import FORMAT_VERSION, publishing

# This sub-database marks an export as ours. The validator does not read it.
_MARK = b"edgefirst_assets"
_MASK_STRIDE = {4: 1, 6: 4}
_MAX_SEMANTIC_CLASSES = 256
# The validator names files after keys, and file systems allow 255 bytes.
_MAX_NAME_BYTES = 200


def export_validator_cache(
    out: Path,
    caches: Sequence[Path],
    spec: ModelSpec,
    *,
    validator: int,
    groups: Callable[[str | None], bool],
    aliases: Mapping[str, str],
) -> int:
    """Merge verified caches of the model's recipe into `out`, and return how many frames it holds."""
    check_exportable(out, spec, validator=validator)
    if not caches:
        raise ConfigError("There is no labelled session to export. Check `edgefirst-assets status`.")
    joined = [apply_aliases(name, aliases) for name in spec.classes]
    # Classes that the model lacks come after its own, so that their objects count as missed.
    cache = open_cache(
        caches, groups=groups, classes=joined, label_offset=spec.label_offset, add_unlisted=True, verify=False
    )
    added = list(cache.unlisted_classes)
    background = None
    if Semantic().is_predicted(spec.tasks):
        if BACKGROUND not in map(class_key, joined + added):
            added.append(BACKGROUND)
        if len(joined + added) > _MAX_SEMANTIC_CLASSES:
            raise ModelError(
                f"{spec.name}: the validator's class maps hold at most {_MAX_SEMANTIC_CLASSES} classes."
            )
        background = [*map(class_key, joined + added)].index(BACKGROUND)
    if not len(cache):
        raise ConfigError("No frame is in a scored group, so there is nothing to export. Check `groups`.")

    def records() -> Iterator[Record]:
        yield Record(_MARK, b"format", str(FORMAT_VERSION).encode())
        yield Record(layout.CLASSES, layout.CLASSES, json.dumps([*spec.classes, *added]).encode())
        is_letterbox = spec.recipe is not None and spec.recipe.fit == "letterbox"
        for position, sample in enumerate(
            map(_centred_as_the_validator_does, cache) if is_letterbox else cache
        ):
            key = _key(position, len(cache), sample)
            yield from _image_records(key, sample, spec)
            yield from _truth_records(key, sample, spec, validator, background)

    with staging(out) as folder:
        with publishing(folder / out.name) as partial:
            write_lmdb(partial, (*layout.DATABASES, _MARK), records())
        (folder / out.name).replace(out)
    return len(cache)


def check_exportable(out: Path, spec: ModelSpec, *, validator: int) -> None:
    """Raise if the export would be refused whatever the sessions hold."""
    if validator not in layout.LABEL_DTYPES:
        raise ConfigError(f"There is no export for validator {validator}. Choose 4 or 6.")
    if out.suffix != ".db":
        raise ConfigError(f"{out}: the validator recognises a cache by its suffix. End the name in .db.")
    if spec.error:
        raise ModelError(spec.error)
    if spec.config.from_ or (spec.settings and spec.settings.tiling):
        raise ConfigError(
            f"The validator runs one model on whole frames, and `{spec.name}` does not. Name another."
        )
    if spec.recipe is None:
        raise ConfigError(f"`{spec.name}` has no model file, and so no input. Name a model with a `path`.")
    if not (Box().is_predicted(spec.tasks) or Semantic().is_predicted(spec.tasks)):
        raise ConfigError(f"`{spec.name}` is a classifier, which the validator cannot score.")


def is_our_export(path: Path) -> bool:
    try:
        return _MARK in LmdbFile(path).databases
    except (StoreError, OSError):
        return False


def _centred_as_the_validator_does(sample: Sample) -> Sample:
    """Shift a letterboxed sample to where the validator would place it.

    It rounds half the padding to even where we round down, and that pixel can move an int8 mAP by 0.005.
    """
    placed, (width, height) = sample.transform.placed, sample.transform.input_size
    left, top = round((width - placed.width) / 2), round((height - placed.height) / 2)
    right, down = left - placed.x, top - placed.y
    if not (right or down):
        return sample
    semantic = sample.semantic
    # Only padding wraps around the edge.
    return replace(
        sample,
        image=np.roll(sample.image, (down, right), axis=(0, 1)),
        boxes=sample.boxes + np.array([right, down] * 2, np.float32),
        transform=replace(sample.transform, placed=placed._replace(x=left, y=top)),
        decode_masks=lambda: np.roll(sample.decode_masks(), (down, right), axis=(1, 2)),
        decode_semantic=None if semantic is None else lambda: np.roll(semantic, (down, right), axis=(0, 1)),
    )


def _key(position: int, count: int, sample: Sample) -> bytes:
    """Return a frame's LMDB key.

    The position keeps keys distinct, and makes LMDB's order the canonical one.
    """
    name = f"{sample.session}_{sample.name}".replace("/", "_").encode()[:_MAX_NAME_BYTES]
    return f"{position:0{len(str(count))}}_{name.decode(errors='ignore')}.jpg".encode()


def _image_records(key: bytes, sample: Sample, spec: ModelSpec) -> Iterator[Record]:
    assert spec.settings is not None
    yield Record(layout.NAMES, key, b"")
    yield from _array_records(layout.IMAGES, key, layout.SHAPE, sample.tensor(tensor_settings(spec.settings)))
    yield from _array_records(layout.VISUAL, key, layout.SHAPE, sample.image)
    yield Record(layout.IMAGES, key + layout.SOURCE_SHAPE, layout.pack_shape(sample.original_size[::-1]))
    yield Record(layout.IMAGES, key + layout.GEOMETRY, layout.pack_geometry(sample.transform))


def _truth_records(
    key: bytes, sample: Sample, spec: ModelSpec, validator: int, background: int | None
) -> Iterator[Record]:
    # As when the validator reads a table: a crowd is an object, and one without a mask is no instance.
    kept = sample.labels != NO_CLASS
    masks: NDArray[Any] = np.zeros(sample.image.shape[:2])
    if background is not None:
        masks = _class_map(sample, background)
    elif Mask().is_predicted(spec.tasks):
        kept &= sample.has_mask
        masks = _max_pooled(sample.decode_masks()[kept], _MASK_STRIDE[validator])
    kept &= Box().is_predicted(spec.tasks)
    yield Record(layout.BOXES, key, sample.boxes[kept].astype("<f4").tobytes())
    yield Record(layout.LABELS, key, sample.labels[kept].astype(layout.LABEL_DTYPES[validator]).tobytes())
    yield from _array_records(layout.MASKS, key, layout.MASK_SHAPE, masks.astype(np.uint8))


def _array_records(database: bytes, key: bytes, shape_suffix: bytes, array: NDArray[Any]) -> Iterator[Record]:
    yield Record(database, key, array.tobytes())
    yield Record(database, key + shape_suffix, layout.pack_shape(array.shape))


def _class_map(sample: Sample, background: int) -> NDArray[np.int64]:
    """Return the frame's class map, or else one painted from its instances with small ones on top.

    Void pixels become background, since the validator has no void class.
    """
    class_map = sample.semantic
    if class_map is None:
        class_map = np.full(sample.image.shape[:2], NO_CLASS)
        masks = sample.decode_masks()
        for index in np.argsort(-masks.sum(axis=(1, 2)), kind="stable"):
            class_map[masks[index]] = sample.labels[index]
    return np.where(class_map == NO_CLASS, background, class_map)


def _max_pooled(masks: NDArray[np.bool_], stride: int) -> NDArray[np.bool_]:
    height, width = masks.shape[1] // stride, masks.shape[2] // stride
    pooled = np.zeros((len(masks), height, width), bool)
    for row, column in np.ndindex(stride, stride):
        pooled |= masks[:, row::stride, column::stride][:, :height, :width]
    return pooled
