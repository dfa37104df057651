"""Linear regression that tunes a step size for each feature (Mahmood, Sutton, Degris and Pilarski 2012)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from critter.robot.kernels import kernel

WEIGHT, STEP_SIZE, _TRACE, _NORM = range(4)
"""The rows of a learner's state, which has a column for each feature."""
_TAU = 10_000.0


class Autostep:
    """Step sizes grow while errors are alike, and shrink while they are noise. With `kappa` 0 it is plain LMS."""

    def __init__(self, n_features: int, alpha: float = 0.1, kappa: float = 0.01) -> None:
        self.state, self.kappa = new_state((), n_features, alpha), float(kappa)

    @property
    def weights(self) -> np.ndarray:
        return self.state[WEIGHT]

    @property
    def step_sizes(self) -> np.ndarray:
        return self.state[STEP_SIZE]

    def learn(self, features: ArrayLike, target: float) -> float:
        """Returns the error before the update."""
        x = np.array(features, float)
        if x.shape != self.weights.shape:
            raise ValueError(f"Expected {len(self.weights)} features, but got an array of shape {x.shape}.")
        return update(self.state, x, float(target), self.kappa)[0]


def new_state(shape: tuple[int, ...], n_features: int, alpha: float) -> np.ndarray:
    """For an array of learners."""
    state = np.zeros((*shape, 4, n_features))
    state[..., STEP_SIZE, :] = alpha
    return state


@kernel
def update(state: np.ndarray, x: np.ndarray, target: float, kappa: float) -> tuple[float, float, float, float, float]:
    """Returns the error, the prediction before and after, and how far the weights and the step sizes moved in all."""
    before = 0.0
    for i in range(len(x)):
        before += state[WEIGHT, i] * x[i]
    error, reach = target - before, 0.0
    for i in range(len(x)):
        push, norm = abs(error * x[i] * state[_TRACE, i]), state[_NORM, i]
        state[_NORM, i] = max(push, norm + state[STEP_SIZE, i] * x[i] * x[i] * (push - norm) / _TAU)
        reach += _grown(state, i, error * x[i], kappa) * x[i] * x[i]
    after = moved = retuned = 0.0
    for i in range(len(x)):
        if x[i]:
            alpha = _grown(state, i, error * x[i], kappa) / max(1.0, reach)
            change = alpha * error * x[i]
            moved, retuned = moved + abs(change), retuned + abs(alpha - state[STEP_SIZE, i])
            state[STEP_SIZE, i] = alpha
            state[WEIGHT, i] += change
            state[_TRACE, i] = state[_TRACE, i] * (1 - alpha * x[i] * x[i]) + change
            after += state[WEIGHT, i] * x[i]
    return error, before, after, moved, retuned


@kernel
def _grown(state: np.ndarray, i: int, gradient: float, kappa: float) -> float:
    norm = state[_NORM, i]
    return state[STEP_SIZE, i] * (math.exp(kappa * gradient * state[_TRACE, i] / norm) if norm else 1.0)
