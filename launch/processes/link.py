"""The private line between the supervisor and one worker: MessagePack on a socket pair.

It is apart from the bus because it must not lose anything, and because its closing tells each side that the other died.
"""

import socket
from contextlib import suppress
from typing import Any

import msgspec

from critter.launch.assembly import Outcome
from critter.launch.schema import Launch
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


class Opened(Note):
    """From the robot's worker, and on to the others."""

    spec: Spec
    scene: dict[str, Any]


class Ready(Note):
    """From a worker whose nodes are built, and whose readers are listening."""


class Go(Note):
    start: float


class End(Note):
    """From a worker that got a signal; to the robot's worker, to end the run."""


class Post(Note):
    stop: Stop


class Gone(Note):
    process: str


class Closing(Note):
    """From a worker that has left its loop, and is saving."""


class Failed(Note):
    message: str
    traceback: str = ""


class Done(Note):
    outcome: Outcome


AnyNote = Job | Opened | Ready | Go | End | Post | Gone | Closing | Failed | Done


class Link:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._decoder = msgspec.msgpack.Decoder(AnyNote)
        self._pending = b""

    def send(self, note: Note) -> None:
        """A closed line is noticed by whoever reads it."""
        data = msgspec.msgpack.encode(note)
        with suppress(OSError):
            self.socket.sendall(len(data).to_bytes(4) + data)

    def beat(self) -> None:
        """Say "alive" with an empty note, without ever waiting."""
        with suppress(OSError):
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
