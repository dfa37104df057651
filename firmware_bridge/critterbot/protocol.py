"""The Critterbot's frames, for driver and emulator alike. docs/critterbot-protocol.md describes them."""

import struct
import zlib
from collections import Counter
from enum import IntEnum
from typing import NamedTuple

VERSION = 1
BAUD = 500_000
TICK_MS = 10
TIMEOUT_MS = 200
"""A command holds until this long after the frame that it echoes."""
PIECE_BYTES = 48
MOST_ASKED = 8
SPEED_UNIT = 0.01
"""Of a command, in rad/s."""

HELLO = struct.Struct("<BHHI")
"""The version, the sequence number of the greeting that is answered, and the description's length and CRC."""
STATUS = struct.Struct("<?BBB")
"""Starts a reading: whether a command holds, 1 + the wheel that failed, and counts of stale and corrupt frames."""
NUMBER = struct.Struct("<H")
_HEADER = struct.Struct("<BBHI")
_CRC = struct.Struct("<I")
_LONGEST = 254
"""Bytes between two zeros. Up to here, COBS needs no block of full length."""


class Kind(IntEnum):
    GREET = 1
    HELLO = 2
    ASK = 3
    PIECE = 4
    DRIVE = 5
    READING = 6


class Frame(NamedTuple):
    kind: int
    boot: int
    """The board's count of its own starts. The host echoes this and the clock."""
    seq: int
    clock: int
    """Milliseconds since the board started."""
    payload: bytes = b""


def encode(frame: Frame) -> bytes:
    """With a zero at each end, so that whatever came before cannot spoil it."""
    body = _HEADER.pack(frame.kind, frame.boot % 2**8, frame.seq % 2**16, frame.clock % 2**32) + frame.payload
    body += _CRC.pack(zlib.crc32(body))
    if len(body) >= _LONGEST:
        raise ValueError(f"A payload of {len(frame.payload)} bytes does not fit a frame.")
    return b"\0" + b"".join(bytes([len(run) + 1]) + run for run in body.split(b"\0")) + b"\0"


def elapsed(later: int, earlier: int) -> int:
    """Between two clocks, across their wrap. Negative if they are the other way round."""
    return (later - earlier + 2**31) % 2**32 - 2**31


class Decoder:
    """Finds frames in bytes that are cut anywhere. It counts from its first frame, since it may join within one."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._tail = b""
        self._last: Frame | None = None

    def feed(self, data: bytes) -> list[Frame]:
        *chunks, tail = (self._tail + data).split(b"\0")
        frames = []
        for chunk in filter(None, chunks):
            if frame := _decode(chunk):
                self._counts["frames"] += 1
                if self._last and self._last.boot == frame.boot:
                    self._counts["lost"] += (frame.seq - self._last.seq - 1) % 2**16
                self._last = frame
                frames.append(frame)
            elif self._last:
                self._counts.update(corrupt=1, skipped_bytes=len(chunk))
        self._tail = tail[: _LONGEST + 1]  # enough to stay too long
        if len(tail) > len(self._tail) and self._last:
            self._counts["skipped_bytes"] += len(tail) - len(self._tail)
        return frames


def _decode(chunk: bytes) -> Frame | None:
    if not _HEADER.size + _CRC.size < len(chunk) <= _LONGEST:
        return None
    plain, at = bytearray(chunk), chunk[0]
    while at < len(chunk):
        plain[at] = 0
        at += chunk[at]
    body = bytes(plain[1 : -_CRC.size])
    if at != len(chunk) or plain[-_CRC.size :] != _CRC.pack(zlib.crc32(body)):
        return None
    return Frame._make((*_HEADER.unpack_from(body), body[_HEADER.size :]))
