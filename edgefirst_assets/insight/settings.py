"""The versions and model roles that profiles depend on.

Planning reads this, so it imports no array library.
"""

from typing import NamedTuple

from edgefirst_assets.config import Config

# Raise these when the same inputs would give another output.
PIXELS_VERSION = 2
PROFILE_VERSION = 2
LINKS_VERSION = 1
DRIFT_VERSION = 2
SUSPECTS_VERSION = 2

SUSPECTS_PATH = "outputs/label_suspects.arrow"  # in the store


class Roles(NamedTuple):
    lead: str | None  # the model whose predictions are checked for drift and used to pick frames
    baseline: str | None  # the model that the others' agreement is measured against


def roles_of(config: Config) -> Roles:
    """Take the roles from the gate or, where it sets none, from the order of the models in the config."""
    gate = config.gate
    leads = gate.candidates if gate else list(config.models)[:1]
    other = next((name for name in config.models if name not in leads), None)
    return Roles(next(iter(leads), None), (gate and gate.baseline) or other)
