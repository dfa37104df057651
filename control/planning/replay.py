"""The simplest model of the world: the transitions themselves, to learn from again."""

import math

import numpy as np

from critter.control.learning.action_values import ActionValues, Step
from critter.control.planning.planner import Planner
from critter.robot.kernels import inlined, kernel

REWARD, DISCOUNT, STEPS = range(3)


class Replay(Planner):
    """Backs up transitions drawn evenly from the newest. It keeps rare situations from fading."""

    stretch = 1
    """So many transitions are replayed in a row, backwards. Errors pass down the row while its moves are the best."""

    def __init__(self, values: ActionValues, rng: np.random.Generator, shape: tuple[int, int], capacity: int) -> None:
        """`shape` is that of a state's features."""
        super().__init__(values, rng)
        self.taken = np.zeros((capacity, shape[1]), np.int32)
        self.after = np.zeros((capacity, *shape), np.int32)
        self.outcomes = np.zeros((capacity, 3))
        self.likeness = np.zeros((0, 0))
        """Where one row of features stands for all moves: how much of each move's backup each other move gets."""
        self._added, self.work = 0, (values.n_moves + 2) * shape[1]
        self.back_up(np.zeros(0, np.int64))  # compiles the kernel

    @property
    def stored(self) -> int:
        return min(self._added, len(self.taken))

    def observe(self, step: Step) -> None:
        self.store(self.place_for(step), step)

    def place_for(self, step: Step) -> int:
        self._added += 1
        return (self._added - 1) % len(self.taken)

    def store(self, place: int, step: Step) -> None:
        self.taken[place], self.after[place] = step.taken, step.after
        self.outcomes[place] = step.reward, self.values.discount(step), step.steps

    def plan(self, count: int) -> None:
        if self.stored:
            ends = self.rng.integers(self.stored, size=math.ceil(count / self.stretch))
            self.back_up((ends[:, None] - np.arange(self.stretch)).ravel()[:count] % self.stored)

    def back_up(self, places: np.ndarray, bonuses: np.ndarray | None = None) -> None:
        values = self.values
        extra = np.zeros(len(places)) if bonuses is None else bonuses
        rates = float(values.alpha), values.correction_alpha, self.likeness, float(values.lam) * (self.stretch > 1)
        values.follow_average(_back_up(*self.model(), values.corrections, places, extra, *rates), len(places))

    def model(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, float, float]:
        """The first arguments of `error_of`."""
        values = self.values
        scratch, epsilon = np.empty(values.n_moves), float(values.target_epsilon)
        return values.weights, self.taken, self.after, self.outcomes, scratch, epsilon, float(values.average)


@kernel
def error_of(
    weights: np.ndarray,
    taken: np.ndarray,
    after: np.ndarray,
    outcomes: np.ndarray,
    later: np.ndarray,
    epsilon: float,
    average: float,
    k: int,
) -> tuple[float, int]:
    """The one-step error of a stored transition, and the best move after it. `later` is room for the moves' values."""
    n_moves = len(later)
    if after.shape[1] == 1:
        _fill_values(weights, after[k, 0], 0, later)
    else:
        for move in range(n_moves):
            later[move] = _total(weights, after[k, move])
    best, mean = 0, 0.0
    for move in range(n_moves):
        mean += later[move] / n_moves
        if later[move] > later[best]:
            best = move
    ahead = later[best] + epsilon * (mean - later[best])
    reward = outcomes[k, REWARD] - average * outcomes[k, STEPS]
    return reward + outcomes[k, DISCOUNT] * ahead - _total(weights, taken[k]), best


@inlined
def _fill_values(weights: np.ndarray, active: np.ndarray, offset: int, values: np.ndarray) -> None:
    """Of all moves, from the features of the move `offset`."""
    for move in range(len(values)):
        values[move] = 0.0
    for j in range(len(active)):
        first = np.uint64(active[j] - offset)  # unsigned, so that the loop needs no test for a negative index
        for move in range(len(values)):
            values[move] += weights[first + np.uint64(move)]


@inlined
def _total(weights: np.ndarray, active: np.ndarray) -> float:
    total = 0.0
    for j in range(len(active)):
        total += weights[active[j]]
    return total


@inlined
def _share(
    weights: np.ndarray, active: np.ndarray, likeness: np.ndarray, steps: np.ndarray, rate: float, error: float
) -> None:
    """No other move is lifted above this one's target: one that is never tried could be lifted without end."""
    move = active[0] % len(steps)
    _fill_values(weights, active, move, steps)
    target = steps[move] + error
    for other in range(len(steps)):
        steps[other] = rate * likeness[move, other] * min(error, max(target - steps[other], 0.0))
    for j in range(len(active)):
        first = np.uint64(active[j] - move)
        for other in range(len(steps)):
            weights[first + np.uint64(other)] += steps[other]


@kernel
def _back_up(
    weights: np.ndarray,
    taken: np.ndarray,
    after: np.ndarray,
    outcomes: np.ndarray,
    later: np.ndarray,
    epsilon: float,
    average: float,
    corrections: np.ndarray,
    places: np.ndarray,
    bonuses: np.ndarray,
    alpha: float,
    correction_alpha: float,
    likeness: np.ndarray,
    lam: float,
) -> float:
    """Returns the sum of the errors."""
    rate, shared = alpha / taken.shape[1], after.shape[1] == 1
    left, previous, errors = 0.0, 0, 0.0
    for n, k in enumerate(places):
        error, best = error_of(weights, taken, after, outcomes, later, epsilon, average, k)
        continues = lam > 0
        for j in range(taken.shape[1] * continues):
            continues &= taken[previous, j] == (after[k, 0, j] + best if shared else after[k, best, j])
        error += bonuses[n] + continues * lam * outcomes[k, DISCOUNT] * left
        left, previous, errors = (1 - alpha) * error, k, errors + error
        if len(likeness):
            _share(weights, taken[k], likeness, later, rate, error)
        for j in range(0 if len(likeness) else taken.shape[1]):
            weights[taken[k, j]] += rate * error
        if len(corrections):
            expected = _total(corrections, taken[k])
            for j in range(taken.shape[1]):
                i = after[k, 0, j] + best if shared else after[k, best, j]
                weights[i] -= rate * outcomes[k, DISCOUNT] * expected
                corrections[taken[k, j]] += correction_alpha / taken.shape[1] * (error - expected)
    return errors
