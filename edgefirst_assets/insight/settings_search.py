"""Finding how a model wants its input and is read, by trying the choices on labelled frames."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from edgefirst_assets.config import Channels, Fit, NamedNormalization
from edgefirst_assets.errors import BoardError, ModelError
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.insight.sample import Score
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.settings import USUAL_SETTINGS
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.plugins import registered

SEARCHED = ("decoder", "normalize", "channels", "fit")

# A wrong decoder or scale leaves nothing to tell the other choices by, so those two go first.
_STAGES = (("decoder", "normalize"), ("channels", "fit"), ("normalize",))
CLEAR_GAIN = 0.02  # a few dozen frames cannot tell less from chance
_SLIGHT_GAIN = 0.005  # enough to beat a mere default
_RAMP = np.arange(256 * 6, dtype=np.uint32).astype(np.uint8).reshape(256, 2, 3)

Choice = Mapping[str, Any]  # by the config's keys


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]  # those of SEARCHED that are set
    score: Score | None
    problem: str | None = None

    @property
    def value(self) -> float:
        return self.score.value if self.score else -1


@dataclass(frozen=True)
class Search:
    chosen: Trial
    trials: list[Trial]  # the best first


def search_settings(
    resolve: Callable[[Choice], ModelSpec], score: Callable[[ModelSpec], Score | None]
) -> Search:
    """`resolve` gives the model with some keys replaced. In a near tie, what is given or usual wins."""
    trials: dict[object, Trial] = {}

    def tried(choice: Choice) -> Iterator[Trial]:
        if (spec := resolve(dict.fromkeys(SEARCHED) | dict(choice))).error is None:
            if (key := _effect(spec)) not in trials:
                trials[key] = _trial(spec, score)
            yield trials[key]

    start = _first_that_runs(resolve)
    best = given = next(tried(_settings_of(start)))
    choices: dict[str, Sequence[Any]] = {
        "decoder": list(registered("decoders")),
        "normalize": [None, *get_args(NamedNormalization)],
        "channels": get_args(Channels),
        "fit": get_args(Fit),
    }
    choices["decoder"] = [name for name in choices["decoder"] if not resolve({"decoder": name}).error]
    for keys in _STAGES:
        combinations = itertools.product(*(choices[key] for key in keys))
        rivals = [
            each
            for values in combinations
            for each in tried(best.settings | dict(zip(keys, values, strict=True)))
        ]
        best = max([best, *rivals], key=lambda trial: trial.value)
    assert start.settings is not None
    stated = {key: given.settings.get(key) for key in SEARCHED if key in start.settings.origins}
    known, top = USUAL_SETTINGS.get(best.settings["decoder"], {}) | stated, best.value
    for key in SEARCHED:
        kept = tried(best.settings | {key: (given.settings | known).get(key)})
        least = max(top - (CLEAR_GAIN if key in known else _SLIGHT_GAIN), top / 2)
        best = next((each for each in kept if each.value > least), best)
    return Search(best, sorted(trials.values(), key=lambda trial: -trial.value))


def _first_that_runs(resolve: Callable[[Choice], ModelSpec]) -> ModelSpec:
    """As configured or, where that is refused, with another decoder and without the other searched keys."""
    cleared = dict.fromkeys(SEARCHED)
    decoders: Sequence[Choice] = [cleared | {"decoder": name} for name in registered("decoders")]
    specs = map(resolve, [{}, cleared, *decoders])
    first = next(specs)
    if found := next((spec for spec in itertools.chain([first], specs) if not spec.error), None):
        return found
    raise ModelError(first.error)


def _settings_of(spec: ModelSpec) -> dict[str, Any]:
    return {key: value for key in SEARCHED if (value := spec.audit["settings"][key]) is not None}


def _effect(spec: ModelSpec) -> object:
    """Equal where predictions would be, as under several normalisations of a quantised input."""
    assert spec.settings and spec.decoding
    return spec.decoding.decoder, spec.recipe, to_tensor(_RAMP, tensor_settings(spec.settings)).tobytes()


def _trial(spec: ModelSpec, score: Callable[[ModelSpec], Score | None]) -> Trial:
    try:
        return Trial(_settings_of(spec), score(spec))
    except BoardError:
        raise
    except ModelError as error:
        return Trial(_settings_of(spec), None, str(error).removeprefix(spec.explain("")))
