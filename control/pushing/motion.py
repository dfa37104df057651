"""Moving an arm's tool from a script."""

from collections.abc import Sequence

import numpy as np

from critter.control.pushing.routine import Routine, Script
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.detour import find_way
from critter.robot.arm.guard import Guard
from critter.robot.arm.inverse import Inverse
from critter.robot.errors import CritterError
from critter.robot.messages import Rig
from critter.robot.spec import bounds

Leg = tuple[np.ndarray, float]
"""Rows of true joint angles to pass through without stopping, and the tool's speed in m/s."""

FAST = 0.55
HOVER = 0.062
"""Metres above the table at which the tool clears every object."""
_RAMP_SECONDS = 0.08


class ArmMotion:
    def __init__(self, node: Routine) -> None:
        self.node, spec = node, node.context.spec
        self.arm, camera = spec.arm_and_camera(node.context.name)
        self.inverse = Inverse(spec)
        self.chain = self.inverse.chain
        nothing = np.zeros(6), np.zeros(2), np.zeros(3), np.zeros(8)
        self.calibration = Calibration(Rig(0, *nothing, camera.width, camera.height, 0), self.chain)
        self._limits = bounds(spec.actions)

    @property
    def readings(self) -> np.ndarray:
        return self.node.observation.values[:6].astype(float)

    def joints(self, places: np.ndarray, heights: np.ndarray | float, heading: float, tilt: float = 0.0) -> np.ndarray:
        """True angles that put the tool over these places on the table."""
        xy = np.column_stack([places.real, places.imag])
        z = self.calibration.table_z(xy) + heights
        return self.inverse.joints(np.column_stack([xy, z, np.full(len(xy), heading)]), tilt)

    def move(self, legs: Sequence[Leg], touch: bool = False) -> Script[str]:
        """Gives the outcome, as in `Moved`."""
        goals = [self.node.observation.action[None].astype(float)]
        for knots, speed in legs:
            through = np.clip([self.calibration.goal_for(knot) for knot in knots], *self._limits)
            goals.append(self._timed(np.vstack([goals[-1][-1], through]), speed))
        return (yield from self.node.follow(np.vstack(goals), touch))

    def retire(self) -> Script[None]:
        """Rise clear of the objects and go to rest, from anywhere, however often that is interrupted."""
        while True:
            joints, knots = (
                self.calibration.settled(self.node.observation.action.astype(float)),
                [np.array(self.arm.rest)],
            )
            x, y, z = self.inverse.pose(joints)
            if z < self.calibration.table_z(np.array([x, y])) + HOVER - 0.005:
                above = self.joints(np.array([complex(x, y)]), HOVER + 0.01, self.inverse.heading(joints))
                knots = [*above[np.isfinite(above[:, 0])], *knots]
            if (outcome := (yield from self.move([(np.array(knots), FAST)]))) == "blocked":
                outcome = yield from self._unfold()
            if outcome == "done":
                return
            yield from self.node.wait(0.5)

    def _unfold(self) -> Script[str]:
        """To rest, by a way that a guard like the gate's allows."""
        guard, outcome = Guard(self.node.context.spec), "blocked"
        if self.calibration.rig.error:
            guard.calibrate(self.calibration.rig)
        guard.observe(self.node.observation.action)
        if not (way := find_way(guard, self.calibration.goal_for(np.array(self.arm.rest)))):
            raise CritterError("The arm finds no safe way to its rest. Switch it off, and fold it by hand.")
        for goal in way:
            if (outcome := (yield from self.move([(self.calibration.settled(goal)[None], FAST)]))) != "done":
                break
        return outcome

    def _timed(self, knots: np.ndarray, speed: float) -> np.ndarray:
        """A row for each period, within the gate's speeds, with a ramp at each end."""
        tools = np.array([self.inverse.pose(knot) for knot in knots])
        turning = np.abs(np.diff(knots, axis=0)).max(axis=1) / (0.92 * self.arm.speed)
        seconds = np.maximum(turning, np.linalg.norm(np.diff(tools, axis=0), axis=1) / speed)
        times, period = np.append(0, np.cumsum(seconds + 1e-9)), self.node.context.spec.period
        ramp = round(_RAMP_SECONDS / period)
        clock = np.arange(1 - ramp, times[-1] / period + ramp + 1) * period
        eased = np.convolve(np.clip(clock, 0, times[-1]), np.ones(ramp) / ramp, "valid")
        return np.column_stack([np.interp(eased, times, joint) for joint in knots.T])
