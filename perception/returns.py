"""Checking predictions against the returns that really followed."""

import math
from collections.abc import Sequence

import numpy as np

from critter.robot.kernels import kernel
from critter.robot.messages import Answers


def horizon(gamma: float) -> int:
    """Steps after which a return is taken as known: what is still to come weighs under 1%."""
    return math.ceil(5 / (1 - gamma) - 1e-9)


@kernel
def discounted_returns(signals: np.ndarray, gamma: float) -> np.ndarray:
    """Row t is `(1 - gamma) * sum_k gamma^k * signals[t + 1 + k]`. Missing readings are passed over.

    The last reading stands in for those after it, so the last `horizon(gamma)` rows are only rough.
    """
    returns = np.full(signals.shape, np.nan)
    for t in range(len(signals) - 2, -1, -1):
        for s in range(signals.shape[1]):
            reading, later = signals[t + 1, s], returns[t + 1, s]
            if np.isnan(reading):
                returns[t, s] = later if gamma > 0 else np.nan
            else:
                returns[t, s] = reading if np.isnan(later) else (1 - gamma) * reading + gamma * later
    return returns


def answer_history(messages: Sequence[Answers], i: int) -> np.ndarray:
    """For one question: rows of the time, the answer, its band, and the outcome where nearly all of it is known."""
    rows = [[m.t, m.values[i], m.lows[i], m.highs[i], m.gains[i], m.discounts[i]] for m in messages]
    outcome, unknown = 0.0, 1.0
    for row in reversed(rows):
        _, answer, _, _, gain, discount = row
        outcome = answer if unknown == 1 else outcome
        row[4] = outcome if unknown < 0.05 else math.nan
        outcome, unknown = (0.0, 1.0) if math.isnan(gain) else (gain + discount * outcome, discount * unknown)
    return np.array(rows, float).T[:5]


class ReturnChecker:
    """Scores a stream of predictions as their returns become known, in memory that depends only on the discounts.

    The normalised error is the squared error, averaged over about the last `memory` steps, divided by the variance
    of all returns so far. Always predicting their mean would score 1.
    """

    def __init__(self, gammas: Sequence[float], n_signals: int, memory: float) -> None:
        self._scales = [_Scale(gamma, n_signals, memory) for gamma in gammas]
        discounted_returns(np.zeros((1, 1)), 0.0)  # compiles the kernel

    def add(self, signals: np.ndarray, values: np.ndarray) -> None:
        for scale, row in zip(self._scales, values, strict=True):
            scale.add(signals, row)

    def clear(self) -> None:
        """Break the stream, as after a gap: what is still waiting for its return will never get it."""
        for scale in self._scales:
            scale.score()
            scale.filled = 0

    def errors(self) -> np.ndarray:
        """(discounts, signals). NaN until a return is known, and for a signal that has never changed."""
        return np.array([scale.errors() for scale in self._scales])


class _Scale:
    """One discount. Rows wait in a buffer, and are scored a block at a time."""

    def __init__(self, gamma: float, n_signals: int, memory: float) -> None:
        self._gamma, self._memory, self._horizon = float(gamma), memory, horizon(gamma)
        self._rows = np.empty((2, self._horizon + max(50, self._horizon // 4), n_signals))
        self.filled = 0
        self._count, self._mean, self._spread, self._weight, self._error = np.zeros((5, n_signals))

    def add(self, signals: np.ndarray, values: np.ndarray) -> None:
        self._rows[0, self.filled], self._rows[1, self.filled] = signals, values
        self.filled += 1
        if self.filled == self._rows.shape[1]:
            self.score()

    def score(self) -> None:
        ready = self.filled - self._horizon
        if ready <= 0:
            return
        returns = discounted_returns(self._rows[0, : self.filled], self._gamma)[:ready]
        count = np.isfinite(returns).sum(0)
        self._count += count
        offsets = returns - self._mean
        self._mean += np.nansum(offsets, 0) / np.maximum(self._count, 1)
        self._spread += np.nansum(offsets * (returns - self._mean), 0)
        kept = math.exp(-ready / self._memory)
        self._weight = kept * self._weight + count
        self._error = kept * self._error + np.nansum((self._rows[1, :ready] - returns) ** 2, 0)
        self._rows[:, : self._horizon] = self._rows[:, ready : self.filled]
        self.filled = self._horizon

    def errors(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            variance = self._spread / self._count
            return np.where(_varies(variance, self._mean), self._error / self._weight / variance, np.nan)


def normalised_errors(signals: np.ndarray, values: np.ndarray, gammas: Sequence[float]) -> np.ndarray:
    """For a whole log, as (discounts, signals): squared error on its second half, over the return's variance on all.

    Rows within a horizon of the end are left out. NaN where the log is too short, or the signal never changes.
    """
    errors = np.full(values.shape[1:], np.nan)
    for g, gamma in enumerate(gammas):
        half, end = len(signals) // 2, len(signals) - horizon(gamma)
        if end > half:
            returns = np.ma.masked_invalid(discounted_returns(signals, gamma)[:end])
            variance = returns.var(0)
            error = ((returns[half:] - values[half:end, g]) ** 2).mean(0) / variance
            errors[g] = np.ma.where(_varies(variance, returns.mean(0)), error, np.nan).filled(np.nan)
    return errors


def median_error(errors: np.ndarray) -> float | None:
    """The median over the signals that have an error."""
    known = errors[np.isfinite(errors)]
    return float(np.median(known)) if known.size else None


def _varies(variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """More than rounding could explain."""
    return variance > (1e-7 * mean) ** 2
