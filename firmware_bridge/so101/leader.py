"""The edge that reads a leader arm."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from critter.firmware_bridge.device import DeviceSettings
from critter.firmware_bridge.so101.driver import Leader
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Message, Observation, Status, Takeover
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Settings
from critter.robot.spec import bounds

_MEETING_SPEED = 0.5
"""rad/s at which the follower makes up the difference that it started with."""


class LeadSettings(Settings, frozen=True):
    port: str = ""
    rig: str | None = None
    waits: bool = False
    """Do nothing until a person takes control."""


class Lead(Node):
    """Makes an arm copy an SO-101 leader arm, as teleop. It meets the leader's pose slowly after each stop."""

    Settings = LeadSettings
    inputs = {Observation: NEWEST, Takeover: EVERY}
    optional_inputs = (Takeover,)
    outputs = (Command, Status)
    period = 0.02

    def __init__(self, settings: LeadSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.spec.arm or not settings.port:
            raise CritterError(f"'{context.name}' needs an arm to lead, and its own port: --leader PATH")
        self._limits = bounds(context.spec.actions)
        self._arm = Leader(DeviceSettings(settings.port, settings.rig, "none"), context.seed)
        self._arm.open()
        self._apart = np.zeros(len(context.spec.actions))
        self._trouble = ""
        self._engaged, self._leading = not settings.waits, False

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        angles, trouble = self._arm.read()[: len(self._apart)], self._arm.trouble()
        reason = trouble.reason if trouble else ""
        if reason and not self._trouble:
            yield Status(now, "holding", f"The leader: {reason}.")
        self._trouble = reason
        for takeover in inbox[Takeover]:
            self._engaged = takeover.on
        if not (self._engaged and np.isfinite(angles).all()):
            self._leading = False
            return
        for observation in inbox[Observation]:
            angles, most = angles.clip(*self._limits), _MEETING_SPEED * self.context.period
            if observation.source != "teleop" or observation.cause < 0 or not self._leading:
                self._apart, self._leading = observation.action - angles, True
            self._apart -= self._apart.clip(-most, most)
            yield observation.command(angles + self._apart, "teleop")

    def close(self, now: float) -> None:
        self._arm.close()

    def summary(self) -> dict[str, Any]:
        return {"link": self._arm.link_counts()}
