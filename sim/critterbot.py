"""The Critterbot in PyBullet."""

from typing import Annotated

import msgspec
import numpy as np

from critter.firmware_bridge.critterbot import SPEC
from critter.robot.kinematics import wheel_matrix
from critter.sim.faults import Fault, Faults
from critter.sim.motors import drive, resting_motors
from critter.sim.rover import Rover, RoverSettings
from critter.sim.sensors import Sensors


class CritterbotSettings(RoverSettings, frozen=True):
    faults: Annotated[tuple[Fault, ...], msgspec.Meta(max_length=1000)] = ()


class Critterbot(Rover):
    """A round rover on three omni wheels, with distance, light, heat, motion and motor sensors, at 100 Hz."""

    Settings = CritterbotSettings
    spec = SPEC
    mass = 3.0

    def _build(self, rng: np.random.Generator) -> None:
        assert self.room.lamp
        self._sensors = Sensors(self._world, self.room.lamp, rng)
        self._wheels = wheel_matrix(SPEC)
        self._sizes = rng.uniform(0.99, 1.01, len(self._wheels))
        self._motors = resting_motors(len(self._wheels))
        self._faults = Faults(self.settings.faults, self._sensors.lamp, rng)

    def _drive(self, command: np.ndarray) -> tuple[float, float, float]:
        self._faults.advance()
        wheels = self._wheels, self._sizes, self._faults.jammed
        return drive(self._motors, command, *wheels, self._world.state, SPEC.period)

    def _sense(self) -> np.ndarray:
        return self._faults.spoil(self._sensors.read(self._motors, self._contacts))
