"""The Critterbot in PyBullet."""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from critter.firmware_bridge.critterbot import RADIUS, SPEC
from critter.robot.kinematics import wheel_matrix
from critter.robot.settings import Count, Settings
from critter.robot.spec import Robot
from critter.sim.motors import drive, resting_motors
from critter.sim.rooms import generate_room, load_room
from critter.sim.sensors import Sensors
from critter.sim.world import World

_MASS = 3.0


class CritterbotSettings(Settings, frozen=True):
    room: str | Count | None = None
    """A room file, or a seed for the generator. By default, the run's seed."""


class Critterbot(Robot):
    """A round rover on three omni wheels, with distance, light, heat, motion and motor sensors, at 100 Hz."""

    Settings = CritterbotSettings
    spec = SPEC

    def __init__(self, settings: CritterbotSettings, seed: int) -> None:
        super().__init__(settings, seed)
        room = seed if settings.room is None else settings.room
        self.room = load_room(Path(room), RADIUS) if isinstance(room, str) else generate_room(room)

    def open(self) -> None:
        assert self.room.lamp
        rng = np.random.default_rng([self.seed, 0xB0D])
        self._world = World(self.room, RADIUS, _MASS, SPEC.period)
        self._sensors = Sensors(self._world, self.room.lamp, rng)
        self._wheels = wheel_matrix(SPEC)
        self._sizes = rng.uniform(0.99, 1.01, len(self._wheels))
        self._motors = resting_motors(len(self._wheels))
        self._written = self._in_flight = np.zeros(3)
        self._contacts: list[float] = []
        self.read()  # compiles the kernels before the clock starts

    def write(self, action: np.ndarray) -> None:
        self._written = np.array(action, float)

    def read(self) -> np.ndarray:
        command, self._in_flight = self._in_flight, self._written  # a command reaches the motors one period late
        wrench = drive(self._motors, command, self._wheels, self._sizes, self._world.state, SPEC.period)
        self._contacts = self._world.step(wrench)
        return self._sensors.read(self._motors, self._contacts)

    def close(self) -> None:
        self._world.close()

    def truth(self) -> tuple[float, float, float, bool]:
        x, y, yaw = self._world.state[:3].tolist()
        return x, y, math.remainder(yaw, math.tau), bool(self._contacts)

    def scene(self) -> dict[str, Any]:
        return {"room": msgspec.to_builtins(self.room)}
