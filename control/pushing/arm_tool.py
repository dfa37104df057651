"""How an arm makes a push: it comes down behind the object, and goes back to rest, out of the picture."""

import numpy as np

from critter.control.pushing.motion import FAST, HOVER, ArmMotion
from critter.control.pushing.pushes import LOW, ArmReach
from critter.control.pushing.routine import Routine, Script
from critter.perception.table.contact import headings
from critter.perception.table.view import Overhead, View
from critter.robot.arm.calibration import Calibration
from critter.robot.messages import Picture, Rig

_PUSH_SPEED, _DOWN_SPEED = 0.1, 0.25
_LANDED = 0.006
"""Metres by which the tool may stay too high, before it is taken to be on something."""


class ArmTool(ArmMotion):
    def __init__(self, node: Routine) -> None:
        super().__init__(node)
        self.reach = ArmReach(self.inverse)

    def calibrated(self, palette: np.ndarray | None) -> Script[Overhead]:
        while not self.node.inbox[Rig]:
            yield None
        self.calibration = Calibration(self.node.inbox[Rig][-1], self.chain)
        return View(self.calibration)

    def renewed(self) -> Script[None]:
        """Until objects that were asked for have been put out."""
        yield from self.node.wait(0.1)

    def ready(self) -> Script[None]:
        """To be pictured."""
        if np.abs(self.calibration.settled(self.node.observation.action.astype(float)) - self.arm.rest)[:4].max() > 0.1:
            yield from self.retire()

    def stroke(self, line: np.ndarray, before: Picture) -> Script[str]:
        """Gives what went wrong, if anything did."""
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
        return spoilt
