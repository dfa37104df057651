"""Blending a learnt prediction with simple ones, so that it is not worse than they are.

For each prediction, least squares fits the return to the learnt value, the mean so far and two recent means, all about
the present reading. The answer is then an average of that fit, the learnt value, the mean and the reading itself,
weighted by how well each has really done. Nothing waits for a return to be known: the sums treat the newest answer as
what is still to come, and traces carry each correction back into them.
"""

import math
from collections.abc import Sequence

import numpy as np

from critter.robot.kernels import inlined, kernel

_N = 4
"""Inputs of the fit: the mean, the learnt value, a fast mean and a slow one. And rivals: the first two of those, the
reading, and the fit."""
_WEIGHT, _INPUT, _INPUT_TRACE, _FITTED, _SHARE, _RIVAL, _ERROR_TRACE, _LOSS, _SCORE, _SCALARS, _PRODUCTS = range(11)
"""Rows of one prediction's state. The products take the last `_N`."""
_READING, _ANSWER, _COUNT, _SQUARES = range(4)
_MEAN, _LEARNT, _PRESENT, _FIT = range(_N)
_FAST, _SLOW = 0.5, 0.9
_REFIT_STEPS = 8
_DOUBT = 10.0
"""A weight of the fit must explain this many independent errors' worth to move halfway from where the rivals put it."""
_HASTE, _HEAD_START, _COMPANY = 0.35, 1.0, 1.5
"""In log shares: for each independent error and e-fold of loss; for the two that learn nothing; for other signals'."""
_LONGEST_MEMORY = 20_000.0
"""Steps, beyond those that a few horizons need."""


