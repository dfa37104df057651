"""The host's end of a bus of servos. One lost reply is routine, so it retries, counts, and names the servo."""

import struct
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from critter.firmware_bridge.port import Port
from critter.firmware_bridge.so101 import NAMES
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.protocol import BROADCAST, Instruction, Packets, Register, packet
from critter.robot.errors import CritterError

_TRIES = 3
_PATIENT = 0.1
"""Seconds to wait for a reply, outside the control loop."""
_ROUNDS = 8


def name_of(servo: int) -> str:
    return f"{NAMES[servo - 1]} (servo {servo})" if 1 <= servo <= len(NAMES) else f"servo {servo}"


class Bus:
    def __init__(self, port: Port, counts: Counter[str]) -> None:
        self.port, self._counts = port, counts
        self._packets = Packets(counts)
        self._last: tuple[int, int] | None = None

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
        late = {servo: (status, data) for servo, status, data in self._packets.feed(self.port.read(), (size,))}
        for attempt in range(_TRIES):
            self.port.write(packet(BROADCAST, Instruction.SYNC_READ, bytes((address, size, *servos))))
            self._collect(replies, servos, size, wait)
            # Each servo waits for the one before it, so a dead one must not always come first.
            if not (servos := [servo for servo in reversed(servos) if servo not in replies]):
                break
            self._counts["retries"] += attempt < _TRIES - 1
            for servo in servos:
                self._counts[f"lost by {name_of(servo)}"] += 1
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
        raise CritterError(f"No reply from {', '.join(map(name_of, silent))}. Check the power and the cables.")

    def get(self, servos: Sequence[int], register: Register) -> list[int]:
        return [register.unpack(data) for data in self.read(servos, register.address, register.size)]

    def send(self, register: Register, values: Mapping[int, int]) -> None:
        """One packet to them all. Nothing answers it."""
        entries = b"".join([bytes((servo,)) + register.pack(value) for servo, value in values.items()])
        self.port.write(packet(BROADCAST, Instruction.SYNC_WRITE, struct.pack("BB", *register[:2]) + entries))

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Send, and read back."""
        for _ in range(_ROUNDS):
            self.send(register, values)
            time.sleep(0.02 * (register.address < sts.TORQUE.address))  # EEPROM is slow
            self._last = None
            taken = self.get(list(values), register)
            if not (values := {s: v for (s, v), got in zip(values.items(), taken, strict=True) if got != v}):
                return
        raise CritterError(f"{', '.join(map(name_of, values))} did not take a write to register {register.address}.")

    def _forget(self) -> None:
        self.port.discard()
        self._packets.forget()
        self._last = None

    def _collect(self, replies: dict[int, tuple[int, bytes]], servos: Collection[int], size: int, wait: float) -> None:
        deadline = time.monotonic() + wait
        while wait > 0 and not all(map(replies.__contains__, servos)):
            for servo, status, data in self._packets.feed(self.port.read(wait), (size,)):
                replies[servo] = status, data
            wait = deadline - time.monotonic()
