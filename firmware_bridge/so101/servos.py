"""What every robot of STS3215 servos shares: greeting them, believing their replies, and sending them goals."""

import math
import statistics
import struct
import time
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from critter.firmware_bridge.device import Device, DeviceSettings, NotThereError, RestartedError
from critter.firmware_bridge.rigs import SavedRig
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus
from critter.firmware_bridge.so101.health import Health, State, problems_of
from critter.firmware_bridge.so101.joints import TURN, Joints, fits, stored_in
from critter.robot.errors import CritterError
from critter.robot.spec import Trouble

_STATE = struct.Struct("<B15xHxxHBB")
"""From the torque switch to the temperature."""
_WAIT = 0.006
_HELD_SECONDS = 0.08
"""For which a servo's last reply stands in for a lost one."""
_JUMP = 400
"""Counts. No joint moves so far between two replies, so such a one is false unless the next bears it out."""
_NEVER = 10**6


class Servos(Device):
    """The first of `names` are the spec's actions. Any others are only read, and may turn round and round."""

    baud = sts.BAUDS[0]
    polled = True
    names: ClassVar[tuple[str, ...]]

    def __init__(self, settings: DeviceSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._rig: SavedRig | None = None
        self._health = Health(self.counts, self.names)
        self._driven = len(self.spec.actions)
        self._angles = [math.nan] * self._driven
        self._absent: list[int] = []

    def calibration(self) -> SavedRig:
        """The rig that fits these servos, which have all answered. Or raise CritterError."""
        raise NotImplementedError

    def rig(self) -> SavedRig | None:
        return self._rig

    def greet(self) -> None:
        self._bus = bus = Bus(self.port, self.counts, self.names)
        self._absent = sorted(set(bus.servos) - bus.present(bus.servos))
        if self._rig is None:
            require_all(bus, self._absent)
            self._rig = self.calibration()
            self._joints = Joints(self._rig.joints, self.names[: self._driven])
        elif self._absent or not fits(self._rig, stored_in(bus), self.names):
            raise CritterError(f"It is not the same {'arm' if self.spec.arm else 'robot'}.")
        if any(bus.get(bus.servos, sts.MODE)):
            raise CritterError("A servo is not in position mode, so it could spin on. Run `critter calibrate --again`.")
        self._positions, self._loads = [-_NEVER] * len(self.names), [0.0] * len(self.names)
        self._replied = [-math.inf] * len(self.names)
        self._doubted: dict[int, int] = {}
        self._goal, self._armed = [math.nan] * self._driven, False
        self._powered: dict[int, int] = {}
        """For each servo that has shown torque, how many replies since have not."""

    def drive(self, action: np.ndarray) -> None:
        """Each goal is sent every period, which mends a lost one. A goal comes before torque, or a joint would leap."""
        self._goal, self._armed = action.tolist(), True
        self._bus.send(sts.GOAL, goals := self._joints.goals(self._goal))
        if len(self._powered) < self._driven:
            self._bus.send(sts.GOAL, goals)  # twice, since the torque that follows must not find an old one
            self._bus.send(sts.TORQUE, dict.fromkeys(goals, 1))

    def halt(self) -> None:
        """The servos keep their last goal."""

    def complaint(self) -> Trouble | None:
        return self._health.trouble

    def silence(self) -> str:
        if 0 < len(self._absent) < len(self.names):
            return f"no reply from {self._bus.named(*self._absent)}"
        return super().silence()

    def _poll(self) -> bool:
        """Bring `_positions`, `_angles` and `_loads` up to date. False if a servo has been silent for too long."""
        now, bus = time.monotonic(), self._bus
        for servo, state in _states(bus, bus.servos, _WAIT).items():
            i, position = servo - 1, state.position
            if self._jumps(i, position, self._positions[i]) and self._jumps(i, position, self._doubted.pop(i, _NEVER)):
                self._doubted[i] = position
                self.counts["implausible"] += self._replied[i] > 0
                continue
            self._positions[i], self._loads[i], self._replied[i] = position, state.load, now
            self._health.hear(servo, state)
            if state.torque and i < self._driven:
                self._powered[servo] = 0
            elif servo in self._powered and self._armed and not state.status:
                self._powered[servo] += 1
                if self._powered[servo] > 2:
                    raise RestartedError(f"{bus.named(servo)} lost power")
        self._absent = [servo for servo in bus.servos if now - self._replied[servo - 1] > _HELD_SECONDS]
        if self._absent:
            return False
        self.counts["frames"] += 1
        self._angles = self._joints.angles(self._positions)
        self._health.watch(now, self._angles, self._goal, self._loads)
        return True

    def _jumps(self, i: int, position: int, before: int) -> bool:
        step = abs(position - before)
        return step > _JUMP and not (i >= self._driven and TURN - _JUMP <= step < TURN)


def survey(bus: Bus, present: Sequence[int]) -> tuple[float, float, float, list[str]]:
    """For `critter doctor`: the volts, readings a second, their latency, and what is wrong."""
    times, states = [], dict[int, State]()
    for _ in range(50):
        began = time.monotonic()
        states |= _states(bus, present, 0.05)
        times.append(time.monotonic() - began)
    problems = [problem for servo, state in states.items() for problem in problems_of(bus.named(servo), state)]
    volts = statistics.median([state.volts for state in states.values()] or [math.nan])
    return volts, len(times) / sum(times), statistics.median(times), problems


def require_all(bus: Bus, absent: list[int]) -> None:
    """Explain any of its servos that did not answer."""
    if len(absent) == len(bus.servos):
        if baud := other_baud(bus):
            raise CritterError(wrong_baud(baud))
        raise NotThereError("Check that its power supply is plugged in: USB does not power the servos.")
    if absent:
        raise CritterError(absence(bus, absent))
    for servo, model in zip(bus.servos, bus.get(bus.servos, sts.MODEL_NUMBER), strict=True):
        if model != sts.MODEL:
            raise CritterError(f"{bus.named(servo)} is a servo of model {model}, not an STS3215.")


def _states(bus: Bus, servos: Sequence[int], wait: float) -> dict[int, State]:
    states = {}
    for servo, (status, data) in bus.fetch(servos, sts.TORQUE.address, _STATE.size, wait).items():
        torque, position, load, volts, celsius = _STATE.unpack(data)
        if servo in bus.servos:
            load = sts.LOAD.signed(load) / 1000
            states[servo] = State(status, torque, sts.POSITION.signed(position), load, volts / 10, celsius)
    return states


def other_baud(bus: Bus) -> int | None:
    try:
        for baud in sts.BAUDS[1:]:
            bus.port.baud = baud
            if bus.present(bus.servos[:2], tries=1):
                return baud
    finally:
        bus.port.baud = sts.BAUDS[0]
    return None


def wrong_baud(baud: int) -> str:
    return f"Its servos are set to {baud} baud, not {sts.BAUDS[0]}. Set each with `critter calibrate --number-servos`."


def absence(bus: Bus, absent: list[int]) -> str:
    new = "New servos all have the id 1: number them with `critter calibrate --number-servos`."
    advice = new if absent == list(bus.servos[1:]) else "Check the cable that leads to it from the servo before."
    return f"No reply from {bus.named(*absent)}. {advice}"
