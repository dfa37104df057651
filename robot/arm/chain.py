"""Forward kinematics, and what follows from it: height, weight on the joints, and self-collision."""

import itertools

import numpy as np

from critter.robot.arm.body import Arm, Vector
from critter.robot.kernels import inlined, kernel

PAN, LIFT, ELBOW, FLEX, ROLL, JAW = range(6)
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_GRAVITY = 9.81
_LEVEL = np.zeros(3)


def rotation(rpy: Vector) -> np.ndarray:
    """The matrix of URDF's roll, pitch and yaw."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(rpy), np.sin(rpy)
    about_z = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    return about_z @ about_y @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])


class Chain:
    """An arm's geometry as arrays. Joints are six float64 angles. A frame is a 3x4 matrix: rotation, then origin."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.mounts = np.array([np.column_stack([rotation(link.rpy), link.xyz]) for link in arm.links])
        boxes = [(i, box) for i, link in enumerate(arm.links) for box in link.boxes]
        self.owners = np.array([i for i, _ in boxes])
        self._centres = np.array([box.centre for _, box in boxes], float)
        self._halves = np.array([box.size for _, box in boxes]) / 2
        self.local_corners = self._centres[:, None] + self._halves[:, None] * _CORNERS
        self.fingertips = np.array([np.flatnonzero(self.owners == link)[-1] for link in (ROLL + 1, JAW + 1)])
        """Among the boxes: the fixed one, and the jaw's."""
        self._tool = np.array(arm.tool)
        self._weights = np.array([(*link.centre, _GRAVITY * link.mass) for link in arm.links])
        # Neighbours' boxes overlap at their joint, and the jaw turns beside the wrist.
        pairs = itertools.combinations(enumerate(self.owners.tolist()), 2)
        self._pairs = np.array([(i, j) for (i, a), (j, b) in pairs if min(b, ROLL + 1) - a > 1])
        frames = self.frames(np.zeros(6))  # compiles every kernel before the clock starts
        for method in (self.tool, self.corners, self.torques, self.overlap, self.height):
            method(frames)

    def frames(self, joints: np.ndarray) -> np.ndarray:
        return link_frames(self.mounts, joints)

    def tool(self, frames: np.ndarray) -> np.ndarray:
        return place(frames[ROLL + 1], self._tool)

    def corners(self, frames: np.ndarray) -> np.ndarray:
        """Of every box: (boxes, 8, 3)."""
        return box_corners(frames, self.owners, self.local_corners)

    def height(self, frames: np.ndarray, plane: np.ndarray = _LEVEL) -> float:
        """Of the lowest point past the shoulder, above the plane z = a + b x + c y."""
        return lowest(frames, self.owners, self.local_corners, plane)

    def torques(self, frames: np.ndarray) -> np.ndarray:
        """What gravity puts on each joint, in N m."""
        return _torques(frames, self._weights)

    def overlap(self, frames: np.ndarray) -> float:
        """How deep any two links are in each other. Zero if none touch."""
        return _overlap(frames, self.owners, self._centres, self._halves, self._pairs)


@kernel
def link_frames(mounts: np.ndarray, joints: np.ndarray) -> np.ndarray:
    frames = np.empty_like(mounts)
    frames[0] = mounts[0]
    for link in range(1, len(mounts)):
        parent, mount, frame = frames[link - 1], mounts[link], frames[link]
        cos, sin = np.cos(joints[link - 1]), np.sin(joints[link - 1])
        for i in range(3):
            for j in range(4):
                frame[i, j] = parent[i, 0] * mount[0, j] + parent[i, 1] * mount[1, j] + parent[i, 2] * mount[2, j]
            frame[i, 3] += parent[i, 3]
            frame[i, 0], frame[i, 1] = cos * frame[i, 0] + sin * frame[i, 1], cos * frame[i, 1] - sin * frame[i, 0]
    return frames


@inlined
def _coordinate(frame: np.ndarray, point: np.ndarray, i: int) -> float:
    return frame[i, 0] * point[0] + frame[i, 1] * point[1] + frame[i, 2] * point[2] + frame[i, 3]


@kernel
def place(frame: np.ndarray, point: np.ndarray) -> np.ndarray:
    placed = np.empty(3)
    for i in range(3):
        placed[i] = _coordinate(frame, point, i)
    return placed


@kernel
def box_corners(frames: np.ndarray, owners: np.ndarray, local: np.ndarray) -> np.ndarray:
    corners = np.empty_like(local)
    for box in range(len(local)):
        for corner in range(8):
            for i in range(3):
                corners[box, corner, i] = _coordinate(frames[owners[box]], local[box, corner], i)
    return corners


@kernel
def lowest(frames: np.ndarray, owners: np.ndarray, local: np.ndarray, plane: np.ndarray) -> float:
    corners, height = box_corners(frames, owners, local), np.inf
    for box in range(len(owners)):
        if owners[box] > 2:  # the base, shoulder and upper arm cannot reach down
            for p in corners[box]:
                height = min(height, p[2] - plane[0] - plane[1] * p[0] - plane[2] * p[1])
    return height


@kernel
def _torques(frames: np.ndarray, weights: np.ndarray) -> np.ndarray:
    torques = np.zeros(len(frames) - 1)
    for link in range(1, len(frames)):
        x, y = _coordinate(frames[link], weights[link], 0), _coordinate(frames[link], weights[link], 1)
        for joint in range(link):
            f = frames[joint + 1]
            torques[joint] += weights[link, 3] * (f[1, 2] * (x - f[0, 3]) - f[0, 2] * (y - f[1, 3]))
    return torques


@kernel
def _overlap(
    frames: np.ndarray, owners: np.ndarray, centres: np.ndarray, halves: np.ndarray, pairs: np.ndarray
) -> float:
    """By separating axes: the six face normals, then the nine pairs of edges."""
    deepest, axis, apart = 0.0, np.empty(3), np.empty(3)
    for pair in pairs:
        a, b = frames[owners[pair[0]]], frames[owners[pair[1]]]
        for i in range(3):
            apart[i] = _coordinate(a, centres[pair[0]], i) - _coordinate(b, centres[pair[1]], i)
        depth = np.inf
        for k in range(15):
            for i in range(3):
                if k < 6:
                    axis[i] = a[i, k] if k < 3 else b[i, k - 3]
                else:
                    m, n, u, v = (i + 1) % 3, (i + 2) % 3, k // 3 - 2, k % 3
                    axis[i] = a[m, u] * b[n, v] - a[n, u] * b[m, v]
            length = np.sqrt(axis[0] ** 2 + axis[1] ** 2 + axis[2] ** 2)
            if length < 1e-6:
                continue
            room = -abs(axis[0] * apart[0] + axis[1] * apart[1] + axis[2] * apart[2])
            for j in range(3):
                room += halves[pair[0], j] * abs(axis[0] * a[0, j] + axis[1] * a[1, j] + axis[2] * a[2, j])
                room += halves[pair[1], j] * abs(axis[0] * b[0, j] + axis[1] * b[1, j] + axis[2] * b[2, j])
            depth = min(depth, room / length)
            if depth <= 0:
                break
        deepest = max(deepest, depth)
    return deepest
