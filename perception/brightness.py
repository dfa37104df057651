"""Distances from sensors that read brightness, which depends on a wall's shade as much as on how far away it is.

A channel's curve is for a middling wall. A paler one seems nearer than it is, which is safe. A darker one seems farther
and may be bumped; its distance is then known, and so is its shade.
"""

import math

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.spec import Spec

_SAME_WALL = math.radians(50)
"""A shade holds for the sensors that face the bumped wall to within this, until the one that measured it does not."""
_USABLE = 5.0
"""A bumped wall that reads less than this many times the faintest reading is too dark to follow by sight."""
_PALER = 2.0
"""A reading this many times that of the bumped wall at the bumper is of another."""
_NEAR, _NEAR_SECONDS, _FAR_SECONDS = 0.5, 8.0, 1.0
"""Hits beyond this share of the reach are rough, and are soon forgotten."""


class Brightness:
    """Places and directions are complex numbers, in the frame of the poses that it is given."""

    def __init__(self, spec: Spec) -> None:
        self._columns, self._radius = spec.of_kind("brightness"), spec.radius
        sensors = [spec.channels[i] for i in self._columns]
        if not all(len(sensor.curve) > 1 and min(sensor.curve)[0] > 0 for sensor in sensors):
            raise CritterError(f"Each 'brightness' channel of '{spec.name}' needs a curve, of readings above zero.")
        self._aims = np.exp(1j * np.array([sensor.bearing or 0 for sensor in sensors]))
        self._offsets = np.array([sensor.offset for sensor in sensors])
        # Distance is nearly linear in the inverse root of brightness.
        curves = [np.array(sorted(sensor.curve, reverse=True)).T for sensor in sensors]
        self._curves = [(readings**-0.5, metres) for readings, metres in curves]
        self._brightest, self._faintest = np.array([(readings[0], readings[-1]) for readings, _ in curves]).T
        self._farthest = np.array([metres[-1] for _, metres in curves])
        self.reach = float((self._farthest + self._offsets).max()) - spec.radius
        self.forget()

    def forget(self) -> None:
        self._shade, self._normal, self._witness = 1.0, 0j, 0

    def learn(self, normal: complex, yaw: float, values: np.ndarray) -> None:
        """The body is against a wall that lies in the direction `normal`."""
        facing = (self._aims * np.exp(1j * yaw) / normal).real
        i = int(facing.argmax())
        reading = values[self._columns[i]]
        if reading > _USABLE * self._faintest[i] and facing[i] > math.cos(_SAME_WALL):
            dimness, metres = self._curves[i]
            middling = np.interp(self._radius / facing[i] - self._offsets[i], metres, dimness) ** -2
            self._shade, self._normal, self._witness = min(1.0, reading / middling), normal, i

    def see(self, poses: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the mean of these rows: the places that were hit, and the seconds for which to remember each."""
        readings = values[:, self._columns]
        if not (whole := np.isfinite(readings).all(1)).any():
            return np.empty(0, complex), np.empty(0)
        readings, (x, y, yaw) = readings[whole].mean(0), poses[whole].mean(0)
        aims = self._aims * np.exp(1j * yaw)
        same = (aims * self._normal.conjugate()).real > math.cos(_SAME_WALL)
        if not same[self._witness] or (readings > _PALER * self._shade * self._brightest)[same].any():
            self.forget()
        seen = np.flatnonzero(readings > self._faintest)
        levels = readings / np.where(same, self._shade, 1)
        metres = np.array([np.interp(levels[i] ** -0.5, *self._curves[i]) for i in seen])
        places = complex(x, y) + (self._offsets[seen] + metres) * aims[seen]
        return places, np.where(metres < _NEAR * self._farthest[seen], _NEAR_SECONDS, _FAR_SECONDS)
