"""Where each stretch of time lies in an MCAP file, finished or not, found without reading its messages."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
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


class Index:
    """The places of one file, packed: an hour has 36,000."""

    def __init__(self, found: Iterable[Place]) -> None:
        self._groups: dict[frozenset[int], int] = {}
        rows = ((*place[:3], self._groups.setdefault(frozenset(place.channels), len(self._groups))) for place in found)
        self._rows = np.fromiter(rows, [("offset", int), ("start", float), ("end", float), ("group", int)])
        self.end = float(self._rows["end"].max(initial=0.0))

    def offsets(self, start: float, end: float, channels: set[int]) -> list[int]:
        """Of the chunks that may hold messages of these channels, from `start` to `end`."""
        rows = self._rows[(self._rows["start"] <= end) & (self._rows["end"] >= start)]
        wanted = np.array([not group or not group.isdisjoint(channels) for group in self._groups], bool)
        return rows["offset"][wanted[rows["group"]]].tolist()


def is_finished(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(len(MCAP0_MAGIC), path.stat().st_size - len(MCAP0_MAGIC)))
        return file.read() == MCAP0_MAGIC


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
