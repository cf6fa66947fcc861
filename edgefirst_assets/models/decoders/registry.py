"""Fit the registered decoders to a model, including models that have both boxes and a semantic map."""

from collections.abc import Callable
from dataclasses import replace

from edgefirst_assets.models.decoders import semantic
from edgefirst_assets.models.decoders.candidates import with_semantic_map
from edgefirst_assets.models.decoders.decoder import Decoder
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.plugins import load_plugins


def fit_decoders(head: Head) -> dict[str, Decoder]:
    """Return every decoder that explains all the outputs, alone or with a semantic map, by name."""
    fits = load_plugins("decoders").items()
    used = tuple(each for each in head.outputs if each.info.role != "unused")
    head = replace(head, outputs=used) if used and not head.described.outputs else head
    return {
        name: decoder for name, fit in fits if (decoder := fit(head) or _fit_with_semantic_map(head, fit))
    }


def _fit_with_semantic_map(head: Head, fit_boxes: Callable[[Head], Decoder | None]) -> Decoder | None:
    for output in head.outputs if len(head.outputs) > 1 else ():
        pixels = semantic.fit(replace(head, outputs=(output,)))
        boxes = pixels and fit_boxes(head.without(output))
        if pixels and boxes and boxes.detects:
            return with_semantic_map(boxes, pixels)
    return None
