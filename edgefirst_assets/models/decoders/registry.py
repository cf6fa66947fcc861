"""The registered decoders, by the name that the `decoder` setting takes."""

from edgefirst_assets.models.decoders import multitask
from edgefirst_assets.models.decoders.decoder import Decoder
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.plugins import load_plugins


def fit_decoders(head: Head) -> dict[str, Decoder]:
    """Every decoder that accounts for all of the outputs, alone or together with a semantic map."""
    fits = load_plugins("decoders").items()
    return {name: decoder for name, fit in fits if (decoder := fit(head) or multitask.fit(head, fit))}
