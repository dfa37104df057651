"""Feetech's STS3215 servos: their packets and registers."""

from collections import Counter
from collections.abc import Container
from enum import IntEnum
from typing import NamedTuple

BROADCAST = 254
MODEL = 777
BAUDS = (1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400)
"""By their codes."""
STATUS_BITS = {0x01: "a wrong voltage", 0x02: "a fault of its angle sensor", 0x04: "overheating"}
STATUS_BITS |= {0x08: "overcurrent", 0x20: "overload"}
MULTI_TURN = 0x10
"""In `PHASE`."""
_START = b"\xff\xff"


class Instruction(IntEnum):
    PING, READ, WRITE, STAGE, RUN_STAGED, SYNC_READ, SYNC_WRITE = 1, 2, 3, 4, 5, 0x82, 0x83


class Register(NamedTuple):
    """Little-endian. A signed one is a magnitude with a sign bit."""

    address: int
    size: int = 1
    sign: int = 0

    def pack(self, value: int) -> bytes:
        return (value if value >= 0 else self.sign - value).to_bytes(self.size, "little")

    def unpack(self, data: bytes | bytearray) -> int:
        return self.signed(int.from_bytes(data, "little"))

    def signed(self, word: int) -> int:
        return -(word & self.sign - 1) if word & self.sign else word


MODEL_NUMBER, ID, BAUD, REPLY_LEVEL = Register(3, 2), Register(5), Register(6), Register(8)
LOWEST, HIGHEST, PHASE, OFFSET, MODE = (
    Register(9, 2),
    Register(11, 2),
    Register(18),
    Register(31, 2, 1 << 11),
    Register(33),
)
TORQUE, ACCELERATION, GOAL, TORQUE_LIMIT = Register(40), Register(41), Register(42, 2, 1 << 15), Register(48, 2)
LOCK, POSITION, SPEED, LOAD = Register(55), Register(56, 2, 1 << 15), Register(58, 2, 1 << 15), Register(60, 2, 1 << 10)
VOLTAGE, TEMPERATURE, STATUS, MOVING, CURRENT = Register(62), Register(63), Register(65), Register(66), Register(69, 2)


def packet(servo: int, code: int, data: bytes | bytearray = b"") -> bytes:
    """`code` is a request's instruction, or a reply's status."""
    body = bytes((servo, len(data) + 2, code)) + data
    return _START + body + bytes((~sum(body) & 255,))


def describe_status(status: int) -> str:
    return " and ".join(words for bit, words in STATUS_BITS.items() if status & bit) or f"status {status:#x}"


class Packets:
    """Packets, out of bytes that may hold anything else. Nothing is escaped, so their start can occur in data too."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._pending = b""

    def feed(self, data: bytes, sizes: Container[int] = range(245)) -> list[tuple[int, int, bytes]]:
        """The servo, code and data of each that this completes. One whose data has another size is not waited for."""
        data, found, search = self._pending + data, [], 0
        length = len(data)
        while 0 <= (start := data.find(_START, search)) < length - 3:
            end = start + 4 + data[start + 3]
            search = start + 1
            if data[start + 2] > BROADCAST or end - start - 6 not in sizes:
                continue
            if end > length:
                break
            if sum(data[start + 2 : end]) & 255 == 255:
                found.append((data[start + 2], data[start + 4], data[start + 5 : end - 1]))
                search = end
            else:
                self._counts["corrupt"] += 1
        self._pending = data[max(search, length - 1) if start < 0 else start :]
        return found

    def forget(self) -> None:
        self._pending = b""
