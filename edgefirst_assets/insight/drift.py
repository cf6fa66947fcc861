"""Find the sessions that differ from the labelled ones, and describe how."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import numpy as np

from edgefirst_assets.insight.profile import DETECTIONS, SCORE, Profile, Spread
from edgefirst_assets.metrics.tasks.footage import AGREEMENT, FLICKER
from edgefirst_assets.schema.classes import class_key
from edgefirst_assets.text.wording import counted, some_of

_STEPS = 24

_SIGNIFICANCE = 0.002  # for each measure. With about ten, that flags one ordinary session in fifty
_MORE_FAULTS = 0.2  # of a session's frames, beyond the worst labelled session's share
_FEWEST_FAULTS = 3
_COMMON_CLASS = 0.2
_FEW_LABELLED = 3
_SESSIONS_NAMED = 2
_SURE_ERRORS, _NEUTRAL = 2, 0.08  # how far from zero warmth must be for its sign to count

_FAULTS = {
    "black": "Black: {} of its frames are too dark to show anything",
    "frozen": "Frozen: {} of its frames are the same as the one before",
    "repeated": "Repeated: {} of its frames are copies of earlier ones",
}


class PredictionInterval:
    """A random-effects model: sessions' true values are normal about one mean, each measured with error.

    The deviation between sessions is uncertain, especially with few sessions. So deviations within `between`
    are tried evenly on a log scale, and weighted by their likelihood. With one session, all are equally
    likely.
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
        """Return the two-sided probability that a session like these lies this far from the mean."""
        distances = np.abs(value - self._mean) / np.sqrt(2 * (self._between + self._unsure + error**2))
        return float(self._weights @ [math.erfc(each) for each in distances])


@dataclass(frozen=True)
class _Scale:
    """How one measure is tested for drift. All figures are on the scale that `offset` selects."""

    lower: str | None  # the wording for each direction, or None if that direction is not flagged
    higher: str | None
    between: tuple[float, float]  # the plausible range of the deviation between similar sessions
    margin: float  # the least distance beyond the labelled range that is flagged, however significant
    offset: float | None = None  # if set, the scale is the logarithm of the value plus this

    def of(self, spread: Spread) -> Spread:
        if self.offset is None:
            return spread
        level = spread.value + self.offset
        return Spread(math.log(level), spread.deviation / level, spread.frames)


_PIXEL_SCALES = {
    "brightness": _Scale("Darker", "Brighter", (0.02, 0.2), 0.25, 0.005),
    "contrast": _Scale("Flatter", "Harsher", (0.02, 0.3), 0.2, 0.01),
    "saturation": _Scale("Less colour", "More colour", (0.02, 0.4), 0.3, 0.02),
    "warmth": _Scale("Bluer in colour", "Redder in colour", (0.01, 0.15), 0.15),
    "sharpness": _Scale("More blurred", "Sharper or noisier", (0.02, 0.3), 0.25, 0.005),
}
_MODEL_SCALES = {
    DETECTIONS: _Scale("Fewer detections", "More detections", (0.05, 0.7), 0.4, 0.2),
    SCORE: _Scale("Lower scores", "Higher scores", (0.01, 0.1), 0.05),
    AGREEMENT: _Scale("Less agreement", None, (0.005, 0.1), 0.05),
    FLICKER: _Scale(None, "More flicker", (0.003, 0.05), 0.03),
}
_CLASS_SCALE = _Scale("Less", "More", (0.02, 0.3), 0.25)  # on the arcsine scale, where all shares vary alike


class _Range:
    """The distribution of one measure over the labelled sessions."""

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
        """Return the wording for how a session differs, or None if it does not."""
        scale, own = self._scale, self._scale.of(spread)
        is_outside = not self._low - scale.margin <= own.value <= self._high + scale.margin
        if is_outside and self._predictive.tail(own.value, self._error(own)) < _SIGNIFICANCE:
            return scale.lower if own.value < self._low else scale.higher
        return None

    def is_mirrored_by(self, spread: Spread) -> bool:
        """Return whether a value clearly has the opposite sign to all of these, and would fit if negated."""
        nearest = min(self._low, self._high, key=abs)
        is_across = self._low * self._high > 0 > nearest * spread.value
        is_clear = abs(spread.value) > _SURE_ERRORS * self._error(spread) + _NEUTRAL
        return is_across and is_clear and not self.departure(spread._replace(value=-spread.value))

    def _error(self, spread: Spread) -> float:
        """Return the standard error.

        A few frames give a poor deviation, so the labelled sessions' deviation is its floor.
        """
        return max(spread.deviation, self._deviation) / math.sqrt(spread.frames)


