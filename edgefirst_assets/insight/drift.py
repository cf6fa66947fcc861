"""Which sessions are unlike the labelled ones, and in what."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import numpy as np

from edgefirst_assets.insight.profile import DETECTIONS, SCORE, Profile, Spread
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import counted

_STEPS = 24

_CHANCE = 0.002  # for each measure. With about ten, that flags one ordinary session in fifty
_MORE_FAULTS = 0.2  # of a session's frames, beyond the worst labelled session's share
_FEWEST_FAULTS = 3
_COMMON_CLASS = 0.2
_FEW_LABELLED = 3
_SURE_ERRORS, _NEUTRAL = 2, 0.08  # how far from zero a warmth has a sign

_FAULTS = {
    "black": "Black: {} of its frames are too dark to show anything",
    "frozen": "Frozen: {} of its frames are the same as the one before",
    "repeated": "Repeated: {} of its frames are copies of earlier ones",
}


class PredictionInterval:
    """Sessions' true values are normal about one mean, and each is measured with its own error.

    How much they differ is uncertain, and more so the fewer they are. So every deviation within `between`
    is tried, evenly on a log scale, and weighed by how well it fits. One session alone leaves all likely.
    """

    def __init__(
        self, values: Sequence[float], errors: Sequence[float], between: tuple[float, float]
    ) -> None:
        known = np.array(values)
        self._between = np.geomspace(between[0], max(between[1], known.std()), _STEPS) ** 2
        precision = 1 / np.add.outer(self._between, np.square(errors))
        self._unsure = 1 / precision.sum(axis=1)
        self._mean = precision @ known * self._unsure
        misfit = precision * np.square(known - self._mean[:, None]) - np.log(precision)
        fit = (np.log(self._unsure) - misfit.sum(axis=1)) / 2
        self._weights = np.exp(fit - fit.max()) / np.exp(fit - fit.max()).sum()

    def tail(self, value: float, error: float) -> float:
        """The chance that a session like these lies this far out, on either side."""
        distances = np.abs(value - self._mean) / np.sqrt(2 * (self._between + self._unsure + error**2))
        return float(self._weights @ [math.erfc(each) for each in distances])


@dataclass(frozen=True)
class _Scale:
    """How a measure is judged. All figures are on that scale."""

    lower: str | None  # the words for each way that counts
    higher: str | None
    between: tuple[float, float]  # the least and the most that alike sessions plausibly deviate
    margin: float  # beyond the labelled sessions' range. Less is not worth a look, however certain
    offset: float | None = None  # if set, the scale is the logarithm of the value plus this

    def of(self, spread: Spread) -> Spread:
        if self.offset is None:
            return spread
        level = spread.value + self.offset
        return Spread(math.log(level), spread.deviation / level, spread.frames)


_OF_PIXELS = {
    "brightness": _Scale("Darker", "Brighter", (0.02, 0.2), 0.25, 0.005),
    "contrast": _Scale("Flatter", "Harsher", (0.02, 0.3), 0.2, 0.01),
    "saturation": _Scale("Less colour", "More colour", (0.02, 0.4), 0.3, 0.02),
    "warmth": _Scale("Bluer in colour", "Redder in colour", (0.01, 0.15), 0.15),
    "sharpness": _Scale("More blurred", "Sharper or noisier", (0.02, 0.3), 0.25, 0.005),
}
_OF_MODEL = {
    DETECTIONS: _Scale("Fewer detections", "More detections", (0.05, 0.7), 0.4, 0.2),
    SCORE: _Scale("Lower scores", "Higher scores", (0.01, 0.1), 0.05),
    AGREEMENT: _Scale("Less agreement", None, (0.005, 0.1), 0.05),
    FLICKER: _Scale(None, "More flicker", (0.003, 0.05), 0.03),
}
_OF_CLASS = _Scale("Less", "More", (0.02, 0.3), 0.25)  # on the arcsine scale, where all shares vary alike


class _Range:
    """The labelled sessions on one measure."""

    def __init__(self, scale: _Scale, spreads: Sequence[Spread]) -> None:
        self._scale, known = scale, [scale.of(each) for each in spreads]
        self._low, self._high = min(known).value, max(known).value
        self._deviation = math.sqrt(
            fmean([each.deviation**2 for each in known], [each.frames for each in known])
        )
        self._predictive = PredictionInterval(
            [each.value for each in known], [*map(self._error, known)], scale.between
        )

    def departure(self, spread: Spread) -> str | None:
        """The words for how a session differs, if it does."""
        scale, own = self._scale, self._scale.of(spread)
        is_outside = not self._low - scale.margin <= own.value <= self._high + scale.margin
        if is_outside and self._predictive.tail(own.value, self._error(own)) < _CHANCE:
            return scale.lower if own.value < self._low else scale.higher
        return None

    def is_mirrored_by(self, spread: Spread) -> bool:
        """Whether a value clearly has the opposite sign to all of these, and would fit them if negated."""
        nearest = min(self._low, self._high, key=abs)
        is_across = self._low * self._high > 0 > nearest * spread.value
        is_clear = abs(spread.value) > _SURE_ERRORS * self._error(spread) + _NEUTRAL
        return is_across and is_clear and not self.departure(spread._replace(value=-spread.value))

    def _error(self, spread: Spread) -> float:
        """A few frames say little of how frames differ, so the labelled sessions' figure is the least."""
        return max(spread.deviation, self._deviation) / math.sqrt(spread.frames)


