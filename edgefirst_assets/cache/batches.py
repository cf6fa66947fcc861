"""Batches of samples whose targets differ in length, for NumPy and for PyTorch."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from edgefirst_assets.errors import ConfigError

_STACKED = ("image", "tensor", "semantic")


def collate(samples: Sequence[Mapping[str, Any]], *, stacked: Collection[str] = _STACKED) -> dict[str, Any]:
    """Stack the arrays under the `stacked` keys, unless a sample has None there. Other keys become lists."""
    batch: dict[str, Any] = {}
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        stacks = key in stacked and all(value is not None for value in values)
        batch[key] = _stack(key, values) if stacks else values
    return batch


def collate_torch(
    samples: Sequence[Mapping[str, Any]], *, stacked: Collection[str] = _STACKED
) -> dict[str, Any]:
    """Collate like `collate`, and convert every array to a PyTorch tensor."""
    return {key: as_torch(value, None) for key, value in collate(samples, stacked=stacked).items()}


def as_torch(value: Any, device: Any) -> Any:
    """Convert an array, a tensor or a list of them to tensors on `device`. Leave other values unchanged."""
    torch = _import_torch()
    if isinstance(value, list):
        return [as_torch(item, device) for item in value]
    if isinstance(value, np.ndarray):
        # A tensor is always writeable, and a write to the cache's memory would kill the process.
        value = torch.from_numpy(np.require(value, requirements=("C", "W")))
    return value.to(device) if isinstance(value, torch.Tensor) and device is not None else value


def as_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [as_numpy(item) for item in value]
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def _stack(key: str, values: Sequence[Any]) -> Any:
    if len({tuple(value.shape) for value in values}) > 1:
        raise ConfigError(
            f"`{key}` differs in shape within a batch. Resize it, or leave it out of `stacked`."
        )
    return np.stack(values) if isinstance(values[0], np.ndarray) else _import_torch().stack(values)


def _import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise ConfigError("Tensors need PyTorch. Install it with: pip install torch") from error
    return torch
