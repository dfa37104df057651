"""What the safety gate holds a body of servos to, if it is not an arm: a speed, and staying put when stopped."""

import math

import numpy as np

from critter.robot.spec import Spec

_LEAD = 0.02
"""Radians by which a goal may lead its joint when it is held. That carries a light body, and strains at nothing."""
_UNREAD_SECONDS = 0.1
"""After this long without readings the joints may be anywhere, so they start again from where they are."""


class Ramp:
    """Moves each servo's goal towards its command. Until the joints have been read, there is no goal."""

    def __init__(self, spec: Spec) -> None:
        assert spec.joint_speed
        self._most, self._period = spec.joint_speed * spec.period, spec.period
        self._columns = np.array([spec.index(action.name) for action in spec.actions])
        self._readings = np.zeros(len(spec.actions), np.float32)
        self.goal: np.ndarray | None = None
        """What the servos are told in this period."""
        self._holding = True
        self._unread = 0.0

    def observe(self, values: np.ndarray) -> None:
        readings = values[self._columns]
        if not math.isfinite(sum(readings.tolist())):
            self._unread += self._period
            return
        if self.goal is None or self._unread > _UNREAD_SECONDS:
            self._set(readings)
        self._readings, self._unread = readings, 0.0

    def hold(self) -> np.ndarray | None:
        if self.goal is not None and not self._holding:
            self._holding = True
            self._set(np.clip(self.goal, self._readings - _LEAD, self._readings + _LEAD))
        return self.goal

    def towards(self, command: np.ndarray, pace: float) -> np.ndarray | None:
        """`pace` is the share of its speed that it may use."""
        if self.goal is not None:
            self._holding, most = False, pace * self._most
            self._set(np.minimum(np.maximum(command, self.goal - most), self.goal + most))
        return self.goal

    def _set(self, goal: np.ndarray) -> None:
        """A joint that a hand has left outside its range comes back at the usual speed, so this does not clip."""
        goal.flags.writeable = False
        self.goal = goal
