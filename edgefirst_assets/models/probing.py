"""Open a model file to learn what it declares and which decoder fits it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgefirst_assets.config import ModelConfig
from edgefirst_assets.errors import ModelError
from edgefirst_assets.imaging.tensors import TensorSettings, to_tensor
from edgefirst_assets.models.declaration import Declaration, Decoding, TensorInfo
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.models.decoders.registry import fit_decoders
from edgefirst_assets.models.metadata.registry import read_metadata
from edgefirst_assets.models.runtimes.registry import runtime_for
from edgefirst_assets.models.settings import FROM_CONFIG, Settings
from edgefirst_assets.text import counted


def read_declaration(path: Path) -> Declaration:
    graph, embedded = runtime_for(path).load().describe(path)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return Declaration(sha256=sha256, graph=graph, metadata=read_metadata(embedded))


def tensor_settings(settings: Settings) -> TensorSettings:
    tensor = settings.input
    return TensorSettings(
        settings.channels, settings.layout, tensor.dtype, settings.normalize, tensor.scale, tensor.zero_point
    )


def find_decoding(
    path: Path, config: ModelConfig, declaration: Declaration, settings: Settings, classes: Sequence[str]
) -> Decoding:
    metadata = declaration.metadata
    if metadata.unsupported and not config.decoder:
        raise ModelError(
            f"no decoder reads its {metadata.unsupported} head. Run it elsewhere and import `predictions`."
        )
    # Built even where nothing runs, to refuse settings that can make no tensor.
    blank = np.zeros((settings.recipe.height, settings.recipe.width, 3), np.uint8)
    tensor = to_tensor(blank, tensor_settings(settings))
    outputs = declaration.graph.outputs
    if declaration.graph.inputs[0] != settings.input or any(min(o.shape, default=-1) < 0 for o in outputs):
        arrays = runtime_for(path).load()(path, config, settings.input).run(tensor)
        outputs = tuple(o.model_copy(update={"shape": a.shape}) for o, a in zip(outputs, arrays, strict=True))
    outputs = tuple(_with_metadata(output, metadata.outputs) for output in outputs)

    fitting = fit_decoders(Head.of(outputs, classes, settings))
    wanted = config.decoder or metadata.settings.get("decoder")
    if wanted in fitting:
        name, origin = wanted, FROM_CONFIG if config.decoder else metadata.origin
    elif len(fitting) == 1 and not config.decoder:
        name, origin = next(iter(fitting)), "output shapes"
    else:
        raise ModelError(_no_single_decoder(outputs, len(classes), config.decoder, list(fitting)))
    decoder = fitting[name]
    return Decoding(
        decoder=name,
        origin=origin,
        outputs=outputs,
        tasks=decoder.tasks,
        detects=decoder.detects,
        needs_nms=decoder.needs_nms,
        warnings=decoder.warnings,
    )


def _with_metadata(output: TensorInfo, declared: Sequence[TensorInfo]) -> TensorInfo:
    """Converters rename and reorder outputs, so shape and quantisation identify them before the name."""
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
    lacks_scale = "int" in output.dtype and not output.scale
    taken = {"role", "normalized"} | ({"scale", "zero_point"} if lacks_scale else set())
    return output.model_copy(update=matches[0].model_dump(include=taken))


def _no_single_decoder(
    outputs: Sequence[TensorInfo], class_count: int, wanted: str | None, fitting: Sequence[str]
) -> str:
    shapes = ", ".join(output.shape_text for output in outputs)
    found = f"outputs of shape {shapes} with {counted(class_count, 'class name')}"
    choices = " or ".join(f'`decoder = "{name}"`' for name in fitting)
    if not fitting:
        return (
            f"{found} fit no decoder. Check that `labels` lists each of the model's classes, with "
            "`background` where an output has it; for another head, import its `predictions`."
        )
    if wanted:
        return f"{found} do not fit the {wanted} decoder. Check `labels`, or set {choices}."
    return f"{found} fit more than one decoder. Set {choices}."
