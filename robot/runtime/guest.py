"""The edge through which a program that has no Critter in it drives a robot. docs/wire.md is its protocol."""

import fcntl
import math
import os
import stat
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zmq

from critter.robot.errors import CritterError
from critter.robot.messages import TOPICS, Command, End, Glance, Look, Message, Observation, Picture, Status, Stop
from critter.robot.node import EVERY, NEWEST, Context, Envelope, Inbox, Node
from critter.robot.runtime.codec import Codec, by_topic
from critter.robot.settings import Positive, Settings

VERSION = 1
SOCKET, HELLO = "socket", b"hello"
_KINDS: tuple[type[Message], ...] = Observation, Glance, Picture, Command, Look, Stop, End
_REQUEST_BYTES = 1 << 20
_WAITED_SHARE = 0.8
"""Of its period, for which an answer is waited for in real time. A later one is taken at the next step."""
_SLICE_SECONDS = 0.25


class Frames:
    """Messages of the bus, one after another, as the frames of one ZeroMQ message."""

    def __init__(self, robot: str) -> None:
        self.robot, self._rest = robot, deque[bytes]()
        self._codecs = {kind: Codec(f"{robot}/{TOPICS[kind].name}", kind, self._rest.popleft) for kind in _KINDS}

    def pack(self, envelopes: Sequence[Envelope[Any]]) -> list[Any]:
        batches = (self._codecs[type(batch[0].message)].encode(batch) for batch in by_topic(envelopes))
        return [frame for first, arrays in batches for frame in (first, *arrays)] or [b""]

    def unpack(self, frames: Sequence[bytes], kinds: Sequence[type[Message]]) -> list[Any]:
        self._rest.clear()
        self._rest.extend(frames)
        messages: list[Any] = []
        while self._rest:
            if first := self._rest.popleft():
                codecs = [self._codecs[kind] for kind in kinds]
                if not (codec := next((codec for codec in codecs if first.startswith(codec.prefix)), None)):
                    topics = ", ".join(codec.prefix[:-1].decode() for codec in codecs)
                    raise CritterError(f"A frame must begin with one of {topics}, and then a zero byte.")
                messages += [envelope.message for envelope in codec.decode(first)]
        return messages

    def note(self, topic: str, content: Any) -> bytes:
        return f"{self.robot}/{topic}\0".encode() + msgspec.msgpack.encode(content)


class GuestSettings(Settings, frozen=True):
    folder: str | None = None
    """Where its socket is. It is made if need be, and nobody else may have access to it."""
    patience: Positive = 60.0
    """On simulated time: seconds of the wall's clock for which the guest is waited for, before the run fails."""


