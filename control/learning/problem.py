"""A learning problem from a spec alone: what is seen, what can be done, and what is earned."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from critter.control.learning.moves import Moves, middle
from critter.control.learning.task import LearnTask
from critter.perception.formulas import Formulas
from critter.perception.tiles import TileCoder, Tiling
from critter.robot.errors import CritterError
from critter.robot.runtime.slot import ticks
from critter.robot.spec import Channel, Spec, bounds

_BOOKKEEPING = "reward", "terminal", "truncated"
_LEFT_OUT = "odometer", "distance", "battery", "voltage", "temperature", "current", "load"
"""Kinds and names that are seen only if asked for: they drift with time, or follow from the action."""
_MOST_CHANNELS = 512
_MOST_CELLS = 20_000
_MOST_PAIRS = 28


class State(NamedTuple):
    """What a decision is made from."""

    seq: int
    t: float
    values: np.ndarray
    """Of every channel, in its own unit."""
    image: np.ndarray | None = None
    """The newest `Glance`, for a method that asks for pictures."""


class Problem:
    def __init__(self, spec: Spec, task: LearnTask) -> None:
        self.spec, self.task = spec, task
        self.columns = np.array(_columns(spec, task.channels), int)
        self.channels = [spec.channels[i] for i in self.columns]
        self.ticks = 1 if spec.turns else ticks(task.step, spec.period)
        """Observations in a step."""
        self.formula = _usual_reward(spec) if task.reward is None else str(task.reward)
        """Of the reward. It is empty if there is none."""
        self._reward = Formulas([self.formula], spec) if self.formula else None
        odometer = self._reward and {*self._reward.channels(0)} & {*spec.of_kind("odometer")} - {*self.columns}
        self.shaped = bool(odometer) if task.shaping is None else task.shaping
        self._low, self._high = bounds(self.channels)
        self._endings = spec.endings
        rest = np.array([middle(action) for action in spec.actions])
        low, high = (rest + task.effort * (limit - rest) for limit in bounds(spec.actions))
        self._centre, self._half = (low + high) / 2, (high - low) / 2

    @cached_property
    def moves(self) -> Moves:
        return Moves(self.spec, self.task)

    def observe(self, values: np.ndarray) -> np.ndarray:
        """The chosen channels from -1 to 1, for one observation's values or for rows. A missing reading is 0."""
        unit = 2 * (values[..., self.columns] - self._low) / (self._high - self._low) - 1
        return np.nan_to_num(unit.clip(-1, 1)).astype(np.float32)

    def action(self, unit: np.ndarray) -> np.ndarray:
        """A continuous action in the robot's units, from parts between -1 and 1."""
        return (self._centre + self._half * unit.clip(-1, 1)).astype(np.float32)

    def unit(self, action: np.ndarray) -> np.ndarray:
        """The reverse."""
        return ((action - self._centre) / self._half).clip(-1, 1)

    def reward(self, values: np.ndarray, action: np.ndarray, earlier: np.ndarray, seconds: float) -> float:
        """NaN if there is no formula, or it needs a reading that is missing."""
        return float(self._reward(values, action, earlier, seconds)[0]) if self._reward else math.nan

    def turn(self, seq: int) -> int:
        """Which step an observation falls in. An actor decides once in each, and repeats itself in between."""
        return (seq + min(self.ticks, ticks(LearnTask().step, self.spec.period)) // 2) // self.ticks

    def ends(self, values: np.ndarray) -> bool:
        """Whether an episode ends with these readings."""
        return any(values[i] > 0.5 for i in self._endings)


class Features:
    """Tiles over a problem's channels: over all together if they are few, and else over each and over pairs."""

    def __init__(self, problem: Problem, intervals: int | None = None, most: float = math.inf) -> None:
        """With `most`, they are coarsened until there are no more features than that, or as near as can be."""
        if not problem.channels and problem.spec.camera:
            raise CritterError(f"'{problem.spec.name}' has only a camera. Learn from pixels: --set learn.method=dqn")
        if not 0 < len(problem.channels) <= _MOST_CHANNELS:
            raise CritterError(f"Tiles need from 1 to {_MOST_CHANNELS} channels. Name those to use in learn.channels.")
        self._columns = problem.columns
        for copies, cut in ((8, intervals or 8), (4, intervals or 6), (2, 6), (2, 4), (1, 4), (1, 2)):
            tilings = _tilings(problem.channels, cut, copies)
            self._coder = TileCoder(*bounds(problem.channels), tilings)
            if self._coder.n_features <= most:
                break
        self.size, self.n_active = self._coder.n_features, self._coder.n_active
        self.n_cells = TileCoder(*bounds(problem.channels), [tilings[0]._replace(copies=1)]).n_features
        """In the first grid, whose tile is the first of the active features."""
        self(np.zeros(len(problem.spec.channels)))  # compiles the kernel

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Indices of the active features, for one observation's values or for rows."""
        return self._coder(values[..., self._columns])


def _tilings(channels: list[Channel], intervals: int, copies: int) -> list[Tiling]:
    def over(inputs: tuple[int, ...], cut: int, copies: int) -> Tiling:
        chosen = [channels[i] for i in inputs]
        counts = [round(c.high - c.low) if c.whole and c.high - c.low < _MOST_CELLS**0.5 else 0 for c in chosen]
        return Tiling(inputs, tuple(count or cut for count in counts), 1 if all(counts) else copies)

    def cells(tiling: Tiling) -> int:
        return math.prod(cut + 1 for cut in np.ravel(tiling.intervals).tolist())

    everything = tuple(range(len(channels)))
    if all(c.whole for c in channels) and math.prod(c.high - c.low + 1 for c in channels) <= _MOST_CELLS:
        return [Tiling(everything, tuple(round(c.high - c.low) for c in channels))]
    if len(channels) <= 2:
        return [over(everything, intervals, copies)]
    if len(channels) <= 4 and cells(joint := over(everything, intervals * 3 // 4, copies)) <= _MOST_CELLS:
        return [joint, *(over((i,), intervals, max(1, copies // 4)) for i in everything)]
    pairs = sorted(itertools.combinations(everything, 2), key=lambda pair: pair[1] - pair[0])[:_MOST_PAIRS]
    few = max(1, copies // 4)
    return [*(over(pair, intervals // 2, few) for pair in pairs), *(over((i,), intervals, few) for i in everything)]


def _columns(spec: Spec, names: list[str] | None) -> list[int]:
    if names is None:
        seen = [i for i, channel in enumerate(spec.channels) if channel.kind not in _BOOKKEEPING]
        return [i for i in seen if {spec.channels[i].kind, spec.channels[i].name}.isdisjoint(_LEFT_OUT)] or seen
    known = {channel.name for channel in spec.channels}
    groups = [(name not in known and spec.of_kind(name)) or [spec.index(name)] for name in names]
    return list(dict.fromkeys(itertools.chain(*groups)))


def _usual_reward(spec: Spec) -> str:
    """The robot's own, or else to get somewhere."""
    if rewards := spec.of_kind("reward"):
        return " + ".join(spec.channels[i].name for i in rewards)
    if any(channel.name == "distance" for channel in spec.channels):
        return "rate(distance)"
    if {"forward", "turn"} <= {action.name for action in spec.actions}:
        return "action.forward - 0.1 * abs(action.turn)" + " - max(bump)" * bool(spec.of_kind("bump"))
    return ""