class Reference:
    """The labelled sessions that others are compared with.

    `model`'s predictions are checked for drift too.
    """

    def __init__(
        self, profiles: Collection[Profile], model: str | None, called: str = "labelled sessions"
    ) -> None:
        self._model, self._called = model or "", called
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
        """Return a sentence for each way in which a session differs. Causes come before their effects."""
        return [*self._faults(profile), *self.departures(profile), *self._class_departures(profile)]

    def _faults(self, profile: Profile) -> Iterator[str]:
        for name, words in _FAULTS.items():
            share = profile.measures[name].value if name in profile.measures else 0
            usual = max((each[name].value for each in self._known if name in each), default=0)
            if share > usual + _MORE_FAULTS and round(share * profile.frames) >= _FEWEST_FAULTS:
                yield f"{words.format(f'{share:.0%}')}."

    def departures(self, profile: Profile) -> Iterator[str]:
        measures = self._measures(profile)
        for name in (*_PIXEL_SCALES, *_MODEL_SCALES):
            if name not in measures or (known := self._range_of(name)) is None:
                continue
            (usual, span), own = known, measures[name]
            words = usual.departure(own)
            if name == "warmth" and usual.is_mirrored_by(own):
                words = f"{'Bluer' if own.value < 0 else 'Redder'} in colour, as if red and blue were swapped"
            if words:
                subject = f"`{name}` of `{self._model}`" if name in _MODEL_SCALES else name
                yield f"{words}: {subject} is {own.value:.2f}, against {span} in {self._called}."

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
                yield f"{words} `{name}`: {share}, against {span} in {self._called}."

    def _measures(self, profile: Profile) -> dict[str, Spread]:
        model = profile.models.get(self._model)
        return profile.measures | (model.measures if model else {})

    def _mix(self, profile: Profile) -> tuple[dict[str, float], float] | None:
        """Return each class's share of the detections by class key, and the effective number of frames."""
        model = profile.models.get(self._model)
        if model is None or SCORE not in model.measures:
            return None
        return {class_key(name): share for name, share in model.classes.items()}, model.measures[SCORE].frames

    def _measure_range(self, name: str) -> tuple[_Range, str] | None:
        spreads = [each[name] for each in self._known if name in each]
        scale = (_PIXEL_SCALES | _MODEL_SCALES)[name]
        return (_Range(scale, spreads), _span([each.value for each in spreads], ".2f")) if spreads else None

    def _class_range(self, key: str) -> tuple[_Range, str]:
        spreads = [_arcsine(mix.get(key, 0), frames) for mix, frames in self._mixes]
        return _Range(_CLASS_SCALE, spreads), _span([mix.get(key, 0) for mix, _ in self._mixes], ".0%")


def drift_line(reasons: Mapping[str, Sequence[str]], sessions: int, labelled: int) -> str:
    """Return the one-line drift summary for the verdict. `reasons` has every unlabelled session."""
    drifted = {name: found[0] for name, found in reasons.items() if found}
    some = f"{len(drifted):,} of {counted(sessions, 'session')}"
    if not labelled:
        verb = "has" if len(drifted) == 1 else "have"
        return f"{some} {verb} black, frozen or repeated frames." if drifted else ""
    if len(drifted) == 1:
        ((name, reason),) = drifted.items()
        return f"Session `{name}` differs from the labelled sessions: {_gist(reason)}."
    if drifted:
        named = [f"`{name}` ({_gist(drifted[name])})" for name in list(drifted)[:_SESSIONS_NAMED]]
        more = f" and {len(drifted) - len(named):,} more" if len(drifted) > len(named) else ""
        return f"{some} differ from the labelled sessions: {', '.join(named)}{more}."
    if not reasons:
        return ""
    few = f" With {counted(labelled, 'labelled session')}, only a large change would show."
    caveat = few if labelled < _FEW_LABELLED else ""
    return f"Nothing unusual in {counted(len(reasons), 'session')} without labels.{caveat}"


def calibration_drift(
    model: str, calibration: Collection[Profile], sessions: Mapping[str, Profile]
) -> tuple[str, dict[str, list[str]]]:
    """Return a line on the sessions that look unlike a model's calibration frames, and their reasons."""
    reference = Reference(calibration, None, "the calibration frames")
    drifted = {name: found for name, each in sessions.items() if (found := list(reference.departures(each)))}
    named = some_of(list(drifted), _SESSIONS_NAMED, lambda name: f"`{name}` ({_gist(drifted[name][0])})")
    line = (
        f"The calibration frames of `{model}` are unlike {named}. "
        f"`edgefirst-assets recalibrate {model}` chooses them afresh."
    )
    return line if drifted else "", drifted


def _gist(reason: str) -> str:
    """Return the words before a reason's figures, such as "more blurred"."""
    words = reason.rpartition(": ")[0]
    return words[:1].lower() + words[1:]


def _arcsine(share: float, frames: float) -> Spread:
    """Return a share on the arcsine scale.

    A frame's objects tend to share a class, so a frame counts as one draw.
    """
    return Spread(math.asin(math.sqrt(share)), 0.5, frames)


def _span(values: Sequence[float], style: str) -> str:
    return " to ".join(dict.fromkeys(format(each, style) for each in (min(values), max(values))))
