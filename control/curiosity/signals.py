"""Formulas over a robot's channels, put on one scale so that their units do not matter."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from critter.perception.formulas import Formulas
from critter.robot.errors import CritterError
from critter.robot.messages import Observation
from critter.robot.spec import Spec, bounds

Ranges = dict[str, tuple[float, float]]


class Signals:
    """Each goes from -1 to 1 over its range. That is given, or is what it spans as channels vary over theirs.

    A signal's own spread would not do as its scale, since that would shrink a drifting signal and swell a noisy one.
    """

    def __init__(
        self, texts: Sequence[str], spec: Spec, ranges: Mapping[str, tuple[float, float]], period: float
    ) -> None:
        self._formulas, self._count = Formulas(texts or ["0"], spec), len(texts)
        self._earlier: Observation | None = None
        low, high = bounds((*spec.channels, *spec.actions))
        rows = np.vstack([low, high, np.random.default_rng(0).uniform(low, high, (256, len(low)))])
        values, actions = np.hsplit(rows, [len(spec.channels)])
        spanned = [column[np.isfinite(column)] for column in self._formulas(values, actions, None, period).T]
        ends = [(c.min(), c.max()) if len(c) and np.ptp(c) else (-1, 1) for c in spanned]
        lows, highs = np.reshape([ranges.get(text, end) for text, end in zip(texts, ends, strict=False)], (-1, 2)).T
        for text, least, most in zip(texts, lows, highs, strict=True):
            if not -math.inf < least < most < math.inf:
                raise CritterError(f"The range of '{text}' needs two finite numbers, the lower first.")
        self.middles, self.halves = (lows + highs) / 2, (highs - lows) / 2

    def read(self, observation: Observation) -> np.ndarray:
        """`change` and `rate` are since the last call."""
        earlier, self._earlier = self._earlier, observation
        since = (earlier.values, observation.t - earlier.t) if earlier else ()
        values = self._formulas(observation.values, observation.action, *since)[: self._count]
        return (values - self.middles) / self.halves


def check_ranges(ranges: Ranges, texts: Sequence[str]) -> None:
    for text in ranges.keys() - texts:
        raise CritterError(f"'ranges' has '{text}', which is not one of the signals or inputs.")
