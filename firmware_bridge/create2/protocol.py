"""The Open Interface: its opcodes, its sensor packets, and reading its stream."""

import struct
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

BAUDS = (300, 600, 1200, 2400, 4800, 9600, 14400, 19200, 28800, 38400, 57600, 115200)
"""By their codes."""
HEADER = 19


class Op(IntEnum):
    RESET, START, BAUD, CONTROL, SAFE, FULL, POWER, SPOT, CLEAN, MAX, DRIVE = 7, *range(128, 138)
    SONG, SENSORS, SEEK_DOCK, DRIVE_DIRECT, DRIVE_PWM, STREAM, QUERY, PAUSE = 140, 142, 143, 145, 146, 148, 149, 150
    BUTTONS, STOP = 165, 173


class Mode(IntEnum):
    OFF, PASSIVE, SAFE, FULL = range(4)


class Packet(IntEnum):
    """Those that Critter uses. One that begins a row of like sensors is followed by the others, from left to right."""

    BUMPS, CLIFF, OVERCURRENT, BUTTONS, DISTANCE, ANGLE, CHARGING = 7, 9, 14, 18, 19, 20, 21
    VOLTAGE, CURRENT, TEMPERATURE, CHARGE, CAPACITY, FLOOR, CHARGER, MODE = 22, 23, 24, 25, 26, 28, 34, 35
    ASKED_SPEED, ASKED_RADIUS, ASKED_RIGHT, ASKED_LEFT, ENCODER = range(39, 44)
    LIGHT_BUMPER, LIGHT_BUMP, MOTOR_CURRENT, STASIS = 45, 46, 54, 58


FORMATS = dict(enumerate("BBBBBBBBBBBBhhBHhbHHHHHHHBHBBBBBhhhhhhBHHHHHHBBhhhhB", 7))
"""Of each packet from 7 to 58, as `struct` has them. All are big-endian."""
BUMP_RIGHT, BUMP_LEFT, WHEEL_DROPS = 1, 2, 12
WHEEL_OVERCURRENTS = 24
CLEAN_BUTTON = 1


def drive_direct(right: int, left: int) -> bytes:
    """In mm/s."""
    return struct.pack(">Bhh", Op.DRIVE_DIRECT, right, left)


ALL_STOP = bytes(40) + 2 * (drive_direct(0, 0) + bytes([Op.START]))
"""Stops the wheels and goes to Passive, in which it can charge, whatever was sent before.

The zeros complete any half command that a dead host left behind. Commands have no checksum, so it is said twice.
"""
END_STREAM = bytes([Op.PAUSE, 0])


class Stream:
    """Frames of these packets, out of bytes that may hold anything else.

    Replies to single requests are never used: they have no header, so one line of the robot's chatter would shift every
    later reading.
    """

    def __init__(self, packets: Sequence[int], counts: Counter[str]) -> None:
        self.request = bytes([Op.STREAM, len(packets), *packets])
        self._packets, self._counts = tuple(packets), counts
        self._body = struct.Struct(">" + "".join("B" + FORMATS[packet] for packet in packets))
        self._header = bytes([HEADER, self._body.size])
        self.size = self._body.size + 3
        self._pending = b""
        self._skipped = 0

    def feed(self, data: bytes) -> list[tuple[int, dict[int, int]]]:
        """For each frame that this completes: the periods since the last, by the bytes between; and its values."""
        data, frames = self._pending + data, []
        used = search = 0
        while 0 <= (start := data.find(self._header, search)) <= len(data) - self.size:
            fields = self._body.unpack_from(data, start + 2)
            if fields[::2] != self._packets or sum(data[start : start + self.size]) % 256:
                self._counts["corrupt"] += 1
                search = start + 1  # the header can also occur in data, so a true one may lie within
                continue
            self._skip(start - used)
            frames.append((1 + round(self._skipped / self.size), dict(zip(self._packets, fields[1::2], strict=True))))
            self._skipped, used = 0, start + self.size
            search = used
            self._counts["frames"] += 1
        kept = max(used, len(data) - 1) if start < 0 else start
        self._skip(kept - used)
        self._pending = data[kept:]
        return frames

    def _skip(self, count: int) -> None:
        if count:
            self._skipped += count
            self._counts["skipped_bytes"] += count
