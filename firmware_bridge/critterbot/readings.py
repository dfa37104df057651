"""From the board's raw readings to one value for each channel, each period, however the frames arrive."""

import math
from collections.abc import Sequence

import numpy as np

from critter.firmware_bridge.critterbot.protocol import STATUS, TICK_MS, TIMEOUT_MS, Frame, elapsed
from critter.firmware_bridge.critterbot.table import Row

_PERIOD = TICK_MS / 1000
_REPAY_SECONDS = TIMEOUT_MS / 1000
"""No less than the longest time for which a value is repeated, or repaying would overshoot."""


class Readings:
    """Wheels and switches come as running counts, so the newest frame has all that lost ones had.

    Whoever adds up wheel speeds, one for each period, gets the encoders' travel: what the speeds so far have left out
    is owed, and is added to the next ones.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self.size = STATUS.size + 2 * len(rows)
        """Of a reading's payload."""
        self._gain, self._zero = np.array([(row.gain, row.zero) for row in rows]).T
        self._switches = np.flatnonzero([row.form == "switch" for row in rows])
        self._wheels = np.flatnonzero([row.form == "wheel" for row in rows])
        self._radians = np.array([math.tau / row.counts for row in rows if row.form == "wheel"])
        self._speeds, self._owed = np.zeros((2, len(self._wheels)))
        self._last: tuple[int, np.ndarray] | None = None

    def step(self, frame: Frame | None) -> np.ndarray | None:
        """Once each period, with the newest frame if any has come. Without one, the last values are taken to stand."""
        values = self._values(frame) if frame else None
        self._owed -= self._speeds * _PERIOD
        return values

    def _values(self, frame: Frame) -> np.ndarray:
        raw = np.frombuffer(frame.payload, "<i2", offset=STATUS.size)
        clock, before = self._last or (frame.clock, raw)
        self._last = frame.clock, raw
        change, milliseconds = raw - before, elapsed(frame.clock, clock)  # 16 bits wrap as the board's do
        if 0 < milliseconds <= TIMEOUT_MS:
            travel = change[self._wheels] * self._radians
            speeds = travel * 1000 / milliseconds
            self._owed += travel
            debt = self._owed - speeds * _PERIOD
            self._speeds = speeds + np.where(np.abs(debt) > self._radians, debt / _REPAY_SECONDS, 0)
        else:  # the board has timed out, and the readings between were missing ones
            self._speeds[:] = self._owed[:] = 0
        values = self._gain * (raw - self._zero)
        values[self._wheels] = self._speeds
        values[self._switches] = (raw[self._switches] % 2 == 1) | (change[self._switches] > 1)
        return values
