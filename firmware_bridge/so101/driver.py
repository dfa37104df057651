"""The driver of a real SO-101 or SO-100. On any fault it holds, since without torque it would fall."""

import math
import statistics
import struct
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from critter.firmware_bridge.device import Device, DeviceSettings, Exam, NotThereError, RestartedError
from critter.firmware_bridge.port import Port
from critter.firmware_bridge.rigs import SavedRig
from critter.firmware_bridge.so101 import SERVOS, SPEC, looks_folded
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus, name_of
from critter.firmware_bridge.so101.health import Health, State, problems_of
from critter.firmware_bridge.so101.joints import Joints, find_calibration, fits, read_calibration, stored_in
from critter.robot.errors import CritterError
from critter.robot.spec import Trouble

if TYPE_CHECKING:
    from critter.robot.arm.guard import Guard

_STATE = struct.Struct("<B15xHxxHBB")
"""From the torque switch to the temperature."""
_WAIT = 0.006
_HELD_SECONDS = 0.08
"""For which a servo's last reply stands in for a lost one."""
_JUMP = 400
"""Counts. No joint moves so far between two replies, so such a one is false unless the next bears it out."""
_NEVER = 10**6
_RAMP = 0.3
"""rad/s at which the goal leaves the pose in which torque came on."""
_JAW_TORQUE = 500
"""Half, so that gripping does not overload it."""
_PARKED = 0.12
"""Radians from its resting pose within which it may be released."""
_UNCONFIRMED = (
    "The arm may not move by itself until a person has confirmed which way each joint turns. Run "
    "`critter calibrate --port {}` once: it takes a minute, and keeps the calibration that the servos have."
)


