"""A bonus for states that have seldom been visited (Machado, Bellemare and Bowling 2020)."""

import numpy as np


class SuccessorBonus:
    """`beta` over the norm of a state's successor representation, which is learnt slowly from zero.

    The norm is the sum of the representation's entries, and TD is linear, so that sum is learnt directly as the value
    of a cumulant of one. That takes a weight for each feature, and not for each pair. The bonus starts at
    `beta / step_size`, and falls to `beta * (1 - gamma)`.
    """

    def __init__(self, n_features: int, beta: float, step_size: float = 0.01, gamma: float = 0.95) -> None:
        self.weights = np.zeros(n_features)
        self.beta, self.step_size, self.gamma = beta, step_size, gamma

    def learn(self, active: np.ndarray, next_active: np.ndarray | None) -> float:
        """Count a transition between two states' active features, and return what to add to its reward.

        `next_active` is None at the end of an episode. The state then follows itself, so that ends do not stay novel.
        """
        norm = self.norm(active)
        later = norm if next_active is None else self.norm(next_active)
        change = self.step_size * (1 + self.gamma * later - norm)
        self.weights[active] += change
        return self.beta / max(norm + change, self.step_size)

    def norm(self, active: np.ndarray) -> float:
        return float(self.weights[active].sum()) / len(active)
