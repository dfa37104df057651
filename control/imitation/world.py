"""A model of a robot's world, as tables over cells of its states, learnt from recorded transitions."""

from collections.abc import Sequence

import numpy as np

from critter.control.imitation.cells import Cells
from critter.control.learning.problem import Problem
from critter.control.learning.transitions import Transition
from critter.perception.formulas import Formulas
from critter.robot.errors import CritterError

_MOST_CELLS, _MOST_ENTRIES = 300, 4e6
_TRIES = 3
"""Of each move in each cell, on average."""
_LEAST = 100


class World:
    """A move that was never tried in a cell is taken to leave the robot where it is."""

    def __init__(self, problem: Problem, transitions: Sequence[Transition], rng: np.random.Generator) -> None:
        if len(transitions) < _LEAST:
            raise CritterError(f"A model needs at least {_LEAST} steps, and these runs have {len(transitions)}.")
        self.problem, self.transitions, n_moves = problem, transitions, len(problem.moves)
        before, after = problem.observe(np.array([(t.state.values, t.after.values) for t in transitions])).swapaxes(
            0, 1
        )
        self.moves = np.array([problem.moves.nearest(t.action, t.state.values) for t in transitions])
        count = min(max(len(before) / _TRIES / len(set(self.moves)), 20), _MOST_CELLS, (_MOST_ENTRIES / n_moves) ** 0.5)
        self.cells = Cells.fit(before, int(count), rng)
        self.before, self.after = self.cells(before), self.cells(after)
        self._examples = dict(zip(self.before.tolist(), transitions, strict=True))
        self.terminal = np.array([t.terminal for t in transitions])
        self.tries = self.count(np.ones(len(before)))
        """For each cell and move."""
        self.onward = np.zeros((*self.tries.shape, len(self.tries)))
        """The chance of each next cell. What is missing from 1 is that of an episode's end."""
        np.add.at(
            self.onward, (self.before, self.moves, self.after), ~self.terminal / self.tries[self.before, self.moves]
        )
        untried = np.nonzero(self.tries == 0)
        self.onward[*untried, untried[0]] = 1

    def count(self, amounts: np.ndarray) -> np.ndarray:
        """The sum of an amount for each transition, by cell and move."""
        table = np.zeros((len(self.cells.centres), len(self.problem.moves)))
        np.add.at(table, (self.before, self.moves), amounts)
        return table

    def expected(self, formulas: Sequence[str]) -> np.ndarray:
        """The mean of each formula over a step, as (cells, moves, formulas). Where one is unknown it counts as 0."""
        problem, work_out = self.problem, Formulas(formulas, self.problem.spec)
        seen = [work_out(t.after.values, t.action, t.state.values, t.after.t - t.state.t) for t in self.transitions]
        means = np.dstack([self.count(column) for column in np.nan_to_num(seen).T]) / self.tries.clip(1)[..., None]
        for cell, move in np.argwhere(self.tries == 0):
            still = self._examples[cell].state.values
            means[cell, move] = work_out(still, problem.moves.action(move, still), still, problem.task.step)
        return np.nan_to_num(means)
