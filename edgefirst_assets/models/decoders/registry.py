"""Fit the registered decoders to a model, including models that have both boxes and a semantic map."""

from collections.abc import Callable
from dataclasses import replace

from edgefirst_assets.models.decoders import semantic
from edgefirst_assets.models.decoders.decoder import Decoded, Decoder
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.settings import Selection
from edgefirst_assets.plugins import load_plugins


def fit_decoders(head: Head) -> dict[str, Decoder]:
    """Return every decoder that explains all the outputs, alone or with a semantic map, by name."""
    fits = load_plugins("decoders").items()
    return {
        name: decoder for name, fit in fits if (decoder := fit(head) or _fit_with_semantic_map(head, fit))
    }


def _fit_with_semantic_map(head: Head, fit_boxes: Callable[[Head], Decoder | None]) -> Decoder | None:
    for output in head.outputs if len(head.outputs) > 1 else ():
        pixels = semantic.fit(replace(head, outputs=(output,)))
        boxes = pixels and fit_boxes(head.without(output))
        if pixels and boxes and boxes.detects:
            return _both(boxes, pixels)
    return None


def _both(boxes: Decoder, pixels: Decoder) -> Decoder:
    def decode(arrays: Arrays, selection: Selection) -> Decoded:
        return Decoded(boxes.decode(arrays, selection).detections, pixels.decode(arrays, selection).class_map)

    return replace(boxes, decode=decode, tasks=(*boxes.tasks, *pixels.tasks))
