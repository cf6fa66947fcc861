"""Open a model file to learn what it declares and which decoder fits it."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.captures.containers.recordings import Recording
from edgefirst_assets.captures.filenames import is_image, is_recording
from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.imaging.decoding import decode_image
from edgefirst_assets.imaging.geometry import fit_image
from edgefirst_assets.imaging.headers import ImageError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor
from edgefirst_assets.models.boards.board import Board, BoardIdentity
from edgefirst_assets.models.boards.connection import DeviceConnection
from edgefirst_assets.models.decoders.choosing import Trials, choose_decoder
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.metadata.registry import read_metadata
from edgefirst_assets.models.metadata.side_files import side_files
from edgefirst_assets.models.model_info import Decoding, ModelInfo, TensorInfo
from edgefirst_assets.models.runtimes.portable.engine import SIZE_INPUTS
from edgefirst_assets.models.runtimes.runtime import runtime_for
from edgefirst_assets.models.settings import Settings
from edgefirst_assets.storage.hashing import sha256_of

_REAL_FRAMES, _FRAMES_APART = 12, 10


def identify_board(board: Board) -> BoardIdentity:
    with closing(DeviceConnection(board, is_patient=False)) as connection:
        return connection.machine()


def read_model_info(path: Path, board: Board | None = None) -> ModelInfo:
    if board is None:
        graph, embedded = runtime_for(path).load().describe(path)
    else:
        with closing(DeviceConnection(board, is_patient=False)) as connection:
            graph, embedded = connection.describe()
    embedded = {each.name: each.read_bytes() for each in side_files(path)} | embedded
    return ModelInfo(sha256=sha256_of(path), graph=graph, metadata=read_metadata(embedded))


def tensor_settings(settings: Settings) -> TensorSettings:
    tensor = settings.input
    return TensorSettings(
        settings.channels, settings.layout, tensor.dtype, settings.normalize, tensor.scale, tensor.zero_point
    )


def find_decoding(
    path: Path,
    config: ModelConfig,
    model_info: ModelInfo,
    settings: Settings,
    classes: Sequence[str],
    board: Board | None = None,
) -> Decoding:
    metadata = model_info.metadata
    as_tensor = functools.partial(to_tensor, settings=tensor_settings(settings))
    # Build the tensor even if no trial is run, to reject settings that cannot produce one.
    tensor = as_tensor(_trial_frame(settings.recipe))
    with ExitStack() as stack:

        @functools.cache
        def runner() -> Callable[[NDArray[Any]], Arrays]:
            if board is None:
                # The machine that plans a run may lack the accelerator of those that run it.
                on_cpu = {} if model_info.graph.accelerator_op else dict.fromkeys(("providers", "delegate"))
                return runtime_for(path).load()(path, config.model_copy(update=on_cpu), settings.input).run
            connection = stack.enter_context(closing(DeviceConnection(board, is_patient=False)))
            return lambda tensor: connection.infer(tensor)[0]

        def on_real_frames() -> list[Arrays]:
            frames = _real_frames(config.trial_frames) if config.trial_frames else ()
            return [
                runner()(as_tensor(fit_image(rgb, replace(settings.recipe, window=None))[0]))
                for rgb in frames
            ]

        trials = Trials(functools.cache(lambda: runner()(tensor)), functools.cache(on_real_frames))
        outputs, inputs = model_info.graph.outputs, model_info.graph.inputs
        if inputs != (settings.input,) or any(min(each.shape, default=-1) < 0 for each in outputs):
            pairs = zip(outputs, trials.generated(), strict=True)
            outputs = tuple(each.model_copy(update={"shape": array.shape}) for each, array in pairs)
        outputs = tuple(_with_metadata(output, metadata.outputs) for output in outputs)
        choice, decoder = choose_decoder(
            Head.of(outputs, classes, settings), config.decoder, metadata, trials
        )
    # A model that scales its boxes to a given size was trained on stretched frames.
    defaults: dict[str, Any] = {"fit": "resize"} if any(each.name in SIZE_INPUTS for each in inputs) else {}
    defaults |= {} if "normalize" in metadata.settings and not decoder.detects else decoder.defaults
    return Decoding(
        decoder=choice.name,
        origin=choice.origin,
        outputs=outputs,
        tasks=decoder.tasks,
        detects=decoder.detects,
        needs_nms=decoder.needs_nms,
        warnings=decoder.warnings,
        defaults=defaults | ({"head": choice.head.given()} if choice.head.given() else {}),
        version=decoder.version,
    )


def _real_frames(folder: Path) -> Iterator[NDArray[np.uint8]]:
    """Yield a few height x width x 3 RGB frames from the images and recordings under a folder."""

    def frames_in(path: Path) -> Iterator[NDArray[np.uint8]]:
        with suppress(OSError, ImageError, EdgeFirstError):  # its session says what is wrong with it
            if is_image(path.name):
                yield decode_image(path.read_bytes())
            elif is_recording(path.name):
                pictures = itertools.islice(Recording(path).pictures(), 0, None, _FRAMES_APART)
                yield from (picture.rgb(1) for picture in pictures)

    walk = os.walk(folder, followlinks=True) if folder.is_dir() else [(str(folder.parent), [], [folder.name])]
    paths = (Path(parent, name) for parent, _, names in walk for name in sorted(names))
    return itertools.islice((frame for path in paths for frame in frames_in(path)), _REAL_FRAMES)


def _trial_frame(recipe: Recipe) -> NDArray[np.uint8]:
    """Return a fixed height x width x 3 image of colour patches. A blank one leaves many outputs empty."""
    patches = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    return np.asarray(
        cv2.resize(patches, (recipe.width, recipe.height), interpolation=cv2.INTER_NEAREST), np.uint8
    )


def _with_metadata(output: TensorInfo, declared: Sequence[TensorInfo]) -> TensorInfo:
    """Add the matching metadata entry's fields to an output.

    Converters rename and reorder outputs, so shape and quantisation are matched before the name.
    """
    matches = [entry for entry in declared if entry.shape == output.shape]
    if len(matches) > 1 and output.scale:
        matches = [
            entry
            for entry in matches
            if entry.zero_point == output.zero_point and np.isclose(entry.scale, output.scale)
        ]
    if len(matches) > 1:
        matches = [entry for entry in matches if entry.name == output.name]
    if len(matches) != 1:
        return output
    # ONNX tensors carry no quantisation of their own.
    quantization = {"scale", "zero_point"} if output.is_plain_integer else set()
    taken = {"role", "normalized", "activated", "anchors"} | quantization
    return output.model_copy(update=matches[0].model_dump(include=taken))