class Blend:
    def __init__(self, gammas: Sequence[float], n_signals: int) -> None:
        self._gammas = np.array(gammas, float)
        self._state = np.zeros((len(gammas), n_signals, _PRODUCTS + _N, _N))
        self._state[..., _WEIGHT, _LEARNT] = self._state[..., _SHARE, _PRESENT] = 1
        self._means = np.zeros((n_signals, 4))
        """How many readings there have been, their mean, and the recent means."""
        self._steps = 0
        self.step(np.zeros(n_signals), np.zeros(n_signals, bool), np.zeros(self._state.shape[:2]), False)  # compiles
        self.break_stream()

    def step(self, readings: np.ndarray, known: np.ndarray, learnt: np.ndarray, learn: bool) -> np.ndarray:
        """Takes and returns (discounts, signals). A reading that is not `known` stands in for a missing one."""
        answers = np.empty(learnt.shape)
        _step(self._state, self._means, self._gammas, readings, known, learnt, self._steps, learn, answers)
        self._steps += learn
        return answers

    def break_stream(self) -> None:
        self._state[..., _SCALARS, _ANSWER] = self._means[:, 2:] = np.nan

    def trust_what_was_learnt(self) -> None:
        self._state[..., _SHARE, :] = np.arange(_N) == _LEARNT

    def save(self) -> dict[str, np.ndarray]:
        arrays = {"blend": self._state, "blend_means": self._means, "blend_steps": np.array(self._steps)}
        return {name: np.nan_to_num(array) for name, array in arrays.items()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._state[:], self._means[:], self._steps = arrays["blend"], arrays["blend_means"], int(arrays["blend_steps"])
        self.break_stream()


@inlined
def _account(state: np.ndarray, gamma: float, target: float, keep_fit: float, keep: float) -> None:
    """`target` is the last step's return as now best known. Every earlier one's moves by its share of the change."""
    change, squares = target - state[_SCALARS, _ANSWER], state[_SCALARS, _SQUARES]
    for k in range(_N):
        error, trace = target - state[_RIVAL, k], state[_ERROR_TRACE, k]
        state[_LOSS, k] = keep * (state[_LOSS, k] + change * (2 * trace + change * squares)) + error * error
        state[_ERROR_TRACE, k] = gamma * (keep * (trace + change * squares) + error)
        offset, trace = state[_INPUT, k], state[_INPUT_TRACE, k]
        state[_FITTED, k] = keep_fit * (state[_FITTED, k] + change * trace)
        state[_FITTED, k] += offset * (target - state[_SCALARS, _READING])
        state[_INPUT_TRACE, k] = gamma * (keep_fit * trace + offset)
        for j in range(_N):
            state[_PRODUCTS + k, j] = keep_fit * state[_PRODUCTS + k, j] + offset * state[_INPUT, j]
    state[_SCALARS, _SQUARES] = gamma * gamma * (keep * squares + 1)
    state[_SCALARS, _COUNT] = keep * state[_SCALARS, _COUNT] + 1


@kernel
def _refit(states: np.ndarray, gamma: float) -> None:
    """Of one discount: each signal's shares, and then its fit, by elimination."""
    company, system = np.zeros(_N), np.empty((_N, _N + 1))
    for state in states:
        independent, best = state[_SCALARS, _COUNT] * (1 - gamma), -np.inf
        for k in range(_N):
            state[_SCORE, k] = -_HASTE * independent * math.log(max(state[_LOSS, k], 1e-200))
            best = max(best, state[_SCORE, k])
        for k in range(_N):
            state[_SCORE, k] = max(state[_SCORE, k] - best, -100.0)
            company[k] += _COMPANY * max(state[_SCORE, k], -3.0) * (len(states) - 1) / len(states) ** 2
    for state in states:
        if not state[_SCALARS, _COUNT]:
            continue
        total, least, size = 0.0, np.inf, 0.0
        for k in range(_N):
            state[_SHARE, k] = math.exp(state[_SCORE, k] + company[k] + _HEAD_START * (k in (_MEAN, _PRESENT)))
            total, least, size = total + state[_SHARE, k], min(least, state[_LOSS, k]), size + state[_PRODUCTS + k, k]
        simple = state[_SHARE, _MEAN] + state[_SHARE, _LEARNT] + state[_SHARE, _PRESENT]
        doubt = _DOUBT * max(least, 0.0) / (state[_SCALARS, _COUNT] * (1 - gamma)) + 1e-9 * size + 1e-200
        for k in range(_N):
            for j in range(_N):
                system[k, j] = state[_PRODUCTS + k, j] + doubt * (j == k)
            system[k, _N] = state[_FITTED, k] + doubt * (k < _PRESENT) * state[_SHARE, k] / simple
            state[_SHARE, k] /= total
        for k in range(_N):
            for row in range(_N):
                factor = system[row, k] / system[k, k] * (row != k)
                for j in range(k, _N + 1):
                    system[row, j] -= factor * system[k, j]
        for k in range(_N):
            state[_WEIGHT, k] = system[k, _N] / system[k, k]


@kernel
def _step(
    states: np.ndarray,
    means: np.ndarray,
    gammas: np.ndarray,
    readings: np.ndarray,
    known: np.ndarray,
    learnt: np.ndarray,
    steps: int,
    learn: bool,
    answers: np.ndarray,
) -> None:
    for s, reading in enumerate(readings):
        if known[s] and learn:
            means[s, 0] += 1
            means[s, 1] += (reading - means[s, 1]) / means[s, 0]
        for k, kept in ((2, _FAST), (3, _SLOW)):
            means[s, k] = reading if np.isnan(means[s, k]) else kept * means[s, k] + (1 - kept) * reading
    for g, gamma in enumerate(gammas):
        span, age = (1 + gamma) / (1 - gamma) + 3, min(steps, _LONGEST_MEMORY)
        keep_fit, keep = 1 - 1 / (10 * span + 0.3 * age), 1 - 1 / (5 * span + 0.1 * age)
        for s, reading in enumerate(readings):
            state = states[g, s]
            inputs = means[s, 1] - reading, learnt[g, s] - reading, means[s, 2] - reading, means[s, 3] - reading
            fit = answer = reading
            for k in range(_N):
                fit += state[_WEIGHT, k] * inputs[k]
            rivals = means[s, 1], learnt[g, s], reading, fit
            for k in range(_N):
                answer += state[_SHARE, k] * (rivals[k] - reading)
            answers[g, s] = answer
            if learn and known[s] and not np.isnan(state[_SCALARS, _ANSWER]):
                _account(state, gamma, (1 - gamma) * reading + gamma * answer, keep_fit, keep)
            else:
                state[_SCALARS, _SQUARES] = 0
                for k in range(_N):
                    state[_ERROR_TRACE, k] = state[_INPUT_TRACE, k] = 0
            state[_SCALARS, _READING], state[_SCALARS, _ANSWER] = reading, answer if means[s, 0] else np.nan
            for k in range(_N):
                state[_INPUT, k], state[_RIVAL, k] = inputs[k], rivals[k]
        if learn and (steps + g) % _REFIT_STEPS == 0:
            _refit(states[g], gamma)
