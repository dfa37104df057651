"""The robot's end of the network. It takes one operator at a time, and waits for nobody."""

import math
import secrets
import shutil
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import zmq
from zmq.auth.thread import ThreadAuthenticator

from critter.launch.processes.bridge import Bridge
from critter.launch.processes.link import Opened
from critter.launch.remote import protocol
from critter.launch.remote.keys import Keys, as_hex
from critter.launch.remote.protocol import Beat, Bye, Frames, Hello, Note, Refusal, Time, Welcome
from critter.launch.wiring import RECORDER, Plan
from critter.robot.driver import OPERATOR
from critter.robot.errors import CritterError
from critter.robot.messages import TOPICS, WATCH_SECONDS, Episode, Frame, Rig, Watch
from critter.robot.node import Envelope
from critter.robot.runtime.hosts import Control

_SILENCE = 0.14
_BATCH_SECONDS = 0.04
_PREVIEW_SECONDS = 0.18
_QUEUED = 200
"""Messages, or a few seconds' worth. More are dropped, and the learners count the gap."""
_MOST_AT_ONCE = 200
_FAREWELL_SECONDS = 3.0
_MOST_STRANGERS = 16


class RobotEnd(Bridge):
    def __init__(self, address: str, digest: str, unattended: bool, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._host, self._port = protocol.split_address(address, "--listen")
        self._digest, self._unattended = digest, unattended
        self._keys = Keys()
        self._keys.check()
        self._run, self._secret = secrets.token_hex(8), b""
        self._peer: bytes | None = None
        self._operator = ""
        self._count = self._stops = 0
        self._heard = self._well = self._noted = self._batched = -math.inf
        self._flowing = self._distrusted = False
        self._outbox: list[Envelope[Any]] = []
        self._standing: dict[int | None, Envelope[Any]] = {}
        """What an operator who joins later needs too: the rig, and each episode."""
        self._previewed: dict[str, float] = {}
        self._watched = -math.inf
        self._strangers: list[bytes] = []
        self._held = ExitStack()
        try:
            self._listen()
        except (zmq.ZMQError, OSError) as error:
            self._held.close()
            raise CritterError(f"Cannot listen on {self._host}:{self._port}: {error.strerror}.") from None

    def attach(self, folder: Path, plan: Plan, body: Opened, control: Control, tell: Callable[[str], None]) -> None:
        far = plan.within(plan.elsewhere)
        recorded = {kind for kind, topic in TOPICS.items() if topic.recorded}
        self.join_bus(folder, plan, body, recorded.union(*(part.kind.inputs for part in far)))
        self._frames = Frames({*protocol.FROM_THE_DESK, *(kind for part in far for kind in part.sends)})
        self._senders = {OPERATOR, *(part.name for part in far)}
        self._launch, self._body, self._control, self._tell = plan.launch, body, control, tell
        tell(f"Listening on port {self._port}. On the other machine, run this launch file with --connect.")

    @property
    def objection(self) -> str:
        silent = time.monotonic() - self._well > _SILENCE and not self._unattended
        return "the operator's machine is silent" * silent

    def pump(self, well: bool, start: float | None) -> None:
        now = time.monotonic()
        self._receive(now)
        if self._peer and now - self._heard > protocol.LOST_SECONDS:
            self._peer, self._flowing = None, False
            self.counts["dropouts"] += 1
            self._tell("The operator's machine has dropped out. It may return.")
        self._gather()
        if now - self._batched > _BATCH_SECONDS:
            self._batched = now
            self._flush()
        if now - self._noted > protocol.NOTE_SECONDS:
            self._noted = now
            self._send(Time(None if start is None else now - start, self._stops, shutil.disk_usage(self._folder).free))
        for key in self._strangers[self.counts["strangers"] :]:
            self.counts["strangers"] += 1
            self._tell(f"Refused a machine whose key is not listed: {as_hex(key)}")

    def finish(self, why: str) -> None:
        if self._peer:
            self._gather()
            self._flush()
            self._send(Bye(why))
            deadline = time.monotonic() + _FAREWELL_SECONDS
            while self._peer and time.monotonic() < deadline:
                self._socket.poll(20)
                self._receive(time.monotonic())
        super().finish(why)

    def close(self) -> None:
        self._held.close()

    def callback(self, domain: str, key: bytes) -> bool:
        """Asked by the authenticator's thread."""
        with suppress(CritterError, OSError):
            if key in self._keys.allowed():
                return True
        if key not in self._strangers and len(self._strangers) < _MOST_STRANGERS:
            self._strangers.append(key)
        return False

    def _listen(self) -> None:
        context = zmq.Context()
        self._held.callback(context.destroy, 0)
        # Before binding: without an authenticator, CURVE lets in any key.
        authenticator = ThreadAuthenticator(context)
        authenticator.start()
        self._held.callback(authenticator.stop)
        authenticator.configure_curve_callback("*", self)
        self._socket = server = context.socket(zmq.ROUTER)
        server.curve_secretkey, server.curve_server = self._keys.secret, True
        server.maxmsgsize, server.sndhwm, server.handshake_ivl = protocol.MESSAGE_BYTES, _QUEUED, 5000
        server.heartbeat_ivl, server.heartbeat_timeout = 2000, 10_000  # or dead connections would pile up
        address = socket.gethostbyname(self._host), self._port
        server.bind("tcp://{}:{}".format(*address))
        self._pulses = self._held.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._pulses.bind(address)
        self._pulses.setblocking(False)

    def _receive(self, now: float) -> None:
        with suppress(zmq.Again):
            for _ in range(_MOST_AT_ONCE):
                peer, *frames = self._socket.recv_multipart(zmq.NOBLOCK)
                self._take(peer, self._frames.unpack(frames), now)
        with suppress(BlockingIOError):
            for _ in range(_MOST_AT_ONCE):
                count = protocol.pulse_count(self._secret, self._pulses.recv(64))
                if self._flowing and count > self._count:
                    self._count, self._well = count, now

    def _take(self, peer: bytes, got: Note | list[Envelope[Any]] | None, now: float) -> None:
        if isinstance(got, Hello):
            self._greet(peer, got, now)
        elif got is None:
            self.counts["malformed"] += 1
        elif peer != self._peer:
            return
        elif isinstance(got, list):
            self.bus.send([envelope for envelope in got if envelope.sender in self._senders])
            if got and type(got[0].message) is Watch:
                self._watched = now
        elif isinstance(got, Bye):
            self._peer, self._flowing, self._well = None, False, -math.inf
        elif isinstance(got, Beat):
            self._heard = now
            for number, stop in got.stops:
                if number > self._stops:
                    self._stops = number
                    self._control.posts.append(stop)
            if got.unproven and not self._distrusted:
                self.unproven = self._distrusted = True
            if got.count > self._count:
                self._count, self._well = got.count, now if got.well else -math.inf
            if got.well and not self._flowing:
                self._flowing, self._outbox = True, list(self._standing.values())

    def _greet(self, peer: bytes, hello: Hello, now: float) -> None:
        why = ""
        if hello.version != protocol.VERSION:
            why = "The two machines have different versions of Critter. Upgrade the older one."
        elif hello.digest != self._digest:
            why = "The robot runs another launch file, or another version of this one. Give both machines the same."
        elif self._peer and hello.operator != self._operator and now - self._heard < 1:
            why = "Another machine is operating this robot. End its run first."
        if why:
            self._socket.send_multipart([peer, *protocol.note_frames(Refusal(why))])
            return
        if hello.operator != self._operator:
            self._stops, self._distrusted = 0, False
        self._peer, self._operator, self._secret = peer, hello.operator, secrets.token_bytes(32)
        self._count, self._heard, self._flowing = 0, now, False
        self.counts["joins"] += 1
        self._send(Welcome(self._run, self._launch, self._body, self._secret))
        self._tell("The operator's machine has connected.")

    def _gather(self) -> None:
        while (batch := self.bus.receive()) is not None:
            for envelope in batch:
                if isinstance(message := envelope.message, Rig | Episode):
                    self._standing[getattr(message, "number", None)] = envelope
                if self._flowing and self._crosses(envelope):
                    self._outbox.append(envelope)

    def _crosses(self, envelope: Envelope[Any]) -> bool:
        """Of a camera's stream, only a few frames a second and only while someone watches: all would choke Wi-Fi."""
        if type(frame := envelope.message) is not Frame:
            return envelope.sender != RECORDER or type(envelope.message) is Episode
        now = time.monotonic()
        if due := now - self._watched < WATCH_SECONDS and now - self._previewed.get(frame.camera, 0) > _PREVIEW_SECONDS:
            self._previewed[frame.camera] = now
        return due

    def _flush(self) -> None:
        outbox, self._outbox = self._outbox, []
        if self._peer:
            for frames in self._frames.pack(outbox):
                self._socket.send_multipart([self._peer, *frames])

    def _send(self, note: Note) -> None:
        if self._peer:
            self._socket.send_multipart([self._peer, *protocol.note_frames(note)])
