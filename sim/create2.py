"""The iRobot Create 2 in PyBullet. Its sizes and steps are iRobot's; how its motors and sensors respond is a guess."""

import math

import msgspec
import numpy as np

from critter.firmware_bridge.create2 import METRES_A_COUNT, SPEC, SPEED_STEP, TOP_SPEED, TRACK
from critter.robot.settings import Fraction
from critter.robot.spec import Trouble
from critter.sim.light_bumpers import LightBumpers, paint
from critter.sim.motors import CURRENT, RIM_SPEED, resting_motors, roll
from critter.sim.rooms import places
from critter.sim.rover import Rover, RoverSettings

_LIGHTS, _BUMPS, _CLIFFS, _FLOORS, _WHEELS, _CURRENTS, _BATTERY = (
    np.array(SPEC.of_kind(kind)) for kind in ("brightness", "bump", "cliff", "floor", "wheel", "current", "battery")
)
_SIDES = np.array([-1.0, 1.0])
"""How a turn to the left moves the left wheel and the right."""
_HEAD_ON, _BUMPER_END = math.radians(20), math.radians(90)
"""A touch within the first of straight ahead closes both switches, and one beyond the second closes neither."""
_CAPACITY, _IDLE_AMPS = 2.7 * 3600, 0.18  # ampere-seconds; A


class Create2Settings(RoverSettings, frozen=True):
    reflectance: Fraction | None = None
    """Of every wall, from 0 (black) to 1. By default the room's, or else drawn for each wall from the run's seed."""


class Create2(Rover):
    """An iRobot Create 2 or Roomba 600: two wheels, light bumpers, a front bumper and cliff sensors, at 67 Hz."""

    Settings = Create2Settings
    spec = SPEC
    mass = 3.5

    def __init__(self, settings: Create2Settings, seed: int) -> None:
        super().__init__(settings, seed)
        given = self.room.reflectance if settings.reflectance is None else settings.reflectance
        walls = len(self.room.edges())
        shades = paint(walls, np.random.default_rng([seed, 0xDA2C])) if given is None else np.full(walls, given)
        self.room = msgspec.structs.replace(self.room, reflectance=shades.tolist())
        self.dropped = np.zeros(2, bool)
        """Whether the left wheel and the right hang over a drop."""

    def trouble(self) -> Trouble | None:
        return Trouble("stop", "a wheel dropped") if self.dropped.any() else None

    def _build(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._lights = LightBumpers(self._world, self.room, [SPEC.channels[i] for i in _LIGHTS], rng)
        self._sizes = rng.uniform(0.99, 1.01) * rng.uniform(0.997, 1.003, 2)
        self._floor = rng.uniform(1800, 2800) * rng.uniform(0.9, 1.1, len(_FLOORS))
        self._underside = places([SPEC.channels[i] for i in (*_CLIFFS, *_WHEELS)])
        self._motors = resting_motors(2)
        self._part_counts = np.zeros(2)
        self._charge = 0.95

    def _drive(self, command: np.ndarray) -> tuple[float, float, float]:
        asked = command[0] + _SIDES * command[1] * TRACK / 2
        speeds = np.minimum(np.maximum(np.rint(asked / SPEED_STEP) * SPEED_STEP, -TOP_SPEED), TOP_SPEED)
        state = self._world.state
        return roll(self._motors, speeds, self._sizes, self.dropped, state, TRACK, self.mass, SPEC.period)

    def _sense(self) -> np.ndarray:
        values = np.zeros(len(SPEC.channels))
        values[_LIGHTS] = self._lights.read()
        for contact in self._contacts:
            if abs(bearing := math.remainder(contact, math.tau)) < _BUMPER_END:
                values[_BUMPS[_SIDES * bearing < _HEAD_ON]] = 1

        over = self.room.over_drop(self._underside, self._world.state)
        values[_CLIFFS], self.dropped = over[:-2], over[-2:]
        noise = self._rng.standard_normal(len(_FLOORS) + 3)
        values[_FLOORS] = np.rint(np.where(over[:-2], 20, self._floor) * (1 + 0.01 * noise[3:]))

        counts, self._part_counts = np.divmod(
            self._part_counts + self._motors[RIM_SPEED] * SPEC.period / METRES_A_COUNT, 1
        )
        values[_WHEELS] = counts * METRES_A_COUNT / SPEC.period
        values[_CURRENTS] = np.rint(self._motors[CURRENT] * (1000 + 40 * noise[:2])) / 1000
        amps = _IDLE_AMPS + float(self._motors[CURRENT].sum())
        self._charge = max(0.0, self._charge - amps * SPEC.period / _CAPACITY)
        values[_BATTERY] = round(13.6 + 2.8 * self._charge - 0.3 * amps + 0.01 * noise[2], 3), self._charge
        return values
