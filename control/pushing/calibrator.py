"""The arm measures itself, its table and its camera."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from critter.control.pushing.motion import FAST, ArmMotion, Leg
from critter.control.pushing.routine import Routine, Script
from critter.perception.table.calibrating import Sighting, fit_rig, pixels_off, what_moved
from critter.perception.table.scene import parse
from critter.perception.table.view import View, cell_of
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.chain import JAW
from critter.robot.arm.guard import CRAWL
from critter.robot.errors import CritterError
from critter.robot.messages import End, Look, Move, Rig, Status
from critter.robot.node import Context
from critter.robot.pictures import decode
from critter.robot.settings import Settings

_HIGH = 0.1
"""Clears the objects, wherever the table turns out to be."""
_IN_THE_AIR = [
    (0.21, -45, _HIGH, 25),
    (0.3, -40, _HIGH, 40),
    (0.27, -20, 0.16, 45),
    (0.2, -12, _HIGH, 40),
    (0.31, 0, _HIGH, 35),
    (0.23, 8, 0.17, 45),
    (0.27, 22, _HIGH, 25),
    (0.3, 42, 0.15, 45),
    (0.21, 45, _HIGH, 35),
]
"""Metres from the pan axis, degrees of bearing, height, and degrees of tilt, which shows the fingers to the camera."""
_WIGGLE = 0.4
_PROBES = 6
_ROOM = 0.06
_SHOWN = np.radians(22)
_CHECKS = 4
"""Sightings by which a saved rig is judged."""
_MOVED_PIXELS = 2.0


class CalibratorSettings(Settings, frozen=True):
    only: bool = False
    """Measure afresh, whatever is saved, and then end the run."""


class Calibrator(Routine):
    """Finds the jaw in the picture by wiggling it, probes the table where it is bare, and sends the fitted `Rig`.

    If the camera has a saved rig, and the first few sightings bear it out, it sends that instead.
    """

    Settings = CalibratorSettings
    outputs = (Move, Look, Rig, Status, End)

    def __init__(self, settings: CalibratorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._motion = ArmMotion(self)
        self._sightings: list[Sighting] = []
        self._touches: list[np.ndarray] = []
        self._rests: list[tuple[np.ndarray, np.ndarray]] = []
        self._rig: Rig | None = None
        self._facts: dict[str, Any] = {}
        self._eye = 0.6 + 0j  # until it is known, the camera is taken to be in front

    def script(self) -> Script[None]:
        saved = None if self.settings.only else self.camera.saved
        rig = (yield from self._check(saved)) if saved else None
        self._rig = rig = rig or (yield from self._measure())
        yield rig
        yield Status(self.now, "working", f"Calibrated, to {rig.error:.1f} pixels.")
        if self.settings.only:
            yield from self.wait(0.2)
            yield End()

    def _check(self, saved: dict[str, Any]) -> Script[Rig | None]:
        yield Status(self.now, "working", "Checking the view against the saved rig.")
        yield from self._in_the_air(_IN_THE_AIR[:: len(_IN_THE_AIR) // _CHECKS][:_CHECKS])
        yield from self._motion.retire()
        rig = Rig.of(saved, self.now)
        off = pixels_off(self._motion.chain, rig, self._sightings) if len(self._sightings) >= _CHECKS - 1 else np.inf
        self._facts = {"saved_rig_holds": bool(off < _MOVED_PIXELS + rig.error), "saved_rig_pixels_off": min(off, 640)}
        if self._facts["saved_rig_holds"]:
            return rig
        moved = "The view is not that of the saved rig: the camera or the arm has moved."
        yield Status(self.now, "working", f"{moved} `critter calibrate` saves a new one.")
        return None

    def _in_the_air(self, poses: Sequence[tuple[float, float, float, float]]) -> Script[None]:
        yield from self._motion.retire()
        for radius, bearing, height, tilt in poses:
            place = np.array([complex(*self._motion.inverse.axis) + radius * np.exp(1j * np.radians(bearing))])
            yield from self._go([(self._motion.joints(place, height, self._facing(place[0]), np.radians(tilt)), FAST)])
            yield from self._sight()

    def _measure(self) -> Script[Rig]:
        yield Status(self.now, "working", "Calibrating: finding the jaw in the picture, then the table.")
        axis = complex(*self._motion.inverse.axis)
        yield from self._in_the_air(_IN_THE_AIR)
        for spot in (yield from self._bare_spots(axis)):
            yield from self._probe(spot)
        if len(self._touches) < 3:
            low, high = (round(100 * z) for z in self._motion.arm.table)
            raise CritterError(f"The arm did not find the table. It must lie {low} to {high} cm above the arm's base.")
        yield from self._motion.retire()
        return self._fit()

    def summary(self) -> dict[str, Any]:
        if not (rig := self._rig):
            return {}
        counts = {"sightings": len(self._sightings), "touches": len(self._touches)}
        return {"seconds": round(rig.t, 2), "error_pixels": rig.error, **counts, **self._facts}

    def _facing(self, place: complex) -> float:
        """The heading at which the jaw opens across the camera's line of sight, as far as the wrist allows.

        It opens to each side in turn, or an error in its zero would pass for a shift of the camera.
        """
        outward = place - complex(*self._motion.inverse.axis)
        side = np.pi * ((len(self._rests) + 1) // 2 % 2)
        return float(side + np.angle(outward) + np.clip(np.angle((self._eye - place) / outward), -0.95, 0.95))

    def _go(self, legs: list[Leg]) -> Script[None]:
        while (outcome := (yield from self._motion.move(legs))) == "interrupted":
            yield from self.wait(0.5)
        if outcome != "done":
            raise CritterError("The arm was blocked while it calibrated. Clear the space above the table.")

    def _sight(self) -> Script[None]:
        goal = self.observation.action.astype(float)
        closed = yield from self.look()
        before = self._motion.readings
        self._rests.append((goal, before))
        yield from self._go([(goal[None] + _WIGGLE * np.eye(6)[JAW], FAST)])
        opened = yield from self.look()
        if (pixels := what_moved(decode(closed.data), decode(opened.data))) is not None:
            self._sightings.append(Sighting(np.array([before, self._motion.readings]), pixels))

    def _bare_spots(self, axis: complex) -> Script[list[complex]]:
        """Far apart, and in order of bearing."""
        view = View(Calibration(self._fit(), self._motion.chain))
        self._eye = complex(*view.calibration.lens.position[:2])
        grid = (axis + np.linspace(0.14, 0.29, 6)[:, None] * np.exp(1j * np.radians(np.arange(-60, 61, 5)))).ravel()
        asked = False
        while True:
            yield from self._motion.retire()
            scene = parse(view, decode((yield from self.look()).data))
            free = grid[(scene.clearance(unseen=False)[cell_of(grid)] > _ROOM) & view.visible[cell_of(grid)]]
            if len(free) >= _PROBES and np.ptp(free.imag) > 0.15:
                break
            if not asked:
                yield Status(self.now, "needs help", "There is no bare table to probe. Take some objects away.")
            asked = True
            yield from self.wait(2)
        spots = [free[np.abs(free - axis - 0.25).argmin()]]
        while len(spots) < _PROBES:
            spots.append(free[np.abs(free[:, None] - spots).min(axis=1).argmax()])
        return sorted(spots, key=lambda spot: np.angle(spot - axis))

    def _probe(self, spot: complex) -> Script[None]:
        (low, high), heading = self._motion.arm.table, self._facing(spot)

        def column(*heights: float, tilt: float = 0.0) -> np.ndarray:
            return self._motion.joints(np.full(len(heights), spot), np.array(heights), heading, tilt)

        yield from self._go([(column(_HIGH - 0.01, 0.07, high + 0.008), 0.35)])
        down = [(column(*np.linspace(high, low, 6)), 0.85 * CRAWL)]
        while (outcome := (yield from self._motion.move(down, touch=True))) == "interrupted":
            yield from self._go([(column(high + 0.008), CRAWL)])
        if outcome != "done":
            self._touches.append(self._motion.readings)
        above = max(self._motion.inverse.pose(self.observation.action.astype(float))[2] + 0.025, high + 0.003)
        yield from self._go([(column(above), 0.15), (column(above, tilt=_SHOWN), FAST)])
        yield from self._sight()
        yield from self._go([(column(_HIGH - 0.01), FAST)])

    def _fit(self) -> Rig:
        size = self.camera.width, self.camera.height
        return fit_rig(self._motion.chain, size, self._sightings, self._touches, self._rests, self.now)
