"""A Create 2's Open Interface, on its PyBullet body. Like the real one it has no watchdog: its last speeds hold."""

import struct
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from critter.firmware_bridge.create2 import METRES_A_COUNT, RADIUS, SPEC, TOP_SPEED, TRACK
from critter.firmware_bridge.create2 import protocol as oi
from critter.firmware_bridge.create2.protocol import Mode, Op, Packet
from critter.robot.settings import Positive, Settings
from critter.sim.create2 import Create2
from critter.sim.emulators.emulator import Emulator

_ARGUMENTS = dict.fromkeys((7, 128, *range(130, 137), 143, 173), 0) | {
    **dict.fromkeys((129, 138, 141, 142, 148, 149, 150, 165), 1),
    **{140: 2, 162: 2, 139: 3, 144: 3, 168: 3, 167: 15},
    **dict.fromkeys((137, 145, 146, 163, 164), 4),
}
"""Bytes after each opcode. A song, a stream and a query then have as many more as they say."""
_GROUPS = {0: (7, 26), 1: (7, 16), 2: (17, 20), 3: (21, 26), 4: (27, 34), 5: (35, 42), 6: (7, 42), 100: (7, 58)}
_GROUPS |= {101: (43, 58), 106: (46, 51), 107: (54, 58)}
_BANNER = b"bl-start\r\nRoomba by iRobot!\r\n"
_CAPACITY = 2696
_CLEANING_SPEED = 0.2
_PRESS_TICKS = 11


class Create2Settings(Settings, frozen=True):
    baud: Literal[115200, 19200] = 115200
    mode_plus_one: bool = False
    """As some of the 600 series report it."""
    sleep_seconds: Positive = 300.0
    """Idle in Passive. A pty has no line to wake it with, so only its button does."""
    burst: Literal[1, 2, 3, 4, 5] = 1
    """Frames that arrive together, as they can over USB."""