class Reference:
    """The sessions that the verdict rests on. `model` is the one whose results are watched."""

    def __init__(self, profiles: Collection[Profile], model: str | None) -> None:
        self._model = model or ""
        self._known = [self._measures(each) for each in profiles]
        self._mixes = [mix for each in profiles if (mix := self._mix(each))]
        mixes = (each.models[self._model].classes for each in profiles if self._model in each.models)
        names = {class_key(name): name for mix in mixes for name in mix}
        self._usual = {
            key: name
            for key, name in names.items()
            if fmean(mix.get(key, 0) for mix, _ in self._mixes) >= _COMMON_CLASS
        }
        self._range_of: Callable[[str], tuple[_Range, str] | None] = cache(self._measure_range)
        self._class_range_of: Callable[[str], tuple[_Range, str]] = cache(self._class_range)

    def reasons(self, profile: Profile) -> list[str]:
        """A sentence for each way in which a session is unlike these. Causes come before their effects."""
        return [*self._faults(profile), *self._departures(profile), *self._class_departures(profile)]

    def _faults(self, profile: Profile) -> Iterator[str]:
        for name, words in _FAULTS.items():
            share = profile.measures[name].value if name in profile.measures else 0
            usual = max((each[name].value for each in self._known if name in each), default=0)
            if share > usual + _MORE_FAULTS and round(share * profile.frames) >= _FEWEST_FAULTS:
                yield f"{words.format(f'{share:.0%}')}."

    def _departures(self, profile: Profile) -> Iterator[str]:
        measures = self._measures(profile)
        for name in (*_OF_PIXELS, *_OF_MODEL):
            if name not in measures or (known := self._range_of(name)) is None:
                continue
            (usual, span), own = known, measures[name]
            words = usual.departure(own)
            if name == "warmth" and usual.is_mirrored_by(own):
                words = f"{'Bluer' if own.value < 0 else 'Redder'} in colour, as if red and blue were swapped"
            if words:
                subject = f"`{name}` of `{self._model}`" if name in _OF_MODEL else name
                yield f"{words}: {subject} is {own.value:.2f}, against {span} where labelled."

    def _class_departures(self, profile: Profile) -> Iterator[str]:
        if not self._mixes or not (own := self._mix(profile)):
            return
        shares, frames = own
        common = {
            class_key(name): name
            for name, share in profile.models[self._model].classes.items()
            if share >= _COMMON_CLASS
        }
        for key, name in (common | self._usual).items():
            known, span = self._class_range_of(key)
            if words := known.departure(_arcsine(shares.get(key, 0), frames)):
                share = f"{shares.get(key, 0):.0%} of what `{self._model}` finds"
                yield f"{words} `{name}`: {share}, against {span} where labelled."

    def _measures(self, profile: Profile) -> dict[str, Spread]:
        model = profile.models.get(self._model)
        return profile.measures | (model.measures if model else {})

    def _mix(self, profile: Profile) -> tuple[dict[str, float], float] | None:
        """Each class's share by its key, and how many frames that rests on."""
        model = profile.models.get(self._model)
        if model is None or SCORE not in model.measures:
            return None
        return {class_key(name): share for name, share in model.classes.items()}, model.measures[SCORE].frames

    def _measure_range(self, name: str) -> tuple[_Range, str] | None:
        spreads = [each[name] for each in self._known if name in each]
        scale = (_OF_PIXELS | _OF_MODEL)[name]
        return (_Range(scale, spreads), _span([each.value for each in spreads], ".2f")) if spreads else None

    def _class_range(self, key: str) -> tuple[_Range, str]:
        spreads = [_arcsine(mix.get(key, 0), frames) for mix, frames in self._mixes]
        return _Range(_OF_CLASS, spreads), _span([mix.get(key, 0) for mix, _ in self._mixes], ".0%")


def drift_line(reasons: Mapping[str, Sequence[str]], sessions: int, labelled: int) -> str:
    """What stands beside the verdict. `reasons` has each session without labels."""
    drifted = sum(map(bool, reasons.values()))
    some = f"{drifted:,} of {counted(sessions, 'session')}"
    if not labelled:
        return (
            f"{some} {'has' if drifted == 1 else 'have'} black, frozen or repeated frames." if drifted else ""
        )
    if drifted:
        return f"{some} {'is' if drifted == 1 else 'are'} unlike any that the verdict rests on."
    if not reasons:
        return ""
    few = f" Against {counted(labelled, 'labelled session')}, only a gross change would show."
    caveat = few if labelled < _FEW_LABELLED else ""
    return f"Nothing unusual in {counted(len(reasons), 'session')} without labels.{caveat}"


def _arcsine(share: float, frames: float) -> Spread:
    """The objects of a frame tend to be of one class, so a frame counts as one draw."""
    return Spread(math.asin(math.sqrt(share)), 0.5, frames)


def _span(values: Sequence[float], style: str) -> str:
    return " to ".join(dict.fromkeys(format(each, style) for each in (min(values), max(values))))
