"""A gradient bandit over behaviours."""

import math

import numpy as np

from critter.robot.kernels import kernel

_AVERAGE, _SIZE, _COUNT = range(3)


class GradientBandit:
    """A softmax over preferences, which follow each reward's excess over the average.

    With `clip`, that excess is measured in typical rewards, so that units do not matter, and is at most `clip` of them,
    so that one reward cannot freeze the choice. Every behaviour keeps a probability of at least `floor`.
    With both at zero it is the textbook method.
    """

    def __init__(self, count: int, step_size: float, rate: float, floor: float = 0.0, clip: float = 0.0) -> None:
        self.preferences, self.averages = np.zeros(count), np.zeros(3)
        self.probabilities = np.full(count, 1 / count)
        self.rates = float(step_size), float(rate), min(float(floor), 1 / count), float(clip)

    def choose(self, rng: np.random.Generator, greedy: bool = False) -> int:
        best = self.preferences == self.preferences.max()
        return draw(best / best.sum() if greedy else self.probabilities, rng.random())

    def learn(self, chosen: int, reward: float) -> None:
        learn(self.preferences, self.probabilities, self.averages, chosen, float(reward), *self.rates)

    def restore(self, preferences: np.ndarray, averages: np.ndarray) -> None:
        self.preferences[:], self.averages[:] = preferences, averages
        _soften(self.preferences, self.probabilities, self.rates[2])


@kernel
def draw(probabilities: np.ndarray, uniform: float) -> int:
    for i in range(len(probabilities) - 1):
        uniform -= probabilities[i]
        if uniform < 0:
            return i
    return len(probabilities) - 1


@kernel
def learn(
    preferences: np.ndarray,
    probabilities: np.ndarray,
    averages: np.ndarray,
    chosen: int,
    reward: float,
    step_size: float,
    rate: float,
    floor: float,
    clip: float,
) -> None:
    excess = reward - averages[_AVERAGE]
    averages[_COUNT] += 1
    if clip:
        rate = max(rate, 1 / averages[_COUNT])
    averages[_AVERAGE] += rate * excess
    averages[_SIZE] += rate * (abs(reward) - averages[_SIZE])
    if clip:
        known = averages[_COUNT] > 1 and averages[_SIZE] > 0
        excess = min(max(excess / averages[_SIZE], -clip), clip) if known else 0.0
    for i in range(len(preferences)):
        preferences[i] += step_size * excess * ((i == chosen) - probabilities[i])
    _soften(preferences, probabilities, floor)


@kernel
def _soften(preferences: np.ndarray, probabilities: np.ndarray, floor: float) -> None:
    best, total = -math.inf, 0.0
    for preference in preferences:
        best = max(best, preference)
    for i in range(len(preferences)):
        # Far below the floor a preference changes nothing, and would only take longer to come back.
        preferences[i] = max(preferences[i] - best, math.log(floor) if floor else -math.inf)
        probabilities[i] = math.exp(preferences[i])
        total += probabilities[i]
    for i in range(len(preferences)):
        probabilities[i] = floor + (1 - len(preferences) * floor) * probabilities[i] / total
