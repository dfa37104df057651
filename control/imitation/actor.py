"""The node that drives by a cloned policy."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from critter.control.imitation.arbiter import Arbiter
from critter.control.imitation.clone import Clone
from critter.control.imitation.eye import thumbnails
from critter.robot.messages import Command, Glance, Look, Message, Metrics, Observation
from critter.robot.node import NEWEST, Context, Inbox, Node
from critter.robot.settings import Settings

_STALE = 0.5
"""Seconds after which a picture counts as missing."""


class CloneSettings(Settings, frozen=True):
    model: str | None = None
    mode: Literal["copy", "emulate", "arbitrate"] = "copy"
    """Do as the demonstrator did, pursue what they wanted, or at each step whichever is more reliable."""
    bias: float = 0.0
    """Added to the log odds of emulating."""

    def __post_init__(self) -> None:
        Clone.load(self.model)


class CloneActor(Node):
    """Drives as it was shown, by a policy from `critter imitate` or `critter distil`."""

    Settings = CloneSettings
    inputs = {Observation: NEWEST, Glance: NEWEST}
    outputs = (Command, Look, Metrics)
    period = 0.05

    def __init__(self, settings: CloneSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._clone, spec = Clone.load(settings.model), context.spec
        self._every = self._steps_in(self._clone.outline.period)
        period = self._clone.outline.period if spec.turns else self._every * context.period
        self._senses, self._columns = self._clone.fitted_to(spec, settings.model, period)
        self._arbiter = None if settings.mode == "copy" else Arbiter.load(settings.model, spec)
        self._rng = context.rng()
        self._copied: np.ndarray | None = None
        self._emulated: np.ndarray | None = None
        self._last: Observation | None = None
        self._glance: Glance | None = None
        self._steps = self._takeovers = self._emulations = 0

    @property
    def pictures(self) -> bool:
        return self._clone.eye is not None

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        if self.pictures:
            self._glance = next(iter(inbox[Glance]), self._glance)
            yield Look(glance=True)
        for observation in inbox[Observation]:
            was_held = self._last is not None and self._last.source == "teleop"
            self._takeovers += observation.source == "teleop" and not was_held
            if self._steps % self._every == 0:
                self._copy(observation)
            if self._arbiter and self._steps % self._steps_in(self._arbiter.problem.task.step) == 0:
                yield Metrics(now, {"emulation": self._arbitrate(self._arbiter, observation)})
            self._steps, self._last = self._steps + 1, observation
            self._emulations += self._emulated is not None
            if self._copied is not None:  # or else a reading is missing, and if that lasts the gate stops the robot
                yield observation.command(self._copied if self._emulated is None else self._emulated)

    def summary(self) -> dict[str, Any]:
        if not self._arbiter:
            return {"takeovers": self._takeovers}
        share = self._emulations / max(self._steps, 1)
        return {"takeovers": self._takeovers, "emulated": share, "belief": self._arbiter.belief.tolist()}

    def _steps_in(self, seconds: float) -> int:
        return 1 if self.context.spec.turns else max(1, round(seconds / self.context.period))

    def _copy(self, observation: Observation) -> None:
        values, self._copied = observation.values, None
        if eye := self._clone.eye:
            if not self._glance or observation.t - self._glance.t > _STALE:
                return
            values = np.append(values, eye(thumbnails([self._glance.image])[0]))
        inputs = self._senses.step(values).ravel()
        if np.isfinite(inputs).all():
            self._copied = self.context.spec.action()
            self._copied[self._columns] = self._clone.act(inputs)

    def _arbitrate(self, arbiter: Arbiter, observation: Observation) -> float:
        """Gives the chance of emulating."""
        if self._last and observation.source == "teleop" and observation.cause >= 0:
            arbiter.watch(self._last.values, observation.action)
        action, chance = arbiter.weigh(observation.values, self.settings.bias)
        chance = 1.0 if self.settings.mode == "emulate" else chance
        self._emulated = action if chance > (0.5 if self.context.frozen else self._rng.random()) else None
        return chance
