"""The driver of a real Create 2. It never asks for Full mode, so the robot's own cliff and wheel-drop stops stay on."""

import math
import statistics
import time
from collections import Counter

import numpy as np

from critter.firmware_bridge.create2 import METRES_A_COUNT, SPEC, TOP_SPEED, TRACK
from critter.firmware_bridge.create2 import protocol as oi
from critter.firmware_bridge.create2.protocol import Mode, Op, Packet, Stream
from critter.firmware_bridge.deadman import Deadman
from critter.firmware_bridge.device import Device, DeviceSettings, Exam, NotThereError
from critter.firmware_bridge.port import Port
from critter.robot.errors import CritterError
from critter.robot.spec import Trouble

Frame = dict[int, int]

_ROWS = {Packet.CLIFF: 4, Packet.FLOOR: 4, Packet.ENCODER: 2, Packet.LIGHT_BUMP: 6, Packet.MOTOR_CURRENT: 2}
_SINGLES = "BUMPS", "OVERCURRENT", "BUTTONS", "VOLTAGE", "CHARGE", "CAPACITY", "CHARGER", "MODE"
PACKETS = sorted([*(Packet[name] for name in _SINGLES), *(first + i for first in _ROWS for i in range(_ROWS[first]))])
_LOW_CHARGE, _LOW_MILLIVOLTS = 0.12, 12_500
_CALLS = {
    "button": (2, Trouble("stop", "its Clean button was pressed")),
    "drop": (2, Trouble("stop", "picked up, or a wheel is hanging")),
    "overcurrent": (60, Trouble("stop", "a wheel is stalled")),
    "battery": (130, Trouble("end", "the battery is low; put the robot on its charger")),
    "charger": (2, Trouble("pause", "it is on its charger, and does not drive there")),
}
"""Frames in a row that must agree, since one corrupt frame in 256 passes the checksum; and what they then call for."""
_REPEAT_SECONDS = 0.05
_SLOW_BAUD = 19200
_WAKE_EVERY, _WAKE_SECONDS = 60.0, 1.0
"""Slow enough not to be taken for the three pulses that change the baud rate."""


