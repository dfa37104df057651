"""Dyna-Q, Dyna-Q+ (Sutton 1990) and prioritized sweeping (Moore and Atkeson 1993)."""

import zlib
from collections.abc import Callable

import numpy as np

from critter.control.learning.action_values import ActionValues, Step
from critter.control.planning.replay import Replay, error_of
from critter.robot.kernels import kernel

_PREDECESSORS = 8
"""The most that are remembered of a state."""
_THRESHOLD = 1e-4
"""An error below this share of the largest reward is not worth a backup."""


class DynaQ(Replay):
    """Its model is the last outcome of each move in each state, so it forgets what the world no longer does.

    With tiles, states are the same if all their tiles are.
    """

    def __init__(self, values: ActionValues, rng: np.random.Generator, shape: tuple[int, int], capacity: int) -> None:
        super().__init__(values, rng, shape, capacity)
        self._places: dict[bytes, int] = {}
        self._keys = [b""] * capacity

    def knows(self, step: Step) -> bool:
        return step.taken.tobytes() in self._places

    def place_for(self, step: Step) -> int:
        if (key := step.taken.tobytes()) not in self._places:
            place = super().place_for(step)
            self._places.pop(self._keys[place], None)
            self._places[key], self._keys[place] = place, key
        return self._places[key]


class DynaQPlus(DynaQ):
    """Plans as if a move earned `kappa * sqrt(steps since it was last tried)` more, so it goes back to look."""

    kappa = 1e-3

    def __init__(self, values: ActionValues, rng: np.random.Generator, shape: tuple[int, int], capacity: int) -> None:
        super().__init__(values, rng, shape, capacity)
        self._tried, self._time = np.zeros(len(values.weights)), 0

    def observe(self, step: Step) -> None:
        self._time += 1
        self._tried[step.taken] = self._time
        if step.here.size == 1 and not self.knows(step):  # in a table, an untried move is taken to do nothing
            for move in range(self.values.n_moves):
                super().observe(Step(step.here, move, 0.0, step.here))
        super().observe(step)

    def plan(self, count: int) -> None:
        if self.stored:
            places = self.rng.integers(self.stored, size=count)
            waited = self._time - self._tried[self.taken[places]].mean(1)
            self.back_up(places, self.kappa * (self.values.scale or 1.0) * np.sqrt(waited))


class Sweeping(DynaQ):
    """Backs up the largest error first, and then looks again at whatever leads to that state."""

    def __init__(self, values: ActionValues, rng: np.random.Generator, shape: tuple[int, int], capacity: int) -> None:
        super().__init__(values, rng, shape, capacity)
        self.work *= _PREDECESSORS
        self.backups = 0
        self._starts = np.zeros(capacity, np.int64)
        self._leading = np.full((capacity, _PREDECESSORS), -1)
        """The places of transitions that lead to each state. Two states may share a row, which costs only time."""
        self._queue = np.zeros(2 << (capacity - 1).bit_length())
        """A tree with each place's priority at a leaf, and the larger of its children at each other node."""
        self._sweep(-1, 0)  # compiles the kernel

    def observe(self, step: Step) -> None:
        self.store(place := self.place_for(step), step)
        start, end = (zlib.crc32(each[0].tobytes()) % len(self._starts) for each in (step.here, step.after))
        self._starts[place] = start
        if place not in (leading := self._leading[end].tolist()) and not step.terminal:
            self._leading[end] = [place, *leading[:-1]]
        self._sweep(place, 0)

    def plan(self, count: int) -> None:
        self._sweep(-1, count)

    def _sweep(self, changed: int, count: int) -> None:
        numbers = changed, count, float(self.values.alpha), _THRESHOLD * self.values.scale
        errors, done = _sweep(*self.model(), self._starts, self._leading, self._queue, *numbers)
        self.values.follow_average(errors, done)
        self.backups += done


SAMPLE_MODELS: dict[str, Callable[[ActionValues, np.random.Generator, tuple[int, int], int], Replay]] = {
    "replay": Replay,
    "dyna-q": DynaQ,
    "dyna-q+": DynaQPlus,
    "sweeping": Sweeping,
}


@kernel
def _sweep(
    weights: np.ndarray,
    taken: np.ndarray,
    after: np.ndarray,
    outcomes: np.ndarray,
    later: np.ndarray,
    epsilon: float,
    average: float,
    starts: np.ndarray,
    leading: np.ndarray,
    queue: np.ndarray,
    changed: int,
    count: int,
    alpha: float,
    threshold: float,
) -> tuple[float, int]:
    """Queue what follows from a change at one place, if any, and make up to `count` backups.

    Returns the sum of their errors, and how many they were.
    """
    leaves, errors, done = len(queue) // 2, 0.0, 0
    while True:
        for slot in range(-1, leading.shape[1] if changed >= 0 else -1):
            k = changed if slot < 0 else leading[starts[changed], slot]
            if k >= 0:
                error = abs(error_of(weights, taken, after, outcomes, later, epsilon, average, k)[0])
                node = leaves + k
                queue[node] = error if error > threshold else 0.0
                while node > 1:
                    node //= 2
                    queue[node] = max(queue[2 * node], queue[2 * node + 1])
        if done == count or queue[1] == 0:
            return errors, done
        node = 1
        while node < leaves:
            node = 2 * node + (queue[2 * node] < queue[2 * node + 1])
        changed, done = node - leaves, done + 1
        error = error_of(weights, taken, after, outcomes, later, epsilon, average, changed)[0]
        errors += error
        for j in range(taken.shape[1]):
            weights[taken[changed, j]] += alpha / taken.shape[1] * error
