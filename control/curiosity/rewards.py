"""Intrinsic rewards, worked out from what one update did to a predictor (after Linke and others 2020)."""

import math
from typing import Literal, get_args

import numpy as np

from critter.robot.errors import CritterError, suggest
from critter.robot.kernels import kernel

Reward = Literal[
    "absolute-error",
    "squared-error",
    "expected-error",
    "unexpected-demon-error",
    "positive-error",
    "variance-of-error",
    "error-reduction",
    "absolute-learning-progress",
    "error-derivative",
    "absolute-error-derivative",
    "weight-change",
    "bayesian-surprise",
    "variance-of-prediction",
    "uncertainty-change",
    "uncertainty-reduction",
    "step-size-change",
    "uniform",
]
REWARDS: tuple[str, ...] = get_args(Reward)
"""Six of surprise, four of learning progress, six of the amount of learning, and one that is always zero."""
WINDOW, LAG = 25, 15
"""Progress is the mean squared error of a window that ended `LAG` samples ago, less that of the latest."""
_RATE = 0.01
"""Of the running means."""
_LEAST = 0.001
_COUNT, _MASS, _LAST, _MEAN, _VARIANCE, _CENTRE, _UNCERTAINTY, _OVERALL, _SQUARES, _BELIEF, _RING = range(11)


class IntrinsicRewards:
    """One reward for an array of predictors of any kind. Each keeps its own statistics, on its own clock.

    Two rewards have small constants that suit signals with a range of about 100.
    """

    def __init__(self, name: str, shape: int | tuple[int, ...]) -> None:
        if name not in REWARDS:
            raise CritterError(f"Unknown intrinsic reward '{name}'. {suggest(name, REWARDS)}")
        self.kind = REWARDS.index(name)
        self.memory = np.zeros((*np.atleast_1d(shape), _RING + WINDOW + LAG))
        self.memory[..., _BELIEF] = 1

    def __call__(
        self,
        which: int | tuple[int, ...],
        target: float,
        before: float,
        after: float,
        weight_change: float | None = None,
        step_size_change: float = 0.0,
    ) -> float:
        """For an update that moved a prediction from `before` to `after`. By default its weights moved as far."""
        moved = abs(after - before) if weight_change is None else weight_change
        update = target - before, before, after, moved, step_size_change
        return reward(self.kind, self.memory[which], *map(float, update))


@kernel
def reward(
    kind: int, memory: np.ndarray, error: float, before: float, after: float, moved: float, retuned: float
) -> float:
    count = memory[_COUNT] = memory[_COUNT] + 1
    memory[_MASS] += _RATE * (1 - memory[_MASS])
    rate = _RATE / memory[_MASS]  # so that the first samples are a plain mean
    reduction = memory[_LAST] - abs(error) if count > 1 else 0.0
    memory[_LAST] = abs(error)
    _follow(memory, _MEAN, error, rate)
    gained = -memory[_UNCERTAINTY]
    _follow(memory, _CENTRE, after, rate)
    gained += memory[_UNCERTAINTY]

    surprise = error - memory[_OVERALL]
    memory[_OVERALL] += surprise / count
    memory[_SQUARES] += surprise * (error - memory[_OVERALL])
    deviation = math.sqrt(memory[_SQUARES] / (count - 1)) if count > 1 else math.inf

    old = memory[_BELIEF]
    new = memory[_BELIEF] = max(_LEAST, (1 - _RATE) * old + _RATE * error * (error + before - after))

    newest, progress = int(count) % (WINDOW + LAG), 0.0
    memory[_RING + newest] = error * error
    for age in range(LAG * (count >= WINDOW + LAG)):  # the rest of the two windows cancels
        older, newer = (newest - age - WINDOW) % (WINDOW + LAG), (newest - age) % (WINDOW + LAG)
        progress += (memory[_RING + older] - memory[_RING + newer]) / WINDOW

    return (  # in the order of `Reward`
        abs(error),
        error * error,
        abs(memory[_MEAN]),
        abs(memory[_MEAN]) / (deviation + _LEAST),
        max(error, 0.0),
        memory[_VARIANCE],
        reduction,
        abs(reduction),
        progress,
        abs(progress),
        moved,
        0.5 * math.log(old / new) + (new + (after - before) ** 2) / (2 * old) - 0.5,
        memory[_UNCERTAINTY],
        abs(gained),
        -gained,
        retuned,
        0.0,
    )[kind]


@kernel
def _follow(memory: np.ndarray, mean: int, value: float, rate: float) -> None:
    """Move a running mean, and the variance that is stored after it."""
    off = value - memory[mean]
    memory[mean] += rate * off
    memory[mean + 1] += rate * (off * (value - memory[mean]) - memory[mean + 1])
