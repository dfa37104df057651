"""The operator's end of the network. It dials until the robot answers, and again whenever it falls silent."""

import math
import secrets
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from critter.launch.processes.bridge import Bridge
from critter.launch.processes.link import Opened
from critter.launch.remote import protocol
from critter.launch.remote.keys import Keys, as_hex
from critter.launch.remote.protocol import Beat, Bye, Frames, Hello, Note, Refusal, Time, Welcome
from critter.launch.wiring import RECORDER, Plan
from critter.robot.errors import CritterError
from critter.robot.messages import TOPICS, AllPredictions, Stop
from critter.robot.node import Envelope
from critter.robot.runtime.hosts import Control

_PULSE_SECONDS = 0.01
_CLOCK_SAMPLES = 100
_QUEUED = 50
_MOST_AT_ONCE = 500
_REDIAL_SECONDS = 0.3


class OperatorEnd(Bridge):
    """It outlasts one run: `welcome` changes if the robot returns with another."""

    def __init__(self, address: str, digest: str, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._host, self._port = protocol.split_address(address, "--connect")
        self._hello = Hello(protocol.VERSION, secrets.token_hex(8), digest)
        self._keys = Keys()
        self._keys.check()
        self._tell, self._told = tell, set[str]()
        self.welcome: Welcome | None = None
        self.farewell: str | None = None
        """What the robot said when its run was over."""
        self.weights_unproven = False
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] | None = None
        self._monitor: zmq.Socket[bytes]
        self._pulses = socket.socket(type=socket.SOCK_DGRAM)
        self._pulses.setblocking(False)
        self._frames = Frames(TOPICS)
        self._serving: str | None = None
        self._joined = False
        self._tries = self._count = self._posted = 0
        self._give_up = self._noted = self._pulsed = -math.inf
        self._stops: list[tuple[int, Stop]] = []
        self._starts: deque[float] = deque(maxlen=_CLOCK_SAMPLES)

    def wait(self, seconds: float) -> None:
        """Between runs."""
        self._keep_up(False)
        time.sleep(seconds)

    def attach(self, folder: Path, plan: Plan, body: Opened, control: Control, tell: Callable[[str], None]) -> None:
        assert self.welcome
        sent = {kind for part in plan.here for kind in part.sends}
        self.join_bus(folder, plan, body, {*protocol.FROM_THE_DESK, *(sent - {AllPredictions})})
        self._serving, self._control, self._tell = self.welcome.run, control, tell

    @property
    def start(self) -> float | None:
        """By the message that took least time, of the last few. So the two clocks may differ, and drift."""
        return min(self._starts, default=None)

    @property
    def over(self) -> bool:
        return self.farewell is not None or (self.welcome is not None and self.welcome.run != self._serving)

    def pump(self, well: bool, start: float | None) -> None:
        while self._control.posts:
            stop = self._control.posts.popleft()
            if self._joined or not stop.clear:  # a clearing that arrived much later would be a surprise
                self._posted += 1
                self._stops.append((self._posted, stop))
        self._keep_up(well and not self.over)
        while (batch := self.bus.receive()) is not None:
            for frames in self._frames.pack([envelope for envelope in batch if envelope.sender != RECORDER]):
                self._send(frames if self._joined and not self.over else [])

    def finish(self, why: str) -> None:
        self._serving = None
        super().finish(why)

    def close(self) -> None:
        if self._joined:
            self._send(protocol.note_frames(Bye()))
        self._context.destroy(500 * self._joined)
        self._pulses.close()

    def _keep_up(self, well: bool) -> None:
        now = time.monotonic()
        if self._socket:
            self._receive(self._socket, now)
        if now > self._give_up and self.farewell is None:
            self._dial()
        if not (self._joined and self.welcome):
            return
        well = well and all(stop.clear for _, stop in self._stops)  # silence stops the robot sooner than TCP might
        if now - self._noted > protocol.NOTE_SECONDS:
            self._noted, self._count = now, self._count + 1
            self._send(protocol.note_frames(Beat(self._count, well, self.weights_unproven, self._stops)))
        if well and now - self._pulsed > _PULSE_SECONDS:
            self._pulsed, self._count = now, self._count + 1
            with suppress(OSError):
                self._pulses.sendto(protocol.pulse(self.welcome.secret, self._count), self._address)

    def _dial(self) -> None:
        """On a new socket, so that nothing queued for the old one is ever delivered. Each key is tried in turn."""
        if self._joined:
            self.counts["dropouts"] += 1
            self._tell("The robot has dropped out. Waiting for it to return.")
            self._stops = [entry for entry in self._stops if not entry[1].clear]
        if self._socket:
            self._socket.disable_monitor()
            self._monitor.close(0)
            self._socket.close(0)
        self._tries += not self._joined
        self._socket, self._joined, self._give_up = None, False, time.monotonic() + protocol.LOST_SECONDS
        try:
            self._address = socket.gethostbyname(self._host), self._port
        except (OSError, UnicodeError):
            return self._tell_once(f"The name '{self._host}' is not known on this network yet.")
        robots = self._keys.allowed() or [self._keys.public]
        self._socket = client = self._context.socket(zmq.DEALER)
        client.curve_secretkey, client.curve_publickey = self._keys.secret, self._keys.public
        client.curve_serverkey = robots[self._tries % len(robots)]
        client.maxmsgsize, client.sndhwm, client.reconnect_ivl = protocol.MESSAGE_BYTES, _QUEUED, 200
        self._monitor = client.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_DISCONNECTED)
        client.connect("tcp://{}:{}".format(*self._address))
        self._send(protocol.note_frames(self._hello))

    def _receive(self, client: "zmq.Socket[bytes]", now: float) -> None:
        with suppress(zmq.Again):
            for _ in range(_MOST_AT_ONCE):
                self._take(self._frames.unpack(client.recv_multipart(zmq.NOBLOCK)), now)
        while self._monitor.poll(0):
            self._give_up = min(self._give_up, now + _REDIAL_SECONDS)
            if recv_monitor_message(self._monitor)["event"] == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                key = as_hex(self._keys.public)
                self._tell_once(f"The robot refused this machine's key. There, run: critter keygen --allow {key}")
            elif not self._joined and not self._told and self._tries > 2 * len(self._keys.allowed()):
                self._tell_once(
                    "Something answers there, but not with a key that is listed here. See `critter keygen`."
                )

    def _take(self, got: Note | list[Envelope[Any]] | None, now: float) -> None:
        if got is None:
            self.counts["malformed"] += 1
            return
        self._give_up = now + protocol.LOST_SECONDS
        if isinstance(got, Refusal):
            raise CritterError(got.why)
        if isinstance(got, Welcome):
            self.welcome, self._joined = got, True
            self.counts["joins"] += 1
            self._starts.clear()
            self._tell("Connected to the robot.")
        elif isinstance(got, Bye):
            self.farewell = got.why
            self._send(protocol.note_frames(Bye()))
        elif self._serving is None or self.over:
            return
        elif isinstance(got, Time):
            self._stops = [entry for entry in self._stops if entry[0] > got.stops]
            self.free = got.free
            if got.t is not None and math.isfinite(got.t):
                self._starts.append(now - got.t)
        elif isinstance(got, list):
            self.bus.send(got)

    def _send(self, frames: list[Any]) -> None:
        if frames and self._socket:
            try:
                self._socket.send_multipart(frames, zmq.NOBLOCK)
            except zmq.Again:
                self.counts["unsent"] += 1

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._tell(text)
