"""Grid worlds drawn as text, and a learner that walks in them."""

from collections.abc import Callable, Iterator

import numpy as np

from critter.control.learning.action_values import ActionValues, Rule, Step, epsilon_greedy
from critter.control.learning.method import draw
from critter.control.planning.planner import Planner

_MOVES = (-1, 0), (1, 0), (0, -1), (0, 1)
_RIGHT = 3
MakePlanner = Callable[[ActionValues, np.random.Generator, int], Planner]
"""The last argument is the count of pairs of a cell and a move."""


class Grid:
    """`S` is the start, and `G` pays 1 and ends an episode. `#` is a wall, and `>` a gate that opens only eastward.

    Cells are numbered in reading order.
    """

    def __init__(self, drawing: str, walls: str = "#") -> None:
        rows = drawing.split()
        self.marks, self.walls = "".join(rows), walls
        self.height, self.width = len(rows), len(rows[0])
        self.start = self.marks.index("S")
        self.features = len(_MOVES) * np.arange(len(self.marks)).reshape(-1, 1, 1)

    def outcome(self, cell: int, move: int) -> tuple[int, float]:
        """The next cell, and the reward."""
        row, column = cell // self.width + _MOVES[move][0], cell % self.width + _MOVES[move][1]
        if 0 <= row < self.height and 0 <= column < self.width:
            mark = self.marks[row * self.width + column]
            if mark not in self.walls and (mark != ">" or move == _RIGHT):
                return row * self.width + column, float(mark == "G")
        return cell, 0.0

    def ends(self, cell: int) -> bool:
        return self.marks[cell] == "G"

    def route(self, weights: np.ndarray) -> list[int]:
        """The cells that the best moves lead through from the start, up to the goal or until they go round."""
        cells, best = [self.start], weights.reshape(-1, len(_MOVES)).argmax(1).tolist()
        while not self.ends(cells[-1]) and cells[-1] not in cells[:-1]:
            cells.append(self.outcome(cells[-1], best[cells[-1]])[0])
        return cells

    def route_length(self, weights: np.ndarray) -> float:
        """Infinite if it never arrives."""
        route = self.route(weights)
        return len(route) - 1 if self.ends(route[-1]) else np.inf


class Walker:
    """A table of action values that acts, learns and plans. After the goal it is put back at the start."""

    def __init__(
        self,
        grid: Grid,
        rng: np.random.Generator,
        alpha: float,
        gamma: float,
        rule: Rule = "q",
        planner: MakePlanner | None = None,
        backups: int = 0,
    ) -> None:
        self.grid, self.rng, self.backups = grid, rng, backups
        self.values = ActionValues(np.zeros(len(grid.marks) * len(_MOVES)), len(_MOVES), rule, alpha, gamma, 0.0)
        self.values.epsilon = 0.1
        self.planner = planner(self.values, rng, len(self.values.weights)) if planner else None
        self.cell, self._promised = grid.start, -1

    def step(self) -> Step:
        grid, move = self.grid, self._choose(self.cell) if self._promised < 0 else self._promised
        after, reward = grid.outcome(self.cell, move)
        self._promised = self._choose(after) if self.values.rule == "sarsa" else -1
        step = Step(grid.features[self.cell], move, reward, grid.features[after], grid.ends(after), self._promised)
        self.learn(step)
        self.cell = after
        if step.terminal:
            self.cell, self._promised = grid.start, -1
        return step

    def learn(self, step: Step) -> None:
        self.values.learn(step)
        if self.planner:
            self.planner.observe(step)
        if self.planner and self.backups:
            self.planner.plan(self.backups)

    def episode(self) -> Iterator[Step]:
        while True:
            yield (step := self.step())
            if step.terminal:
                return

    def _choose(self, cell: int) -> int:
        return draw(epsilon_greedy(self.values.values(self.grid.features[cell]), self.values.epsilon), self.rng)


def wander(grid: Grid, rng: np.random.Generator, steps: int) -> Iterator[tuple[Step, int]]:
    """Random moves, each with the cell that it reaches."""
    cell = grid.start
    for move in rng.integers(len(_MOVES), size=steps).tolist():
        after, reward = grid.outcome(cell, move)
        yield Step(grid.features[cell], move, reward, grid.features[after], grid.ends(after)), after
        cell = grid.start if grid.ends(after) else after
