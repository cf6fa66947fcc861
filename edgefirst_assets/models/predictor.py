"""Run a model on fitted frames, from any number of threads."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.errors import BoardError, ModelError
from edgefirst_assets.imaging.geometry import Transform
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.models.declaration import TensorInfo
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.models.decoders.registry import fit_decoders
from edgefirst_assets.models.places import Here, Infer, OnBoard
from edgefirst_assets.models.prediction import FramePrediction, to_source
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.parallel import parallel_map


class Predictor:
    def __init__(self, spec: ModelSpec) -> None:
        if spec.error or not (spec.config.path and spec.settings and spec.decoding):
            raise ModelError(spec.error or spec.explain("there is no model to run. Set `path`."))
        self._spec, self._settings = spec, spec.settings
        self._outputs = spec.decoding.outputs
        self._tensor = tensor_settings(spec.settings)
        self._decoder = fit_decoders(Head.of(self._outputs, spec.classes, spec.settings))[
            spec.decoding.decoder
        ]
        self.runtime: str = spec.audit["runtime"]
        try:
            self._place = (
                OnBoard(spec, spec.board) if spec.board else Here(spec, spec.config.path, spec.settings.input)
            )
        except ModelError as error:
            raise ModelError(spec.explain(error)) from error

    @property
    def is_stuck(self) -> bool:
        """Whether a call did not return, so that no further one is tried."""
        return self._place.is_stuck

    def predict(
        self, rgb: NDArray[np.uint8], transform: Transform, frame: str = "a frame"
    ) -> FramePrediction:
        """`rgb` is the frame as `transform` fitted it, and `frame` its name for errors."""
        try:
            return self._place.use(lambda infer: self._predict(infer, rgb, transform))
        except BoardError as error:  # without the frame, so that all sessions share one message
            raise BoardError(self._spec.explain(error)) from error
        except ModelError as error:
            raise ModelError(self._spec.explain(f"on {frame}, {error}")) from error

    def close(self) -> None:
        """Leave the board to other runs, once no frame is under way. A further frame takes it again."""
        self._place.release()

    def _predict(self, infer: Infer, rgb: NDArray[np.uint8], transform: Transform) -> FramePrediction:
        started = perf_counter_ns()
        tensor = to_tensor(rgb, self._tensor)
        preparing = perf_counter_ns() - started
        arrays, inferring = infer(tensor)
        inferred = perf_counter_ns()
        if len(arrays) != len(self._outputs):
            raise ModelError(f"it gave {len(arrays)} outputs, not {len(self._outputs)}. Export it again.")
        arrays = [self._checked(array, info) for array, info in zip(arrays, self._outputs, strict=True)]
        # Overflow shows as an infinite box, which is refused.
        with np.errstate(over="ignore", invalid="ignore"):
            decoded = self._decoder.decode(arrays, self._settings.selection)
        prediction = to_source(decoded, self._settings.selection, transform)
        return replace(prediction, timing=(preparing, inferring, perf_counter_ns() - inferred))

    def _checked(self, array: NDArray[Any], expected: TensorInfo) -> NDArray[Any]:
        # A graph that selects its own detections may give another number of them on each frame.
        free = int(self._decoder.detects and not self._decoder.needs_nms) + 1
        if array.shape[:1] + array.shape[free:] != expected.shape[:1] + expected.shape[free:]:
            raise ModelError(
                f"its output `{expected.name}` has the shape {array.shape}, not {expected.shape_text}. "
                "Export it with fixed output shapes."
            )
        if array.dtype.kind != "f":
            return array
        array = array.astype(np.float32, copy=False)
        if np.isnan(array.max(initial=0)):
            raise ModelError(f"its output `{expected.name}` holds NaN. Check `normalize`, and the export.")
        return array


def predict_all(
    spec: ModelSpec, frames: Iterable[tuple[NDArray[np.uint8], Transform]]
) -> list[FramePrediction]:
    """A few fitted frames, on every core."""
    with closing(Predictor(spec)) as predictor:
        return list(parallel_map(lambda frame: predictor.predict(*frame), frames))
