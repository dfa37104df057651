"""Telling when a servo is in trouble: by its status bits, its temperature, or by straining without moving."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from critter.firmware_bridge.so101.bus import name_of
from critter.firmware_bridge.so101.protocol import describe_status
from critter.robot.spec import Trouble

_HOT = 65
"""Degrees. At 70 a servo cuts its own torque, and the arm falls."""
_LOW_VOLTS = 4.7
_REPLIES = 5
"""In a row that must agree, since the checksum is weak and a supply may dip for a moment."""
_STALL_ERROR, _STALL_LOAD, _STALL_CREEP, _STALL_SECONDS = 0.12, 0.3, 0.02, 0.5


class State(msgspec.Struct, gc=False):
    status: int
    torque: int
    position: int
    load: float
    volts: float
    celsius: int


class Health:
    def __init__(self, counts: Counter[str], names: Sequence[str]) -> None:
        self._counts, self._names = counts, names
        self._faults: dict[int, tuple[int, str]] = {}
        self._straining: dict[int, tuple[float, float]] = {}
        """Since when, and at what angle."""
        self._stalled = ""

    @property
    def trouble(self) -> Trouble | None:
        reason = next((fault for replies, fault in self._faults.values() if replies >= _REPLIES), self._stalled)
        return Trouble("stop", reason) if reason else None

    def hear(self, servo: int, state: State) -> None:
        if state.status or state.celsius >= _HOT:
            fault = _fault(name_of(servo, self._names), state)
            self._faults[servo] = self._faults.get(servo, (0, ""))[0] + 1, fault
            if state.status:
                self._counts[fault] += 1
        elif self._faults:
            self._faults.pop(servo, None)

    def watch(self, now: float, angles: list[float], goals: list[float], loads: list[float]) -> None:
        """The last servo is left out: it is a jaw, for which to grip is to stall, or an odometer's wheel."""
        self._stalled = ""
        for servo, angle, goal, load in zip(range(1, len(self._names)), angles, goals, loads, strict=False):
            if abs(goal - angle) > _STALL_ERROR and abs(load) > _STALL_LOAD:
                since, where = self._straining.setdefault(servo, (now, angle))
                if abs(angle - where) > _STALL_CREEP:
                    self._straining[servo] = now, angle
                elif now - since > _STALL_SECONDS:
                    self._stalled = f"{name_of(servo, self._names)} is stalled"
            elif self._straining:
                self._straining.pop(servo, None)


def problems_of(name: str, state: State) -> list[str]:
    """For `critter doctor`."""
    if fault := _fault(name, state):
        return [f"{fault}. Switch the robot off, and let it rest."]
    return [f"{name} has only {state.volts} V. Check the power supply."] * (state.volts < _LOW_VOLTS)


def _fault(name: str, state: State) -> str:
    if state.status:
        return f"{name} reports {describe_status(state.status)}"
    return f"{name} has overheated, at {state.celsius} degrees" if state.celsius >= _HOT else ""
