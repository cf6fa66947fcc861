"""Camera sessions in; annotation tables, LMDB caches and a ship-or-block verdict out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgefirst_assets.cache.batches import collate as collate
    from edgefirst_assets.cache.batches import collate_torch as collate_torch
    from edgefirst_assets.cache.chain import Chain as Chain
    from edgefirst_assets.cache.chain import SampleTransform as SampleTransform
    from edgefirst_assets.cache.chain import Step as Step
    from edgefirst_assets.cache.class_ids import NO_CLASS as NO_CLASS
    from edgefirst_assets.cache.dataset import Cache as Cache
    from edgefirst_assets.cache.reader import open_cache as open_cache
    from edgefirst_assets.cache.sample import Sample as Sample
    from edgefirst_assets.cache.sample_transforms import CropResize as CropResize
    from edgefirst_assets.cache.sample_transforms import Keep as Keep
    from edgefirst_assets.cache.sample_transforms import Normalize as Normalize
    from edgefirst_assets.cache.sample_transforms import Rename as Rename
    from edgefirst_assets.cache.sample_transforms import ToDevice as ToDevice
    from edgefirst_assets.cache.sample_transforms import ToNumpy as ToNumpy
    from edgefirst_assets.config import MeanStd as MeanStd
    from edgefirst_assets.errors import EdgeFirstError as EdgeFirstError
    from edgefirst_assets.imaging.geometry import Transform as Transform
    from edgefirst_assets.imaging.tensors import TensorSettings as TensorSettings
    from edgefirst_assets.orchestration.graph import build_definitions as build_definitions
    from edgefirst_assets.results.evaluating import evaluate as evaluate
    from edgefirst_assets.results.opening import history as history
    from edgefirst_assets.results.opening import open_results as open_results
    from edgefirst_assets.results.results import Results as Results

# Imported on first use: every command imports this package, and most need neither NumPy nor OpenCV.
_PUBLIC = {
    "cache.batches": ("collate", "collate_torch"),
    "cache.chain": ("Chain", "SampleTransform", "Step"),
    "cache.class_ids": ("NO_CLASS",),
    "cache.dataset": ("Cache",),
    "cache.reader": ("open_cache",),
    "cache.sample": ("Sample",),
    "cache.sample_transforms": ("CropResize", "Keep", "Normalize", "Rename", "ToDevice", "ToNumpy"),
    "config": ("MeanStd",),
    "errors": ("EdgeFirstError",),
    "imaging.geometry": ("Transform",),
    "imaging.tensors": ("TensorSettings",),
    "orchestration.graph": ("build_definitions",),
    "results.evaluating": ("evaluate",),
    "results.opening": ("history", "open_results"),
    "results.results": ("Results",),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

# A star import must not load Dagster or polars.
__all__ = [name for name, module in _MODULE_OF.items() if not module.startswith(("orchestration", "results"))]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULE_OF]