class Create2(Device):
    """An iRobot Create 2, or a Roomba of the 600 series."""

    title = "a Create 2"
    baud = 115200
    spec = SPEC

    def __init__(self, settings: DeviceSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._deadman: Deadman | None = None
        self._guarded = True
        self._mode_offset: int | None = None
        self._runs: Counter[str] = Counter()
        self._said, self._said_at = b"", -math.inf
        self._waking = False

    @classmethod
    def examine(cls, port: Port) -> Exam | None:
        stream = Stream(PACKETS, Counter())
        try:
            found_at, frame = _hail(port, stream, [cls.baud, _SLOW_BAUD])
        except NotThereError:
            return None
        began, frames = time.monotonic(), 0
        while (elapsed := time.monotonic() - began) < 0.6:
            frames += len(stream.feed(port.read(0.02)))
        port.write(oi.END_STREAM)
        latency = statistics.median(_round_trip(port) for _ in range(3))
        volts, charge = frame[Packet.VOLTAGE] / 1000, _charge(frame)
        flags = _flags(frame)
        problems = [trouble.reason.capitalize() + "." for name, (_, trouble) in _CALLS.items() if flags[name]]
        if found_at != cls.baud:
            problems.append(f"It was at {found_at} baud, as after Clean is held at power-off. It is now at {cls.baud}.")
        description = f"a Create 2 or Roomba, with its battery at {volts:.1f} V and {charge:.0%}"
        return Exam("create2", description, frames / elapsed, latency, problems)

    def greet(self) -> None:
        self._stream = Stream(PACKETS, self.counts)
        # On a noisy line, a command can turn into one that changes the baud rate to any other.
        others = oi.BAUDS[:-1] if self.counts["outages"] else [_SLOW_BAUD]
        frame = _hail(self.port, self._stream, [self.baud, *others])[1]
        if self._mode_offset is None:  # some of the 600 series report each mode as the next
            self._mode_offset = int(frame[Packet.MODE] == Mode.SAFE)
        self._mode: int | None = None
        self._encoders: list[int] | None = None
        self._speeds = [0.0, 0.0]
        self._deadman = self._deadman or Deadman(self.port.fileno(), oi.ALL_STOP)

    def sense(self) -> np.ndarray | None:
        self._keep_awake(time.monotonic())
        if not (frames := self._stream.feed(self.port.read())):
            return None
        bumps, cliffs = 0, [0] * 4
        for _, frame in frames:  # USB delivers them in bursts, and a touch may be over by the last
            self._runs = Counter({name: self._runs[name] + 1 for name, raised in _flags(frame).items() if raised})
            bumps |= frame[Packet.BUMPS]
            cliffs = [seen or now > 0 for seen, now in zip(cliffs, _row(frame, Packet.CLIFF), strict=True)]
        self._mode = frame[Packet.MODE] - (self._mode_offset or 0)
        self._measure_speeds(_row(frame, Packet.ENCODER), sum(periods for periods, _ in frames))
        return np.array(
            [
                *(min(count, 4095) for count in _row(frame, Packet.LIGHT_BUMP)),
                bool(bumps & oi.BUMP_LEFT),
                bool(bumps & oi.BUMP_RIGHT),
                *cliffs,
                *(min(count, 4095) for count in _row(frame, Packet.FLOOR)),
                *self._speeds,
                *(abs(milliamps) / 1000 for milliamps in _row(frame, Packet.MOTOR_CURRENT)),
                frame[Packet.VOLTAGE] / 1000,
                _charge(frame),
            ]
        )

    def drive(self, action: np.ndarray) -> None:
        forward, turn = action.tolist()
        right, left = forward + turn * TRACK / 2, forward - turn * TRACK / 2
        scale = 1000 / max(1.0, abs(right) / TOP_SPEED, abs(left) / TOP_SPEED)
        self._command(round(scale * right), round(scale * left))

    def halt(self) -> None:
        self._command(0, 0)

    def complaint(self) -> Trouble | None:
        if self._deadman and self._deadman.dead:
            raise CritterError("The Create 2's watchdog process was killed, so the run was stopped.")
        called = (trouble for name, (frames, trouble) in _CALLS.items() if self._runs[name] >= frames)
        return next(called, None if self._guarded else Trouble("pause", "its watchdog process is not answering"))

    def let_go(self) -> None:
        if deadman := self._deadman:
            self._deadman = None
            deadman.close()

    def part(self) -> None:
        """In Passive: left in Safe, it would run its battery flat even on the dock."""
        try:
            self.port.write(oi.ALL_STOP + oi.END_STREAM)
        finally:
            self.let_go()

    def _command(self, right: int, left: int) -> None:
        """The robot leaves Safe mode without a word, at a cliff or a lift or by the watchdog, and then ignores speeds.

        Speeds follow only once the stream shows Safe again, so those chosen before a freeze can never move it. It is
        kept in Safe while stopped too, since in Passive its Clean button would set it cleaning.
        """
        self._guarded = bool(self._deadman and self._deadman.beat())
        words = oi.drive_direct(right, left) if self._mode == Mode.SAFE and self._guarded else oi.drive_direct(0, 0)
        if self._mode not in (None, Mode.SAFE) and not (self._runs["drop"] or self._runs["charger"]):
            words = bytes([Op.START] * (self._mode == Mode.OFF) + [Op.SAFE]) + words
        now = time.monotonic()
        if words != self._said or now - self._said_at > _REPEAT_SECONDS:
            self.port.write(words)
            self._said, self._said_at = words, now

    def _measure_speeds(self, encoders: list[int], periods: int) -> None:
        """By the robot's own period, since arrival times say little. Its distance and angle packets are unreliable."""
        before, self._encoders = self._encoders or encoders, encoders
        counts = [(new - old + 32768) % 65536 - 32768 for old, new in zip(before, encoders, strict=True)]
        speeds = [count * METRES_A_COUNT / (periods * SPEC.period) for count in counts]
        if max(map(abs, speeds)) < 1.3 * TOP_SPEED:  # or else frames were dropped whole, or this one is false
            self._speeds = speeds

    def _keep_awake(self, now: float) -> None:
        """In Passive it sleeps after five minutes, unless its BRC pin, which cables drive from RTS, is pulsed."""
        if (waking := self._mode != Mode.SAFE and now % _WAKE_EVERY < _WAKE_SECONDS) != self._waking:
            self.port.set_rts(waking)
            self._waking = waking


def _hail(port: Port, stream: Stream, bauds: list[int]) -> tuple[int, Frame]:
    """Stop it, bring it to the first of these rates, and start its stream. Returns the rate it was at, and a frame."""
    port.baud = bauds[0]
    port.set_rts(False)
    if frame := _start_stream(port, stream):
        return bauds[0], frame
    port.set_rts(True)  # it may be asleep
    time.sleep(0.1)
    port.set_rts(False)
    if frame := _start_stream(port, stream):
        return bauds[0], frame
    for baud in bauds[1:]:
        port.baud = baud
        words = bytes([0, 0, 0, 0, Op.START, Op.BAUD, oi.BAUDS.index(bauds[0])])
        port.write(words)
        time.sleep(0.03 + 10 * len(words) / baud)
    port.baud = bauds[0]
    time.sleep(0.1)
    if frame := _start_stream(port, stream):
        return _SLOW_BAUD, frame
    raise NotThereError("Press its Clean button once to wake it, and check that the cable is pushed right in.")


def _start_stream(port: Port, stream: Stream) -> Frame | None:
    """The last of a few frames, since the first may still be of a stream that an earlier host left running."""
    port.write(oi.ALL_STOP + oi.END_STREAM)
    time.sleep(0.05)
    port.discard()
    port.write(stream.request)
    frames: list[tuple[int, Frame]] = []
    deadline = time.monotonic() + 0.4
    while len(frames) < 5 and time.monotonic() < deadline:
        frames += stream.feed(port.read(0.02))
    return frames[-1][1] if len(frames) > 1 else None


def _round_trip(port: Port) -> float:
    while port.read(0.1):  # the stream's last frames
        port.write(oi.END_STREAM)
    began = time.monotonic()
    port.write(bytes([Op.SENSORS, Packet.MODE]))
    port.read(0.5)
    return time.monotonic() - began


def _row(frame: Frame, first: Packet) -> list[int]:
    return [frame[first + i] for i in range(_ROWS[first])]


def _charge(frame: Frame) -> float:
    return min(1.0, frame[Packet.CHARGE] / frame[Packet.CAPACITY]) if frame[Packet.CAPACITY] else math.nan


def _flags(frame: Frame) -> dict[str, int]:
    return {
        "button": frame[Packet.BUTTONS] & oi.CLEAN_BUTTON,
        "drop": frame[Packet.BUMPS] & oi.WHEEL_DROPS,
        "overcurrent": frame[Packet.OVERCURRENT] & oi.WHEEL_OVERCURRENTS,
        "battery": _charge(frame) < _LOW_CHARGE or frame[Packet.VOLTAGE] < _LOW_MILLIVOLTS,
        "charger": frame[Packet.CHARGER],
    }
