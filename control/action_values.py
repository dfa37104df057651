"""Linear TD control over binary features of a state and an action."""

import numpy as np

from critter.perception.td.traces import TracedWeights


class ActionValues(TracedWeights):
    """Expected Sarsa(lambda) with replacing traces.

    The target policy is an argument, so a greedy one gives Q-learning, and the next action alone gives Sarsa.
    """

    def __init__(self, n_features: int, alpha: float, gamma: float, lam: float) -> None:
        super().__init__(n_features)
        self.alpha, self.gamma, self.lam = alpha, gamma, lam

    def learn(self, active: np.ndarray, reward: float, next_values: np.ndarray, next_policy: np.ndarray) -> None:
        """Learn from one transition. At the end of an episode `next_policy` is all zero."""
        error = float(reward + self.gamma * (next_values @ next_policy) - self.value(active))
        self.update(active, self.alpha * error, self.gamma * self.lam)
        if not next_policy.any():
            self.clear_trace()


def epsilon_greedy(values: np.ndarray, epsilon: float) -> np.ndarray:
    """Each action's probability. Ties for the best share alike."""
    best = values == values.max()
    return (1 - epsilon) * best / best.sum() + epsilon / len(values)
