"""Distributional TD: quantiles or expectiles of a return, and not only its mean."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from critter.perception.td.horde import Features, weighted_sum

Kind = Literal["quantile", "expectile"]
_ATOMS = 8


class Bands:
    """Linear estimates of each signal's return at each of `levels`, from 0 to 1.

    Evenly spaced quantiles are learnt as well, and stand for the return that is still to come. Expectiles could not,
    since they are not samples of it. A quantile's step is `alpha` in units of `scale`; an expectile's needs no units.
    """

    def __init__(
        self, n_features: int, n_signals: int, levels: Sequence[float], kind: Kind = "quantile", *, alpha: float
    ) -> None:
        if not levels or not all(0 < level < 1 for level in levels) or kind not in ("quantile", "expectile"):
            raise ValueError("Bands need levels between 0 and 1, and the kind 'quantile' or 'expectile'.")
        self.alpha, self._kind = alpha, kind
        self._levels = np.append((np.arange(_ATOMS) + 0.5) / _ATOMS, levels)[:, None, None]
        self.weights = np.zeros((n_features, len(self._levels) * n_signals), np.float32)
        self.value(Features.binary([]))  # compiles the kernel

    def value(self, features: Features) -> np.ndarray:
        """(levels, signals)."""
        return self._heads(features)[_ATOMS:]

    def learn(
        self, features: Features, cumulants: ArrayLike, discount: float, following: Features, scale: ArrayLike = 1.0
    ) -> None:
        """From one step, or from several with their discounted sum as the cumulant. One that is NaN is not learnt."""
        errors = cumulants + discount * self._heads(following)[:_ATOMS] - self._heads(features)[:, None]
        pulls = self._levels - (errors < 0)
        steps = (pulls * np.isfinite(errors)).mean(1) * scale
        if self._kind == "expectile":
            steps[_ATOMS:] = np.nan_to_num((np.abs(pulls) * errors)[_ATOMS:].mean(1), posinf=0, neginf=0)
        self.weights[features.indices] += np.outer(features.values, (self.alpha * steps).astype(np.float32))

    def _heads(self, features: Features) -> np.ndarray:
        return weighted_sum(self.weights, *features).reshape(len(self._levels), -1)
