"""What play and planning share: waiting for the calibration, making a push, and reporting it."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from critter.control.pushing.follower import taken_over
from critter.control.pushing.pushes import LOW, Reach
from critter.control.pushing.routine import FAST, HOVER, Routine, Script
from critter.perception.table.contact import headings
from critter.perception.table.view import View, pairs
from critter.robot.arm.calibration import Calibration
from critter.robot.messages import Hold, Message, Picture, Push, Rig
from critter.robot.node import EVERY, NEWEST, Context, Inbox

_PUSH_SPEED, _DOWN_SPEED = 0.1, 0.25
_LANDED = 0.006
"""Metres by which the tool may stay too high, before it is taken to be on something."""
_NOTICE_SECONDS = 0.6
"""How long a lookout may take to see a hand. A push is reported that much later, so that it can still be dropped."""


class Pusher(Routine):
    inputs = {**Routine.inputs, Rig: NEWEST, Hold: EVERY}
    view: View

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.reach = Reach(self.inverse)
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

    def calibrated(self) -> Script[None]:
        while not self.inbox[Rig]:
            yield None
        self.calibration = Calibration(self.inbox[Rig][-1], self.chain)
        self.view = View(self.calibration)

    def see(self) -> Script[Picture]:
        """The table, with the arm at rest and no hand over it."""
        while True:
            while self.holding or taken_over(self.observation):
                yield None
            if np.abs(self.calibration.settled(self.observation.action.astype(float)) - self.arm.rest)[:4].max() > 0.1:
                yield from self.retire()
            picture = yield from self.look()
            if not self.holding:
                return picture

    def reported(self) -> Script[None]:
        while self._unreported:
            yield None

    def push(self, line: np.ndarray, before: Picture, episode: int) -> Script[tuple[Picture, str]]:
        """Gives the picture after it, and what went wrong, if anything did."""
        way = complex(headings(line))
        start, end = line - way * self.arm.blade[1] / 2
        heading = self.inverse.nearest_heading(start.real, start.imag, float(np.angle(way)))
        down = self.joints(np.full(4, start), np.linspace(HOVER, LOW, 4), heading)
        along = self.joints(np.linspace(start, end, 2 + int(abs(end - start) / 0.012)), LOW, heading)
        up = self.joints(np.full(3, end - 0.004 * way), np.linspace(LOW, HOVER, 3), heading)
        spoilt = ""
        if not np.isfinite([*down, *along, *up]).all():
            spoilt = "out of reach"
        elif (outcome := (yield from self.move([(down[:1], FAST), (down[1:], _DOWN_SPEED)]))) != "done":
            spoilt = outcome
        elif (
            self.chain.height(self.chain.frames(self.readings + self.calibration.zeros), self.calibration.plane)
            > LOW + _LANDED
        ):
            spoilt = "landed on something"
        else:
            outcome = yield from self.move([(along, _PUSH_SPEED), (np.vstack([up, self.arm.rest]), FAST)])
            spoilt = "" if outcome == "done" else outcome
        after = yield from self.see()
        push = Push(self.now, episode, before.seq, after.seq, pairs(line).astype(np.float32).ravel(), spoilt)
        self._unreported.append((before.t, push))
        return after, spoilt or "a hand came in" * (self.held_at >= before.t)

    def _report(self) -> Push:
        began, push = self._unreported.popleft()
        return msgspec.structs.replace(push, spoilt="a hand came in") if self.held_at >= began else push
