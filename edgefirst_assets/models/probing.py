"""Open a model file to learn what it declares and which decoder fits it."""

import functools
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor
from edgefirst_assets.models.boards.board import Board, BoardIdentity
from edgefirst_assets.models.boards.connection import DeviceConnection
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.decoders.registry import fit_decoders
from edgefirst_assets.models.metadata.registry import read_metadata
from edgefirst_assets.models.model_info import Decoding, ModelInfo, TensorInfo
from edgefirst_assets.models.runtimes.runtime import runtime_for
from edgefirst_assets.models.settings import FROM_CONFIG, Settings
from edgefirst_assets.storage.hashing import sha256_of
from edgefirst_assets.text.wording import counted


def identify_board(board: Board) -> BoardIdentity:
    with closing(DeviceConnection(board, is_patient=False)) as connection:
        return connection.machine()


def read_model_info(path: Path, board: Board | None = None) -> ModelInfo:
    if board is None:
        graph, embedded = runtime_for(path).load().describe(path)
    else:
        with closing(DeviceConnection(board, is_patient=False)) as connection:
            graph, embedded = connection.describe()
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
    if metadata.unsupported and not config.decoder:
        raise ModelError(
            f"no decoder reads its {metadata.unsupported} head. Run it elsewhere and import `predictions`."
        )
    # Build the tensor even if no trial is run, to reject settings that cannot produce one.
    tensor = to_tensor(_trial_frame(settings.recipe), tensor_settings(settings))

    @functools.cache
    def trial() -> Arrays:
        if board is None:
            return runtime_for(path).load()(path, config, settings.input).run(tensor)
        with closing(DeviceConnection(board, is_patient=False)) as connection:
            return connection.infer(tensor)[0]

    outputs = model_info.graph.outputs
    if model_info.graph.inputs[0] != settings.input or any(min(o.shape, default=-1) < 0 for o in outputs):
        outputs = tuple(
            o.model_copy(update={"shape": a.shape}) for o, a in zip(outputs, trial(), strict=True)
        )
    outputs = tuple(_with_metadata(output, metadata.outputs) for output in outputs)

    fitting = fit_decoders(Head.of(outputs, classes, settings))
    wanted = config.decoder or metadata.settings.get("decoder")
    origin, by_name = "output shapes", [name for name, each in fitting.items() if each.must_be_named]
    fitting = {name: each for name, each in fitting.items() if name == wanted or name not in by_name}
    if len(fitting) > 1 and wanted not in fitting and not config.decoder:
        likely = {name: each for name, each in fitting.items() if not each.is_refuted_by(trial())} or fitting
        fitting = {name: each for name, each in likely.items() if not each.is_fallback} or likely
        origin = "output shapes and values"
    # A pose or oriented-box head must not be mistaken for a plain detector.
    if wanted and not config.decoder and wanted.endswith(("_pose", "_obb")):
        fitting = {name: each for name, each in fitting.items() if each.tasks != ("box",)}
    if wanted in fitting:
        name, origin = wanted, FROM_CONFIG if config.decoder else metadata.origin
    elif len(fitting) == 1 and not config.decoder:
        name = next(iter(fitting))
    else:
        raise ModelError(_no_single_decoder(outputs, len(classes), config.decoder, list(fitting), by_name))
    decoder = fitting[name]
    return Decoding(
        decoder=name,
        origin=origin,
        outputs=outputs,
        tasks=decoder.tasks,
        detects=decoder.detects,
        needs_nms=decoder.needs_nms,
        warnings=decoder.warnings,
        defaults=dict(decoder.defaults),
        version=decoder.version,
    )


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
    taken = {"role", "normalized", "activated"} | quantization
    return output.model_copy(update=matches[0].model_dump(include=taken))


def _no_single_decoder(
    outputs: Sequence[TensorInfo],
    class_count: int,
    wanted: str | None,
    fitting: Sequence[str],
    by_name: Sequence[str],
) -> str:
    shapes = ", ".join(output.shape_text for output in outputs)
    found = f"outputs of shape {shapes} with {counted(class_count, 'class name')}"
    choices = " or ".join(f'`decoder = "{name}"`' for name in fitting)
    if not fitting:
        oriented = f'`decoder = "{by_name[0]}"` for oriented boxes, or ' if by_name else ""
        return (
            f"{found} fit no decoder. Check that `labels` lists each of the model's classes, with "
            f"`background` where an output has it. Set {oriented}`keypoint_shape` for a pose model; for "
            "another head, import its `predictions`."
        )
    if wanted:
        return f"{found} do not fit the {wanted} decoder. Check `labels`, or set {choices}."
    return f"{found} fit more than one decoder. Set {choices}."
