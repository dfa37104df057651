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
_BACKING_SECONDS, _TURN = 0.25, 1.5
_CLOSING = 0.2
"""Metres nearer a wall for each metre driven, below which a body is passing it."""
_CREEP = 0.005
"""Metres of braking distance that count as standing still."""
_ESCAPES = np.linspace(-math.pi, math.pi, 16, endpoint=False)


class BackAwaySettings(Settings, frozen=True):
    margin: Positive = 0.07
    """Metres of gap to keep. In a wall task, no more than half the gap."""
    speed: Positive = 0.12
    wall: WallTask | None = None


class BackAway(Node):
    """Takes over when the body has bumped or is about to, and moves it the way that opens the most room.

    One that cannot move sideways backs off a little, and then turns on the spot until its way is clear.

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
        names = [action.name for action in spec.actions]
        self._strafes, self._turns = "left" in names, "turn" in names
        angles = _ESCAPES if self._strafes else np.array([math.pi, 0])
        self._escapes = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        self._times = 0
        self._since: float | None = None
        """When the takeover in hand began."""
        self._turn = 0.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        observations, surroundings = inbox[Observation], self._surroundings
        if not observations or not surroundings:
            return
        surroundings.update(observations)
        steers = self._turns and not self._strafes
        if steers and self._backing_into_a_wall(surroundings, observations[-1]):
            action = self.context.spec.action()
        elif not (self._heading_for_a_wall(surroundings) if steers else self._near_a_wall(surroundings)):
            self._since, self._turn = None, 0.0
            return
        else:
            if self._since is None:
                self._times, self._since = self._times + 1, now
            action = self._steer(surroundings, now - self._since) if steers else self._sidestep(surroundings)
        yield observations[-1].command(action, "reflex", hold=1.5 * self.context.period)

    def _near_a_wall(self, surroundings: Surroundings) -> bool:
        gap = surroundings.probe(np.outer([0, _BRAKING_SECONDS], surroundings.velocity))[:, 0].min()
        return bool(gap < self._margin * (1 if self._since is None else 1.3))

    def _sidestep(self, surroundings: Surroundings) -> np.ndarray:
        best = surroundings.probe(self._escapes * self._margin / 2)[:, 0].argmax()
        forward, left, _ = self.settings.speed * self._escapes[best]
        return self.context.spec.action(forward=forward, **({"left": left} if self._strafes else {}))

    def _heading_for_a_wall(self, surroundings: Surroundings) -> bool:
        """Nearness alone is no threat to a body that can get away only by driving on."""
        forward, _, turn = surroundings.velocity * _BRAKING_SECONDS
        if self._since is not None:
            forward, turn = self._margin / 2, 0.0
        here, there = surroundings.probe(np.array([[0, 0, 0], [forward, forward * turn / 2, 0]]))[:, 0]
        closing = forward > _CREEP and there < min(self._margin / 2, here - _CLOSING * forward)
        return surroundings.touching or bool(closing)

    def _backing_into_a_wall(self, surroundings: Surroundings, last: Observation) -> bool:
        """Its own backing is too short to matter, and nothing behind can be sensed, so this goes by memory."""
        if last.source != "policy" or last.action[self.context.spec.action_index("forward")] >= 0:
            return False
        here, there = surroundings.probe(np.array([[0, 0, 0], [-self._margin / 2, 0, 0]]))[:, 0]
        return bool(there < min(here, self._margin / 2))

    def _steer(self, surroundings: Surroundings, seconds: float) -> np.ndarray:
        """Back off a little. If that is not enough, turn on the spot, which a round body always can."""
        if seconds < _BACKING_SECONDS:
            return self.context.spec.action(forward=-self.settings.speed)
        if not self._turn:
            wall, bearing = self.settings.wall, surroundings.probe(np.zeros((1, 3)))[0, 1]
            self._turn = _TURN * (wall.sign if wall else -math.copysign(1, bearing))
        return self.context.spec.action(turn=self._turn)

    def summary(self) -> dict[str, Any]:
        return {"takeovers": self._times}
