"""The private line between the supervisor and one worker: MessagePack on a socket pair.

It is apart from the bus because it must not lose anything, and because its closing tells each side that the other died.
"""

import select
import socket
from contextlib import suppress
from typing import Any

import msgspec

from critter.launch.assembly import Outcome
from critter.launch.schema import Launch
from critter.launch.wiring import Side
from critter.robot.messages import Stop
from critter.robot.spec import Spec


class Note(msgspec.Struct, tag=True):
    pass


class Job(Note):
    """To a new worker."""

    launch: Launch
    process: str
    folder: str | None
    bus: str
    lockstep: bool
    module_path: list[str]
    restarted: bool
    side: Side
    origin: str
    guests: list[str]
    """Ends of the bus that belong to no process of this machine's plan: a desk, or a bridge."""


class Opened(Note):
    """From the robot's worker, and on to the others."""

    spec: Spec
    scene: dict[str, Any]
    origin: str


class Ready(Note):
    """From a worker whose nodes are built, and whose readers are listening."""


class Go(Note):
    """It is sent again whenever the clock of a robot on another machine has drifted."""

    start: float


class End(Note):
    """From a worker that got a signal; to the robot's worker, to end the run."""


class Post(Note):
    stop: Stop


class Objection(Note):
    """To the robot's worker: why it may not move, or nothing. From then on it must hear the supervisor's beat."""

    reason: str


class Distrust(Note):
    """To the robot's worker: weights from elsewhere are in use."""


class Tell(Note):
    """From a worker, for the operator."""

    text: str


class Gone(Note):
    process: str


class Closing(Note):
    """From a worker that has left its loop, and is saving."""


class Failed(Note):
    message: str
    traceback: str = ""


class Done(Note):
    outcome: Outcome


AnyNote = Job | Opened | Ready | Go | End | Post | Objection | Distrust | Tell | Gone | Closing | Failed | Done


class Link:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._decoder = msgspec.msgpack.Decoder(AnyNote)
        self._pending = b""

    def send(self, note: Note) -> None:
        """A closed line is noticed by whoever reads it."""
        with suppress(OSError):
            self.socket.sendall(_framed(note))

    def offer(self, note: Note) -> bool:
        """Send a short note if that needs no waiting."""
        with suppress(OSError):
            return bool(self.socket.send(_framed(note), socket.MSG_DONTWAIT))
        return False

    def beat(self) -> None:
        """Say "alive" with an empty note, without ever waiting. It leaves room for notes, should nobody be reading."""
        with suppress(OSError):
            if select.select([], [self.socket], [], 0)[1]:
                self.socket.send(bytes(4), socket.MSG_DONTWAIT)

    def receive(self) -> list[Note] | None:
        """Wait for data, and return the notes that it completes. None once the other side has gone."""
        try:
            data = self.socket.recv(1 << 16)
        except OSError:
            return None
        self._pending += data
        notes: list[Note] = []
        while len(self._pending) >= (end := 4 + int.from_bytes(self._pending[:4])):
            if end > 4:
                notes.append(self._decoder.decode(self._pending[4:end]))
            self._pending = self._pending[end:]
        return notes if data else None


def _framed(note: Note) -> bytes:
    data = msgspec.msgpack.encode(note)
    return len(data).to_bytes(4) + data
