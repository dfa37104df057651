"""Experience replay for linear action values."""

import numpy as np

from critter.control.action_values import ActionValues
from critter.robot.kernels import kernel


class Replay:
    """The newest transitions, to learn from again by one-step Q-learning. It keeps rare situations from fading."""

    def __init__(self, capacity: int, n_actions: int, n_active: int, rng: np.random.Generator) -> None:
        self._taken = np.zeros((capacity, n_active), np.int32)
        self._rewards = np.zeros(capacity)
        self._next = np.zeros((capacity, n_actions, n_active), np.int32)
        self._count = 0
        self._rng = rng

    def add(self, taken: np.ndarray, reward: float, next_features: np.ndarray) -> None:
        i = self._count % len(self._rewards)
        self._taken[i], self._rewards[i], self._next[i] = taken, reward, next_features
        self._count += 1

    def rehearse(self, values: ActionValues, count: int) -> None:
        stored = min(self._count, len(self._rewards))
        picks = self._rng.integers(max(stored, 1), size=count if stored else 0)
        _rehearse(values.weights, self._taken, self._rewards, self._next, picks, values.alpha, values.gamma)


@kernel
def _value(weights: np.ndarray, active: np.ndarray) -> float:
    total = 0.0
    for i in active:
        total += weights[i]
    return total


@kernel
def _rehearse(
    weights: np.ndarray,
    taken: np.ndarray,
    rewards: np.ndarray,
    following: np.ndarray,
    picks: np.ndarray,
    alpha: float,
    gamma: float,
) -> None:
    for k in picks:
        best = -np.inf
        for action in range(following.shape[1]):
            best = max(best, _value(weights, following[k, action]))
        step = alpha * (rewards[k] + gamma * best - _value(weights, taken[k]))
        for i in taken[k]:
            weights[i] += step
