"""What a clone sees of a robot. Training and driving share this, so they see the same."""

from collections.abc import Sequence

import msgspec
import numpy as np

from critter.perception.walls import Surroundings
from critter.robot.messages import Observation
from critter.robot.spec import Spec

WALLS = "walls"
"""The kind of the readings that come from a rover's memory of walls."""
_AHEAD = np.array([[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]])
_WALL_NAMES = [f"{WALLS}.{what}_{i}" for what in ("gap", "ahead", "left") for i in range(len(_AHEAD))]


def readable(spec: Spec) -> dict[str, str]:
    """The name and kind of each thing that a clone can read: the channels, then the nearest wall from three places."""
    return {c.name: c.kind for c in spec.channels} | dict.fromkeys(_WALL_NAMES * Surroundings.fits(spec), WALLS)


class Senses:
    """The named readings, and how far each is from its own means over the last `memory` seconds."""

    def __init__(self, spec: Spec, names: Sequence[str], memory: Sequence[float], period: float) -> None:
        known = list(readable(spec))
        self._columns = [known.index(name) if name in known else spec.index(name) for name in names]
        self._rates = -np.expm1(-period / np.array(memory, float))[:, None]
        self._means = np.full((len(memory), len(names)), np.nan)
        walled = max(self._columns, default=0) >= len(spec.channels)
        self._walls = Surroundings(msgspec.structs.replace(spec, period=period)) if walled else None
        self._steps = 0

    def step(self, values: np.ndarray) -> np.ndarray:
        """Once each `period`: a row of readings, then a row for each mean."""
        if self._walls:
            self._walls.update([Observation(self._steps, 0.0, values, values[:0])])
            gaps, bearings = self._walls.probe(_AHEAD).T
            values = np.concatenate([values, gaps, np.cos(bearings), np.sin(bearings)])
        self._steps += 1
        readings = values[self._columns]
        self._means = np.where(np.isfinite(self._means), self._means + self._rates * (readings - self._means), readings)
        return np.vstack([readings, readings - self._means])
