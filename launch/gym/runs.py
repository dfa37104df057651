"""A run that a caller steps: in this process on simulated time, or in processes of its own in real time."""

import json
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
import zmq

from critter.launch.assembly import build_stage, opened, outcome_of
from critter.launch.processes.link import End, Failed, Job, Link, Post, Tell
from critter.launch.processes.supervisor import CrashError
from critter.launch.schema import Launch
from critter.launch.wiring import Plan
from critter.robot import messages
from critter.robot.driver import OPERATOR
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Glance, Look, Message, Observation, Stop
from critter.robot.node import EVERY, NEWEST, Envelope, Inbox, Node
from critter.robot.runtime.guest import HELLO, SOCKET, Frames
from critter.robot.spec import Spec

SEAT = "actor"
"""The name of the node whose place the caller takes."""
GUEST = "guest"
_PROMPT = 0.6
"""The share of a period after which, in real time, an observation is too old to answer."""


class Seat(Node):
    """Keeps what comes for the caller."""

    inputs = {Observation: EVERY, Glance: NEWEST}
    outputs = (Command, Look)
    heard: list[Any]

    def step(self, now: float, inbox: Inbox) -> None:
        self.heard = [*inbox[Observation], *inbox[Glance]]


class Simulated:
    """Its ticks are those of an inline run, so a command takes as long to act as one of our own actors' does."""

    stale = False

    def __init__(self, plan: Plan) -> None:
        with ExitStack() as held:
            self.robot = held.enter_context(opened(plan.robot))
            self.spec = self.robot.spec
            self._stage = build_stage(plan, plan.parts, self.spec, self.robot.scene(), None)
            self._release = weakref.finalize(self, held.pop_all().close)
        self._slot = next(slot for slot in self._stage.slots if slot.name == SEAT)
        self._stage.step(0)
        self._tick = 0

    def exchange(self, sent: Sequence[Message]) -> list[Any]:
        """Send these, and give what has come by the seat's next step."""
        self._stage.deliver([Envelope(self._tick, SEAT, 0, message) for message in sent])
        for _ in range(self._slot.every):
            self._tick += 1
            self._stage.step(self._tick)
        assert isinstance(self._slot.node, Seat)
        return self._slot.node.heard

    def clear_stop(self) -> None:
        self._stage.deliver([Envelope(self._tick, OPERATOR, 0, Stop(clear=True))])

    def summary(self) -> dict[str, Any]:
        outcome = outcome_of(self._stage, self._tick)
        scores = outcome.nodes.pop("score", {})
        return {"seconds": outcome.seconds, **scores, "nodes": {k: v for k, v in outcome.nodes.items() if v}}

    def close(self) -> dict[str, Any]:
        try:
            self._stage.close(self._tick + 1, (self._tick + 1) * self.spec.period)
            return self.summary()
        finally:
            self._release()


class Real:
    """An ordinary run, whose guest this is. Nothing that the caller does, or fails to do, can hold up its gate."""

    def __init__(self, launch: Launch, out: Path | None) -> None:
        folder = tempfile.mkdtemp(prefix="critter-", dir=None if len(tempfile.gettempdir()) < 50 else "/tmp")
        nodes = launch.nodes | {SEAT: launch.nodes[SEAT] | {"use": GUEST, "folder": folder}}
        ours, theirs = socket.socketpair()
        with theirs:  # in a session of its own, since a Ctrl-C is the caller's to handle
            command = [sys.executable, "-P", "-m", "critter.launch.processes.detached", str(theirs.fileno())]
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self._link, self._facts, self._failure = Link(ours), dict[str, Any](), CritterError("The run has ended.")
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._release = weakref.finalize(self, _release, self._socket, ours, process, folder)
        launch = msgspec.structs.replace(launch, nodes=nodes)
        self._link.send(Job(launch, "", str(out) if out else None, folder, False, sys.path, False, "both", "", []))
        self._socket.connect(f"ipc://{folder}/{SOCKET}")
        self._owed = False
        try:
            greeting = msgspec.msgpack.decode(self._ask([HELLO])[0].partition(b"\0")[2])
        except BaseException:
            self._release()
            raise
        self.spec, self._period = msgspec.convert(greeting["spec"], Spec), greeting["period"]
        self._frames = Frames(self.spec.name)

    @property
    def stale(self) -> bool:
        return self._owed or time.monotonic() - self._heard > _PROMPT * self._period

    def exchange(self, sent: Sequence[Message]) -> list[Any]:
        frames = self._ask(self._frames.pack([Envelope(0, SEAT, 0, message) for message in sent]))
        if frames[0].startswith(error := self._frames.note("error", None)[:-1]):
            raise CritterError(msgspec.msgpack.decode(frames[0].removeprefix(error)))
        heard = self._frames.unpack(frames, (Observation, Glance, messages.End))
        if type(heard[0]) is messages.End:
            self.close()
            raise self._failure
        return heard

    def clear_stop(self) -> None:
        self._link.send(Post(Stop(clear=True)))

    def summary(self) -> dict[str, Any]:
        """It is empty until the run has ended."""
        return self._facts

    def close(self) -> dict[str, Any]:
        if self._release.alive:
            self._link.send(End())
            while self._listen():
                pass
            self._release()
        return self._facts

    def _ask(self, frames: list[Any]) -> list[bytes]:
        if not self._release.alive:
            raise self._failure
        if not self._owed:  # or else the last request was interrupted, and its answer is still to come
            self._socket.send_multipart(frames)
        self._owed = True
        while not self._socket.poll(50):
            if select.select([self._link.socket], [], [], 0)[0] and not self._listen():
                self._release()
                raise self._failure
        self._owed, self._heard = False, time.monotonic()
        return self._socket.recv_multipart()

    def _listen(self) -> bool:
        """False once the run's launcher has gone."""
        for note in (notes := self._link.receive()) or ():
            if isinstance(note, Failed):
                self._failure = CrashError(note.message, note.traceback)
            elif isinstance(note, Tell):
                self._facts = json.loads(note.text)
                if why := self._facts.get("nodes", {}).get("robot", {}).get("ended_because"):
                    self._failure = CritterError(f"The run has ended: {why}.")
        return notes is not None


def _release(guest: zmq.Socket[bytes], link: socket.socket, process: subprocess.Popen[bytes], folder: str) -> None:
    guest.close()
    with link, suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
    process.wait()
    shutil.rmtree(folder, ignore_errors=True)
