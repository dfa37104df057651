"""Aimless motion for any robot, to give predictors something to predict."""

from collections.abc import Iterator

import numpy as np

from critter.robot.messages import Command, Observation
from critter.robot.node import NEWEST, Context, Inbox, Node
from critter.robot.settings import Fraction, Positive, Settings
from critter.robot.spec import bounds


class WanderSettings(Settings, frozen=True):
    effort: Fraction = 0.5
    """The share of each action's range that is used."""
    hold: Positive = 4.0
    """Mean seconds for which an action is kept."""
    moves: tuple[dict[str, float], ...] = ()
    """Actions to choose among, by their parts. By default, any at all."""


class Wander(Node):
    """Holds a random action for a random time, and chooses again when a reflex has taken over."""

    Settings = WanderSettings
    inputs = {Observation: NEWEST}
    outputs = (Command,)

    def __init__(self, settings: WanderSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._rng = context.rng()
        self._moves = [context.spec.action(**move) for move in settings.moves]
        self._action = context.spec.action()
        self._until = 0.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        for observation in inbox[Observation]:
            if now >= self._until or observation.source == "reflex":
                self._action = self._choose()
                self._until = now + self.settings.hold * self._rng.uniform(0.5, 1.5)
            yield observation.command(self._action)

    def _choose(self) -> np.ndarray:
        if self._moves:
            return self._moves[self._rng.integers(len(self._moves))]
        low, high = bounds(self.context.spec.actions)
        return (low + high + self.settings.effort * (high - low) * self._rng.uniform(-1, 1, len(low))) / 2
