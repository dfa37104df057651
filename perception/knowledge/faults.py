"""From predictions that go on failing to the name of a fault."""

from collections import deque

import numpy as np

from critter.perception.knowledge.lamp import LampBearing
from critter.perception.knowledge.witnesses import OUTWARD, Witnesses
from critter.robot.kinematics import odometry_matrix
from critter.robot.spec import Spec, bounds

PERIOD = 0.1
WARM_STEPS = 440
"""Remembered, which takes 45 s."""
_JAM_STEPS, _COVER_STEPS, _LAMP_STEPS, _ODD_STEPS = 4, 12, 2, 15
"""For which each must last."""
_JUMP_STEPS = 3
_LAMP_SHOWN = 50
"""A moved lamp is over at once, so its alarm stays on for this many steps."""
_TRAVEL = 0.08
"""Metres that a sensor must have been carried, for a steady reading to be suspect."""


class FaultFinder:
    """Takes the means of each tenth of a second. Errors are judged by their usual size, times `sensitivity`.

    - A wheel is jammed if it stays still whenever it is predicted to turn.
    - A distance sensor is covered if its reading jumped, has been dead since, and goes on disagreeing with the others.
      A light sensor is if it alone is dead, and darker than the room has ever been.
    - The lamp has moved if its bearing is not what the robot's own motion predicts.
    - Any other channel is unexpected if its error stays well beyond any that it has kept up before.

    Nothing is judged while a bumper is pressed, and nothing is learnt while anything is wrong.
    """

    def __init__(self, spec: Spec, sensitivity: float = 1.0) -> None:
        self._spec, self._sensitivity = spec, sensitivity
        self.witnesses = witnesses = Witnesses(spec)
        self._lamp = LampBearing(spec, PERIOD) if LampBearing.fits(spec) else None
        channels = witnesses.channels
        kinds = np.array([channel.kind for channel in channels])
        self._wheels, self._rays = kinds == "wheel", np.isin(kinds, ("range", "brightness"))
        self._lights, self._others = kinds == "light", ~self._wheels & ~np.isin(kinds, OUTWARD)
        self._low, high = bounds(channels)
        self._span = high - self._low
        self._quiet = np.maximum(2.5 * np.array([channel.noise for channel in channels]), 0.004 * self._span)
        self._odometry = odometry_matrix(spec) * np.array([[1], [1], [spec.radius]]) if spec.of_kind("wheel") else None
        self._past: deque[np.ndarray] = deque(maxlen=_COVER_STEPS + _JUMP_STEPS)
        self._travels: deque[float] = deque(maxlen=_COVER_STEPS)
        self._stuck, self._record = np.zeros((2, len(channels)))
        self._covered = np.full(len(channels), np.nan)
        """The reading at which each has died."""
        self._darkest = high.astype(float)
        self._odd = self._lamp_steps = self._lamp_shown = self._touched = 0

    def step(self, values: np.ndarray, action: np.ndarray, learn: bool) -> dict[str, list[str]]:
        """The faults that there are now, each with its channels."""
        witnesses = self.witnesses
        readings, errors = values[witnesses.columns], witnesses.errors(values, action)
        bumped = (values[self._spec.of_kind("bump")] > 0).any()
        self._touched = _JUMP_STEPS if bumped else max(0, self._touched - 1)
        warm = witnesses.steps >= WARM_STEPS
        scores = self._sensitivity * errors / witnesses.spreads * (not self._touched)
        self._past.append(np.array([readings, scores]))
        moved = 1.0 if self._odometry is None else np.linalg.norm(self._odometry @ np.nan_to_num(values)) * PERIOD
        self._travels.append(float(moved))
        faults: dict[str, list[str]] = {}
        if warm and len(self._past) == self._past.maxlen:
            history = np.array(self._past)
            found = {"jammed wheel": self._jammed(readings, errors, scores), "covered sensor": self._dead(history)}
            faults = {f"{what} {name}": [name] for what, mask in found.items() for name in self._names(mask)}
            faults = faults or self._unexpected(history[:, 1], learn)
        doubtful = bool(faults) or (self._stuck > 1).any()
        dark = self._dark(readings)
        if learn and (not warm or not dark.any() or (dark == self._lights).all()):  # the room itself may go dark
            self._darkest = np.fmin(self._darkest, np.array(self._past)[-3:, 0].max(0))
        if self._lamp:
            faults |= self._moved(self._lamp, values, warm, learn and not dark.any())
        if learn and not doubtful and not (warm and self._suspect()):
            witnesses.learn()
        return faults

    def break_stream(self) -> None:
        self._past.clear()
        if self._lamp:
            self._lamp.clear()

    def save(self) -> dict[str, np.ndarray]:
        return (
            self.witnesses.save()
            | {"record": self._record.copy(), "darkest": self._darkest.copy()}
            | (self._lamp.save() if self._lamp else {})
        )

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._record[:], self._darkest = arrays["record"], arrays["darkest"]
        self.witnesses.load(arrays)
        if self._lamp:
            self._lamp.load(arrays)

    def _jammed(self, readings: np.ndarray, errors: np.ndarray, scores: np.ndarray) -> np.ndarray:
        turns = np.abs(readings) > np.maximum(0.25 * np.abs(readings - errors), self._quiet)
        self._stuck = np.where(turns | ~self._wheels, 0, self._stuck + (np.abs(scores) > 3))
        return self._stuck >= _JAM_STEPS

    def _dead(self, history: np.ndarray) -> np.ndarray:
        readings, scores = history[-_COVER_STEPS:].transpose(1, 0, 2)
        level, steady = readings.mean(0), np.ptp(readings, axis=0) <= self._quiet
        jump = level - history[0, 0]
        near = self._rays & (jump > 0.12 * self._span) & (level > self._low + 0.3 * self._span)
        blocked = near & (np.median(scores, 0) > 2.5) & (sum(self._travels) > _TRAVEL)
        died = steady & (blocked | (self._dark(level) & (jump < 0) & (self._dark(level) != self._lights).any()))
        stays = np.abs(readings[-1] - self._covered) <= 2 * self._quiet
        self._covered = np.where(stays, self._covered, np.where(died, level, np.nan))
        return ~np.isnan(self._covered)

    def _dark(self, readings: np.ndarray) -> np.ndarray:
        """Light sensors that read well under the least that any has."""
        least = (self._darkest - self._low)[self._lights].min(initial=np.inf)
        return self._lights & (readings - self._low < 0.6 * least)

    def _unexpected(self, scores: np.ndarray, learn: bool) -> dict[str, list[str]]:
        sustained = np.maximum(scores[-_ODD_STEPS:].min(0), -scores[-_ODD_STEPS:].max(0)).clip(0)
        beyond = self._others * sustained / np.maximum(10, 2 * self._record)
        if not (beyond > 1).any():
            self._record = np.maximum(self._record * (1 - 1e-5), sustained * (beyond < 0.75)) if learn else self._record
            self._odd = -1
            return {}
        self._odd = self._odd if self._odd >= 0 else int(beyond.argmax())
        channel = self.witnesses.channels[self._odd]
        return {f"{'jammed joint' if channel.kind == 'joint' else 'unexpected'} {channel.name}": [channel.name]}

    def _moved(self, lamp: LampBearing, values: np.ndarray, warm: bool, learn: bool) -> dict[str, list[str]]:
        """A sensor that is darker than the room has ever been turns the light too, but is covered."""
        surprise = lamp.surprise(values, learn)
        darkened = self._dark(np.array(self._past)[-2 * _JUMP_STEPS :, 0]).any()
        judged = warm and not darkened and not self._touched
        self._lamp_steps = (self._lamp_steps + 1) * (judged and self._sensitivity * surprise > 1)
        self._lamp_shown = _LAMP_SHOWN if self._lamp_steps >= _LAMP_STEPS else max(0, self._lamp_shown - 1)
        return {"moved lamp": self._names(self._lights)} if self._lamp_shown else {}

    def _suspect(self) -> bool:
        """So that a fault is not learnt while it is being found."""
        return bool((np.abs(self._past[-1][1]) > 10).any() and not (np.abs(self._past[0][1]) > 10).any())

    def _names(self, mask: np.ndarray) -> list[str]:
        return [self.witnesses.channels[i].name for i in np.flatnonzero(mask)]
