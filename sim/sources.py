"""Things in a room to be curious about. Each has a radio beacon, and a signal that can be read only from close by."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from critter.robot.spec import Channel

Kind = Literal["constant", "distractor", "drifter"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_SOURCES = 16
REACH = 0.35
"""Metres from the body's centre within which a signal can be read."""
_HOLD = 0.1
"""Seconds for which a signal keeps its value."""
_LIMIT, _START, _NOISE, _DRIFT = 50.0, 40.0, 1.0, math.sqrt(0.1)
_FARTHEST, _RANGE_NOISE, _BEARING_NOISE = 30.0, 0.02, 0.03


def source_channels(count: int) -> tuple[Channel, ...]:
    """They are the same for every kind."""
    return tuple(
        channel
        for i in range(count)
        for channel in (
            Channel(f"beacon_{i}_range", "m", 0, _FARTHEST, "beacon_range", noise=_RANGE_NOISE),
            Channel(f"beacon_{i}_bearing", "rad", -math.pi, math.pi, "beacon_bearing", noise=_BEARING_NOISE),
            Channel(f"source_{i}", "level", -_LIMIT, _LIMIT, "source"),
        )
    )


class Signals:
    """What the sources give, read or not. It follows from the seed and the time alone, so scoring can make it too."""

    def __init__(self, kinds: Sequence[str], seed: int) -> None:
        self._rng = np.random.default_rng([seed, 0x516])
        self._spread = np.array([[_DRIFT * (kind == "drifter"), _NOISE * (kind == "distractor")] for kind in kinds]).T
        self.means = self.values = self._rng.uniform(-_START, _START, len(kinds))
        self._until = 0

    def advance(self, t: float) -> None:
        while self._until <= t / _HOLD + 1e-6:
            drift, noise = self._spread * self._rng.standard_normal(self._spread.shape)
            self.means = np.minimum(np.maximum(self.means + drift, -_LIMIT), _LIMIT)
            self.values = self.means + noise
            self._until += 1


class Sources:
    """A rover's readings of them. Beacons are heard through walls, and what is out of reach is NaN."""

    def __init__(self, kinds: Sequence[str], places: Sequence[tuple[float, float]], seed: int, period: float) -> None:
        self._signals, self._places, self._period = Signals(kinds, seed), places, period
        self._rng = np.random.default_rng([seed, 0xBEA])
        self._tick = -1  # a rover reads once before its clock starts

    def read(self, pose: np.ndarray) -> list[float]:
        self._signals.advance(self._tick * self._period)
        self._tick += 1
        x, y, yaw = pose[:3].tolist()
        readings: list[float] = []
        noise = self._rng.standard_normal((len(self._places), 2)).tolist()
        for (there_x, there_y), value, (a, b) in zip(self._places, self._signals.values.tolist(), noise, strict=True):
            metres, bearing = math.hypot(there_x - x, there_y - y), math.atan2(there_y - y, there_x - x) - yaw
            heard = abs(metres + _RANGE_NOISE * a), math.remainder(bearing + _BEARING_NOISE * b, math.tau)
            readings += heard if heard[0] <= _FARTHEST else (math.nan, math.nan)
            readings.append(value if metres <= REACH else math.nan)
        return readings
