"""Linear Dyna (Sutton, Szepesvari, Geramifard and Bowling 2008): planning with a model of the expected features."""

import numpy as np

from critter.control.learning.action_values import ActionValues, Step
from critter.control.planning.planner import Planner
from critter.robot.kernels import kernel

MOST_FEATURES = 600
"""Each model has a number for every pair of features."""


class LinearDyna(Planner):
    """For each move, the reward and the discounted next features are linear in the features.

    It backs up the best of them into a state value, and each into its move's value, at states that it has seen.
    """

    backup_rate = 0.5
    """An expectation has no noise to average out, so this need not fall as the learner's step size does."""
    model_rate = 0.1
    """The least step size. Until a feature has been seen that often, its part of a model is a plain mean."""

    def __init__(
        self, values: ActionValues, rng: np.random.Generator, n_active: int, capacity: int, n_options: int = 0
    ) -> None:
        super().__init__(values, rng)
        n_features, n_models = len(values.weights) // values.n_moves, values.n_moves + n_options
        self.work = n_models * n_active * n_features
        self.state_weights = np.zeros(n_features)
        self.models = np.zeros((n_models, n_features, n_features + 1), np.float32)
        """The moves' and then the options'. The last column is the reward."""
        # At first nothing moves. From zeros, errors in the rows' sums would swamp the differences between moves.
        self.models[:, :, :-1] = values.gamma * np.eye(n_features)
        self.counts = np.zeros((n_models, n_features))
        self.states = np.zeros((capacity, n_active), np.int64)
        self.seen = 0
        self._target = np.zeros(n_features + 1)
        self.back_up(self.states[:0])  # compiles the kernels
        fit(self.models[0], self.counts[0], self.states[0, :0], self._target, self.model_rate)

    def active(self, features: np.ndarray) -> np.ndarray:
        """A state's own features, from those of its moves."""
        return features[0] // self.values.n_moves

    def observe(self, step: Step) -> None:
        self.states[self.seen % len(self.states)] = here = self.active(step.here)
        self.seen += 1
        self._target[:] = 0
        self._target[self.active(step.after)], self._target[-1] = self.values.discount(step), step.reward
        fit(self.models[step.move], self.counts[step.move], here, self._target, self.model_rate)

    def plan(self, count: int) -> None:
        if self.seen:
            self.back_up(self.states[self.rng.integers(min(self.seen, len(self.states)), size=count)])

    def back_up(self, states: np.ndarray) -> None:
        values = self.values
        numbers = values.n_moves, self.backup_rate, float(values.average)
        errors = _back_up(self.models, self.counts, self.state_weights, values.weights, states, *numbers)
        values.follow_average(errors, len(states))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"models": self.models, "model_counts": self.counts, "state_weights": self.state_weights}


@kernel
def fit(model: np.ndarray, counts: np.ndarray, active: np.ndarray, target: np.ndarray, least_rate: float) -> None:
    """Move a model's prediction at the active features towards `target`, which is used up."""
    for i in active:
        for j in range(len(target)):
            target[j] -= model[i, j]
    for i in active:
        counts[i] += 1
        rate = max(1 / counts[i], least_rate) / len(active)
        for j in range(len(target)):
            changed = model[i, j] + rate * target[j]
            model[i, j] = changed if abs(changed) > 1e-20 else 0.0  # subnormal numbers are slow


@kernel
def _back_up(
    models: np.ndarray,
    counts: np.ndarray,
    state_weights: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    n_moves: int,
    alpha: float,
    average: float,
) -> float:
    """Returns the sum of the errors in the states' values."""
    rate, n_features, errors = alpha / states.shape[1], len(state_weights), 0.0
    for k in range(len(states)):
        best, value = -np.inf, 0.0
        for m in range(len(models)):
            target, known = -average, True
            for i in states[k]:
                known &= counts[m, i] > 0
                target += models[m, i, n_features]
                for j in range(n_features):
                    target += models[m, i, j] * state_weights[j]
            if m < n_moves:
                value = 0.0
                for i in states[k]:
                    value += weights[i * n_moves + m]
                target = target if known else value  # with no model of a move, its value stands
                for i in states[k]:
                    weights[i * n_moves + m] += rate * (target - value)
            if m < n_moves or known:
                best = max(best, target)
        for i in states[k]:
            best -= state_weights[i]
        for i in states[k]:
            state_weights[i] += rate * best
        errors += best
    return errors
