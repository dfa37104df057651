"""Using what an arm has measured of itself, its table and its camera."""

from functools import cached_property

import numpy as np

from critter.robot.arm.chain import Chain, rotation
from critter.robot.lens import Lens
from critter.robot.messages import Rig

_SLACK_TORQUE = 0.05
"""N m that take up a joint's backlash."""


def lens_of(camera: np.ndarray, width: int, height: int) -> Lens:
    """From a `Rig`'s camera: position, roll, pitch and yaw, focal length, distortion."""
    centre = np.array([width - 1, height - 1]) / 2
    return Lens(camera[:3], rotation(tuple(camera[3:6])).T, camera[6], centre, (camera[7], 0.0))


def sag_terms(chain: Chain, joints: np.ndarray) -> np.ndarray:
    """(6, 2): what a joint's sag is linear in. A servo gives way like a spring, after its backlash."""
    torques = chain.torques(chain.frames(joints))
    return np.array([torques, np.tanh(torques / _SLACK_TORQUE)]).T


class Calibration:
    """Places on the table are (x, y, height above it), in the arm's frame."""

    def __init__(self, rig: Rig, chain: Chain) -> None:
        self.rig, self.chain = rig, chain
        self.zeros, self.plane, self._sag = (np.array(part, float) for part in (rig.zeros, rig.plane, rig.sag))

    @cached_property
    def lens(self) -> Lens:
        return lens_of(np.array(self.rig.camera, float), self.rig.width, self.rig.height)

    def goal_for(self, joints: np.ndarray) -> np.ndarray:
        """What to tell the servos, so that the arm settles at these true angles."""
        return joints - self.zeros - sag_terms(self.chain, joints) @ self._sag

    def settled(self, goal: np.ndarray) -> np.ndarray:
        """The true angles at which the arm settles, given this goal."""
        return goal + self.zeros + sag_terms(self.chain, goal + self.zeros) @ self._sag

    def table_z(self, places: np.ndarray) -> np.ndarray:
        return self.plane[0] + places[..., :2] @ self.plane[1:]

    def to_picture(self, places: np.ndarray, height: float = 0.0) -> np.ndarray:
        return self.lens.project(np.concatenate([places, self.table_z(places)[..., None] + height], axis=-1))

    def to_table(self, pixels: np.ndarray, height: float = 0.0) -> np.ndarray:
        return self.lens.meet(pixels, self.plane + np.array([height, 0, 0]))[..., :2]

    def arm_in_picture(self, readings: np.ndarray) -> np.ndarray:
        """The pixels of each box's corners, (boxes, 8, 2), when the joints read so."""
        return self.lens.project(self.chain.corners(self.chain.frames(readings + self.zeros)))