class So101(Device):
    """An SO-101 or SO-100 follower arm."""

    title = "an SO-101"
    baud = sts.BAUDS[0]
    spec = SPEC
    polled = True
    leader = False

    def __init__(self, settings: DeviceSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._rig: SavedRig | None = None
        self._health = Health(self.counts)
        self._park: np.ndarray | None = None
        self._angles = [math.nan] * len(SERVOS)
        self._absent: list[int] = []

    @classmethod
    def examine(cls, port: Port) -> Exam | None:
        bus = Bus(port, Counter())
        if not (present := sorted(bus.present(SERVOS))):
            baud = _other_baud(bus)
            return Exam("so101", "a bus of Feetech servos", 0, math.nan, [_wrong_baud(baud)]) if baud else None
        times, states = [], dict[int, State]()
        for _ in range(50):
            began = time.monotonic()
            states |= _states(bus, present, 0.05)
            times.append(time.monotonic() - began)
        problems = [problem for servo, state in states.items() for problem in problems_of(servo, state)]
        volts = statistics.median([state.volts for state in states.values()] or [math.nan])
        description = f"an SO-101 or SO-100 at {volts:.1f} V"
        if absent := [servo for servo in SERVOS if servo not in present]:
            problems.append(_absence(absent))
        else:
            stored = stored_in(bus)
            if found := find_calibration(port.path, stored, False) or find_calibration(port.path, stored, True):
                description += f", a {'leader' if found[1].leader else 'follower'} calibrated by {found[0]}"
                problems += [_UNCONFIRMED.format(port.path)] * (not found[1].confirmed and not found[1].leader)
            else:
                problems.append(_uncalibrated(port.path, False))
        return Exam("so101", description, len(times) / sum(times), statistics.median(times), problems)

    def open(self) -> None:
        super().open()
        assert self._rig
        view, camera = self._rig.view, self.spec.camera
        if view and camera and (view.width, view.height) == (camera.width, camera.height):
            camera = msgspec.structs.replace(camera, saved=msgspec.to_builtins(view))
            self.spec = msgspec.structs.replace(self.spec, camera=camera)

    def rig(self) -> SavedRig | None:
        return self._rig

    def greet(self) -> None:
        self._bus = bus = Bus(self.port, self.counts)
        self._absent = sorted(set(SERVOS) - bus.present(SERVOS))
        if self._rig is None:
            require_all(bus, self._absent)
            self._rig = self._calibration()
            self._joints = Joints(self._rig.joints)
            self._park = np.array(self._rig.park) if self._rig.park else None
            self.teleop_only = "" if self._rig.confirmed else _UNCONFIRMED.format(self.port.path)
        elif self._absent or not fits(self._rig, stored_in(bus)):
            raise CritterError("It is not the same arm.")
        if any(bus.get(SERVOS, sts.MODE)):
            raise CritterError("A servo is not in position mode, so it could spin on. Run `critter calibrate --again`.")
        self._positions, self._loads = [-_NEVER] * len(SERVOS), [0.0] * len(SERVOS)
        self._replied = [-math.inf] * len(SERVOS)
        self._doubted: dict[int, int] = {}
        self._slack: list[float] | None = None
        """What is still added to each goal, to ramp in. None until torque is asked for."""
        self._goal = [math.nan] * len(SERVOS)
        self._powered: dict[int, int] = {}
        """For each servo that has shown torque, how many replies since have not."""

    def sense(self) -> np.ndarray | None:
        now = time.monotonic()
        for servo, state in _states(self._bus, SERVOS, _WAIT).items():
            i, position = servo - 1, state.position
            if abs(position - self._positions[i]) > _JUMP and abs(position - self._doubted.pop(servo, _NEVER)) > _JUMP:
                self._doubted[servo] = position
                self.counts["implausible"] += self._replied[i] > 0
                continue
            self._positions[i], self._loads[i], self._replied[i] = position, state.load, now
            self._health.hear(servo, state)
            if state.torque:
                self._powered[servo] = 0
            elif servo in self._powered and self._slack is not None and not state.status:
                self._powered[servo] += 1
                if self._powered[servo] > 2:
                    raise RestartedError(f"{name_of(servo)} lost power")
        self._absent = [servo for servo in SERVOS if now - self._replied[servo - 1] > _HELD_SECONDS]
        if self._absent:
            return None
        self.counts["frames"] += 1
        self._angles = self._joints.angles(self._positions)
        self._health.watch(now, self._angles, self._goal, self._loads)
        if self._park is None and self._slack is None and not self._powered and looks_folded(self._angles):
            self._park = np.array(self._angles)
        return np.array(self._angles + self._loads)

    def drive(self, action: np.ndarray) -> None:
        """Each goal is sent every period, which mends a lost one. A goal comes before torque, or the arm would leap."""
        if self._slack is None:
            self._slack = (self._angles - action).tolist()
        elif any(self._slack):
            most = _RAMP * self.spec.period
            self._slack = (self._slack - np.clip(self._slack, -most, most)).tolist()
        self._goal = (action + self._slack if any(self._slack) else action).tolist()
        goals = self._joints.goals(self._goal)
        if len(self._powered) < len(SERVOS):
            self._bus.send(sts.TORQUE_LIMIT, {SERVOS[-1]: _JAW_TORQUE})
            self._bus.send(sts.GOAL, goals)  # twice, since the torque that follows must not find an old one
            self._bus.send(sts.GOAL, goals)
            self._bus.send(sts.TORQUE, dict.fromkeys(SERVOS, 1))
        else:
            self._bus.send(sts.GOAL, goals)

    def halt(self) -> None:
        """The servos keep their last goal."""

    def complaint(self) -> Trouble | None:
        return self._health.trouble

    def silence(self) -> str:
        if 0 < len(self._absent) < len(SERVOS):
            return f"no reply from {', '.join(map(name_of, self._absent))}"
        return super().silence()

    def park(self, guard: "Guard", objection: Callable[[], str]) -> str:
        from critter.firmware_bridge.so101.parking import fold

        if self._parked():
            return ""
        if self._park is None or self.teleop_only:
            return "The arm is left holding, since it has no resting pose yet. Support it, and switch it off."
        why = fold(self, guard, self._park, objection) or "it did not get there" * (not self._parked())
        return why and f"The arm is left holding, not parked: {why}. `critter run park` tries again."

    def part(self) -> None:
        if self._parked() and self._slack is not None and not self._greeting:
            self._bus.write(sts.TORQUE, dict.fromkeys(SERVOS, 0))

    def _parked(self) -> bool:
        """The wrist's roll and the jaw hold up nothing."""
        return self._park is not None and bool(np.abs(self._angles - self._park)[1:4].max() < _PARKED)

    def _calibration(self) -> SavedRig:
        stored, path, given = stored_in(self._bus), self.port.path, self.settings.rig
        if given is None:
            if not (found := find_calibration(path, stored, self.leader)):
                raise CritterError(_uncalibrated(path, self.leader))
            return found[1]
        rig = read_calibration(given, self.leader)
        if rig.leader != self.leader:
            raise CritterError(f"'{given}' is the rig of a {'leader' if rig.leader else 'follower'} arm.")
        if not fits(rig, stored):
            raise CritterError(
                f"The servos on {path} do not hold the calibration '{given}': this is another arm, or it has been "
                "calibrated since. Check the port, or run `critter calibrate`."
            )
        return rig


class Leader(So101):
    """The arm that a person moves. It is never sent a goal, since that may switch its torque on."""

    leader = True

    def greet(self) -> None:
        super().greet()
        self._bus.write(sts.TORQUE, dict.fromkeys(SERVOS, 0))

    def drive(self, action: np.ndarray) -> None:
        raise CritterError("A leader arm cannot be driven.")


def require_all(bus: Bus, absent: list[int]) -> None:
    """Explain any of the six that did not answer."""
    if len(absent) == len(SERVOS):
        if baud := _other_baud(bus):
            raise CritterError(_wrong_baud(baud))
        raise NotThereError("Check that its power supply is plugged in: USB does not power the servos.")
    if absent:
        raise CritterError(_absence(absent))
    for servo, model in zip(SERVOS, bus.get(SERVOS, sts.MODEL_NUMBER), strict=True):
        if model != sts.MODEL:
            raise CritterError(f"{name_of(servo)} is a servo of model {model}, not an STS3215.")


def _states(bus: Bus, servos: Sequence[int], wait: float) -> dict[int, State]:
    states = {}
    for servo, (status, data) in bus.fetch(servos, sts.TORQUE.address, _STATE.size, wait).items():
        torque, position, load, volts, celsius = _STATE.unpack(data)
        if servo in SERVOS:
            load = sts.LOAD.signed(load) / 1000
            states[servo] = State(status, torque, sts.POSITION.signed(position), load, volts / 10, celsius)
    return states


def _other_baud(bus: Bus) -> int | None:
    try:
        for baud in sts.BAUDS[1:]:
            bus.port.baud = baud
            if bus.present(SERVOS[:2], tries=1):
                return baud
    finally:
        bus.port.baud = sts.BAUDS[0]
    return None


def _wrong_baud(baud: int) -> str:
    return f"Its servos are set to {baud} baud, not {sts.BAUDS[0]}. Set each with `critter calibrate --number-servos`."


def _absence(absent: list[int]) -> str:
    new = "New servos all have the id 1: number them with `critter calibrate --number-servos`."
    advice = new if absent == list(SERVOS[1:]) else "Check the cable that leads to it from the servo before."
    return f"No reply from {', '.join(map(name_of, absent))}. {advice}"


def _uncalibrated(port: str, leader: bool) -> str:
    return (
        "No saved rig and no LeRobot calibration file matches what these servos hold. "
        f"Run `critter calibrate --port {port}{' --leader' * leader}`."
    )
