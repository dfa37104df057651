"""What both wall followers share."""

import math

import numpy as np

from critter.perception.walls import Surroundings
from critter.robot.errors import CritterError
from critter.robot.settings import WallTask
from critter.robot.spec import Spec

_SIGHT_MARGIN = 0.2
"""Metres that the sensors must see beyond the gap."""


def surroundings_for(spec: Spec, wall: WallTask) -> Surroundings:
    """The memory of walls, for a robot that can do this task."""
    surroundings = Surroundings(spec)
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
