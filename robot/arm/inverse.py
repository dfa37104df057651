"""Inverse kinematics for an arm that points its closed fingers down at a table."""

import itertools

import numpy as np

from critter.robot.arm.chain import ELBOW, FLEX, JAW, LIFT, PAN, ROLL, Chain
from critter.robot.spec import Spec, bounds

MOST_TILT = np.radians(22)
"""How far from upright the fingers may lean, at table height, to reach further."""
_TILTS = np.radians(np.arange(0, 45.1, 0.25))
_JOINT_MARGIN = 0.08
"""Room for a joint's zero to be off, and for sag."""
_STRAIGHTEST = 0.97
"""Of the arm's full length. Nearer to straight, the elbow must move fast."""


class Inverse:
    """Lift, elbow and flex turn in one plane, which pan swings. That is solved in closed form.

    A tool pose is (x, y, z, heading): the fingertips' place, the height of their lowest corner, and the direction that
    their wide side faces.
    """

    def __init__(self, spec: Spec) -> None:
        assert spec.arm
        self.chain = chain = Chain(spec.arm)
        low, high = bounds(spec.actions)
        self.closed = low[JAW]
        self._low, self._high = low + _JOINT_MARGIN, high - _JOINT_MARGIN
        frames = chain.frames(np.zeros(6))
        self.axis = frames[PAN + 1, :2, 3]
        """Where the pan axis meets the table."""
        places = [*frames[LIFT + 1 : FLEX + 2, :, 3], chain.tool(frames)]
        points = np.array([complex(x - self.axis[0], z) for x, _, z in places])
        self._shoulder, self._bones = points[0], np.diff(points)
        across = frames[ROLL + 1, :, 0]
        self._level_roll = -np.arcsin(across[1] * np.sign(across[2]))  # the jaw opens in the arm's own plane

    def joints(self, poses: np.ndarray, tilt: float = 0.0) -> np.ndarray:
        """Joints for each tool pose, the fingers leaning out by `tilt`, or more if they must. NaN if out of reach."""
        aims = np.array(poses, float).reshape(-1, 4)
        wanted = aims[:, :3].copy()
        joints = self._solve(aims, tilt)
        for _ in range(2):  # the tool is off the roll axis, and its lowest corner depends on its tilt
            errors = wanted - np.array([self.pose(row) for row in joints]).reshape(-1, 3)
            aims[:, :3] += np.where(np.isfinite(errors), errors, 0)
            joints = self._solve(aims, tilt)
        return joints

    def pose(self, joints: np.ndarray) -> np.ndarray:
        """x, y and z of a tool pose."""
        frames = self.chain.frames(joints)
        place = self.chain.tool(frames)
        place[2] = self.chain.height(frames)
        return place

    def tilt(self, joints: np.ndarray) -> np.ndarray:
        return np.pi / 2 - joints[..., LIFT : FLEX + 1].sum(axis=-1)

    def radial(self, radii: np.ndarray, z: float, heading: float = np.pi / 2) -> np.ndarray:
        """Joints for the tool straight ahead, at these distances from the pan axis."""
        return self.joints(np.column_stack(np.broadcast_arrays(self.axis[0] + radii, self.axis[1], z, heading)))

    def heading(self, joints: np.ndarray) -> float:
        return float(joints[ROLL] - joints[PAN] + np.pi / 2 - self._level_roll)

    def nearest_heading(self, x: float, y: float, heading: float) -> float:
        """Of the two headings that face the fingers the same way, the one with less roll."""
        bearing = float(np.arctan2(y - self.axis[1], x - self.axis[0]))
        return bearing + float(heading - bearing) % np.pi

    def ring(self, low: float, high: float) -> tuple[float, float]:
        """Distances from the pan axis at which the tool can work at height `low` and rise to `high`, facing any way."""
        radii = np.arange(0.04, 0.5, 0.003)
        fine = self.tilt(self.radial(radii, low)) <= MOST_TILT
        for z, heading in itertools.product(np.linspace(low, high, 3), np.linspace(0, np.pi, 5)):
            fine[fine] = [
                self.chain.overlap(self.chain.frames(row)) == 0 for row in self.radial(radii[fine], z, heading)
            ]
        return float(radii[fine].min()), float(radii[fine].max())

    def _solve(self, poses: np.ndarray, tilt: float) -> np.ndarray:
        upper, lower, hand = self._bones
        flat = poses[:, 0] - self.axis[0] + 1j * (poses[:, 1] - self.axis[1])
        pitch = np.pi / 2 - tilt - _TILTS
        wrist = (np.abs(flat) + 1j * poses[:, 2] - self._shoulder)[:, None] - hand * np.exp(-1j * pitch)
        a, b, reach = abs(upper), abs(lower), np.abs(wrist)
        with np.errstate(invalid="ignore"):
            bend = np.arccos((reach**2 - a**2 - b**2) / (2 * a * b))
            lift = np.angle(upper) - np.angle(wrist) - np.arctan2(b * np.sin(bend), a + b * np.cos(bend))
        elbow = bend + np.angle(lower) - np.angle(upper)
        planar = np.stack([lift, elbow, pitch - lift - elbow], axis=-1)
        within = ((planar >= self._low[LIFT:ROLL]) & (planar <= self._high[LIFT:ROLL])).all(axis=-1)
        within &= reach <= _STRAIGHTEST * (a + b)
        joints = np.empty((len(poses), 6))
        joints[:, PAN] = -np.angle(flat)
        joints[:, [LIFT, ELBOW, FLEX]] = planar[np.arange(len(poses)), within.argmax(axis=1)]
        joints[:, ROLL] = poses[:, 3] - np.angle(flat) - np.pi / 2 + self._level_roll
        joints[:, JAW] = self.closed
        outside = (joints[:, [PAN, ROLL]] < self._low[[PAN, ROLL]]) | (joints[:, [PAN, ROLL]] > self._high[[PAN, ROLL]])
        joints[~within.any(axis=1) | outside.any(axis=1)] = np.nan
        return joints
