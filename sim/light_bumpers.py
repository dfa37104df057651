"""Infrared sensors that read how much of their own light a wall sends back, which is not how far away it is."""

import math
from collections.abc import Sequence

import numpy as np

from critter.firmware_bridge.create2 import LIGHT_GAIN, LIGHT_SHIFT
from critter.robot.kernels import kernel
from critter.robot.spec import Channel
from critter.sim.rooms import Room
from critter.sim.world import World

_DARK_SHARE, _DARK, _PALE = 0.2, (0.003, 0.08), (0.12, 0.95)
"""The share of walls that are dark, and the range of each sort's reflectance."""
_ASKEW = math.radians(6)
_REACH = 0.45
"""Metres by which the light has faded to nothing."""
_BEARING, _OFFSET, _GAIN, _FALLOFF, _GRAZING, _AMBIENT, _NOISE, _HIGH = range(8)


def paint(walls: int, rng: np.random.Generator) -> np.ndarray:
    """A reflectance for each wall."""
    dark = np.exp(rng.uniform(math.log(_DARK[0]), math.log(_DARK[1]), walls))
    return np.where(rng.random(walls) < _DARK_SHARE, dark, rng.uniform(*_PALE, walls)).round(3)


class LightBumpers:
    """Each has its own aim, gain and stray light, and none follows the spec's curve exactly."""

    def __init__(self, world: World, room: Room, channels: Sequence[Channel], rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self._edges, self._shades = room.edges(), np.array(room.reflectance, float)
        falloff, grazing = rng.uniform(1.85, 2.15), rng.uniform(0.7, 1.3)
        self._sensors = np.array(
            [
                (
                    (c.bearing or 0) + rng.uniform(-_ASKEW, _ASKEW), c.offset, LIGHT_GAIN * rng.uniform(0.75, 1.25),
                    falloff, grazing, rng.uniform(0, 2 * c.noise), c.noise, c.high,
                )
                for c in channels
            ]
        )  # fmt: skip
        self._rays = np.zeros((2, len(channels), 3))

    def read(self) -> np.ndarray:
        _aim(self._rays, self._world.state, self._sensors)
        hits, noise = np.array(self._world.cast(*self._rays)), self._rng.standard_normal(len(self._sensors))
        return _shine(self._rays, hits, self._edges, self._shades, self._sensors, noise, LIGHT_SHIFT)


@kernel
def _aim(rays: np.ndarray, state: np.ndarray, sensors: np.ndarray) -> None:
    """Rays start at the body's centre, so that one pressed against a wall still meets it."""
    for i, sensor in enumerate(sensors):
        angle = state[2] + sensor[_BEARING]
        for axis, part in enumerate((math.cos(angle), math.sin(angle))):
            rays[0, i, axis], rays[1, i, axis] = state[axis], state[axis] + (sensor[_OFFSET] + _REACH) * part


@kernel
def _shine(
    rays: np.ndarray,
    hits: np.ndarray,
    edges: np.ndarray,
    shades: np.ndarray,
    sensors: np.ndarray,
    noise: np.ndarray,
    shift: float,
) -> np.ndarray:
    counts = np.zeros(len(sensors))
    for i, sensor in enumerate(sensors):
        length = sensor[_OFFSET] + _REACH
        dx, dy = rays[1, i, 0] - rays[0, i, 0], rays[1, i, 1] - rays[0, i, 1]
        x, y = rays[0, i, 0] + hits[i] * dx, rays[0, i, 1] + hits[i] * dy
        least, shade, facing = math.inf, 0.0, 0.0
        for k in range(len(edges) * (hits[i] < 1)):  # which wall the ray met
            x0, y0, ex, ey = edges[k, 0], edges[k, 1], edges[k, 2] - edges[k, 0], edges[k, 3] - edges[k, 1]
            along = min(max(((x - x0) * ex + (y - y0) * ey) / (ex * ex + ey * ey), 0.0), 1.0)
            off = math.hypot(x0 + along * ex - x, y0 + along * ey - y)
            if off < least:
                least, shade, facing = off, shades[k], abs(dx * ey - dy * ex) / (length * math.hypot(ex, ey))
        metres = max(hits[i] * length - sensor[_OFFSET], 0.0)
        spread = (0.1 / (metres + shift)) ** sensor[_FALLOFF] / 0.1**2  # an inverse square, give or take, about 10 cm
        light = sensor[_GAIN] * shade * facing ** sensor[_GRAZING] * spread * min(1.0, 3 * (1 - metres / _REACH))
        count = light + sensor[_AMBIENT] + math.hypot(sensor[_NOISE], 0.02 * light) * noise[i]
        counts[i] = min(max(round(count), 0), sensor[_HIGH])
    return counts
