"""The decoder for classifiers, which give one probability or one logit for each class."""

from edgefirst_assets.models.decoders.candidates import softmax
from edgefirst_assets.models.decoders.decoder import Decoded, Decoder
from edgefirst_assets.models.decoders.head import Arrays, Head
from edgefirst_assets.models.settings import Selection


def fit(head: Head) -> Decoder | None:
    if len(head.outputs) != 1 or [side for side in head.outputs[0].shape if side != 1] != [len(head.classes)]:
        return None
    (output,) = head.outputs

    def decode(arrays: Arrays, _: Selection) -> Decoded:
        values = output.real(arrays[output.index].ravel())
        are_probabilities = values.min() >= 0 and values.max() <= 1 + output.info.scale
        return Decoded(class_scores=values if are_probabilities else softmax(values))

    return Decoder(decode, ("class",))
