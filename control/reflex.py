"""The reflex that keeps a rover off the walls, whatever its policy asks."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from critter.perception.walls import Surroundings
from critter.robot.messages import Command, Observation
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.settings import Positive, Settings, WallTask

_BRAKING_SECONDS = 0.25
"""From a reading to a standstill: this node's period, the delay and the motors' lag."""
_ESCAPES = np.linspace(-math.pi, math.pi, 16, endpoint=False)


class BackAwaySettings(Settings, frozen=True):
    margin: Positive = 0.07
    """Metres of gap to keep. In a wall task, no more than half the gap."""
    speed: Positive = 0.12
    wall: WallTask | None = None


class BackAway(Node):
    """Takes over when the body has bumped or is about to, and moves it the way that opens the most room.

    On a robot that cannot sense walls it does nothing, so that a launch file that has it fits any robot.
    """

    Settings = BackAwaySettings
    inputs = {Observation: EVERY}
    outputs = (Command,)

    def __init__(self, settings: BackAwaySettings, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        self._surroundings = Surroundings(spec) if Surroundings.fits(spec) else None
        self._margin = min(settings.margin, settings.wall.gap / 2) if settings.wall else settings.margin
        self._strafes = any(action.name == "left" for action in spec.actions)
        angles = _ESCAPES if self._strafes else np.array([math.pi, 0])
        self._escapes = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        self._times = 0
        self._active = False

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        observations, surroundings = inbox[Observation], self._surroundings
        if not observations or not surroundings:
            return
        surroundings.update(observations)
        gap = surroundings.probe(np.outer([0, _BRAKING_SECONDS], surroundings.velocity))[:, 0].min()
        threatened = gap < self._margin * (1.3 if self._active else 1)
        self._times += bool(threatened and not self._active)
        self._active = bool(threatened)
        if threatened:
            best = surroundings.probe(self._escapes * self._margin / 2)[:, 0].argmax()
            forward, left, _ = self.settings.speed * self._escapes[best]
            action = self.context.spec.action(forward=forward, **({"left": left} if self._strafes else {}))
            yield observations[-1].command(action, "reflex", hold=1.5 * self.context.period)

    def summary(self) -> dict[str, Any]:
        return {"takeovers": self._times}
