"""What calibration does on the bus: numbering a servo, following a sweep, and moving one joint a little."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from critter.firmware_bridge.so101 import SERVOS, STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus, name_of
from critter.firmware_bridge.so101.joints import TURN
from critter.robot.errors import CritterError

_NUDGE, _NUDGE_SPEED = 0.2, 0.25
"""Radians, and rad/s."""
_RESISTED = 0.12
_PERIOD = 0.02


def positions(bus: Bus) -> list[int]:
    """The median of three readings, since one in many may be false. Each is taken within half a turn of the first."""
    rows: dict[int, list[int]] = {servo: [] for servo in bus.servos}
    for _ in range(8):
        if not (short := [servo for servo in bus.servos if len(rows[servo]) < 3]):
            table = np.array([row[:3] for row in rows.values()])
            return np.median(table[:, :1] + _shortest(table - table[:, :1]), axis=1).astype(int).tolist()
        for servo, (_, data) in bus.fetch(short, *sts.POSITION[:2], 0.03).items():
            rows.get(servo, []).append(sts.POSITION.unpack(data))
    raise CritterError(f"No reply from {bus.named(*short)}. Check the power and the cables.")


class Sweep:
    """The ends that each joint has reached, in counts with no offset, unwrapped across 0 and 4095."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._offsets = np.array(bus.get(SERVOS, sts.OFFSET))
        self.now = self.lowest = self.highest = self._offsets + positions(bus)

    def follow(self) -> None:
        self.now = self.now + _shortest(self._offsets + positions(self._bus) - self.now)
        self.lowest, self.highest = np.minimum(self.lowest, self.now), np.maximum(self.highest, self.now)


def hold(bus: Bus) -> list[int]:
    """Switch torque on where the arm is."""
    here = positions(bus)
    bus.write(sts.GOAL, dict(zip(SERVOS, here, strict=True)))
    bus.write(sts.TORQUE, dict.fromkeys(SERVOS, 1))
    return here


@contextmanager
def nudge(bus: Bus, servo: int, start: int, rising: bool) -> Iterator[None]:
    """It goes back afterwards, unless something went wrong."""
    goals = np.linspace(start, start + (2 * rising - 1) * _NUDGE / STEP, round(_NUDGE / _NUDGE_SPEED / _PERIOD))
    _follow(bus, servo, goals)
    yield
    _follow(bus, servo, goals[::-2])
    bus.write(sts.GOAL, {servo: start})


def number_servo(bus: Bus, number: int) -> None:
    """Give the only servo on the bus this id, and the usual baud rate."""
    for baud in sts.BAUDS:
        bus.port.baud = baud
        if found := bus.roll_call():
            break
    if len(found) != 1:
        bus.port.baud = sts.BAUDS[0]
        raise CritterError(f"{len(found)} servos answer, where there must be one. Check the power and the cables.")
    old = found.pop()
    bus.write(sts.TORQUE, {old: 0})
    bus.write(sts.LOCK, {old: 0})
    for register, servo, value in ((sts.ID, old, number), (sts.BAUD, number, 0)):
        bus.send(register, {servo: value})
        time.sleep(0.05)
    bus.port.baud = sts.BAUDS[0]
    bus.write(sts.LOCK, {number: 1})


def _follow(bus: Bus, servo: int, goals: np.ndarray) -> None:
    for goal in goals.round().astype(int).tolist():
        bus.send(sts.GOAL, {servo: goal})
        time.sleep(_PERIOD)
        if abs((here := positions(bus)[servo - 1]) - goal) > _RESISTED / STEP:
            bus.write(sts.GOAL, {servo: here})
            raise CritterError(f"{name_of(servo)} does not follow. The arm is holding. Free it, and run this again.")


def _shortest(steps: np.ndarray) -> np.ndarray:
    return (steps + TURN // 2) % TURN - TURN // 2
