"""The driver of a real SO-101 or SO-100. On any fault it holds, since without torque it would fall."""

import math
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from critter.firmware_bridge.device import DeviceSettings, Exam
from critter.firmware_bridge.port import Port
from critter.firmware_bridge.rigs import SavedRig
from critter.firmware_bridge.so101 import NAMES, SERVOS, SPEC, looks_folded
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus
from critter.firmware_bridge.so101.joints import find_calibration, fits, read_calibration, stored_in
from critter.firmware_bridge.so101.servos import Servos, absence, other_baud, survey, wrong_baud
from critter.robot.errors import CritterError

if TYPE_CHECKING:
    from critter.robot.arm.guard import Guard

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


class So101(Servos):
    """An SO-101 or SO-100 follower arm."""

    title = "an SO-101"
    spec = SPEC
    names = NAMES
    leader = False

    def __init__(self, settings: DeviceSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._park: np.ndarray | None = None

    @classmethod
    def examine(cls, port: Port) -> Exam | None:
        bus = Bus(port, Counter())
        if not (present := sorted(bus.present(SERVOS))):
            baud = other_baud(bus)
            return Exam("so101", "a bus of Feetech servos", 0, math.nan, [wrong_baud(baud)]) if baud else None
        volts, rate, latency, problems = survey(bus, present)
        description = f"an SO-101 or SO-100 at {volts:.1f} V"
        if absent := [servo for servo in SERVOS if servo not in present]:
            problems.append(absence(bus, absent))
        else:
            stored = stored_in(bus)
            if found := find_calibration(port.path, stored, False) or find_calibration(port.path, stored, True):
                description += f", a {'leader' if found[1].leader else 'follower'} calibrated by {found[0]}"
                problems += [_UNCONFIRMED.format(port.path)] * (not found[1].confirmed and not found[1].leader)
            else:
                problems.append(_uncalibrated(port.path, False))
        return Exam("so101", description, rate, latency, problems)

    def open(self) -> None:
        super().open()
        assert self._rig
        view, camera = self._rig.view, self.spec.camera
        if view and camera and (view.width, view.height) == (camera.width, camera.height):
            camera = msgspec.structs.replace(camera, saved=msgspec.to_builtins(view))
            self.spec = msgspec.structs.replace(self.spec, camera=camera)

    def greet(self) -> None:
        super().greet()
        self._slack: list[float] | None = None
        """What is still added to each goal, to ramp in. None until torque is asked for."""

    def sense(self) -> np.ndarray | None:
        if not self._poll():
            return None
        if self._park is None and self._slack is None and not self._powered and looks_folded(self._angles):
            self._park = np.array(self._angles)
        return np.array(self._angles + self._loads)

    def drive(self, action: np.ndarray) -> None:
        if self._slack is None:
            self._slack = (self._angles - action).tolist()
        elif any(self._slack):
            most = _RAMP * self.spec.period
            self._slack = (self._slack - np.clip(self._slack, -most, most)).tolist()
        if len(self._powered) < len(SERVOS):
            self._bus.send(sts.TORQUE_LIMIT, {SERVOS[-1]: _JAW_TORQUE})
        super().drive(action + self._slack if any(self._slack) else action)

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

    def calibration(self) -> SavedRig:
        rig = self._matching_rig()
        self._park = np.array(rig.park) if rig.park else None
        self.teleop_only = "" if rig.confirmed else _UNCONFIRMED.format(self.port.path)
        return rig

    def _matching_rig(self) -> SavedRig:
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


def _uncalibrated(port: str, leader: bool) -> str:
    return (
        "No saved rig and no LeRobot calibration file matches what these servos hold. "
        f"Run `critter calibrate --port {port}{' --leader' * leader}`."
    )
