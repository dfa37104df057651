"""Carrying out what a curious learner chooses, without ever waiting for it."""

import math
from collections.abc import Iterator

import numpy as np

from critter.control.curiosity.homing import Homing
from critter.robot.messages import Command, Observation, Weights
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Positive, Settings

_NAME = "behaviours"
_CHOSEN, _PROBABILITY, _SECONDS, _BEACON, _ACTION = range(5)
REMINDER = 1.0
"""Seconds between a learner's orders, at most."""
_SILENCE = 3 * REMINDER


def orders(
    steps: int, chosen: int, probabilities: np.ndarray, seconds: np.ndarray, beacons: np.ndarray, actions: np.ndarray
) -> Weights:
    """What to do now, and what to choose from if no more is heard. A behaviour with a beacon of -1 holds its action."""
    table = np.column_stack([np.arange(len(actions)) == chosen, probabilities, seconds, beacons, actions])
    return Weights(_NAME, steps, table.astype(np.float32))


class BehaveSettings(Settings, frozen=True):
    speed: Positive = 0.3
    """Top speed in m/s on the way to a beacon, and never over three quarters of the robot's."""


class Behave(Node):
    """Holds the action, or drives to the beacon, that `curious` or `iac` has chosen.

    While that node is silent, this one chooses for itself, by the last probabilities that it was sent.
    """

    Settings = BehaveSettings
    inputs = {Observation: EVERY, Weights: NEWEST}
    outputs = (Command,)

    def __init__(self, settings: BehaveSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._homing = Homing(context.spec, settings.speed) if context.spec.of_kind("beacon_range") else None
        self._rng = context.rng()
        self._table = np.empty((0, 0))
        self._row, self._until = 0, math.inf

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        for weights in inbox[Weights]:
            if weights.name == _NAME and np.isfinite(weights.array).all():
                self._table = weights.array.astype(float)
                self._row, self._until = int(self._table[:, _CHOSEN].argmax()), now + _SILENCE
        if not (observations := inbox[Observation]):
            return
        if self._homing:
            self._homing.update(observations)
        if not len(self._table):
            return
        if now >= self._until and not self.context.frozen:
            chances = self._table[:, _PROBABILITY]
            self._row = int(self._rng.choice(len(chances), p=chances / chances.sum()))
            self._until = now + self._table[self._row, _SECONDS]
        row = self._table[self._row]
        homing = self._homing if row[_BEACON] >= 0 else None
        yield observations[-1].command(homing.steer(int(row[_BEACON])) if homing else row[_ACTION:])
