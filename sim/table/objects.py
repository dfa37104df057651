"""Objects on the table: loading them, their true shapes, and finding them room."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.kinematics import moved
from critter.sim.bullet import Bullet, quiet

RING = (0.16, 0.26)
"""Where objects' centres are put: these distances from the pan axis, at which the tool can get all round them."""
BEARING = math.radians(45)
_GAP = 0.01
_CELL = 0.001
_ALOFT = 5.0


def urdf_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise CritterError(f"sim.objects must be play, unseen or a folder of URDF files, and {folder} is not a folder.")
    found = (path for depth in ("*", "*/*") for path in folder.glob(depth))
    files = sorted(path for path in found if path.suffix.lower() == ".urdf" and not path.name.startswith("."))
    if not 0 < len(files) <= limits.OBJECT_FILES:
        raise CritterError(f"{folder} holds {len(files)} URDF files. It needs from 1 to {limits.OBJECT_FILES:,}.")
    return files


def load(bullet: Bullet, path: Path, flags: int = 0, fixed: bool = False) -> int:
    try:
        with quiet():
            return bullet.loadURDF(str(path), (0, 0, _ALOFT), flags=flags, useFixedBase=fixed)
    except bullet.error:
        raise CritterError(f"PyBullet cannot load {path}. Check that it is URDF, and that its meshes exist.") from None


def check_all(paths: Sequence[Path]) -> None:
    """So that a bad file is named before the arm moves, not when its turn comes."""
    with closing(Bullet()) as bullet:
        bullet.setPhysicsEngineParameter(enableFileCaching=0)
        for path in paths:
            bullet.removeBody(_checked(bullet, path)[0])


def _checked(bullet: Bullet, path: Path) -> tuple[int, np.ndarray, np.ndarray]:
    """Loads an object, and gives its bounds about its centre of mass."""
    body = load(bullet, path, bullet.URDF_MERGE_FIXED_LINKS)
    centre, _ = bullet.getBasePositionAndOrientation(body)
    boxes = np.array([bullet.getAABB(body, link) for link in range(-1, bullet.getNumJoints(body))]) - centre
    low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    if not bullet.getCollisionShapeData(body, -1) or not bullet.getDynamicsInfo(body, -1)[0] > 0:
        raise CritterError(f"{path} cannot be pushed: its first link needs a <collision> shape and a mass.")
    across, tall = limits.OBJECT_METRES
    if not (high - low <= np.array([across, across, tall]) + 0.008).all():  # PyBullet pads its bounds
        size = " x ".join(f"{100 * side:.0f}" for side in high - low)
        raise CritterError(
            f"{path} is about {size} cm, and an object may be {100 * across:.0f} cm across and {100 * tall:.0f} cm "
            "high. URDF is in metres."
        )
    return body, low, high


@dataclass
class Thing:
    """An object in the world. A pose is x and y of its centre of mass, and its yaw from the way its file has it."""

    path: Path
    body: int
    upright: tuple[float, ...]
    """Its inertial frame's orientation at yaw 0."""
    lift: float
    """Of its centre of mass above its underside."""
    outline: np.ndarray
    symmetry: int
    """How many turns map it onto itself. 0 if it is round."""

    @classmethod
    def measure(cls, bullet: Bullet, path: Path) -> "Thing":
        body, low, high = _checked(bullet, path)
        centre, upright = bullet.getBasePositionAndOrientation(body)
        bullet.resetBasePositionAndOrientation(body, centre, upright)  # or rays look for it at its file's origin
        mask, underside = _scan(bullet, body, np.array(centre), low, high)
        if not mask.any():
            raise CritterError(f"{path} is too small to push. URDF is in metres.")
        edges = np.concatenate(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])[::3, 0]
        return cls(path, body, upright, -underside, (edges - len(mask) // 2) * _CELL, _symmetry(mask))

    def orientation(self, bullet: Bullet, yaw: float) -> tuple[float, ...]:
        turn = (0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
        return bullet.multiplyTransforms((0, 0, 0), turn, (0, 0, 0), self.upright)[1]

    def pose(self, bullet: Bullet) -> list[float]:
        (x, y, _), orientation = bullet.getBasePositionAndOrientation(self.body)
        turn = bullet.multiplyTransforms((0, 0, 0), orientation, *bullet.invertTransform((0, 0, 0), self.upright))[1]
        return [x, y, bullet.getEulerFromQuaternion(turn)[2]]


def _scan(bullet: Bullet, body: int, centre: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, float]:
    """By rays from below: what it covers, on a square grid about its centre, and the height of its underside."""
    half = math.ceil(np.hypot(*np.maximum(-low, high)[:2]) / _CELL)
    cells = np.stack(np.meshgrid(*[np.arange(-half, half + 1)] * 2), axis=-1)
    within = ((cells * _CELL >= low[:2]) & (cells * _CELL <= high[:2])).all(axis=-1)
    starts = centre + np.column_stack([cells[within] * _CELL, np.full(within.sum(), -0.1)])
    blocks, up = np.array_split(starts, len(starts) // 8000 + 1), np.array([0, 0, 0.2])
    hits = [hit for block in blocks for hit in bullet.rayTestBatch(block.tolist(), (block + up).tolist())]
    mask = np.zeros(within.shape, np.uint8)
    mask[within] = [hit[0] == body for hit in hits]
    return mask, min((hit[3][2] for hit in hits if hit[0] == body), default=0) - centre[2]


def _symmetry(mask: np.ndarray) -> int:
    middle, grown = (len(mask) // 2,) * 2, cv2.dilate(mask, np.ones((3, 3), np.uint8))

    def fits(degrees: float) -> bool:
        turned = cv2.warpAffine(mask, cv2.getRotationMatrix2D(middle, degrees, 1), mask.shape, flags=cv2.INTER_NEAREST)
        return (turned > grown).sum() < 0.003 * mask.sum()

    return 0 if fits(23) and fits(50) else next((order for order in range(12, 1, -1) if fits(360 / order)), 1)


def random_pose(axis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    radius, bearing = math.sqrt(rng.uniform(RING[0] ** 2, RING[1] ** 2)), rng.uniform(-BEARING, BEARING)
    x, y = axis + radius * np.array([math.cos(bearing), math.sin(bearing)])
    return np.array([x, y, rng.uniform(-math.pi, math.pi)])


def apart(things: Sequence[Thing], poses: Sequence[np.ndarray]) -> bool:
    """Whether there is a centimetre between any two, and none is inside another."""
    outlines = [moved(thing.outline, pose) for thing, pose in zip(things, poses, strict=True)]
    return all(
        np.linalg.norm(outlines[i][:, None] - outlines[j], axis=-1).min() >= _GAP
        and np.linalg.norm(poses[i][:2] - poses[j][:2]) > 0.04
        for i in range(len(things))
        for j in range(i)
    )


def arrange(things: Sequence[Thing], axis: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    for _ in range(200):
        poses: list[np.ndarray] = []
        for _ in range(20 * len(things)):
            if apart(things[: len(poses) + 1], [*poses, pose := random_pose(axis, rng)]):
                poses.append(pose)
                if len(poses) == len(things):
                    return poses
    raise CritterError(f"{len(things)} of these objects do not fit within the arm's reach. Use fewer or smaller ones.")
