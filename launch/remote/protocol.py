"""What crosses the network: notes and the bus's own batches over CURVE, and a pulse over UDP.

The pulse is apart because TCP stalls for a third of a second after a lost packet, which would look like a cut.
"""

import hmac
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from critter.launch.processes.link import Opened
from critter.launch.schema import Launch
from critter.robot.errors import CritterError
from critter.robot.messages import TOPICS, Command, Cue, Goal, Message, Stop, Takeover, Watch
from critter.robot.node import Envelope
from critter.robot.runtime.codec import Codec, by_topic

VERSION = 1
PORT = 7753
MESSAGE_BYTES = 64 << 20
NOTE_SECONDS = 0.1
LOST_SECONDS = 4.0
"""Of silence, after which a connection is given up for a new one."""
FROM_THE_DESK = Command, Takeover, Cue, Goal, Watch
_NOTE = b"\0"
"""No topic's name begins with it."""


class Note(msgspec.Struct, tag=True):
    pass


class Hello(Note):
    version: int
    operator: str
    """Differs at each start of an operator's side."""
    digest: str
    """Of its launch file."""


class Welcome(Note):
    run: str
    """Differs at each start of a robot's side."""
    launch: Launch
    body: Opened
    secret: bytes
    """Signs the pulse."""


class Refusal(Note):
    why: str


class Beat(Note):
    """From the operator's side."""

    count: int
    well: bool
    unproven: bool
    stops: list[tuple[int, Stop]]
    """Numbered, and repeated until a `Time` has that number."""


class Time(Note):
    """From the robot's side."""

    t: float | None
    """None until its run has begun."""
    stops: int
    free: int | None
    """Bytes, on the disk of its recording."""


class Bye(Note):
    """From the robot's side when its run is over, and back in answer."""

    why: str = ""


_NOTES = msgspec.msgpack.Decoder(Hello | Welcome | Refusal | Beat | Time | Bye)


def note_frames(note: Note) -> list[bytes]:
    return [_NOTE + msgspec.msgpack.encode(note)]


class Frames:
    """Between envelopes or notes and the frames of a ZeroMQ message. Only batches of these `kinds` are read."""

    def __init__(self, kinds: Iterable[type[Message]]) -> None:
        self._rest: list[bytes] = []
        self._codecs = {kind: Codec(topic.name, kind, self._next_frame) for kind, topic in TOPICS.items()}
        self._wanted = {self._codecs[kind].prefix: self._codecs[kind] for kind in kinds}

    def pack(self, envelopes: Sequence[Envelope[Any]]) -> Iterator[list[Any]]:
        for batch in by_topic(envelopes):
            first, arrays = self._codecs[type(batch[0].message)].encode(batch)
            yield [first, *(array.data for array in arrays)]

    def unpack(self, frames: Sequence[bytes]) -> Note | list[Envelope[Any]] | None:
        """None if it is malformed, or not wanted."""
        first, *self._rest = frames
        try:
            if first.startswith(_NOTE):
                return _NOTES.decode(first[1:])
            return self._wanted[first[: first.find(0) + 1]].decode(first)
        except (ValueError, LookupError, OverflowError, RecursionError, CritterError):
            return None

    def _next_frame(self) -> bytes:
        return self._rest.pop(0)


def pulse(secret: bytes, count: int) -> bytes:
    return count.to_bytes(8) + hmac.digest(secret, count.to_bytes(8), "sha256")


def pulse_count(secret: bytes, datagram: bytes) -> int:
    """-1 unless it is signed."""
    count = int.from_bytes(datagram[:8])
    return count if hmac.compare_digest(datagram, pulse(secret, count)) else -1


def split_address(text: str, option: str) -> tuple[str, int]:
    """HOST, HOST:PORT or PORT. Without a host, every interface."""
    found = re.fullmatch(r"(?:(\d+)|([\w.-]*)(?::(\d+))?)", text.strip().removeprefix("tcp://"), re.ASCII)
    port = int((found[1] or found[3] or str(PORT))[:9]) if found else 0
    if not found or not 0 < port < 65536 or (option == "--connect" and not found[2]):
        raise CritterError(f"{option} needs a name or an IPv4 address, and may have :PORT after it; not '{text}'.")
    return found[2] or "0.0.0.0", port
