"""Noticing that a frozen policy goes round in a circle which earns less than its values promise."""

from collections import deque
from typing import NamedTuple

import numpy as np

from critter.control.learning.problem import Problem, State

_SHORTEST, _LONGEST = 6, 16
"""Steps over which a circle is judged."""
_SAME_TILES, _SHORTFALL = 0.8, 0.1


class _Visit(NamedTuple):
    state: State
    tiles: np.ndarray
    move: int
    reward: float
    """Of the step that ended here."""


class Ruts:
    """While it explores, chance frees a learner from a rut in states that it seldom sees, so it may never learn that
    they are one. Staying in a circle is worth its mean reward for ever, whatever the weights say of that move.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._past: deque[_Visit] = deque(maxlen=_LONGEST + 1)
        self._escapes = 0

    def corrected(self, state: State, tiles: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The moves' values. In a rut the best is struck out, and with each later rut one more, in turn."""
        problem, ranked, reward = self._problem, np.argsort(-values), 0.0
        if self._past:
            last = self._past[-1]
            action = problem.moves.action(last.move, last.state.values)
            reward = problem.reward(state.values, action, last.state.values, state.t - last.state.t or 1.0)
        self._past.append(_Visit(state, tiles, int(ranked[0]), reward))
        promised = (1 - problem.task.gamma) * values[ranked[1]]
        if not self._earned_in_circle() < promised - _SHORTFALL * abs(promised):
            return values
        self.clear()
        struck, self._escapes = ranked[: 1 + self._escapes % (len(values) - 1)], self._escapes + 1
        return np.where(np.isin(np.arange(len(values)), struck), -np.inf, values)

    def clear(self) -> None:
        self._past.clear()

    def _earned_in_circle(self) -> float:
        """A step, since it last made this move from here. NaN if it has not."""
        past = list(self._past)
        for steps in range(_SHORTEST, len(past)):
            then, now = past[-1 - steps], past[-1]
            if then.move == now.move and (then.tiles == now.tiles).mean() >= _SAME_TILES:
                return sum(visit.reward for visit in past[-steps:]) / steps
        return np.nan