class Create2Emulator(Emulator):
    Body = Create2
    Settings = Create2Settings

    def __init__(self, body: Create2, settings: Create2Settings) -> None:
        super().__init__(body, settings)
        self._values = np.array(body.read())
        self._counts = np.array([32000.0, -32000.0])  # so that both wrap early, one each way
        self._lifted = self._docked = False
        self._charge: float | None = None
        self._pressed = self._ticks = self._idle = 0
        self._ever_full = False
        self.baud = settings.baud
        self._mode, self._wheels, self._cleaning = Mode.OFF, (0.0, 0.0), False
        self._streaming, self._streamed, self._unsent = False, b"", b""
        self._travel = np.zeros(2)
        self._restart()

    def hear(self, data: bytes) -> bytes:
        answer = b""
        for byte in data if self._awake else b"":
            self._idle = 0
            command = self._command
            if command or (byte in _ARGUMENTS and (self._mode != Mode.OFF or byte in (Op.START, Op.RESET))):
                command.append(byte)
                if len(command) == _length(command):
                    answer += self._obey(command[0], bytes(command[1:]))
                    command.clear()
        return answer

    def tick(self) -> bytes:
        self._ticks += 1
        self._idle += 1
        self._pressed = max(0, self._pressed - 1)
        right, left = (0.0, 0.0) if self._lifted else self._wheels
        self.body.write(np.array([(right + left) / 2, (right - left) / TRACK]))
        self._values = np.array(self.body.read())
        moved = self._channels("wheel_speed") * SPEC.period
        self._counts += moved / METRES_A_COUNT
        self._travel += 1000 * moved.mean(), np.degrees((moved[1] - moved[0]) / TRACK)
        if (self._mode == Mode.SAFE or self._cleaning) and self._unsafe():
            self._enter(Mode.PASSIVE)
        if self._mode == Mode.PASSIVE and self._idle * SPEC.period > self.settings.sleep_seconds:
            self._awake = False
            self._enter(Mode.OFF)
            return b"processor-sleep\n\r"
        if self._docked and self._ticks % 67 == 0:
            self._unsent += b"bat:   min 0  sec %d  mV 17061  mA 1016  tenths-deg-C 348\n\r" % (self._ticks // 67 % 60)
        if self._streaming and self._streamed:
            body = self._packets(self._streamed, labelled=True)
            frame = bytes([oi.HEADER, len(body) % 256]) + body
            self._unsent += (frame + bytes([-sum(frame) % 256]))[: int(self.baud / 10 * SPEC.period)]
        if self._ticks % self.settings.burst:
            return b""
        sent, self._unsent = self._unsent, b""
        return sent

    def reset(self) -> bytes:
        self.baud = 115200
        return self._restart()

    def motors(self) -> list[float]:
        """Left and right, in m/s."""
        return list(self._wheels[::-1])

    def state(self) -> dict[str, Any]:
        return {"mode": self._mode.name.lower(), "ever_full": self._ever_full}

    def hands(self) -> dict[str, Callable[..., object]]:
        return {
            "press": self._press,
            "lift": lambda: setattr(self, "_lifted", True),
            "lower": lambda: setattr(self, "_lifted", False),
            "dock": lambda: setattr(self, "_docked", True),
            "undock": lambda: setattr(self, "_docked", False),
            "battery": lambda share: setattr(self, "_charge", min(1, max(0, share))),
        }

    def _restart(self) -> bytes:
        self._command = bytearray()
        self._asked = dict.fromkeys(range(Packet.ASKED_SPEED, Packet.ENCODER), 0)
        self._awake = True
        self._enter(Mode.OFF)
        return _BANNER

    def _enter(self, mode: Mode) -> None:
        if mode < Mode.SAFE or self._cleaning:
            self._wheels, self._cleaning = (0.0, 0.0), False
        if mode == Mode.OFF:
            self._streaming = False
        self._mode = mode
        self._ever_full |= mode == Mode.FULL

    def _clean(self) -> None:
        """It drives itself: here, only straight on."""
        self._enter(Mode.PASSIVE)
        self._wheels, self._cleaning = (_CLEANING_SPEED,) * 2, True

    def _press(self) -> None:
        self._pressed, self._idle = _PRESS_TICKS, 0
        if self._mode == Mode.PASSIVE:
            self._enter(Mode.PASSIVE) if self._cleaning else self._clean()
        self._awake = True

    @property
    def _hanging(self) -> bool:
        return self._lifted or bool(self.body.dropped.any())

    def _unsafe(self) -> bool:
        right, left = self._wheels
        tight = abs(right + left) * TRACK / 2 < abs(right - left) * RADIUS
        at_cliff = self._channels("cliff").any() and (right + left > 0 or (right + left < 0 and tight))
        return bool(at_cliff or self._hanging or self._docked)

    def _obey(self, op: int, arguments: bytes) -> bytes:
        match op:
            case Op.RESET:
                return self._restart()
            case Op.START | Op.POWER:
                self._enter(Mode.PASSIVE)
            case Op.CONTROL | Op.SAFE:
                self._enter(Mode.SAFE)
            case Op.FULL:
                self._enter(Mode.FULL)
            case Op.STOP:
                self._enter(Mode.OFF)
            case Op.SPOT | Op.CLEAN | Op.MAX | Op.SEEK_DOCK:
                self._clean()
            case Op.BAUD if arguments[0] < len(oi.BAUDS):
                self.baud = oi.BAUDS[arguments[0]]
            case Op.DRIVE | Op.DRIVE_DIRECT | Op.DRIVE_PWM if self._mode >= Mode.SAFE:
                self._drive(op, *struct.unpack(">hh", arguments))
            case Op.SENSORS:
                return self._packets(arguments)
            case Op.QUERY:
                return self._packets(arguments[1:])
            case Op.STREAM:
                self._streamed, self._streaming = arguments[1:], True
            case Op.PAUSE:
                self._streaming = bool(arguments[0])
            case Op.BUTTONS if arguments[0] & oi.CLEAN_BUTTON:
                self._press()
        return b""

    def _drive(self, op: int, first: int, second: int) -> None:
        if op == Op.DRIVE:
            self._asked |= {Packet.ASKED_SPEED: first, Packet.ASKED_RADIUS: second}
            turn = 0 if second in (0, -32768, 32767) else 500 * TRACK / second
            wheels = np.array([second, -second] if abs(second) == 1 else [1 + turn, 1 - turn]) * first / 1000
        elif op == Op.DRIVE_DIRECT:
            self._asked |= {Packet.ASKED_RIGHT: first, Packet.ASKED_LEFT: second}
            wheels = np.array([first, second]) / 1000
        else:
            wheels = np.array([first, second]) / 255 * TOP_SPEED
        self._wheels = tuple(wheels.clip(-TOP_SPEED, TOP_SPEED).tolist())

    def _channels(self, prefix: str) -> np.ndarray:
        return self._values[[channel.name.startswith(prefix) for channel in SPEC.channels]]

    def _packets(self, ids: Iterable[int], labelled: bool = False) -> bytes:
        readings, data = self._readings(), b""
        for asked in ids:
            first, last = _GROUPS.get(asked, (asked, asked))
            data += bytes([asked] * labelled)
            for packet in filter(oi.FORMATS.__contains__, range(first, last + 1)):
                size, value = struct.calcsize(oi.FORMATS[packet]), int(readings.get(packet, 0))
                data += (value % 256**size).to_bytes(size)
                if packet in (Packet.DISTANCE, Packet.ANGLE):  # reading clears them, fractions and all
                    self._travel[packet - Packet.DISTANCE] = 0
        return data

    def _readings(self) -> dict[int, float]:
        (left, right), (volts, charge) = self._channels("bump"), self._channels("battery")
        light, currents = self._channels("light_bump"), 1000 * self._channels("motor_current")
        rows = {
            Packet.CLIFF: self._channels("cliff"),
            Packet.FLOOR: self._channels("floor"),
            Packet.DISTANCE: self._travel.clip(-32768, 32767),
            Packet.ENCODER: self._counts.round(),
            Packet.LIGHT_BUMP: light,
            Packet.MOTOR_CURRENT: currents,
        }
        return {
            **{first + i: value for first, row in rows.items() for i, value in enumerate(row.tolist())},
            **self._asked,
            Packet.BUMPS: left * oi.BUMP_LEFT + right * oi.BUMP_RIGHT + self._hanging * oi.WHEEL_DROPS,
            Packet.OVERCURRENT: (currents > 1000) @ (16, 8),
            Packet.BUTTONS: bool(self._pressed) * oi.CLEAN_BUTTON,
            Packet.CHARGING: 2 * self._docked,
            Packet.VOLTAGE: 1000 * volts,
            Packet.CURRENT: 1016 if self._docked else -150 - currents.sum(),
            Packet.TEMPERATURE: 25,
            Packet.CHARGE: _CAPACITY * (charge if self._charge is None else self._charge),
            Packet.CAPACITY: _CAPACITY,
            Packet.CHARGER: 2 * self._docked,
            Packet.MODE: self._mode + self.settings.mode_plus_one,
            Packet.LIGHT_BUMPER: (light > 100) @ (1 << np.arange(6)),
            Packet.STASIS: self._channels("wheel_speed").min() > 0,
        }


def _length(command: bytearray) -> int:
    """Of the whole command, as far as its first bytes tell."""
    op, length = command[0], 1 + _ARGUMENTS[command[0]]
    if len(command) >= length and op in (Op.SONG, Op.STREAM, Op.QUERY):
        return length + (2 * min(16, command[2]) if op == Op.SONG else command[1])
    return length