class Guest(Node):
    """Lets a program in another Python environment read observations and drive, as a policy, through the gate.

    The guest asks, and is answered with all that has come since it last did, so nothing old ever queues up.
    """

    Settings = GuestSettings
    inputs = {Observation: EVERY, Glance: NEWEST, Picture: NEWEST}
    outputs = (Command, Look, Stop, End, Status)
    live = False
    """Time is real, so the guest is not waited for. The host sets this, and `deserted`."""

    def __init__(self, settings: GuestSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.deserted: Callable[[], bool] = lambda: False
        """Whether the run has ended meanwhile."""
        self._frames = Frames(context.spec.name)
        self._unsent: deque[Envelope[Any]] = deque(maxlen=math.ceil(self.backlog / context.spec.period))
        self._pictures: dict[type[Message], Envelope[Any]] = {}
        self._newest: Observation | None = None
        self._guest, self._asking, self._announced = b"", False, False
        self._counts = {"joined": 0, "commands": 0, "errors": 0}
        folder = Path(settings.folder or Path(tempfile.gettempdir()) / f"critter-{os.getuid()}-{context.name}")
        self._address = f"ipc://{folder.absolute() / SOCKET}"
        with ExitStack() as held:
            held.callback(os.close, _claim(folder, context.name))
            held.callback((zeromq := zmq.Context()).destroy)
            self._socket = zeromq.socket(zmq.ROUTER)
            self._socket.linger, self._socket.maxmsgsize = 200, _REQUEST_BYTES
            try:
                self._socket.bind(self._address)
            except zmq.ZMQError:
                raise CritterError(f"Cannot make a socket in {folder}. Set a shorter {context.name}.folder.") from None
            held.callback((folder / SOCKET).unlink, missing_ok=True)
            self._held = held.pop_all()

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        if not self._announced:
            self._announced = True
            yield Status(now, "working", f"Waiting for a guest at {self._address}")
        self._unsent.extend(inbox.envelopes(Observation))
        for kind in (Glance, Picture):
            for envelope in inbox.envelopes(kind):
                self._pictures[kind] = envelope
        if not self._unsent and not self.live:
            return
        yield from self._hear(now, 0.0 if self.live else self.settings.patience)
        if self._asking and self._unsent:
            self._newest, self._asking = self._unsent[-1].message, False
            self._socket.send_multipart([self._guest, *self._frames.pack([*self._unsent, *self._pictures.values()])])
            self._unsent.clear()
            self._pictures.clear()
            yield from self._hear(now, _WAITED_SHARE * self.context.period if self.live else self.settings.patience)

    def close(self, now: float) -> None:
        with self._held:
            if self._guest:
                self._socket.send_multipart([self._guest, *self._frames.pack([Envelope(0, "robot", 0, End())])])

    def summary(self) -> dict[str, Any]:
        return self._counts

    def _hear(self, now: float, seconds: float) -> Iterator[Message]:
        """Take what has come, and wait up to so long for the guest to ask for more."""
        deadline = time.monotonic() + seconds
        while True:
            left = 0.0 if self._asking else max(0.0, deadline - time.monotonic())
            if self._socket.poll(math.ceil(1e3 * min(left, _SLICE_SECONDS))):
                sender, *frames = self._socket.recv_multipart()
                yield from self._take(now, sender, frames)
                if time.monotonic() < deadline + _SLICE_SECONDS and (self.live or not self._asking):
                    continue
            if self._asking or self.deserted():
                return
            if time.monotonic() >= deadline:
                if self.live:
                    return
                raise CritterError(
                    f"No guest has {'answered' if self._guest else 'joined'} at {self._address} for {seconds:g} s. "
                    f"Start one, or raise {self.context.name}.patience."
                )

    def _take(self, now: float, sender: bytes, frames: list[bytes]) -> Iterator[Message]:
        try:
            if frames == [HELLO]:
                self._guest, self._asking = sender, False
                self._counts["joined"] += 1
                greeting = {"version": VERSION, "period": self.context.period, "spec": self.context.spec}
                self._socket.send_multipart([sender, self._frames.note("spec", greeting)])
                yield Status(now, "working", "A guest has joined.")
            elif sender != self._guest:
                raise CritterError("Say hello first. The last to do so is the guest.")
            else:
                messages = [self._checked(each) for each in self._frames.unpack(frames, (Command, Look, Stop, End))]
                self._asking = True
                self._counts["commands"] += sum(type(message) is Command for message in messages)
                if any(type(message) is End for message in messages):
                    self.deserted = lambda: True
                yield from messages
        except CritterError as error:
            self._counts["errors"] += 1
            self._socket.send_multipart([sender, self._frames.note("error", str(error))])

    def _checked(self, message: Message) -> Message:
        """The gate has the last word. This only tells the guest what it would silently refuse."""
        if type(message) is Stop:
            if message.clear:
                raise CritterError("Only a person can clear a stop.")
            return Stop(" ".join(filter(str.isprintable, message.reason[:200].split())))
        if type(message) is not Command:
            return message
        count, newest = len(self.context.spec.actions), self._newest
        if message.action.shape != (count,) or not np.isfinite([*message.action, message.probability]).all():
            raise CritterError(f"An action of '{self._frames.robot}' is {count} finite float32 number(s).")
        if not newest or message.session != newest.session or not 0 <= message.cause <= newest.seq:
            raise CritterError("A command must have the `seq` and `session` of the observation that it answers.")
        if message.priority != "policy":
            raise CritterError('The priority of a guest is "policy".')
        return msgspec.structs.replace(message, action=message.action.astype(np.float32))


def _claim(folder: Path, name: str) -> int:
    """A descriptor that locks a folder of this user's alone. Whoever can enter it can drive the robot."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError as error:
        raise CritterError(f"Cannot use {folder} for a socket: {error.strerror}. Set another {name}.folder.") from None
    try:
        if (facts := os.fstat(descriptor)).st_uid != os.getuid() or facts.st_mode & 0o077:
            raise CritterError(f"Others have access to {folder}, and could drive the robot. Set a new {name}.folder.")
        if os.path.lexists(path := folder / SOCKET) and not stat.S_ISSOCK(path.lstat().st_mode):
            raise CritterError(f"{path} is in the way of the socket. Set a new {name}.folder.")
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (CritterError, BlockingIOError) as error:
        os.close(descriptor)
        busy = CritterError(f"Another run is using {folder}. Set another {name}.folder.")
        raise (busy if isinstance(error, BlockingIOError) else error) from None
    return descriptor
