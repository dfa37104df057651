"""Walls that are only felt, by a bumper or by a cliff sensor.

A switch says little of where a wall runs, but two touches in a row do. So the wall is presumed to go on along their
line, and then to bend away, which brings a follower gently back to touch it again or to find that it has ended.
"""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from critter.robot.spec import Spec

_APART = (0.05, 0.9)
"""Metres between two touches that may be on one wall."""
_VAGUE_BUMPER, _VAGUE = math.radians(45), math.radians(28)
"""How far a wall may face from the bearing of one bumper that it closed, and from that of any other switches."""
_STRAIGHT = math.radians(12)
_LENGTHS = (0.3, 0.55)
"""Metres for which a wall is presumed to go on, after two touches and after three in a line."""
_PATCH = np.linspace(-0.04, 0.04, 5)
_ONWARD = np.linspace(0, 1, 32)
_BEND = 0.12 * _ONWARD**3 - 0.08 * _ONWARD * (1 - _ONWARD)
"""Metres behind the line. It first bulges out a little, which helps a follower off the wall."""


class Felt(NamedTuple):
    row: int
    places: np.ndarray
    presumed: np.ndarray
    """Where the wall is thought to go on."""
    normal: complex
    """The direction of a bumped wall, if that is well known. Otherwise zero."""


class Touch:
    """Places and directions are complex numbers, in the frame of the poses that it is given."""

    most_presumed = len(_ONWARD)

    def __init__(self, spec: Spec, columns: list[int]) -> None:
        self._columns, self._radius = columns, spec.radius
        switches = [spec.channels[i] for i in columns]
        self._middles = np.array([(s.low + s.high) / 2 for s in switches])
        self._places = np.array([cmath.rect(s.offset, s.bearing or 0) for s in switches])
        self._bumpers = np.array([s.kind == "bump" for s in switches])
        self._closed = np.zeros(len(columns), bool)
        self.forget()

    @property
    def touching(self) -> bool:
        return bool(self._closed.any())

    def forget(self) -> None:
        self._centre = self._anchor = complex(math.inf)
        self._along, self._length, self._bumped = 0j, 0.0, False

    def feel(self, poses: np.ndarray, values: np.ndarray) -> Iterator[Felt]:
        """Each new touch in these rows."""
        readings = values[:, self._columns]
        if self.touching or (readings > self._middles).any():
            for i, ((x, y, yaw), row) in enumerate(zip(poses.tolist(), readings, strict=True)):
                before, self._closed = self._closed, np.where(np.isnan(row), self._closed, row > self._middles)
                slid = self.touching and abs(complex(x, y) - self._centre) > _APART[0]
                if slid or (self._closed & ~before).any():
                    yield self._touch(i, complex(x, y), cmath.rect(1, yaw))

    def _touch(self, row: int, centre: complex, heading: complex) -> Felt:
        bumped = bool((self._closed & self._bumpers).any())
        places = self._places[self._closed & (self._bumpers == bumped)]
        place = complex(places.mean()) * heading
        normal = cmath.rect(1, cmath.phase(place))
        # At each bump along a wall the body's centre is as far from it. A cliff sensor is on the edge itself.
        anchor = centre if bumped else centre + place
        chord, along = anchor - self._anchor, self._along
        if bumped != self._bumped or abs(chord) > _APART[1]:
            along = 0j
        elif abs(chord) >= _APART[0]:  # or else it is the same touch again
            along = chord / abs(chord)
            self._length = _LENGTHS[bool(self._along) and abs(cmath.phase(along / self._along)) < _STRAIGHT]
        across = along * 1j * math.copysign(1, (normal / heading).imag)
        if along and abs(cmath.phase(across / normal)) < (_VAGUE_BUMPER if bumped and len(places) == 1 else _VAGUE):
            normal = across
        else:
            along = across = 0j
        self._centre, self._anchor, self._along, self._bumped = centre, anchor, along, bumped
        point = centre + self._radius * normal if bumped else anchor
        presumed = point + self._length * along * _ONWARD + across * _BEND
        return Felt(row, point + 1j * normal * _PATCH, presumed, across * bumped)
