"""A chain of STS3215 servos on one bus, whatever body they move."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from critter.firmware_bridge.so101 import STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.protocol import BROADCAST, Instruction, Packets, packet
from critter.robot.errors import CritterError
from critter.robot.settings import Settings
from critter.sim.emulators.emulator import Emulator
from critter.sim.emulators.sts3215 import Servo

_GEARS, _JAMMED = 0.45, 20.0
"""N m with which a joint resists without torque, which is a guess; and when it is jammed."""


class ChainSettings(Settings, frozen=True):
    calibrated: bool = True
    """If not, its servos have their ids and nothing more, and no rig lies beside its port."""
    reversed: tuple[Annotated[int, msgspec.Meta(ge=1, le=6)], ...] = ()
    """Servos whose counts fall as their joints' angles rise."""
    baud: Literal[1_000_000, 500_000, 115_200] = 1_000_000


class Chain(Emulator):
    """Each servo is mounted at a turn of the seed's choosing, so most sweeps cross from 4095 to 0."""

    def __init__(self, body: Any, settings: ChainSettings, count: int) -> None:
        super().__init__(body, settings)
        self.servos = [Servo(number, settings.baud) for number in range(1, count + 1)]
        self.baud = settings.baud
        for servo in settings.reversed:
            self._index(servo)
        self._mounts = np.random.default_rng([body.seed, 0x575]).integers(4096, size=count)
        self._signs = np.array([-1 if number in settings.reversed else 1 for number in range(1, count + 1)])
        self._packets, self._quiet = Packets(Counter()), False
        self._volts = 7.4
        self._jammed: set[int] = set()

    def hear(self, data: bytes) -> bytes:
        self._quiet = False
        return b"".join([self._obey(*request) for request in self._packets.feed(data)])

    def reset(self) -> bytes:
        for servo in self.servos:
            servo.power_up()
        return b""

    def hands(self) -> dict[str, Callable[..., object]]:
        return {
            "jam": lambda servo: self._jammed.add(self._index(servo)),
            "free": self._jammed.clear,
            "heat": lambda servo, celsius: setattr(self.servos[self._index(servo)], "celsius", celsius),
            "remove": lambda servo: setattr(self.servos[self._index(servo)], "connected", False),
            "attach": lambda servo: setattr(self.servos[self._index(servo)], "connected", True),
            "volts": lambda volts: setattr(self, "_volts", volts),
        }

    def _pause(self) -> None:
        """Once a tick. A servo gives up on half a packet after a pause."""
        if self._quiet:
            self._packets.forget()
        self._quiet = True

    def _brakes(self, pulls: Sequence[int | None]) -> dict[int, float]:
        loose = {i: _GEARS for i, pull in enumerate(pulls) if pull is None}
        return loose | {i: _JAMMED for i in self._jammed if i < len(pulls)}

    def _feel(self, angles: np.ndarray, duties: np.ndarray) -> None:
        shafts = (self._mounts + self._signs * np.round(angles / STEP).astype(int)) % 4096
        for servo, shaft, duty in zip(self.servos, shafts.tolist(), (self._signs * duties).tolist(), strict=True):
            servo.feel(shaft, duty, self._volts, self.body.spec.period)

    def _obey(self, number: int, instruction: int, data: bytes) -> bytes:
        listening = [servo for servo in self.servos if servo.connected]
        if instruction == Instruction.SYNC_READ and len(data) > 2:
            return b"".join([self._obey(each, Instruction.READ, data[:2]) for each in data[2:] if each != BROADCAST])
        if instruction == Instruction.SYNC_WRITE and len(data) > 2:
            for at in range(2, len(data) - data[1], data[1] + 1):
                self._obey(data[at], Instruction.WRITE, data[:1] + data[at + 1 : at + 1 + data[1]])
            return b""
        replies = b""
        for servo in listening:
            if number not in (servo[sts.ID], BROADCAST):
                continue
            answer, speaks = b"", number != BROADCAST and servo[sts.REPLY_LEVEL]
            if instruction == Instruction.PING:
                speaks = True
            elif instruction == Instruction.READ and len(data) == 2:
                answer, speaks = servo.read(data[0], min(data[1], 244)), number != BROADCAST
            elif instruction == Instruction.WRITE and data:
                servo.write(data[0], data[1:])
            elif instruction == Instruction.STAGE:
                servo.staged = data
            elif instruction == Instruction.RUN_STAGED and servo.staged:
                servo.write(servo.staged[0], servo.staged[1:])
            if speaks:
                replies += packet(servo[sts.ID], servo[sts.STATUS], answer)
            self.baud = sts.BAUDS[servo[sts.BAUD] % len(sts.BAUDS)]
        return replies

    def _index(self, servo: float) -> int:
        if servo not in range(1, len(self.servos) + 1):
            raise CritterError(f"The servos are numbered 1 to {len(self.servos)}.")
        return int(servo) - 1
