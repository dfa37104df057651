"""The host's end of a bus of servos. One lost reply is routine, so it retries, counts, and names the servo."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from critter.firmware_bridge.port import Port
from critter.firmware_bridge.so101 import NAMES
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.protocol import BROADCAST, Instruction, Packets, Register, packet
from critter.robot.errors import CritterError

_TRIES = 3
_PATIENT = 0.1
"""Seconds to wait for a reply, outside the control loop."""
_ROUNDS = 8


def name_of(servo: int, names: Sequence[str] = NAMES) -> str:
    return f"{names[servo - 1]} (servo {servo})" if 1 <= servo <= len(names) else f"servo {servo}"


class Bus:
    """`names` are those of the servos that should be on it, in the order of their ids."""

    def __init__(self, port: Port, counts: Counter[str], names: Sequence[str] = NAMES) -> None:
        self.port, self._counts = port, counts
        self.names, self.servos = names, tuple(range(1, len(names) + 1))
        self._packets = Packets(counts)
        self._last: tuple[int, int] | None = None
        self._owed = False
        """Replies may still be on their way."""

    def named(self, *servos: int) -> str:
        return ", ".join(name_of(servo, self.names) for servo in servos)

    def present(self, servos: Collection[int], tries: int = _TRIES) -> set[int]:
        """Those that answer a ping. A ping holds no byte that another kind of robot would act on."""
        self._forget()
        found: dict[int, tuple[int, bytes]] = {}
        for _ in range(tries):
            for servo in servos:
                if servo not in found:
                    self.port.write(packet(servo, Instruction.PING))
                    self._collect(found, [servo], 0, 0.015)
        self._collect(found, servos, 0, _PATIENT)
        return found.keys() & set(servos)

    def roll_call(self) -> set[int]:
        """Every servo that answers a broadcast ping. Two with one id cannot be told from one."""
        self._forget()
        found: dict[int, tuple[int, bytes]] = {}
        self.port.write(packet(BROADCAST, Instruction.PING))
        self._collect(found, [BROADCAST], 0, 3 * _PATIENT)
        return set(found)

    def fetch(self, servos: Sequence[int], address: int, size: int, wait: float) -> dict[int, tuple[int, bytes]]:
        """The status and data of those that answer, within three times `wait`.

        A reply does not name its register, so what has arrived is thrown away, unless the last request was the same:
        then a late reply is better than none.
        """
        if self._last != (address, size):
            self._forget()
            self._last = address, size
        replies: dict[int, tuple[int, bytes]] = {}
        late = {}
        if self._owed:
            late = {servo: (status, data) for servo, status, data in self._packets.feed(self.port.read(), (size,))}
        self._owed = bool(late)
        for attempt in range(_TRIES):
            self.port.write(_sync_read(address, size, *servos))
            if self._collect(replies, servos, size, wait):
                break
            self._owed = True
            # Each servo waits for the one before it, so a dead one must not always come first.
            servos = [servo for servo in reversed(servos) if servo not in replies]
            self._counts["retries"] += attempt < _TRIES - 1
            for servo in servos:
                self._counts[f"lost by {self.named(servo)}"] += 1
        return late | replies

    def read(self, servos: Sequence[int], address: int, size: int) -> list[bytes]:
        """Of registers that do not change by themselves. Two replies must agree, since the checksum is weak."""
        seen: set[tuple[int, bytes]] = set()
        agreed: dict[int, bytes] = {}
        for _ in range(_ROUNDS):
            for servo, (_, data) in self.fetch([s for s in servos if s not in agreed], address, size, _PATIENT).items():
                if (servo, data) in seen:
                    agreed[servo] = data
                seen.add((servo, data))
            if not (silent := [servo for servo in servos if servo not in agreed]):
                return [agreed[servo] for servo in servos]
            if not seen:
                break
        raise CritterError(f"No reply from {self.named(*silent)}. Check the power and the cables.")

    def get(self, servos: Sequence[int], register: Register) -> list[int]:
        return [register.unpack(data) for data in self.read(servos, register.address, register.size)]

    def send(self, register: Register, values: Mapping[int, int]) -> None:
        """One packet to them all. Nothing answers it."""
        data = bytearray((register.address, register.size))
        for servo, value in values.items():
            data.append(servo)
            data += register.pack(value)
        self.port.write(packet(BROADCAST, Instruction.SYNC_WRITE, data))

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Send, and read back."""
        for _ in range(_ROUNDS):
            self.send(register, values)
            time.sleep(0.02 * (register.address < sts.TORQUE.address))  # EEPROM is slow
            self._last = None
            taken = self.get(list(values), register)
            if not (values := {s: v for (s, v), got in zip(values.items(), taken, strict=True) if got != v}):
                return
        raise CritterError(f"{self.named(*values)} did not take a write to register {register.address}.")

    def _forget(self) -> None:
        self.port.discard()
        self._packets.forget()
        self._last = None

    def _collect(self, replies: dict[int, tuple[int, bytes]], servos: Collection[int], size: int, wait: float) -> bool:
        """Whether they have all answered."""
        deadline = time.monotonic() + wait
        while not (complete := all(map(replies.__contains__, servos))) and wait > 0:
            for servo, status, data in self._packets.feed(self.port.read(wait), (size,)):
                replies[servo] = status, data
            wait = deadline - time.monotonic()
        return complete


@lru_cache(256)
def _sync_read(*parameters: int) -> bytes:
    return packet(BROADCAST, Instruction.SYNC_READ, bytes(parameters))
