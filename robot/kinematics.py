"""Motion in the plane, and how a wheeled body's relates to its wheels."""

import numpy as np

from critter.robot.spec import Spec


def wheel_matrix(spec: Spec) -> np.ndarray:
    """Maps (forward, leftward, turn) to each wheel's rim speed in m/s, anticlockwise round the body.

    A wheel rolls at right angles to its bearing, which covers three omni wheels and two ordinary ones alike.
    """
    wheels = [spec.channels[i] for i in spec.of_kind("wheel")]
    return np.array([[-np.sin(w.bearing or 0), np.cos(w.bearing or 0), w.offset] for w in wheels]).reshape(-1, 3)


def odometry_matrix(spec: Spec) -> np.ndarray:
    """Maps an observation's values to (forward, leftward, turn). The gyro, if there is one, gives the turn."""
    matrix = np.zeros((3, len(spec.channels)))
    wheels = spec.of_kind("wheel")
    matrix[:, wheels] = np.linalg.pinv(wheel_matrix(spec), rcond=1e-6) * [spec.channels[i].scale for i in wheels]
    for gyro in spec.of_kind("gyro")[:1]:
        matrix[2] = 0
        matrix[2, gyro] = 1
    return matrix


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points in the plane, turned about the origin by a pose's yaw and then shifted by its x and y."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return points @ np.array([[cos, sin], [-sin, cos]]) + pose[:2]
