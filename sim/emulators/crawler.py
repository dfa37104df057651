"""A crawler's or a caterpillar's bus of servos, on its PyBullet body."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from critter.firmware_bridge.crawler import WHEEL_DIAMETER, driver
from critter.firmware_bridge.rigs import SavedRig, beside, write_rig
from critter.firmware_bridge.so101 import STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.robot.errors import CritterError
from critter.sim.crawler import bodies
from critter.sim.emulators.chain import Chain, ChainSettings


class _CrawlingEmulator(Chain):
    """The last servo is the odometer's. While its torque is on, its wheel is locked."""

    Settings = ChainSettings
    Driver: ClassVar[type[driver.Crawling]]

    def __init__(self, body: bodies.Crawling, settings: ChainSettings) -> None:
        super().__init__(body, settings, len(self.Driver.names))
        self._joints = self.Driver.joints(self._mounts.tolist(), self._signs.tolist())
        if settings.calibrated:
            for servo, joint in zip(self.servos, self._joints.values(), strict=True):
                servo[sts.OFFSET], servo[sts.LOWEST], servo[sts.HIGHEST] = msgspec.structs.astuple(joint)[:3]
                servo.save()
        self._angles = self._goals = np.array(body.start)
        self._metres = self._wheel = 0.0
        self._in_hand: np.ndarray | None = None
        """The pose in which a person holds it, until its torque comes on."""
        self.tick()

    def tick(self) -> bytes:
        self._pause()
        *pulls, locked = (servo.pull for servo in self.servos)
        if any(pull is not None for pull in pulls):
            self._in_hand = None
        self._goals = self._angles + self._signs[:-1] * STEP * [pull or 0 for pull in pulls]
        self.body.brakes = self._brakes(pulls)
        self.body.write(self._goals)
        if self._in_hand is not None:
            self.body.place(self._in_hand)
        self._angles, duties, (metres,) = np.split(self.body.read(), [len(pulls), -1])
        if locked is None and len(pulls) not in self._jammed:
            self._wheel += math.remainder(metres - self._metres, 2 * self.body.spec.channels[-1].high)
        self._metres = metres
        self._feel(np.append(self._angles, self._wheel / (WHEEL_DIAMETER / 2)), np.append(duties, 0))
        return b""

    def motors(self) -> list[float]:
        """The goal of each joint, in radians. One without torque has its own angle."""
        return self._goals.round(5).tolist()

    def state(self) -> dict[str, Any]:
        return {"joints": self._angles.round(5).tolist(), "torque": [servo.pull is not None for servo in self.servos]}

    def hands(self) -> dict[str, Callable[..., object]]:
        return super().hands() | {"pose": self._pose, "slide": lambda metres: self.body.place(self._angles, metres)}

    def serve(self, port: Path) -> list[str]:
        if self.settings.calibrated:
            write_rig(beside(port), SavedRig(self.body.spec.name, 1, str(port), confirmed=True, joints=self._joints))
        return []

    def _pose(self, *angles: float) -> None:
        if len(angles) != len(self._angles):
            raise CritterError(f"A pose is {len(self._angles)} angles, in radians.")
        self._in_hand = np.clip(angles, -1.5, 1.5)


class CrawlerEmulator(_CrawlingEmulator):
    Body, Driver = bodies.Crawler, driver.Crawler


class CaterpillarEmulator(_CrawlingEmulator):
    Body, Driver = bodies.Caterpillar, driver.Caterpillar
