"""The node that takes a puck from place to place in as few steps as it can."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from critter.control.pushing.follower import taken_over
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Message, Move, Moved, Observation
from critter.robot.node import NEWEST, Context, Inbox, Node
from critter.robot.settings import Settings
from critter.robot.spec import bounds

_THERE = 1e-3
"""Of the table's width."""
_PUSHING = 0.09
"""The most of that width in a step of the last leg, since a fast puck sinks into what it meets."""
_MOST_STEPS = 12


class Glider(Node):
    """Takes a puck along each `Move` in straight lines, by a linear model of it that the first few steps give.

    A step's displacement is linear in the last one, and in how far this command and the last lead the puck. A `Move`
    with no places is one step of standing still, from which nothing is learnt.
    """

    inputs = {Observation: NEWEST, Move: NEWEST}
    outputs = (Command, Moved)
    period = 0.05

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        if not spec.puck:
            raise CritterError(f"'{context.name}' needs a puck, such as pusht, and '{spec.name}' is not one.")
        self._low, self._high = bounds(spec.actions)
        self._width = float((self._high - self._low).max())
        self._endings = spec.endings
        self._moments = np.zeros((4, 4))
        self._last: Observation | None = None
        self._past = np.zeros((2, 2))
        """The last step's displacement, and how far its command still leads."""
        self._move: Move | None = None
        self._leg = self._steps = 0
        self._asked = False

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for observation in inbox[Observation]:
            self._observe(observation)
        for new in inbox[Move]:
            self._move, self._leg, self._steps = new, 0, 0
        if not (move := self._move) or not (last := self._last) or self._asked:
            return
        here = last.values[:2].astype(float)
        while self._leg < len(move.goals) and self._arrived(move.goals[self._leg] - here):
            self._leg, self._steps = self._leg + 1, 0
        if taken_over(last) or (len(move.goals) and last.values[self._endings].any()):
            yield self._end(move, "interrupted")
        elif self._leg == len(move.goals) and (self._leg or self._steps):
            yield self._end(move, "done")
        elif self._steps > 2 * _MOST_STEPS:
            yield self._end(move, "blocked")
        else:
            self._asked, self._steps, slow = True, self._steps + 1, move.touch and self._leg == len(move.goals) - 1
            goal = self._command(here, move.goals[self._leg], slow) if len(move.goals) else here
            yield last.command(goal.astype(np.float32))

    def _end(self, move: Move, outcome: Literal["done", "blocked", "interrupted"]) -> Moved:
        self._move = None
        return Moved(move.number, outcome)

    def _observe(self, observation: Observation) -> None:
        last, self._last, self._asked = self._last, observation, False
        if not last or last.values[self._endings].any() or (self._move and not len(self._move.goals)):
            self._past[:] = 0
        elif observation.cause >= 0:
            then, now, action = (row[:2].astype(float) for row in (last.values, observation.values, observation.action))
            rows = np.array([*self._past, action - then, now - then]) / self._width
            self._moments += rows @ rows.T
            self._past[:] = now - then, action - now

    def _model(self) -> np.ndarray | None:
        inputs = self._moments[:3, :3]
        return np.linalg.solve(inputs, self._moments[:3, 3]) if np.linalg.eigvalsh(inputs)[0] > 1e-8 else None

    def _arrived(self, left: np.ndarray) -> bool:
        model = self._model()
        drift = self._past[0] if model is None else model[:2] @ self._past
        return bool(max(np.abs(left).max(), np.abs(drift).max()) < _THERE * self._width)

    def _command(self, here: np.ndarray, goal: np.ndarray, slow: bool) -> np.ndarray:
        """The first of the fewest and least commands that leave it at rest there. With no model yet, the goal."""
        if (model := self._model()) is None:
            return goal
        keeps, lingers, gain = model
        # The state is the offset from the goal and the drift, which is the next displacement if nothing leads it.
        carries = keeps - lingers
        system = np.array([[1 - gain, 1], [-gain * carries - lingers, carries]])
        effect = np.array([gain, gain * carries + lingers])
        state, effects = np.array([here - goal, model[:2] @ self._past]), [effect]
        fewest = np.linalg.norm(here - goal) / (_PUSHING * self._width) if slow else 0
        for steps in range(1, _MOST_STEPS):
            state, matrix = system @ state, np.array(effects).T
            leads = np.linalg.lstsq(matrix, -state)[0]
            possible = (goal + leads >= self._low).all() and (goal + leads <= self._high).all()
            if possible and steps >= fewest and np.abs(matrix @ leads + state).max() < _THERE * self._width / 2:
                return goal + leads[0]
            effects.insert(0, system @ effects[0])
        return goal
