"""Camera sessions in; annotation tables, LMDB caches and a ship-or-block verdict out."""

import importlib.metadata
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgefirst_assets.cache.batches import collate, collate_torch
    from edgefirst_assets.cache.chain import Chain, SampleTransform, Step
    from edgefirst_assets.cache.class_ids import NO_CLASS
    from edgefirst_assets.cache.dataset import Cache
    from edgefirst_assets.cache.reader import open_cache
    from edgefirst_assets.cache.sample import Sample
    from edgefirst_assets.cache.sample_transforms import (
        CropResize,
        Keep,
        Normalize,
        Rename,
        ToDevice,
        ToNumpy,
    )
    from edgefirst_assets.commands.run import run
    from edgefirst_assets.config import MeanStd
    from edgefirst_assets.errors import (
        BoardError,
        BucketError,
        ConfigError,
        DiskError,
        EdgeFirstError,
        MissingExtraError,
        ModelError,
        NewerFormatError,
        PluginError,
        SessionChangedError,
        SessionError,
        StoreError,
        UnknownMetricError,
    )
    from edgefirst_assets.imaging.geometry import Transform
    from edgefirst_assets.imaging.tensors import TensorSettings
    from edgefirst_assets.orchestration.graph import build_definitions
    from edgefirst_assets.results.evaluating import evaluate
    from edgefirst_assets.results.evaluator import Evaluator
    from edgefirst_assets.results.opening import history, open_results
    from edgefirst_assets.results.results import Results

    __version__: str

__all__ = [
    "NO_CLASS",
    "BoardError",
    "BucketError",
    "Cache",
    "Chain",
    "ConfigError",
    "CropResize",
    "DiskError",
    "EdgeFirstError",
    "Evaluator",
    "Keep",
    "MeanStd",
    "MissingExtraError",
    "ModelError",
    "NewerFormatError",
    "Normalize",
    "PluginError",
    "Rename",
    "Results",
    "Sample",
    "SampleTransform",
    "SessionChangedError",
    "SessionError",
    "Step",
    "StoreError",
    "TensorSettings",
    "ToDevice",
    "ToNumpy",
    "Transform",
    "UnknownMetricError",
    "__version__",
    "build_definitions",
    "collate",
    "collate_torch",
    "evaluate",
    "history",
    "open_cache",
    "open_results",
    "run",
]

# Each name is imported on first use: most commands need neither NumPy nor Dagster.
_MODULES = {
    "cache.batches": ("collate", "collate_torch"),
    "cache.chain": ("Chain", "SampleTransform", "Step"),
    "cache.class_ids": ("NO_CLASS",),
    "cache.dataset": ("Cache",),
    "cache.reader": ("open_cache",),
    "cache.sample": ("Sample",),
    "cache.sample_transforms": ("CropResize", "Keep", "Normalize", "Rename", "ToDevice", "ToNumpy"),
    "commands.run": ("run",),
    "config": ("MeanStd",),
    "imaging.geometry": ("Transform",),
    "imaging.tensors": ("TensorSettings",),
    "orchestration.graph": ("build_definitions",),
    "results.evaluating": ("evaluate",),
    "results.evaluator": ("Evaluator",),
    "results.opening": ("history", "open_results"),
    "results.results": ("Results",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.metadata.version("edgefirst-assets")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = next((module for module, names in _MODULES.items() if name in names), "errors")
    return pkgutil.resolve_name(f"{__name__}.{module}:{name}")


def __dir__() -> list[str]:
    return list(__all__)
