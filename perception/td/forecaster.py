"""The default learner: predictions of many signals that need no step size, scale or offset to be chosen."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from critter.perception.td.bank import GAMMAS, TDBank
from critter.perception.td.blend import Blend
from critter.perception.td.horde import Demons, Features
from critter.robot.kernels import kernel

OnPolicy = Literal["td", "true-online", "autostep"]
LAM, STEP_SIZE = 0.9, 0.03
_NEWNESS = 30.0
"""A feature's first steps are this many times its settled ones, and half as large after this many visits."""
_DIVERGED = 20.0
"""Times the farthest that a signal has been from its first reading."""


def first_pace(step_size: float, most: float = _NEWNESS) -> float:
    """No step starts above 1."""
    return min(most, 1 / max(step_size, 1e-9))


@kernel
def settle(visits: np.ndarray, paces: np.ndarray, active: np.ndarray, first: float) -> None:
    """Count a visit to each active feature, and set its pace, which falls from `first` to 1."""
    for i in active:
        visits[i] += 1
        paces[i] = 1 + (first - 1) / (1 + visits[i] / _NEWNESS)


def first_step(method: str, step_size: float) -> float:
    """Autostep has no paces, and starts between a new feature's step and a settled one's."""
    return step_size * (_NEWNESS**0.5 if method == "autostep" else 1)


def present_share(gammas: np.ndarray) -> np.ndarray:
    """How much of a signal's return is taken to be its present reading, before anything is learnt."""
    return 0.85 * (1 - gammas) ** 0.4


class Forecaster:
    """Learns `(1 - g) * sum_k g^k * signal[t + 1 + k]` for each signal and discount g, in the signal's units.

    TD(lambda) learns what a fixed share of the present reading leaves out. A feature's step size falls with its visits,
    to `step_size` shared among `n_active`. The result is blended with simple predictions, by their record. One that
    diverges starts again, and is counted in `restarts`.

    `n_extra` more signals are learnt as plain discounted sums, and not given back.
    """

    def __init__(
        self,
        n_features: int,
        n_active: int,
        n_signals: int,
        gammas: Sequence[float] = GAMMAS,
        lam: float = LAM,
        step_size: float = STEP_SIZE,
        method: OnPolicy = "td",
        n_extra: int = 0,
    ) -> None:
        shape, alpha = (n_features, n_signals + n_extra), step_size / n_active
        self._bank = TDBank(*shape, gammas, lam, alpha=alpha)
        if method != "td":
            self._bank = _EagerBank(self._bank, method)
        self._blend = Blend(gammas, n_signals)
        self._first_pace = first_pace(step_size)
        self._gammas = np.array(gammas, float)[:, None]
        self._share = present_share(self._gammas)
        self._visits = np.zeros(n_features)
        self._centre = np.full(n_signals, np.nan)
        self._latest, self._reach = np.zeros((2, n_signals))
        self._cumulants = np.zeros((len(gammas), shape[1]))
        self.restarts = 0
        self._resume_paces()
        self.step([], self._centre, learn=False)  # compiles the kernels
        self.break_stream()

    def step(self, active: ArrayLike, signals: ArrayLike, extra: ArrayLike = 0, *, learn: bool = True) -> np.ndarray:
        """Returns (discounts, signals). NaN is a missing reading: the last stands in, and is not learnt from.

        Until a signal has been read, its predictions are NaN.
        """
        indices, readings, n = np.asarray(active, np.int64), np.asarray(signals, float), len(self._centre)
        if readings.shape != (n,):
            raise ValueError(f"Expected {n} signals, but got an array of shape {readings.shape}.")
        self._cumulants[:, n:] = extra
        shares = self._gammas[:, 0], self._share[:, 0]
        known = _prepare(readings, self._centre, self._latest, self._reach, *shares, self._cumulants)
        values = self._bank.step(indices, self._cumulants, learn=learn)
        learnt, diverged = _complete(values, self._latest, self._reach, *shares)
        if diverged:
            for g, s in np.argwhere(np.isnan(values)).tolist():
                self._bank.forget(g, s)
            self.restarts += diverged
        settle(self._visits, self._bank.paces, indices[: len(indices) * learn], self._first_pace)
        return self._blend.step(self._latest, known, learnt, learn) + self._centre

    def break_stream(self) -> None:
        """The next step does not follow on from the last."""
        self._bank.clear_traces()
        self._blend.break_stream()

    def save(self) -> dict[str, np.ndarray]:
        centre = {"centre": np.nan_to_num(self._centre), "seen": ~np.isnan(self._centre), "reach": self._reach.copy()}
        return {"weights": self._bank.weights, "visits": self._visits.copy()} | centre | self._blend.save()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        """Weights alone will do, for the first features only. They are then trusted, and taken as settled."""
        weights = arrays["weights"]
        self._bank.weights = np.pad(weights, ((0, 0), (0, len(self._visits) - weights.shape[1]), (0, 0)))
        self._centre = np.where(arrays["seen"], arrays["centre"], np.nan)
        if "blend" in arrays:
            self._visits[:], self._reach[:] = arrays["visits"], arrays["reach"]
            self._blend.load(arrays)
        else:
            self._visits[: weights.shape[1]], self._reach[:] = _NEWNESS**2, 1
            self._blend.trust_what_was_learnt()
        self._resume_paces()

    def _resume_paces(self) -> None:
        settle(self._visits - 1, self._bank.paces, np.arange(len(self._visits)), self._first_pace)


