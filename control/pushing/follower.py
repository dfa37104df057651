"""The fast node that takes an arm along a trajectory."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np

from critter.robot.arm.chain import Chain
from critter.robot.messages import Command, Hold, Message, Move, Moved, Observation
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Settings

_BEHIND = 5
"""Periods by which the gate may be behind, before the trajectory waits for it."""
_STUCK_SECONDS = 1.0
_OLD_SECONDS = 0.5
"""A move is not taken up again after this node has been frozen for so long."""
_STILL = 0.007
"""Radians in two periods."""
_TOUCH_PERIODS = 10


def taken_over(observation: Observation) -> bool:
    """By a latched stop, a pause, a reflex or a person."""
    return observation.source not in ("policy", "stopped")


class Follower(Node):
    """Follows each `Move`, and says how it ended. It drops the move if anything holds or takes over the arm."""

    inputs = {Observation: NEWEST, Move: NEWEST, Hold: EVERY}
    outputs = (Command, Moved)
    period = 0.02

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._chain = Chain(context.spec.arm_and_camera(context.name)[0])
        self._stride = round(context.period / context.spec.period)
        self._move: Move | None = None
        self._held = False
        self._index = 0
        self._advanced = self._stepped = 0.0
        self._readings: deque[np.ndarray] = deque(maxlen=3)
        self._heights: deque[tuple[float, float]] = deque(maxlen=_TOUCH_PERIODS)

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        if self._move and now - self._stepped > _OLD_SECONDS:
            yield Moved(self._move.number, "interrupted")
            self._move = None
        self._stepped = now
        for hold in inbox[Hold]:
            self._held = hold.on
        for move in inbox[Move]:
            if self._move:
                yield Moved(self._move.number, "interrupted")
            self._move, self._index, self._advanced = move, 0, now
            self._heights.clear()
        for observation in inbox[Observation]:
            if not self._move:
                continue
            if outcome := self._advance(now, observation, self._move):
                yield Moved(self._move.number, outcome)
                yield observation.command(observation.action, hold=0)
                self._move = None
            else:
                yield observation.command(self._move.goals[self._index])

    def _advance(
        self, now: float, observation: Observation, move: Move
    ) -> Literal["done", "touched", "blocked", "interrupted"] | None:
        if self._held or taken_over(observation):
            return "interrupted"
        self._readings.append(readings := observation.values[:6].astype(float))
        if move.touch and self._touching(observation.action.astype(float), readings):
            return "touched"
        last = len(move.goals) - 1
        recent = move.goals[max(0, self._index - _BEHIND * self._stride) : self._index + 1]
        behind = np.abs(recent - observation.action).max(axis=1)
        if self._index == last and behind[-1] < 1e-4 and np.ptp(self._readings, axis=0).max() < _STILL:
            return "done"
        if self._index < last and behind.min() < 0.03:
            self._index, self._advanced = min(last, self._index + self._stride), now
        return "blocked" if now - self._advanced > _STUCK_SECONDS else None

    def _touching(self, goal: np.ndarray, readings: np.ndarray) -> bool:
        """The goal has gone on down, and the tool has not."""
        asked, reached = (self._chain.height(self._chain.frames(joints)) for joints in (goal, readings))
        self._heights.append((asked, reached))
        descent, motion = np.ptp(self._heights, axis=0)
        return descent > 0.005 and motion < 0.001
