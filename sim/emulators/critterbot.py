"""A Critterbot's Arduino, on the simulated body."""

import math
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import tomli_w

from critter.firmware_bridge.critterbot import SPEC, protocol
from critter.firmware_bridge.critterbot.protocol import HELLO, NUMBER, PIECE_BYTES, STATUS, Decoder, Frame, Kind
from critter.firmware_bridge.critterbot.table import Body, Row, Table, TripRow
from critter.robot.errors import CritterError
from critter.robot.kinematics import wheel_matrix
from critter.robot.settings import Count, Settings
from critter.robot.spec import Channel
from critter.sim.critterbot import Critterbot
from critter.sim.emulators.emulator import Emulator, Seconds

_COUNTS = 4096.0
_EMPTY = 13.2
_REST_MS = 500
"""Without a command to move, after which the board forgets a failed wheel."""
_BOOT_NOISE = b"\x00\xf8\x80\x00\xfe\x1b\xff"


def _row(channel: Channel) -> Row:
    fields = {name: value for name, value in msgspec.structs.asdict(channel).items() if name in Row.__struct_fields__}
    if channel.bearing is not None:
        fields["bearing"] = round(math.degrees(channel.bearing), 6)
    if channel.kind == "wheel":
        return Row("wheel", **fields, counts=_COUNTS)
    if channel.kind == "bump":
        return Row("switch", **fields)
    empty = _EMPTY if channel.kind == "battery" else None
    return Row("level", **fields, gain=1.0 if channel.unit == "count" else 0.01, empty=empty)


TABLE = Table(
    Body(SPEC.radius, SPEC.actions[0].high, SPEC.actions[-1].high),
    tuple(map(_row, SPEC.channels)),
    tuple(TripRow(**msgspec.to_builtins(trip)) for trip in SPEC.trips),
)
_WHEELS, _BUMPS = SPEC.of_kind("wheel"), SPEC.of_kind("bump")
_GAINS = np.array([row.gain for row in TABLE.channels])
_TO_ACTION = np.linalg.inv(wheel_matrix(SPEC)) * [SPEC.channels[i].scale for i in _WHEELS]


class CritterbotEmulatorSettings(Settings, frozen=True):
    baud: Count = protocol.BAUD
    boot_seconds: Seconds = 1.0
    """For how long the bootloader keeps it deaf and dumb after a reset."""


class CritterbotEmulator(Emulator):
    """Keeps the sketch's rules, but has every channel of the simulator, so that all that was learnt there loads."""

    Body = Critterbot
    Settings = CritterbotEmulatorSettings

    def __init__(self, body: Any, settings: CritterbotEmulatorSettings) -> None:
        super().__init__(body, settings)
        self.baud = settings.baud
        self.description = _toml(TABLE)
        self._battery: float | None = None
        self._tapped: set[int] = set()
        self._boot = 0
        self._start(asleep=0)

    def _start(self, asleep: int) -> None:
        self._boot, self._asleep = (self._boot + 1) % 2**8, asleep
        self._clock = self._seq = self._failed = self._driven = 0
        self._counts: Counter[str] = Counter()
        self._decoder = Decoder(self._counts)
        self._echo: int | None = None
        self._targets, self._turns = np.zeros((2, len(_WHEELS)))
        self._changes = np.zeros(len(_BUMPS), int)

    def hear(self, data: bytes) -> bytes:
        return b"" if self._asleep else b"".join(map(self._answer, self._decoder.feed(data)))

    def tick(self) -> bytes:
        self._clock += 0 if self._asleep else protocol.TICK_MS
        if self._echo is not None and not self._fresh(self._echo):
            self._echo, self._targets = None, np.zeros(len(_WHEELS))
        if self._targets.any():
            self._driven = self._clock
        elif self._clock - self._driven >= _REST_MS:
            self._failed = 0
        self.body.write(_TO_ACTION @ self.motors())
        values = np.array(self.body.read())
        if self._asleep:
            self._asleep -= 1
            return b""
        status = self._echo is not None, self._failed, self._counts["stale"] % 2**8, self._counts["corrupt"] % 2**8
        return self._frame(Kind.READING, STATUS.pack(*status) + self._raw(values))

    def reset(self) -> bytes:
        self._start(asleep=round(self.settings.boot_seconds / SPEC.period))
        return _BOOT_NOISE

    def motors(self) -> list[float]:
        """In rad/s."""
        return [0.0] * len(_WHEELS) if self._failed else self._targets.tolist()

    def state(self) -> dict[str, Any]:
        return {"boot": self._boot, "stale": self._counts["stale"], "corrupt": self._counts["corrupt"]}

    def hands(self) -> dict[str, Callable[..., object]]:
        return {"battery": self._set_battery, "bump": self._tap, "block": self._block}

    def _set_battery(self, volts: float) -> None:
        self._battery = volts

    def _tap(self, bumper: float = 0) -> None:
        """Press a bumper for one tick."""
        self._tapped.add(_BUMPS[_index(bumper, len(_BUMPS), "bumper")])

    def _block(self, wheel: float = 0) -> None:
        """Have the board find that a wheel does not turn."""
        self._failed, self._driven = 1 + _index(wheel, len(_WHEELS), "wheel"), self._clock

    def _answer(self, frame: Frame) -> bytes:
        payload, text = frame.payload, self.description
        if frame.kind == Kind.GREET:
            return self._frame(Kind.HELLO, HELLO.pack(protocol.VERSION, frame.seq, len(text), zlib.crc32(text)))
        if frame.kind == Kind.ASK and len(payload) % 2 == 0 and len(payload) <= 2 * protocol.MOST_ASKED:
            pieces = ((n, text[n * PIECE_BYTES : (n + 1) * PIECE_BYTES]) for (n,) in NUMBER.iter_unpack(payload))
            return b"".join(self._frame(Kind.PIECE, NUMBER.pack(n) + piece) for n, piece in pieces if piece)
        if frame.kind != Kind.DRIVE or len(payload) != 2 * len(_WHEELS):
            self._counts["corrupt"] += 1
        elif frame.boot == self._boot and self._fresh(frame.clock):
            self._echo, self._targets = frame.clock, np.frombuffer(payload, "<i2") * protocol.SPEED_UNIT
        else:
            self._counts["stale"] += 1
        return b""

    def _fresh(self, echo: int) -> bool:
        return 0 <= protocol.elapsed(self._clock, echo) < protocol.TIMEOUT_MS

    def _raw(self, values: np.ndarray) -> bytes:
        if self._battery is not None:
            values[SPEC.index("battery")] = self._battery
        while self._tapped:
            values[self._tapped.pop()] = 1
        self._turns += values[_WHEELS] * SPEC.period / math.tau
        self._changes += self._changes % 2 != values[_BUMPS]
        raw = np.rint(np.clip(values / _GAINS, -(2**15), 2**15 - 1)).astype(int)
        raw[_WHEELS], raw[_BUMPS] = np.rint(self._turns * _COUNTS), self._changes
        return raw.astype("<i2").tobytes()

    def _frame(self, kind: Kind, payload: bytes) -> bytes:
        self._seq += 1
        return protocol.encode(Frame(kind, self._boot, self._seq, self._clock, payload))


def _toml(table: Table) -> bytes:
    return tomli_w.dumps(msgspec.to_builtins(table), indent=0).encode()


def _index(number: float, count: int, what: str) -> int:
    if number not in range(count):
        raise CritterError(f"There is no {what} {number:g}. They are numbered from 0 to {count - 1}.")
    return int(number)
