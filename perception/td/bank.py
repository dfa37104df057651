"""Thousands of TD(lambda) predictions over one stream of binary features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from critter.perception.td import lazy
from critter.robot import limits
from critter.robot.errors import CritterError

GAMMAS = (0.0, 0.8, 0.95, 0.9875)


class TDBank:
    """Textbook TD(lambda) with accumulating traces, for every signal at every discount.

    Prediction (g, s) estimates the sum over k of `gammas[g] ** k * signals[t + 1 + k][s]`. `paces`, which are all 1
    unless they are changed, multiply each feature's step size from the next time that it turns on, or soon after.
    """

    def __init__(
        self, n_features: int, n_signals: int, gammas: Sequence[float] = GAMMAS, lam: float = 0.9, *, alpha: float
    ) -> None:
        self.gammas = np.array(gammas, float).reshape(-1)
        self.lam, self.alpha = float(lam), float(alpha)
        if min(n_features, n_signals, len(self.gammas)) < 1:
            raise ValueError("A TDBank needs at least one feature, one signal and one discount.")
        if not all(0 <= x <= 1 for x in (*self.gammas, lam)) or not 0 <= alpha < np.inf:
            raise ValueError("gammas and lam must be from 0 to 1, and alpha finite and not negative.")
        self.shape = (len(self.gammas), n_features, n_signals)
        if (size := 4 * len(self.gammas) * n_features * n_signals) > limits.WEIGHT_BYTES:
            raise CritterError(
                f"{n_signals} signals and {n_features} features need {size / 2**30:.0f} GB of weights, over the limit "
                f"of {limits.WEIGHT_BYTES >> 30} GB. Use fewer."
            )
        self._u = np.full(self.shape, 0, np.float32)  # unlike zeros, pays for the memory now and not in the loop
        self._b = np.zeros(self.shape[:2])
        self._c = np.zeros(self.shape[:2], np.float32)
        self.paces = np.ones(n_features, np.float32)
        self._sums = np.zeros((len(self.gammas), 3, n_signals))
        self._clocks = np.tile([0.0, 1.0, 0.0], (len(self.gammas), 1))

    def step(self, active: ArrayLike, signals: ArrayLike, *, learn: bool = True, terminal: bool = False) -> np.ndarray:
        """Return w.x from before the update, as (discounts, signals); then learn from the transition that ended here.

        `active` holds the indices of the features that are on, in any order. `signals` may have a row for each
        discount, and one that is NaN is not learnt on this step. `terminal` says that the transition ended an
        episode, and that `active` begins the next.
        """
        indices = np.ascontiguousarray(active)
        cumulants = np.array(signals, np.float64, order="C", ndmin=2)
        if indices.ndim != 1 or (indices.dtype.kind not in "iu" and indices.size):
            raise ValueError("`active` must be a list of feature indices, not a vector of features.")
        if cumulants.shape not in ((1, self.shape[2]), self.shape[::2]):
            raise ValueError(f"Expected {self.shape[2]} signals, but got an array of shape {np.shape(signals)}.")
        values = np.empty(self.shape[::2], np.float32)
        state = self._u, self._b, self._c, self.paces, self._sums, self._clocks
        rates = self.gammas, self.lam, self.alpha if learn else 0.0, 0.0 if terminal else 1.0
        if not lazy.step(*state, indices.astype(np.int64), cumulants, *rates, values):
            raise ValueError(f"A feature index is outside 0 to {self.shape[1] - 1}.")
        if terminal:
            self._forget_traces()
        return values

    def clear_traces(self) -> None:
        """Break the stream, as after a gap: the next step has no transition to learn from."""
        self._forget_traces()
        self._c[:] = 0
        self._sums[:] = 0

    def forget(self, discount: int, signal: int) -> None:
        """Start one prediction again, and leave the others as they are."""
        self._u[discount, :, signal] = self._sums[discount, :, signal] = 0

    @property
    def weights(self) -> np.ndarray:
        """A copy, as (discounts, features, signals). Setting it breaks the stream."""
        weights = self._u.copy()
        for state in zip(weights, self._b.copy(), self._c, self._sums.copy(), self._clocks.copy(), strict=True):
            lazy.fold(*state)
        return weights

    @weights.setter
    def weights(self, weights: np.ndarray) -> None:
        if weights.shape != self.shape:
            raise ValueError(f"Expected weights of shape {self.shape}, but got {weights.shape}.")
        self.clear_traces()
        self._u[:] = weights

    def _forget_traces(self) -> None:
        for state in zip(self._u, self._b, self._c, self._sums, self._clocks, strict=True):
            lazy.fold(*state)
        self._b[:] = 0
