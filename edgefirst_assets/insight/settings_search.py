"""Find a model's preprocessing and decoder by trying the options on labelled frames."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from edgefirst_assets.config import BoxEncoding, Channels, Fit, HeadConfig, NamedNormalization
from edgefirst_assets.errors import BoardError, ModelError
from edgefirst_assets.imaging.tensors import to_tensor
from edgefirst_assets.insight.sample import Score
from edgefirst_assets.models.decoders.choosing import TABLE
from edgefirst_assets.models.decoders.head import Head
from edgefirst_assets.models.decoders.readings import layouts
from edgefirst_assets.models.probing import tensor_settings
from edgefirst_assets.models.settings import USUAL_SETTINGS
from edgefirst_assets.models.spec import ModelSpec
from edgefirst_assets.plugins import registered

SEARCHED = ("decoder", "head", "normalize", "channels", "fit")

# With the wrong decoder or normalisation every other option scores about zero, so those two go first.
_STAGES = (("reading", "normalize"), ("channels", "fit"), ("normalize",))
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
    options = {
        "normalize": [None, *get_args(NamedNormalization)],
        "channels": get_args(Channels),
        "fit": get_args(Fit),
    }
    choices: dict[str, Sequence[Choice]] = {
        key: [{key: each} for each in own] for key, own in options.items()
    }
    choices["reading"] = [each for each in _named_decoders() if not resolve(each).error]
    for keys in _STAGES:
        combinations = itertools.product(*(choices[key] for key in keys))
        rivals = [
            each for parts in combinations for each in tried(dict(ChainMap(*map(dict, parts), best.settings)))
        ]
        best = max([best, *rivals], key=lambda trial: trial.value)
    # Other readings of a table come last, since they only move its boxes or swap its columns.
    for reading in _tables(start):
        best = max([best, *tried(best.settings | dict(reading))], key=lambda trial: round(trial.value, 3))
    assert start.settings is not None
    stated = {key: given.settings.get(key) for key in SEARCHED if key in start.settings.origins}
    known, top = USUAL_SETTINGS.get(best.settings["decoder"], {}) | stated, best.value
    for key in (key for key in SEARCHED if key != "head"):
        own = [key, "head"] if key == "decoder" else [key]
        kept = tried(best.settings | {each: (given.settings | known).get(each) for each in own})
        least = max(top - (CLEAR_GAIN if key in known else _SLIGHT_GAIN), top / 2)
        best = next((each for each in kept if each.value > least), best)
    return Search(best, sorted(trials.values(), key=lambda trial: -trial.value))


def _named_decoders() -> list[Choice]:
    return [{"decoder": name, "head": None} for name in registered("decoders") if name != TABLE]


def _tables(spec: ModelSpec) -> Iterator[Choice]:
    """Yield every reading of a model's outputs as a table of candidates."""
    if spec.settings and spec.model_info and spec.classes:
        outputs = spec.decoding.outputs if spec.decoding else spec.model_info.graph.outputs
        head = Head.of(outputs, spec.classes, replace(spec.settings, head=HeadConfig()))
        settled = (
            [spec.config.head.outputs] if spec.config.head and spec.config.head.outputs else layouts(head)
        )
        for layout, boxes in itertools.product(settled, get_args(BoxEncoding)):
            yield {"decoder": TABLE, "head": {"outputs": layout, "boxes": boxes}}


def _first_that_runs(resolve: Callable[[Choice], ModelSpec]) -> ModelSpec:
    """Return the model as configured or, if that fails, with the searched keys cleared or another decoder."""
    cleared, first = dict.fromkeys(SEARCHED), resolve({})
    others = (resolve(cleared | dict(each)) for each in [{}, *_named_decoders(), *_tables(first)])
    if found := next((spec for spec in itertools.chain([first], others) if not spec.error), None):
        return found
    raise ModelError(first.error)


def _settings_of(spec: ModelSpec) -> dict[str, Any]:
    return {key: value for key in SEARCHED if (value := spec.audit["settings"].get(key)) is not None}


def _effect(spec: ModelSpec) -> object:
    """Return a key that is equal for settings that give equal predictions.

    Several normalisations of a quantised input can give the same tensor.
    """
    assert spec.settings and spec.decoding
    return (
        spec.decoding.decoder,
        spec.settings.head,
        spec.recipe,
        to_tensor(_RAMP, tensor_settings(spec.settings)).tobytes(),
    )


def _trial(spec: ModelSpec, score: Callable[[ModelSpec], Score | None]) -> Trial:
    try:
        return Trial(_settings_of(spec), score(spec))
    except BoardError:
        raise
    except ModelError as error:
        return Trial(_settings_of(spec), None, str(error).removeprefix(spec.explain("")))
