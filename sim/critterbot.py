"""The Critterbot in PyBullet."""

import numpy as np

from critter.firmware_bridge.critterbot import SPEC
from critter.robot.kinematics import wheel_matrix
from critter.sim.motors import drive, resting_motors
from critter.sim.rover import Rover, RoverSettings
from critter.sim.sensors import Sensors


class CritterbotSettings(RoverSettings, frozen=True):
    pass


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

    def _drive(self, command: np.ndarray) -> tuple[float, float, float]:
        return drive(self._motors, command, self._wheels, self._sizes, self._world.state, SPEC.period)

    def _sense(self) -> np.ndarray:
        return self._sensors.read(self._motors, self._contacts)
