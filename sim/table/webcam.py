"""A fixed webcam that looks down at the table from the front, at a slant."""

import colorsys
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from critter.robot.lens import Lens
from critter.sim.bullet import Bullet
from critter.sim.table.objects import load

SIZE = (640, 480)
_NOISE_FRAMES = 3


class Placed(NamedTuple):
    """Where one body is."""

    path: Path
    position: Sequence[float]
    orientation: Sequence[float]
    joints: Sequence[float] = ()


class Webcam:
    """It draws in a PyBullet world of its own, so that it can show the past, or a goal, and disturb nothing.

    Each seed has its own pose, lens, light, noise and table. The light is diffuse: nothing casts a shadow.
    """

    def __init__(self, middle: np.ndarray, rng: np.random.Generator) -> None:
        self._rng = rng
        self.lens = _random_lens(middle, rng)
        self._plane = np.array([middle[2], 0, 0])
        self.table_colour = _table_colour(rng)
        self._grain = rng.uniform(0, math.pi), rng.uniform(0.01, 0.05), rng.standard_normal((128, 8))
        self._falloff = rng.uniform(-0.3, 0.3, 2), rng.uniform(0.05, 0.2)
        turn, ambient = rng.uniform(0, math.tau), rng.uniform(0.45, 0.65)
        self._light = {
            "lightDirection": [math.cos(turn), math.sin(turn), rng.uniform(1.2, 3)],
            "lightAmbientCoeff": ambient,
            "lightDiffuseCoeff": 1 - ambient,
            "lightSpecularCoeff": 0.03,
        }
        self._tint = rng.uniform(0.92, 1.05, 3)
        self._drift = rng.uniform(0, math.tau, 2), math.tau / rng.uniform((8, 40), (20, 120))
        sigma = rng.uniform(1.5, 4)
        self._noise = (
            (sigma * rng.standard_normal(3 * SIZE[0] * SIZE[1] * _NOISE_FRAMES, np.float32)).round().astype("i1")
        )
        self._sensors: dict[int, _Sensor] = {}
        self._bullet = Bullet()
        self._bullet.setPhysicsEngineParameter(enableFileCaching=0)
        self._bodies: list[tuple[Path, int]] = []

    def picture(self, scene: Sequence[Placed], now: float, shrink: int) -> np.ndarray:
        self._arrange(scene)
        if shrink not in self._sensors:
            self._sensors[shrink] = _Sensor(self.lens, shrink, self._table)
        sensor = self._sensors[shrink]
        height, width = sensor.table.shape[:2]
        _, _, colours, _, bodies = self._bullet.getCameraImage(width, height, *sensor.matrices, **self._light)
        colours = cv2.cvtColor(np.asarray(colours, np.uint8).reshape(height, width, 4), cv2.COLOR_RGBA2RGB)
        image = sensor.table.copy()
        cv2.copyTo(colours, (np.reshape(bodies, (height, width)) >= 0).view(np.uint8), image)
        image = cv2.GaussianBlur(
            cv2.remap(image, *sensor.bend, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), (3, 3), 0.6 / shrink
        )
        phases, rates = self._drift
        exposure = 1 + np.sin(phases + rates * now) @ (0.03, 0.08)
        image = cv2.multiply(image, sensor.vignette, scale=exposure / 255)
        start = self._rng.integers(len(self._noise) - image.size)
        return cv2.add(image, self._noise[start : start + image.size].reshape(image.shape), dtype=cv2.CV_8U)

    def close(self) -> None:
        self._bullet.close()

    def _arrange(self, scene: Sequence[Placed]) -> None:
        bullet = self._bullet
        if [path for path, _ in self._bodies] != [placed.path for placed in scene]:
            bullet.resetSimulation()
            self._bodies = [(placed.path, load(bullet, placed.path, bullet.URDF_MERGE_FIXED_LINKS)) for placed in scene]
        for (_, body), placed in zip(self._bodies, scene, strict=True):
            bullet.resetBasePositionAndOrientation(body, placed.position, placed.orientation)
            for joint, angle in enumerate(placed.joints):
                bullet.resetJointState(body, joint, angle)

    def _table(self, pixels: np.ndarray, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
        """The bare table at these pixels, with its grain and uneven light; and the gain of each pixel."""
        places = (lens.meet(pixels, self._plane)[..., :2] - (0.2, 0)).astype(np.float32)
        (turn, depth, streaks), (slope, vignette) = self._grain, self._falloff
        along, across = (
            places @ np.array(way, np.float32)
            for way in ((math.cos(turn), math.sin(turn)), (-math.sin(turn), math.cos(turn)))
        )
        grain = cv2.remap(
            streaks.astype(np.float32), 8 * along + 4, 130 * across + 64, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        table = (1 + depth * grain) * (1 + places @ slope)
        gain = 1 - vignette * (((pixels - lens.centre) / (SIZE[0] / 2)) ** 2).sum(axis=-1) / 1.56
        return _bytes(table[..., None] * self.table_colour), _bytes(gain[..., None] * self._tint / 1.05)


class _Sensor:
    """What is fixed for pictures of one size. PyBullet draws through a pinhole, wide enough to bend into the lens."""

    def __init__(
        self, lens: Lens, shrink: int, paint: Callable[[np.ndarray, Lens], tuple[np.ndarray, np.ndarray]]
    ) -> None:
        width, height = SIZE[0] // shrink, SIZE[1] // shrink
        grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).astype(np.float32)
        pixels = (grid + 0.5) * shrink - 0.5
        slopes = lens.straighten(pixels)
        focal = float((np.array([width, height]) / 2 / np.abs(slopes).max(axis=(0, 1))).min())
        centre = np.array([width / 2, height / 2 - 1])  # where PyBullet's renderer puts the line of sight
        self.bend = cv2.convertMaps((centre + focal * slopes).astype(np.float32), None, cv2.CV_16SC2)
        pinhole = Lens(lens.position, lens.axes, focal * shrink, (centre + 0.5) * shrink - 0.5, (0, 0))
        self.table, self.vignette = paint(pixels, pinhole)
        view = np.eye(4)
        view[:3, :3] = lens.axes * [[1], [-1], [-1]]
        view[:3, 3] = -view[:3, :3] @ lens.position
        near, far = 0.05, 3.0
        projection = np.diag([2 * focal / width, 2 * focal / height, (near + far) / (near - far), 0])
        projection[2, 3], projection[3, 2] = 2 * near * far / (near - far), -1
        self.matrices = view.T.ravel().tolist(), projection.T.ravel().tolist()


def _bytes(image: np.ndarray) -> np.ndarray:
    return (255 * image).clip(0, 255).round().astype(np.uint8)


def _random_lens(middle: np.ndarray, rng: np.random.Generator) -> Lens:
    bearing, elevation, roll = np.radians(rng.uniform((-25, 50, -5), (25, 68, 5)))
    back = np.array(
        [math.cos(bearing) * math.cos(elevation), math.sin(bearing) * math.cos(elevation), math.sin(elevation)]
    )
    right = np.array([-math.sin(bearing), math.cos(bearing), 0])
    down = np.cross(right, back)
    axes = np.array(
        [math.cos(roll) * right + math.sin(roll) * down, math.cos(roll) * down - math.sin(roll) * right, -back]
    )
    position = middle + (*rng.uniform(-0.015, 0.015, 2), 0) + rng.uniform(0.58, 0.7) * back
    focal = SIZE[0] / 2 / math.tan(math.radians(rng.uniform(56, 66)) / 2)
    centre = (np.array(SIZE) - 1) / 2 + rng.uniform(-8, 8, 2)
    return Lens(position, axes, focal, centre, (rng.uniform(-0.18, 0.03), rng.uniform(0, 0.05)))


def _table_colour(rng: np.random.Generator) -> np.ndarray:
    """Wood, paint of any shade of grey, or a dull mat."""
    ranges = [((0.06, 0.25, 0.4), (0.11, 0.5, 0.85)), ((0, 0, 0.25), (1, 0.08, 0.9)), ((0, 0.15, 0.35), (1, 0.35, 0.7))]
    return np.array(colorsys.hsv_to_rgb(*rng.uniform(*ranges[rng.integers(3)])))
