"""What the simulated rovers share: a room, a round body in it, and its true state."""

import math
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from critter.robot.settings import Count, Settings
from critter.robot.spec import Robot
from critter.sim.rooms import generate_room, load_room, with_sources
from critter.sim.sources import MOST_SOURCES, Kind, Sources, source_channels
from critter.sim.world import World


class RoverSettings(Settings, frozen=True):
    room: str | Count | None = None
    """A room file, or a seed for the generator. By default, the run's seed."""
    sources: Annotated[list[Kind], msgspec.Meta(max_length=MOST_SOURCES)] = []
    """The kinds of the sources to put in the room, which the run's seed shuffles. Each adds three channels."""


class Rover(Robot):
    """Subclasses give `spec`, `mass`, `_build`, `_drive` and `_sense`."""

    mass: float

    def __init__(self, settings: RoverSettings, seed: int) -> None:
        super().__init__(settings, seed)
        room = seed if settings.room is None else settings.room
        self.room = load_room(Path(room), self.spec.radius) if isinstance(room, str) else generate_room(room)
        rng = np.random.default_rng([seed, 0x50C])
        self._kinds = [settings.sources[i] for i in rng.permutation(len(settings.sources))]
        self.room = with_sources(self.room, len(self._kinds), rng)
        if self._kinds:
            channels = self.spec.channels + source_channels(len(self._kinds))
            self.spec, self.scorer = (
                msgspec.structs.replace(self.spec, channels=channels),
                "source-score",
            )

    def open(self) -> None:
        self._world = World(self.room, self.spec.radius, self.mass, self.spec.period)
        self._build(np.random.default_rng([self.seed, 0xB0D]))
        self._written = self._in_flight = np.zeros(len(self.spec.actions))
        self._contacts: list[float] = []
        self._sources = Sources(self._kinds, self.room.sources, self.seed, self.spec.period) if self._kinds else None
        self.read()  # compiles the kernels before the clock starts

    def write(self, action: np.ndarray) -> None:
        self._written = np.array(action, float)

    def read(self) -> np.ndarray:
        command, self._in_flight = self._in_flight, self._written  # a command reaches the motors one period late
        self._contacts = self._world.step(self._drive(command))
        return (
            np.concatenate([self._sense(), self._sources.read(self._world.state)]) if self._sources else self._sense()
        )

    def close(self) -> None:
        self._world.close()

    def truth(self) -> tuple[float, float, float, bool]:
        x, y, yaw = self._world.state[:3].tolist()
        return x, y, math.remainder(yaw, math.tau), bool(self._contacts)

    def scene(self) -> dict[str, Any]:
        sources = {"sources": {"kinds": self._kinds, "seed": self.seed}} if self._kinds else {}
        return {"room": msgspec.to_builtins(self.room), **sources}

    def _build(self, rng: np.random.Generator) -> None:
        """Make the motors and the sensors, with this body's flaws."""
        raise NotImplementedError

    def _drive(self, command: np.ndarray) -> tuple[float, float, float]:
        """Advance the motors, and return their force and torque on the body."""
        raise NotImplementedError

    def _sense(self) -> np.ndarray:
        raise NotImplementedError
