"""Find a model's preprocessing and decoder by trying the options on labelled frames."""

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

# With the wrong decoder or normalisation every other option scores about zero, so those two go first.
_STAGES = (("decoder", "normalize"), ("channels", "fit"), ("normalize",))
CLEAR_GAIN = 0.02  # on a few dozen frames, a smaller gain could be chance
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
    """Search for the best-scoring settings. In a near tie, the configured or usual value wins.

    `resolve` returns the model with some config keys replaced.
    """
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
    """Return the model as configured or, if that fails, with the searched keys cleared or another decoder."""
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
    """Return a key that is equal for settings that give equal predictions.

    Several normalisations of a quantised input can give the same tensor.
    """
    assert spec.settings and spec.decoding
    return spec.decoding.decoder, spec.recipe, to_tensor(_RAMP, tensor_settings(spec.settings)).tobytes()


def _trial(spec: ModelSpec, score: Callable[[ModelSpec], Score | None]) -> Trial:
    try:
        return Trial(_settings_of(spec), score(spec))
    except BoardError:
        raise
    except ModelError as error:
        return Trial(_settings_of(spec), None, str(error).removeprefix(spec.explain("")))
