"""The decoder for classifiers: a probability or a logit for each class, or one for the second of two."""

import numpy as np

from edgefirst_assets.models.decoders.candidates import binary_scores, softmax
from edgefirst_assets.models.decoders.decoder import Decoded, Decoder
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.settings import Selection

_IMAGENET_CLASSES = 1000
# How torchvision validates, and timm unless a model's config says otherwise.
_PYTORCH_IMAGENET = {"fit": "crop", "normalize": "imagenet", "interpolation": "linear_antialias"}


def fit(head: Head) -> Decoder | None:
    if len(head.outputs) != 1:
        return None
    (output,) = head.outputs
    sides = [side for side in output.shape if side != 1]

    def decode_binary(arrays: Arrays, _: Selection) -> Decoded:
        second = binary_scores(output.real(arrays[output.index].ravel()), head).clip(0, 1)
        return Decoded(class_scores=np.concatenate([1 - second, second]))

    def decode(arrays: Arrays, _: Selection) -> Decoded:
        values = output.real(arrays[output.index].ravel())
        are_probabilities = values.min() >= 0 and values.max() <= 1 + output.info.scale
        return Decoded(class_scores=values if are_probabilities else softmax(values))

    if not sides and len(head.classes) == 2:
        return Decoder(decode_binary, ("class",), has_one_score=True)
    if sides != [len(head.classes)]:
        return None
    is_pytorch = sides == [_IMAGENET_CLASSES] and head.layout == "nchw"
    return Decoder(decode, ("class",), defaults=_PYTORCH_IMAGENET if is_pytorch else {})
