"""An eligibility trace over binary features, which costs only as much as it has features in it."""

import numpy as np

from critter.robot.kernels import kernel

_FADED = 1e-4
"""A feature is dropped once its last visit has decayed to this."""


class Trace:
    """`width` numbers for each feature, for as many estimates that share the features and the decay."""

    def __init__(self, n_features: int, width: int = 1, replacing: bool = True) -> None:
        self._places = np.full(n_features, -1)
        self._features, self._freshness = np.zeros(n_features, np.int64), np.zeros(n_features)
        self._values = np.zeros((n_features, width))
        self._replacing, self._ones = replacing, np.ones(width)
        self._count = 0
        self.clear()  # compiles the kernels
        self.move(np.zeros(n_features * width), np.zeros(width))

    def visit(self, active: np.ndarray, decay: float, gradient: np.ndarray | None = None) -> None:
        """Decay it, and then add `gradient`, by default 1, at the active features. A replacing trace is set to it."""
        arrays = self._places, self._features, self._freshness, self._values
        amounts = self._ones if gradient is None else gradient
        self._count = _visit(*arrays, self._count, active, float(decay), amounts, self._replacing)

    def move(self, weights: np.ndarray, steps: np.ndarray) -> None:
        """Move flat weights along it, each estimate by its own step."""
        _move(weights, self._features, self._values, self._count, steps)

    def dot(self, weights: np.ndarray) -> float:
        """For a trace of width 1."""
        return float((weights[self._features[: self._count]] * self._values[: self._count, 0]).sum())

    def clear(self) -> None:
        self.visit(self._features[:0], 0)


@kernel
def _visit(
    places: np.ndarray,
    features: np.ndarray,
    freshness: np.ndarray,
    values: np.ndarray,
    count: int,
    active: np.ndarray,
    decay: float,
    gradient: np.ndarray,
    replacing: bool,
) -> int:
    kept = 0
    for k in range(count):
        places[features[k]] = -1
        if freshness[k] * decay >= _FADED:
            places[features[k]], features[kept], freshness[kept] = kept, features[k], freshness[k] * decay
            for j in range(len(gradient)):
                values[kept, j] = values[k, j] * decay
            kept += 1
    for i in active:
        new = places[i] < 0
        if new:
            places[i], features[kept] = kept, i
            kept += 1
        freshness[places[i]] = 1
        for j in range(len(gradient)):
            values[places[i], j] = gradient[j] + (0 if new or replacing else values[places[i], j])
    return kept


@kernel
def _move(weights: np.ndarray, features: np.ndarray, values: np.ndarray, count: int, steps: np.ndarray) -> None:
    for k in range(count):
        for j in range(len(steps)):
            weights[features[k] * len(steps) + j] += steps[j] * values[k, j]
