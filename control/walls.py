"""What both wall followers share."""

import math
from collections.abc import Sequence

import numpy as np

from critter.perception.walls import Surroundings
from critter.robot.errors import CritterError
from critter.robot.messages import Observation
from critter.robot.settings import WallTask
from critter.robot.spec import Spec

_SIGHT_MARGIN = 0.2
"""Metres that the sensors must see beyond the gap."""
_CIRCLED = math.tau + 0.3
"""Net radians towards the wall after which it must be an obstacle's, since a lap of a room turns the other way."""
_DIVERTED = 0.5
"""Radians of turning that show that it has met something else."""


class _RoomSeeking(Surroundings):
    """A short-sighted rover takes whatever it meets first for the wall. Once round an obstacle, it lets go of it."""

    def __init__(self, spec: Spec, wall: WallTask) -> None:
        super().__init__(spec)
        self._sign = wall.sign
        self._most_turned = 0.0
        self._leaving = False

    def update(self, observations: Sequence[Observation]) -> None:
        super().update(observations)
        if not (observations and self.short_sighted):
            return
        turned = self._sign * self.turned
        if self._most_turned - turned > _CIRCLED:
            self._most_turned, self._leaving = turned, True
        if self._leaving:
            self._leaving = abs(turned - self._most_turned) < _DIVERTED and not self.touching
            self.overlook(-self._sign)
        else:
            self._most_turned = max(self._most_turned, turned)


def surroundings_for(spec: Spec, wall: WallTask) -> Surroundings:
    """The memory of walls, for a robot that can do this task."""
    surroundings = _RoomSeeking(spec, wall)
    if wall.gap > (widest := surroundings.reach - _SIGHT_MARGIN):
        raise CritterError(f"'{spec.name}' cannot see a wall from that far. Set wall.gap to at most {widest:.2f}.")
    if wall.speed > (fastest := spec.actions[spec.action_index("forward")].high):
        raise CritterError(f"'{spec.name}' cannot go that fast. Set wall.speed to at most {fastest:g}.")
    return surroundings


def follow_error(walls: np.ndarray, wall: WallTask) -> np.ndarray:
    """From `Surroundings.probe`, two rows: how much too wide the gap is, and how far the body points away from it.

    Both are mirrored for a wall on the left, so that one controller and one set of weights serve either side.
    """
    heading = (-wall.sign * walls[:, 1] + math.pi / 2) % math.tau - math.pi
    return np.array([walls[:, 0] - wall.gap, heading])
