"""The problems that our own learners face, in the one shape that an environment needs."""

from collections.abc import Sequence

import numpy as np

from critter.control.learning.problem import Problem
from critter.control.learning.task import LearnTask
from critter.control.wall_problem import WallProblem
from critter.robot.messages import Observation
from critter.robot.settings import WallTask
from critter.robot.spec import Spec


class General:
    """That of a `[learn]` table."""

    def __init__(self, spec: Spec, task: LearnTask) -> None:
        self._problem = Problem(spec, task)
        self._earned = spec.of_kind("reward")
        self.names = [channel.name for channel in self._problem.channels]
        self.n_parts = len(spec.actions)

    @property
    def n_moves(self) -> int:
        return len(self._problem.moves)

    def begin(self) -> None:
        """The body is a new one."""

    def update(self, observations: Sequence[Observation]) -> None:
        """It has no memory."""

    def state(self, newest: Observation) -> np.ndarray:
        return self._problem.observe(newest.values)

    def move(self, number: int, newest: Observation) -> np.ndarray:
        return self._problem.moves.action(number, newest.values)

    def action(self, unit: np.ndarray) -> np.ndarray:
        return self._problem.action(unit)

    def reward(self, before: Observation, since: Sequence[Observation]) -> float:
        after, values = since[-1], since[-1].values.copy()
        if self._earned:
            values[self._earned] = np.sum([each.values[self._earned] for each in since], axis=0)
        return self._problem.reward(values, after.action, before.values, after.t - before.t)


class Wall:
    """The wall follower's. Its state is where each move would leave the body, by the walls in its memory."""

    def __init__(self, spec: Spec, task: WallTask) -> None:
        self._spec, self._task = spec, task
        self.begin()
        moves, inputs = self._problem.inputs().shape
        self.names = [f"move_{move}_{i}" for move in range(moves) for i in range(inputs)]
        self._low, self._high = self._problem.actions.min(0), self._problem.actions.max(0)
        self._parts = np.flatnonzero(self._low < self._high)
        self.n_moves, self.n_parts = moves, len(self._parts)

    def begin(self) -> None:
        self._problem = WallProblem(self._spec, self._task)

    def update(self, observations: Sequence[Observation]) -> None:
        self._problem.update(observations)

    def state(self, newest: Observation) -> np.ndarray:
        return np.nan_to_num(self._problem.inputs().ravel()).astype(np.float32)

    def move(self, number: int, newest: Observation) -> np.ndarray:
        return self._problem.actions[number]

    def action(self, unit: np.ndarray) -> np.ndarray:
        """Anything within the span of the moves."""
        action = self._low.copy()
        action[self._parts] += (self._high - self._low)[self._parts] * (unit.clip(-1, 1) + 1) / 2
        return action

    def reward(self, before: Observation, since: Sequence[Observation]) -> float:
        return self._problem.reward()
