"""What the safety gate holds a rover to, whoever commands it: no driving over a cliff, and no long blind reverse."""

import math
from collections import Counter

import numpy as np

from critter.robot.kinematics import odometry_matrix
from critter.robot.spec import Spec

_RETREAT_SPEED = 0.08
_RETREAT_SECONDS = 0.15
"""It goes on backing for this long after the cliff is out of sight."""


class Footing:
    """Reversing is counted from the commands, since a Create 2's encoders take their sign from those anyway.

    Only travel that the wheels really made earns it back, so pushing at a wall earns none.
    """

    def __init__(self, spec: Spec) -> None:
        self.held: Counter[str] = Counter()
        """Periods in which each rule changed a command."""
        self._spec = spec
        self._forward = spec.action_index("forward")
        self._straight = [i for i, action in enumerate(spec.actions) if action.name != "turn"]
        self._cliffs = spec.of_kind("cliff")
        self._odometry = odometry_matrix(spec)[0]
        self._allowed = math.inf if spec.reverse is None else spec.reverse
        self._reversed = 0.0
        self._retreat = 0.0

    @staticmethod
    def fits(spec: Spec) -> bool:
        drives = spec.of_kind("wheel") and any(action.name == "forward" for action in spec.actions)
        return bool(drives and (spec.reverse is not None or spec.of_kind("cliff")))

    def observe(self, values: np.ndarray) -> None:
        period = self._spec.period
        self._retreat = _RETREAT_SECONDS if (values[self._cliffs] > 0.5).any() else self._retreat - period
        forward = float(np.nan_to_num(values) @ self._odometry)
        self._reversed = max(0.0, self._reversed - max(0.0, forward) * period)

    def allow(self, action: np.ndarray) -> tuple[np.ndarray, bool]:
        """The action to apply for one period, and whether it is a retreat from a cliff."""
        spent = self._reversed >= self._allowed
        if retreating := self._retreat > 0:
            self.held["cliff"] += 1
            # With no reverse left, turning on the spot is the only way to take a sensor off the edge.
            action = action.copy() if spent else self._spec.action()
            action[self._straight] = 0
            action[self._forward] = -_RETREAT_SPEED
        if spent and action[self._forward] < 0:
            self.held["reverse"] += 1
            action = action.copy()
            action[self._forward] = 0
        self._reversed -= min(0.0, float(action[self._forward])) * self._spec.period
        return action, retreating
