"""Walls that are only felt, by a bumper or by a cliff sensor.

A switch says little of where a wall runs, but two touches in a row do. So the wall is presumed to go on along their
line, and then to bend away, which brings a follower gently back to touch it again or to find that it has ended.
"""

import cmath
import math

import numpy as np

from critter.robot.spec import Spec

_APART = (0.05, 0.9)
"""Metres between two touches that may be on one wall."""
_VAGUE, _VAGUE_TOGETHER = math.radians(45), math.radians(25)
"""How far a wall may face from the bearing of the switch that it closed, or from the middle of several."""
_STRAIGHT = math.radians(12)
_LENGTHS = (0.3, 0.55)
"""Metres for which a wall is presumed to go on, after two touches and after three in a line."""
_BEND = 0.1
"""Metres by which it has bent away at its end."""
_PATCH = np.linspace(-0.04, 0.04, 5)
_ONWARD = np.linspace(0, 1, 32)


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
        self.presumed = np.empty(0, complex)
        """Where the wall that was last touched is thought to go on."""
        self.forget()

    @property
    def touching(self) -> bool:
        return bool(self._closed.any())

    def forget(self) -> None:
        self._centre = self._anchor = complex(math.inf)
        self._along, self._bumped = 0j, False

    def feel(self, poses: np.ndarray, values: np.ndarray) -> list[complex]:
        """The places that these rows have touched."""
        readings = values[:, self._columns]
        felt: list[complex] = []
        if self.touching or (readings > self._middles).any():
            for (x, y, yaw), row in zip(poses.tolist(), readings, strict=True):
                before, self._closed = self._closed, np.where(np.isnan(row), self._closed, row > self._middles)
                slid = self.touching and abs(complex(x, y) - self._centre) > _APART[0]
                if slid or (self._closed & ~before).any():
                    felt += self._touch(complex(x, y), cmath.rect(1, yaw))
        return felt

    def _touch(self, centre: complex, heading: complex) -> list[complex]:
        bumped = bool((self._closed & self._bumpers).any())
        places = self._places[self._closed & (self._bumpers == bumped)]
        place = complex(places.mean()) * heading
        normal = cmath.rect(1, cmath.phase(place))
        # At each bump along a wall the body's centre is as far from it. A cliff sensor is on the edge itself.
        anchor = centre if bumped else centre + place
        chord, last = anchor - self._anchor, self._along
        if abs(centre - self._centre) < _APART[0] and last:
            along = last  # the same touch again
        else:
            along = chord / abs(chord) if _APART[0] <= abs(chord) <= _APART[1] and bumped == self._bumped else 0j
        across = along * 1j * math.copysign(1, (normal / heading).imag)
        if along and abs(cmath.phase(across / normal)) < (_VAGUE if len(places) == 1 else _VAGUE_TOGETHER):
            normal = across
        else:
            along = 0j
        self._centre, self._anchor, self._along, self._bumped = centre, anchor, along, bumped
        point = centre + self._radius * normal if bumped else anchor
        length = _LENGTHS[bool(along and last) and abs(cmath.phase(along / last)) < _STRAIGHT]
        self.presumed = point + length * along * _ONWARD + _BEND * normal * _ONWARD**2 * abs(along)
        return list(point + 1j * normal * _PATCH)
