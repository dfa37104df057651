"""Where each stretch of time lies in an MCAP file, finished or not, found without reading its messages."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

_HEAD = struct.Struct("<BQ")
_TIMES, _CHANNEL = struct.Struct("<QQ"), struct.Struct("<H")


class Place(NamedTuple):
    """Of one chunk."""

    offset: int
    """Of its content, after its opcode and length."""
    start: float
    end: float
    channels: set[int]
    """Empty for the last, since the file may have been cut before it said."""


def places(path: Path) -> Iterator[Place]:
    """It stops at a record that is not whole. Each chunk is followed by an index record for each channel in it."""
    place: Place | None = None
    with path.open("rb") as file:
        size, offset = path.stat().st_size, len(MCAP0_MAGIC)
        while offset + _HEAD.size + _TIMES.size <= size:
            file.seek(offset)
            head = file.read(_HEAD.size + _TIMES.size)
            opcode, length = _HEAD.unpack_from(head)
            content, offset = offset + _HEAD.size, offset + _HEAD.size + length
            if offset > size or opcode in (0, Opcode.DATA_END):
                break
            if opcode == Opcode.MESSAGE_INDEX and place:
                place.channels.add(_CHANNEL.unpack_from(head, _HEAD.size)[0])
            elif opcode == Opcode.CHUNK:
                if place:
                    yield place
                start, end = _TIMES.unpack_from(head, _HEAD.size)
                place = Place(content, start / 1e9, end / 1e9, set())
    if place:
        yield place._replace(channels=set())
