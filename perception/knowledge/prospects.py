"""Features of an action, in the state that the robot is in."""

import math
from collections.abc import Sequence

import numpy as np

from critter.perception.tiles import TileCoder, Tiling
from critter.perception.walls import Surroundings
from critter.robot.kernels import kernel
from critter.robot.messages import Observation
from critter.robot.spec import Spec, bounds

_AHEAD = np.append(np.arange(0, 0.9, 0.15), np.geomspace(0.9, 8, 14))
"""Seconds for which a rover's action is imagined held."""
_SOON, _LATER = 3, 8
_NEAR = 0.05
"""Metres about which gaps are squashed, so that tiles are finest near a wall."""
_LEAD, _SPEED = 0.1, 0.5
"""The same for the radians by which a goal leads its joint, and for the joint's radians a second."""
_COPIES = 8


class Prospects:
    """Tiles over the action itself, and over what it would mean for this kind of body.

    A rover's tell how near holding it would bring the body to the walls in memory, and how soon. Those of a joint tell
    how far its goal leads it, beside its place, speed and load. What comes of any of that is left to be learnt.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec, names = spec, [action.name for action in spec.actions]
        self._walls = Surroundings(spec) if Surroundings.fits(spec) and "forward" in names else None
        self._motion = np.array([[name == part for name in names] for part in ("forward", "left", "turn")], float)
        joints = names if spec.holds else []
        self._joints = [spec.index(name) for name in joints]
        self._loads = spec.of_kind("load")[: len(joints)] or self._joints
        self._values = self._speeds = np.zeros(len(spec.channels))
        n, (low, high) = len(names), bounds(spec.actions)
        tilings = [Tiling((i,), 6, 2) for i in range(n)]
        if self._walls:
            tilings += [Tiling((n + i,), 10, _COPIES) for i in range(1, 4)]
            tilings += [Tiling((n + i, n + j), 5, _COPIES) for i, j in ((0, 1), (1, 3), (2, 3), (3, 4))]
            tilings.append(Tiling((n + 3, n + 5), (3, 8), 2 * _COPIES))
        for j in range(len(joints)):
            lead, speed, load, place = (n + j + k * len(joints) for k in range(4))
            tilings += [Tiling(pair, 6, 3) for pair in ((lead, speed), (load, speed), (lead, place))]
        more = np.ones(6 * bool(self._walls) + 4 * len(joints))
        self._coder = TileCoder(np.append(low, -more), np.append(high, more), tilings)
        self.n_features, self.n_active = self._coder.n_features, self._coder.n_active
        self(spec.action())  # compiles the kernels

    def update(self, observations: Sequence[Observation]) -> None:
        if self._walls:
            self._walls.update(observations)
        values = observations[-1].values.astype(float)
        self._values, self._speeds = values, (values - self._values) / (len(observations) * self._spec.period)

    def __call__(self, action: np.ndarray) -> np.ndarray:
        inputs = [action]
        if self._walls:
            motion = self._motion @ action
            gaps = self._walls.probe(_arc(motion, _AHEAD))[:, 0].copy()
            inputs.append(_nearness(gaps, _AHEAD, math.hypot(*motion[:2]), motion[2]))
        if joints := self._joints:
            lead, speed = action - self._values[joints], self._speeds[joints]
            inputs += [lead / (np.abs(lead) + _LEAD), speed / (np.abs(speed) + _SPEED), self._values[self._loads]]
            inputs.append(self._values[joints] / math.pi * 2)
        return self._coder(np.concatenate(inputs))


@kernel
def _arc(motion: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The pose at each time, at steady forward, leftward and turning speeds."""
    poses = np.zeros((len(times), 3))
    for k, t in enumerate(times):
        half = motion[2] * t / 2
        chord, cos, sin = t * (math.sin(half) / half if half else 1.0), math.cos(half), math.sin(half)
        poses[k, 0], poses[k, 1] = (
            chord * (cos * motion[0] - sin * motion[1]),
            chord * (sin * motion[0] + cos * motion[1]),
        )
    return poses


@kernel
def _nearness(gaps: np.ndarray, times: np.ndarray, speed: float, turn: float) -> np.ndarray:
    """From -1 to 1: the gap now; the least soon, and later; the time at which it closes; the speed; the curve."""
    soon = later = np.inf
    closes = 2 * times[-1]
    for k in range(len(gaps) - 1, 0, -1):
        soon, later = min(soon, gaps[k]) if k <= _SOON else soon, min(later, gaps[k]) if k <= _LATER else later
        if gaps[k] < min(0.0, gaps[k - 1]):
            closes = times[k - 1] + max(0.0, gaps[k - 1]) / (gaps[k - 1] - gaps[k]) * (times[k] - times[k - 1])
    inputs = np.empty(6)
    for i, gap in enumerate((gaps[0], soon, later)):
        inputs[i] = (gap - _NEAR / 2) / (abs(gap - _NEAR / 2) + _NEAR)
    inputs[3], inputs[4] = 2 * closes / (closes + 1.5) - 1, 2 * speed / (speed + 0.15) - 1
    inputs[5] = turn / (abs(turn) + speed + 1e-3)
    return inputs
