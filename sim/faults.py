"""Things that go wrong with a simulated Critterbot, at set times."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from critter.firmware_bridge.critterbot import IR_GAIN, IR_SHIFT, RADIUS, SPEC
from critter.robot.errors import CritterError
from critter.robot.settings import Positive, Settings
from critter.sim.rooms import Point

_COVERED = {"range": IR_GAIN / (RADIUS - SPEC.channels[0].offset + IR_SHIFT + 0.03), "light": 8.0}
"""What each kind reads with something held against the shell in front of it."""


class Fault(Settings, frozen=True, omit_defaults=True):
    at: Annotated[float, msgspec.Meta(ge=0)]
    """Robot time."""
    seconds: Positive = 1e9
    jam: Annotated[int, msgspec.Meta(ge=0, le=2)] | None = None
    """A wheel's number."""
    cover: str | None = None
    """A distance or light sensor's name."""
    lamp: Point | None = None
    """Where the lamp is put."""

    def __post_init__(self) -> None:
        if (self.jam, self.cover, self.lamp).count(None) != 2:
            raise ValueError("A fault has one of `jam`, `cover` and `lamp`")
        if self.cover and SPEC.channels[SPEC.index(self.cover)].kind not in _COVERED:
            raise CritterError(f"Only distance and light sensors can be covered, and '{self.cover}' is neither.")
        if self.lamp and not math.isfinite(sum(self.lamp)):
            raise ValueError("The lamp's place must be finite")


class Faults:
    def __init__(self, faults: Sequence[Fault], lamp: np.ndarray, rng: np.random.Generator) -> None:
        """`lamp` is changed in place."""
        self._faults, self._lamp, self._home, self._rng = faults, lamp, lamp.copy(), rng
        self._ticks = -1
        self._covered: list[int] = []
        self.jammed = np.zeros(len(SPEC.of_kind("wheel")), bool)

    def advance(self) -> None:
        now, self._ticks = self._ticks * SPEC.period, self._ticks + 1
        if self._faults:
            present = [fault for fault in self._faults if 0 <= now - fault.at < fault.seconds]
            self.jammed[:] = [any(fault.jam == i for fault in present) for i in range(len(self.jammed))]
            self._lamp[:] = next((fault.lamp for fault in reversed(present) if fault.lamp), self._home)
            self._covered = [SPEC.index(fault.cover) for fault in present if fault.cover]

    def spoil(self, values: np.ndarray) -> np.ndarray:
        if self._covered:
            values = values.copy()
            for i in self._covered:
                values[i] = round(_COVERED[SPEC.channels[i].kind] + 1.5 * self._rng.standard_normal())
        return values
