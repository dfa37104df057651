"""What play and planning share: waiting for the calibration, making a push, and reporting it."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from critter.control.pushing.arm_tool import ArmTool
from critter.control.pushing.follower import taken_over
from critter.control.pushing.puck_tool import PuckTool
from critter.control.pushing.routine import Routine, Script
from critter.perception.table.view import Overhead, pairs
from critter.robot.messages import Hold, Message, Picture, Push, Rig
from critter.robot.node import EVERY, NEWEST, Context, Inbox

_NOTICE_SECONDS = 0.6
"""How long a lookout may take to see a hand. A push is reported that much later, so that it can still be dropped."""


class Pusher(Routine):
    inputs = {**Routine.inputs, Rig: NEWEST, Hold: EVERY}
    view: Overhead

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.tool = PuckTool(self) if context.spec.puck else ArmTool(self)
        self.reach = self.tool.reach
        self.rng = context.rng()
        self.holding = False
        self.held_at = -np.inf
        self._unreported: deque[tuple[float, Push]] = deque()

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for hold in inbox[Hold]:
            self.holding = hold.on
        if self.holding:
            self.held_at = now
        while self._unreported and now >= self._unreported[0][1].t + _NOTICE_SECONDS:
            yield self._report()
        yield from super().step(now, inbox)

    def close(self, now: float) -> Iterator[Message]:
        while self._unreported:
            yield self._report()

    def calibrated(self, palette: np.ndarray | None = None) -> Script[None]:
        """An arm waits for its `Rig`. A puck finds its table's palette, unless it is given one."""
        self.view = yield from self.tool.calibrated(palette)

    def see(self) -> Script[Picture]:
        """The table, with the arm at rest and no hand over it."""
        while True:
            while self.holding or taken_over(self.observation):
                yield None
            yield from self.tool.ready()
            picture = yield from self.look()
            if not self.holding:
                return picture

    def reported(self) -> Script[None]:
        while self._unreported:
            yield None

    def push(self, line: np.ndarray, before: Picture, episode: int) -> Script[tuple[Picture, str]]:
        """Gives the picture after it, and what went wrong, if anything did."""
        spoilt = yield from self.tool.stroke(line, before)
        after = yield from self.see()
        push = Push(self.now, episode, before.seq, after.seq, pairs(line).astype(np.float32).ravel(), spoilt)
        self._unreported.append((before.t, push))
        return after, spoilt or "a hand came in" * (self.held_at >= before.t)

    def _report(self) -> Push:
        began, push = self._unreported.popleft()
        return msgspec.structs.replace(push, spoilt="a hand came in") if self.held_at >= began else push
