"""The driver for a board that runs the Critterbot sketch."""

from collections import Counter

import numpy as np

from critter.firmware_bridge.critterbot import SPEC
from critter.firmware_bridge.critterbot.link import Link
from critter.firmware_bridge.critterbot.protocol import BAUD, SPEED_UNIT, STATUS, TICK_MS, VERSION, Frame, Kind, elapsed
from critter.firmware_bridge.critterbot.readings import Readings
from critter.firmware_bridge.critterbot.table import Row, Table, read_table
from critter.firmware_bridge.device import Device, DeviceSettings, Exam, NotThereError, RestartedError
from critter.firmware_bridge.port import Port
from critter.robot.errors import CritterError
from critter.robot.kinematics import wheel_matrix
from critter.robot.spec import Trouble

_FLAT_MS = 3000
"""For how long a battery must read empty. A motor's start pulls it down for less."""
_UNHEEDED_MS = 500
_EXAM_SECONDS = 0.5


class Critterbot(Device):
    """A rover whose Arduino runs the Critterbot sketch, and reports its own channels."""

    title = "a Critterbot"
    baud = BAUD
    spec = SPEC

    def __init__(self, settings: DeviceSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._table_crc: int | None = None
        self._boot: int | None = None

    @classmethod
    def examine(cls, port: Port) -> Exam | None:
        link = Link(port, Counter())
        try:
            hello = link.greet()
            table = read_table(link.fetch(hello))
        except NotThereError:
            return None
        except CritterError as error:
            return Exam("critterbot", cls.title, 0.0, 0.0, [str(error)])
        readings, spec = Readings(table.channels), table.spec()
        frames = [frame for frame in link.listen(_EXAM_SECONDS) if _is_reading(frame, readings)]
        span = elapsed(frames[-1].clock, frames[0].clock) if frames else 0
        rate = 1000 * (len(frames) - 1) / span if span > 0 else 0.0
        values = readings.step(frames[-1] if frames else None)
        problems = [] if values is None else list(filter(None, map(_problem, table.channels, values.tolist())))
        if rate < 0.9 * 1000 / TICK_MS:
            problems.append(
                f"Only {rate:.0f} of {1000 // TICK_MS} readings a second arrive. Try another USB cable, away from the "
                "motors' wires, and check that no CUSTOM row is slow."
            )
        parts = f"{len(spec.of_kind('wheel'))} wheels and {len(spec.channels)} channels"
        return Exam("critterbot", f"{cls.title} with {parts} (protocol {VERSION})", rate, hello.latency, problems)

    def greet(self) -> None:
        link = Link(self.port, self.counts)
        hello = link.greet()
        if self._table_crc is None:
            self._adopt(read_table(link.fetch(hello)))
            self._table_crc = hello.crc
        elif hello.crc != self._table_crc:
            raise CritterError("The board's channels have changed since the run began. Start the run again.")
        if self._boot not in (None, link.newest.boot):
            self.counts["resets"] += 1
        self._link, self._boot, self._readings = link, link.newest.boot, Readings(self._rows)
        self._clock = self._heeded = link.newest.clock
        self._flat_since: dict[int, int] = {}
        self._tallies: list[int] = []
        self._complaint: Trouble | None = None
        self.halt()
        link.start_counting()

    def sense(self) -> np.ndarray | None:
        newest = None
        for frame in self._link.receive():
            if frame.boot != self._boot or elapsed(frame.clock, self._clock) < 0:
                self._boot = None  # this reset is counted by whoever catches it
                raise RestartedError("the board has restarted")
            if elapsed(frame.clock, self._clock) > _UNHEEDED_MS:  # nobody was listening, so nobody was commanding
                self._heeded = frame.clock
            self._clock = frame.clock
            if _is_reading(frame, self._readings):
                newest = frame
        values = self._readings.step(newest)
        if newest and values is not None:
            self._complaint = self._judge(newest, values)
        return values

    def drive(self, action: np.ndarray) -> None:
        """If one wheel would be too fast, all slow down alike, which keeps the direction."""
        speeds = self._to_wheels @ action
        speeds /= max(1.0, (np.abs(speeds) / self._fastest).max())
        self._link.send(Kind.DRIVE, np.rint(speeds / SPEED_UNIT).astype("<i2").tobytes())

    def halt(self) -> None:
        self._link.send(Kind.DRIVE, bytes(2 * len(self._wheels)))

    def complaint(self) -> Trouble | None:
        return self._complaint

    def _adopt(self, table: Table) -> None:
        self.spec = spec = table.spec()
        self._rows = table.channels
        self._wheels = [self._rows[i] for i in spec.of_kind("wheel")]
        self._batteries = [(i, row.empty) for i, row in enumerate(self._rows) if row.empty is not None]
        motions = [("forward", "left", "turn").index(action.name) for action in spec.actions]
        self._to_wheels = wheel_matrix(spec)[:, motions] / [[wheel.scale] for wheel in self._wheels]
        self._fastest = np.array([min(-wheel.low, wheel.high) for wheel in self._wheels])

    def _judge(self, reading: Frame, values: np.ndarray) -> Trouble | None:
        heeding, failed, *tallies = STATUS.unpack_from(reading.payload)
        for name, tally, before in zip(("stale_commands", "corrupt_commands"), tallies, self._tallies, strict=False):
            self.counts[name] += (tally - before) % 2**8
        self._tallies, now = tallies, reading.clock
        self._heeded = now if heeding else self._heeded
        self._flat_since = {i: self._flat_since.get(i, now) for i, empty in self._batteries if values[i] < empty}
        if 0 < failed <= len(self._wheels):
            name = self._wheels[failed - 1].name
            return Trouble("stop", f"a wheel is blocked, or its encoder is unplugged or reversed ({name})")
        for i, since in self._flat_since.items():
            if elapsed(now, since) >= _FLAT_MS:
                return Trouble("end", f"the battery is low or switched off ({values[i]:.1f} {self._rows[i].unit})")
        if elapsed(now, self._heeded) > _UNHEEDED_MS:
            return Trouble("pause", "commands reach the board too late, or not at all")
        return None


def _is_reading(frame: Frame, readings: Readings) -> bool:
    return frame.kind == Kind.READING and len(frame.payload) == readings.size


def _problem(row: Row, value: float) -> str:
    """What is wrong with this reading, from a robot that stands free on the floor."""
    if row.empty is not None and value < row.empty:
        return f"The battery is low: {value:.1f} {row.unit}, where {row.empty:g} is empty. Charge it, or switch it on."
    if row.kind == "cliff" and value > 0.5:
        return f"{row.name} sees no floor. Check its wiring and its height."
    if row.kind == "bump" and value > 0.5:
        return f"{row.name} is pressed. Check that it moves freely."
    return ""
