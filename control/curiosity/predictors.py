"""What each behaviour will sense, and how rewarding it is to find out."""

import numpy as np

from critter.control.curiosity.rewards import IntrinsicRewards, reward
from critter.perception.td.autostep import WEIGHT, new_state, update
from critter.robot.kernels import kernel

KAPPA = 0.1
"""How fast an introspective predictor changes its step size."""


class Predictors:
    """Linear predictors of one signal each, whose first feature is a bias. Introspective ones use Autostep."""

    def __init__(self, count: int, n_features: int, reward: str, alpha: float, introspective: bool) -> None:
        self.state = new_state((count,), n_features, alpha)
        self.rewards = IntrinsicRewards(reward, count)
        self.kappa = KAPPA * introspective
        self.begun = np.zeros(count, bool)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.state[:, WEIGHT] @ features

    def learn(self, which: int, features: np.ndarray, target: float) -> float:
        """Returns the intrinsic reward. The first sample only sets the bias, so that a signal's offset earns none."""
        if not self.begun[which]:
            self.begun[which], self.state[which, WEIGHT, 0] = True, target
            return 0.0
        return learn(self.state[which], self.rewards.memory[which], self.rewards.kind, self.kappa, features, target)


@kernel
def learn(state: np.ndarray, memory: np.ndarray, kind: int, kappa: float, x: np.ndarray, target: float) -> float:
    error, before, after, moved, retuned = update(state, x, target, kappa)
    return reward(kind, memory, error, before, after, moved, retuned)
