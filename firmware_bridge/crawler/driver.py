"""The driver of a real crawler or caterpillar: servos for its joints, and one more whose encoder counts distance."""

import math
from collections import Counter
from contextlib import suppress
from typing import Annotated

import msgspec
import numpy as np

from critter.firmware_bridge.crawler import CATERPILLAR, CRAWLER, WHEEL, WHEEL_DIAMETER, servos_of, wrapped
from critter.firmware_bridge.device import DeviceSettings, Exam
from critter.firmware_bridge.port import Port
from critter.firmware_bridge.rigs import Joint, SavedRig, beside, read_rig, saved_rigs
from critter.firmware_bridge.so101 import STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus
from critter.firmware_bridge.so101.joints import MIDDLE, TURN, find_calibration, fits, offset_for, stored_in
from critter.firmware_bridge.so101.servos import Servos, survey
from critter.robot.errors import CritterError

_SPARE = 0.6
"""Radians beyond a joint's range at which the servo's own limits stand, so that a goal can start where a joint lies."""


class CrawlingSettings(DeviceSettings, frozen=True):
    wheel: Annotated[float, msgspec.Meta(ge=0.02, le=1)] = WHEEL_DIAMETER
    """The diameter of the odometer's wheel, in metres."""


class Crawling(Servos):
    """It moves nothing without a rig that fits its servos, so it cannot take an arm for itself."""

    Settings = CrawlingSettings

    def __init__(self, settings: CrawlingSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._metres = 0.0

    @classmethod
    def joints(cls, shafts: list[int], signs: list[int]) -> dict[str, Joint]:
        """A calibration, from each servo's count with no offset at an angle of zero, and the way that it turns."""
        joints = {}
        for i, (name, shaft, sign) in enumerate(zip(cls.names, shafts, signs, strict=True)):
            ends = [0, TURN - 1]
            if name != WHEEL:
                action = cls.spec.actions[i]
                ends = sorted(round(MIDDLE + sign * end / STEP) for end in (action.low - _SPARE, action.high + _SPARE))
            joints[name] = Joint(offset_for(shaft), ends[0], ends[1], MIDDLE, 1 if sign > 0 else -1)
        return joints

    @classmethod
    def examine(cls, port: Port) -> Exam | None:
        if not any(cls._is_ours(path) for path in (beside(port.path), *saved_rigs())):
            return None
        bus = Bus(port, Counter(), cls.names)
        if bus.present(bus.servos) != set(bus.servos):
            return None
        if not (found := find_calibration(port.path, stored_in(bus), False, cls.names)):
            return None
        volts, rate, latency, problems = survey(bus, bus.servos)
        return Exam(cls.spec.name, f"{cls.title} at {volts:.1f} V, calibrated by {found[0]}", rate, latency, problems)

    def calibration(self) -> SavedRig:
        stored, path, given = stored_in(self._bus), self.port.path, self.settings.rig
        found = (given, read_rig(given)) if given else find_calibration(path, stored, False, self.names)
        if not found or not fits(found[1], stored, self.names):
            raise CritterError(
                f"{f'The rig {given!r} does not match' if given else 'No saved rig matches'} what these servos hold. "
                f"If this is {self.title}, run `critter calibrate --robot {self.spec.name} --port {path}`."
            )
        return found[1]

    def greet(self) -> None:
        """How far the wheel turns while the link is lost is not known, so `distance` goes on from where it was."""
        super().greet()
        assert self._rig
        self._bus.write(sts.TORQUE, {len(self.names): 0})
        self._count = self._rig.joints[WHEEL].sign * STEP * self.settings.wheel / 2
        self._wheel: int | None = None

    def sense(self) -> np.ndarray | None:
        if not self._poll():
            return None
        before, self._wheel = self._wheel, self._positions[-1]
        if before is not None:
            self._metres = wrapped(self._metres + self._count * math.remainder(self._wheel - before, TURN))
        return np.array([*self._angles, *self._loads[:-1], self._metres])

    def part(self) -> None:
        """It has no height to fall from, so it is let go."""
        if not self._greeting:
            self._bus.write(sts.TORQUE, dict.fromkeys(self._bus.servos, 0))

    @classmethod
    def _is_ours(cls, path: object) -> bool:
        with suppress(CritterError):
            return read_rig(str(path)).robot == cls.spec.name
        return False


class Crawler(Crawling):
    """A crawler: a shoulder, an elbow and a wheel."""

    title, spec, names = "a crawler", CRAWLER, servos_of(CRAWLER)


class Caterpillar(Crawling):
    """A caterpillar: three joints and a wheel."""

    title, spec, names = "a caterpillar", CATERPILLAR, servos_of(CATERPILLAR)
