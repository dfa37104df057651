"""Wall following as a learning problem: the actions, the features and the reward, all from the robot's own sensors.

An action's features say where holding it would leave the body relative to the walls in memory. They do not say
whether that is good: the weights start at zero, and only the reward tells them.
"""

import math
from collections.abc import Sequence

import numpy as np

from critter.control.walls import follow_error, surroundings_for
from critter.perception.tiles import TileCoder, Tiling
from critter.robot.messages import Observation
from critter.robot.settings import WallTask
from critter.robot.spec import Spec

MOVES = (
    *((1.0, turn) for turn in (0.0, 0.3, -0.3, 0.7, -0.7, 1.3, -1.3)),
    (0.4, 1.5),
    (0.4, -1.5),
    (0.0, 1.8),
)
"""(share of the top speed, rad/s away from the wall). With no wall in sight all look alike, and the first wins."""
STRAIGHT, SHARP_TURNS = 0, (7, 8, 9)

_HORIZONS = np.array([0.0, 0.3, 0.7])
"""Seconds for which a move is imagined held."""
_FINE = np.array([0.08, 1.5])[:, None, None]
"""The error in the gap and the heading are squashed about these sizes, so that tiles are finest near zero."""
_TILINGS = [Tiling((k, len(_HORIZONS) + k), (4, 6), 16) for k in range(len(_HORIZONS))]
_TILINGS.append(Tiling((2, 5), (2, 12), 16))  # a finer heading, shared over all distances, for the approach from afar
_AT_GAP = 0.03
"""Metres of error at which the reward is half about following the wall, and half about getting to the gap."""


class WallProblem:
    def __init__(self, spec: Spec, wall: WallTask) -> None:
        self._wall = wall
        self._surroundings = surroundings_for(spec, wall)
        self.short_sighted = self._surroundings.short_sighted
        self._columns = [spec.action_index("forward"), spec.action_index("turn")]
        self.actions = np.array([spec.action(forward=f * wall.speed, turn=turn * wall.sign) for f, turn in MOVES])
        self._poses = self._imagine(self.actions)
        edge = np.repeat([1, math.pi / (math.pi + _FINE[1].item())], len(_HORIZONS))
        self._coder = TileCoder(-edge, edge, _TILINGS)
        self.n_features, self.n_active = self._coder.n_features, self._coder.n_active
        self.features()  # compiles the kernel

    def update(self, observations: Sequence[Observation]) -> None:
        self._surroundings.update(observations)

    def features(self, applied: np.ndarray | None = None) -> np.ndarray:
        """A row of active features for each of `actions`, and a last row for the action `applied`, if given."""
        return self._coder(self.inputs(applied))

    def inputs(self, applied: np.ndarray | None = None) -> np.ndarray:
        """The same rows before they are tiled: numbers from -1 to 1."""
        poses = self._poses if applied is None else np.vstack([self._poses, self._imagine(applied[None])])
        errors = follow_error(self._surroundings.probe(poses), self._wall).reshape(2, -1, len(_HORIZONS))
        return np.hstack(errors / (np.abs(errors) + _FINE))

    def reward(self) -> float:
        """Speed along the wall, mostly when at the gap; speed towards the gap when not; less the error."""
        error, heading = follow_error(self._surroundings.probe(self._poses[:1]), self._wall)[:, 0].tolist()
        speed = float(self._surroundings.velocity[0]) / self._wall.speed
        at_gap = 1 / (1 + (error / _AT_GAP) ** 2)
        along, closing = speed * math.cos(heading), -speed * math.sin(heading) * math.copysign(1, error)
        return (0.3 + 0.7 * at_gap) * along + 1.5 * (1 - at_gap) * closing - min(abs(error) / 0.1, 1)

    def _imagine(self, actions: np.ndarray) -> np.ndarray:
        """The pose at each horizon, along the arc of each action."""
        length, angle = actions[:, self._columns].T[:, :, None] * _HORIZONS
        chord = length * np.sinc(angle / math.tau)
        return np.stack([chord * np.cos(angle / 2), chord * np.sin(angle / 2), angle], -1).reshape(-1, 3)
