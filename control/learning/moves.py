"""A few actions to choose among, made from a robot's action channels."""

import itertools
import math

import numpy as np

from critter.control.learning.task import LearnTask
from critter.robot.errors import CritterError
from critter.robot.spec import Channel, Spec, bounds

_MOST = 256
_MOST_WITH_MIDDLES, _MOST_COMBINED = 9, 27
_NUDGE = 0.04
"""Of a joint's range."""


class Moves:
    """Every combination of each action's ends and middle, or of its choices if it is `whole`.

    Where that makes too many, the middles are left out, or else one action changes at a time. A rover steps sideways
    only on its own, and an arm's moves nudge one joint from where it is.
    """

    def __init__(self, spec: Spec, task: LearnTask) -> None:
        self._low, self._high = bounds(spec.actions)
        self._whole = np.array([action.whole for action in spec.actions])
        self._nudges = bool(spec.arm) and task.moves is None
        if task.moves is not None:
            self.table = _listed(spec, task.moves)
        elif self._nudges:
            nudges = np.diag(_NUDGE * task.effort * (self._high - self._low))
            self.table = np.vstack([0 * self._low, nudges, -nudges]).astype(np.float32)
        else:
            self.table = np.array(_made(spec, task.effort), np.float32)
        self._reach = self.table.max(0)

    def __len__(self) -> int:
        return len(self.table)

    def action(self, move: int, values: np.ndarray) -> np.ndarray:
        """What a move asks of the motors, given the readings."""
        return self.table[move] + self._origin(values) if self._nudges else self.table[move]

    def nearest(self, action: np.ndarray, values: np.ndarray) -> int:
        """The move that is most like an action."""
        offset = action - self._origin(values) if self._nudges else action
        return int((((self.table - offset) / (self._high - self._low)) ** 2).sum(1).argmin())

    def likeness(self, sharing: float) -> np.ndarray:
        """For each pair of moves, from 0 to 1. Any two have half of `sharing`, and neighbours have more."""
        unit = 2 * self.table.astype(float) / np.maximum(np.ptp(self.table, axis=0), 1e-9)
        apart = np.abs(unit[:, None] - unit)
        return sharing / 2 + (1 - sharing / 2) * sharing ** np.where(self._whole, 2.0 * (apart > 0), apart).sum(2)

    def _origin(self, values: np.ndarray) -> np.ndarray:
        """Far enough from the limits that no two nudges are clipped to the same goal."""
        return np.clip(values[: len(self._low)], self._low + self._reach, self._high - self._reach)


def _listed(spec: Spec, moves: list[dict[str, float]]) -> np.ndarray:
    if not 2 <= len(moves) <= _MOST:
        raise CritterError(f"learn.moves needs from 2 to {_MOST} moves, such as {{{spec.actions[0].name} = 0}}.")
    table = np.array([spec.action(**move) for move in moves])
    for channel, column in zip(spec.actions, table.T, strict=True):
        if not ((np.float32(channel.low) <= column) & (column <= np.float32(channel.high))).all():
            raise CritterError(f"In learn.moves, '{channel.name}' must be from {channel.low:g} to {channel.high:g}.")
    if len(np.unique(table, axis=0)) < len(table):
        raise CritterError("Two of learn.moves are the same. Remove one.")
    return table


def _made(spec: Spec, effort: float) -> list[tuple[float, ...]]:
    if any(action.whole and action.high - action.low >= _MOST for action in spec.actions):
        raise CritterError(f"An action of '{spec.name}' has over {_MOST} choices. List those to use in learn.moves.")
    levels = [_levels(action, effort) for action in spec.actions]
    names = [action.name for action in spec.actions]
    rest = [each[0] for each in levels]
    singly = [(*rest[:i], level, *rest[i + 1 :]) for i, each in enumerate(levels) for level in each[1:]]
    if {"forward", "left", "turn"} <= {*names}:
        levels[names.index("left")] = [rest[names.index("left")]]
    if math.prod(map(len, levels)) > _MOST_WITH_MIDDLES:
        levels = [each if action.whole else each[-2:] for action, each in zip(spec.actions, levels, strict=True)]
        if math.prod(map(len, levels)) <= _MOST_COMBINED:
            return list(itertools.product(*levels))
        return [tuple(rest), *singly]
    return list(dict.fromkeys([*itertools.product(*levels), *singly]))


def _levels(action: Channel, effort: float) -> list[float]:
    """The first is the one at rest."""
    if action.whole:
        return list(range(math.ceil(action.low), math.floor(action.high) + 1))
    rest = middle(action)
    return [rest, rest + effort * (action.low - rest), rest + effort * (action.high - rest)]


def middle(action: Channel) -> float:
    """Zero for a speed that can be either way, and otherwise half way."""
    return 0.0 if action.unit.endswith("/s") and action.low < 0 < action.high else (action.low + action.high) / 2
