"""UCT (Kocsis and Szepesvari 2006) over a learnt model, and the school in which it teaches a clone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from critter.control.imitation.clone import Clone, Outline, train
from critter.control.imitation.world import World
from critter.robot.kernels import kernel

_PLAYS = 300
_DEEPEST = 100


class Uct:
    """A simulated step is one of the recorded ones from that cell by that move. Each cell has one node."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self._world, self._rng, self._gamma = world, rng, world.problem.task.gamma
        self._order = np.lexsort((world.moves, world.before))
        self._firsts = (world.tries.cumsum() - world.tries.ravel()).astype(np.int64).reshape(world.tries.shape)
        rewards = np.array([t.reward for t in world.transitions])
        self._outcomes = np.where(world.terminal, -1, world.after)[self._order], rewards[self._order]
        self._depth = round(1 / max(1 - self._gamma, 1 / _DEEPEST))

    def values(self, cell: int) -> np.ndarray:
        """Of each move. One that was never tried there has minus infinity."""
        draws = self._rng.random((_PLAYS, 2 * self._depth, 2))
        return _search(cell, self._firsts, self._world.tries, *self._outcomes, draws, self._gamma)

    def sample(self, cell: int, move: int) -> int | None:
        """One of the recorded transitions, by its number."""
        tries = int(self._world.tries[cell, move])
        return int(self._order[self._firsts[cell, move] + self._rng.integers(tries)]) if tries else None


@kernel
def _search(
    root: int,
    firsts: np.ndarray,
    tries: np.ndarray,
    afters: np.ndarray,
    rewards: np.ndarray,
    draws: np.ndarray,
    gamma: float,
) -> np.ndarray:
    """Picks the most of Q + c sqrt(ln n(s) / n(s, a)), untried moves first. c is half the spread of the returns so far.

    Only the first half of each play is backed up, so that every return is about as long.
    """
    values, counts, visits = np.zeros(tries.shape), np.zeros(tries.shape), np.zeros(len(tries))
    plays, length, n_moves = draws.shape[0], draws.shape[1], tries.shape[1]
    cells, moves, earned = np.zeros(length, np.int64), np.zeros(length, np.int64), np.zeros(length)
    mean = variance = 0.0
    for play in range(plays):
        cell, steps = root, 0
        while cell >= 0 and steps < length:
            best, move = -np.inf, 0
            for k in range(n_moves):
                a = (k + int(draws[play, steps, 0] * n_moves)) % n_moves
                bonus = math.sqrt(variance * math.log(visits[cell] + 1) / max(counts[cell, a], 1.0)) / 2
                score = values[cell, a] + bonus if counts[cell, a] else np.inf
                if tries[cell, a] and score > best:
                    best, move = score, a
            outcome = firsts[cell, move] + int(draws[play, steps, 1] * tries[cell, move])
            cells[steps], moves[steps], earned[steps] = cell, move, rewards[outcome]
            cell, steps = afters[outcome], steps + 1
        total = 0.0
        for t in range(steps - 1, -1, -1):
            total = earned[t] + gamma * total
            if 2 * t < length:
                visits[cells[t]] += 1
                counts[cells[t], moves[t]] += 1
                values[cells[t], moves[t]] += (total - values[cells[t], moves[t]]) / counts[cells[t], moves[t]] ** 0.7
        mean += (total - mean) / (play + 1)
        variance += ((total - mean) ** 2 - variance) / (play + 1)
    return np.where(counts[root] > 0, values[root], -np.inf)


class Lesson(NamedTuple):
    values: np.ndarray
    """The readings."""
    move: int


class UctSchool:
    """A situation is a recorded reading, so that the pupil learns from what it will really see."""

    steps = 20

    def __init__(self, world: World, origins: list[str], rng: np.random.Generator) -> None:
        self._world, self._rng, self.planner = world, rng, Uct(world, rng)
        problem, spec = world.problem, world.problem.spec
        nudges, actions = bool(spec.arm) and problem.task.moves is None, [action.name for action in spec.actions]
        channels = list(dict.fromkeys([*(channel.name for channel in problem.channels), *(actions * nudges)]))
        self._columns = [spec.index(name) for name in channels]
        self._outline = Outline(spec.name, channels, actions, problem.task.step, [], nudges, False, origins)

    def deal(self) -> np.ndarray:
        return self._world.transitions[int(self._rng.integers(len(self._world.transitions)))].state.values

    def teach(self, values: np.ndarray) -> Lesson:
        return Lesson(values, int(self.planner.values(self._cell(values)).argmax()))

    def advance(self, values: np.ndarray, lesson: Lesson, pupil: Clone | None) -> np.ndarray | None:
        number = self.planner.sample(self._cell(values), self._move(pupil, values) if pupil else lesson.move)
        return None if number is None or self._world.terminal[number] else self._world.transitions[number].after.values

    def fit(self, lessons: Sequence[Lesson]) -> Clone:
        moves = self._world.problem.moves
        inputs = np.nan_to_num([lesson.values[self._columns] for lesson in lessons])
        actions = np.array([moves.action(lesson.move, lesson.values) for lesson in lessons])
        return train(self._world.problem.spec, self._outline, inputs, actions, moves.table, self._rng)

    def agreement(self, pupil: Clone, lessons: Sequence[Lesson]) -> float:
        return float(np.mean([self._move(pupil, lesson.values) == lesson.move for lesson in lessons]))

    def _move(self, pupil: Clone, values: np.ndarray) -> int:
        return int(pupil.network(np.nan_to_num(values[self._columns])).argmax())

    def _cell(self, values: np.ndarray) -> int:
        return int(self._world.cells(self._world.problem.observe(values)[None])[0])
