"""The cable to an emulated device: a pty, and all that can go wrong on it."""

import array
import fcntl
import math
import os
import pty
import sys
import termios
import tty
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
from serial import serialposix

from critter.robot.settings import Fraction, Settings
from critter.sim.emulators.emulator import Seconds


class Faults(Settings, frozen=True):
    corrupt: Fraction = 0.0
    """The share of bytes that are changed, each way."""
    lose: Fraction = 0.0
    """The share of bytes that vanish, each way."""
    delay: Seconds = 0.0
    """Each way."""
    chatter: Fraction = 0.0
    """The share of the device's messages that have a line of text before them."""


_CHATTER = (
    b"    Flash CRC successful: 0x0 (0x0)\n\r",
    b"bat:   min 0  sec 10  mV 17061  mA 1016  tenths-deg-C 348  mAH 2696  state 5\n\r",
    b"processor-sleep\n\r",
)


class Wire:
    """`path` is a link to the pty, since a pty that is plugged in again has a new name, as a real port may."""

    def __init__(self, path: Path, baud: int, faults: Faults, rng: np.random.Generator) -> None:
        self.path, self.baud, self.faults = path, baud, faults
        self.master: int | None = None
        self._rng = rng
        self._inbound: deque[tuple[float, bytes]] = deque()
        self._outbound: deque[tuple[float, bytes]] = deque()
        self.plug()

    def plug(self) -> None:
        if self.master is None:
            self.master, self._slave = pty.openpty()  # the slave stays open, or the pty would hang up between clients
            tty.setraw(self._slave)
            settings = termios.tcgetattr(self._slave)
            settings[4:6] = [getattr(termios, f"B{self.baud}", settings[4])] * 2
            termios.tcsetattr(self._slave, termios.TCSANOW, settings)
            os.set_blocking(self.master, False)
            self.path.symlink_to(os.ttyname(self._slave))

    def unplug(self) -> None:
        if self.master is not None:
            self.path.unlink(missing_ok=True)
            os.close(self.master)
            os.close(self._slave)
            self.master = None
            self._inbound.clear()
            self._outbound.clear()

    def due(self) -> float:
        """When delayed bytes are next to arrive."""
        return min([queue[0][0] for queue in (self._inbound, self._outbound) if queue], default=math.inf)

    def receive(self, now: float) -> bytes:
        """What reaches the device now. At the wrong baud rate it makes out nothing."""
        if self.master is not None:
            with suppress(BlockingIOError):
                data = os.read(self.master, 1 << 16)
                if self._in_tune():
                    self._inbound.append((now + self.faults.delay, self._spoil(data)))
        return _arrived(self._inbound, now)

    def send(self, data: bytes, now: float) -> None:
        """Also passes on what was delayed until now. What the client leaves unread is lost, as in a UART."""
        if self.master is None:
            return
        if data:
            if self.faults.chatter and self._rng.random() < self.faults.chatter:
                data = _CHATTER[self._rng.integers(len(_CHATTER))] + data
            data = self._spoil(data) if self._in_tune() else self._rng.bytes(len(data) // 2)
            self._outbound.append((now + self.faults.delay, data))
        if data := _arrived(self._outbound, now):
            with suppress(BlockingIOError):
                os.write(self.master, data)

    def _in_tune(self) -> bool:
        """Only Linux tells the rate as a number, however the client set it."""
        if sys.platform != "linux":
            return True
        settings = array.array("I", [0] * 11)
        fcntl.ioctl(self._slave, serialposix.TCGETS2, settings)
        return settings[-1] == self.baud

    def _spoil(self, data: bytes) -> bytes:
        return spoil(data, self.faults, self._rng)


def spoil(data: bytes, faults: Faults, rng: np.random.Generator) -> bytes:
    if not (faults.corrupt or faults.lose):
        return data
    changed, lost = rng.random((2, len(data))) < [[faults.corrupt], [faults.lose]]
    return (np.frombuffer(data, np.uint8) ^ (changed * rng.integers(1, 256, len(data), np.uint8)))[~lost].tobytes()


def _arrived(queue: deque[tuple[float, bytes]], now: float) -> bytes:
    data = b""
    while queue and queue[0][0] <= now:
        data += queue.popleft()[1]
    return data
