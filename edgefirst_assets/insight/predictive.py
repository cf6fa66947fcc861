"""How far a new session may lie from the labelled ones by chance."""

import math
from collections.abc import Sequence

import numpy as np

_STEPS = 24


class Predictive:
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