class _EagerBank(TDBank):
    """The same questions, by a method that must touch every traced weight on every step."""

    def __init__(self, like: TDBank, method: OnPolicy) -> None:
        self.gammas, self.shape, self.paces = like.gammas, like.shape, like.paces
        alpha = first_step(method, like.alpha)
        self._demons = [Demons(*like.shape[1:], method, like.lam, alpha=alpha) for _ in like.gammas]
        for demons in self._demons:
            demons.paces = self.paces
        self._last: Features | None = None

    def step(self, active: ArrayLike, signals: ArrayLike, *, learn: bool = True, terminal: bool = False) -> np.ndarray:
        last, self._last = self._last, Features.binary(active)
        values = np.array([demons.value(self._last) for demons in self._demons])
        if last and learn:
            for demons, gamma, cumulants in zip(self._demons, self.gammas, np.asarray(signals), strict=True):
                demons.learn(last, cumulants, gamma * (not terminal), self._last)
        return values

    def clear_traces(self) -> None:
        self._last = None
        for demons in self._demons:
            demons.clear_trace()

    def forget(self, discount: int, signal: int) -> None:
        self._demons[discount].forget([signal])

    @property
    def weights(self) -> np.ndarray:
        return np.array([demons.weights for demons in self._demons])

    @weights.setter
    def weights(self, weights: np.ndarray) -> None:
        self.clear_traces()
        for demons, saved in zip(self._demons, weights, strict=True):
            demons.weights[:] = saved


@kernel
def _prepare(
    readings: np.ndarray,
    centre: np.ndarray,
    latest: np.ndarray,
    reach: np.ndarray,
    gammas: np.ndarray,
    shares: np.ndarray,
    cumulants: np.ndarray,
) -> np.ndarray:
    """Fill in cumulants whose discounted sum is the return, less the fixed share of the reading that it starts from."""
    known = np.isfinite(readings)
    for s, reading in enumerate(readings):
        before = latest[s]
        if known[s]:
            if np.isnan(centre[s]):
                centre[s] = reading
            latest[s] = reading - centre[s]
            reach[s] = max(reach[s], abs(latest[s]))
        for g, gamma in enumerate(gammas):
            cumulants[g, s] = (1 - gamma + shares[g] * gamma) * latest[s] - shares[g] * before if known[s] else np.nan
    return known


@kernel
def _complete(
    values: np.ndarray, latest: np.ndarray, reach: np.ndarray, gammas: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, int]:
    """Add the fixed share back. Values that have diverged are counted, left out, and marked as NaN."""
    learnt, diverged = np.empty((len(gammas), len(latest))), 0
    for g, gamma in enumerate(gammas):
        for s in range(values.shape[1]):
            sane = abs(values[g, s]) <= _DIVERGED * (reach[s] if s < len(latest) else 1 / (1 - gamma))
            if s < len(latest):
                learnt[g, s] = shares[g] * latest[s] + (values[g, s] if sane else 0.0)
            if not sane:
                values[g, s], diverged = np.nan, diverged + 1
    return learnt, diverged
