"""The classical wall follower."""

import math
from collections.abc import Iterator

import numpy as np

from critter.control.walls import follow_error, surroundings_for
from critter.robot.messages import Command, Observation
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.settings import Positive, Settings, WallTask


class WallPDSettings(Settings, frozen=True):
    wall: WallTask = WallTask()
    kp: Positive = 24.0
    """rad/s of turn for each metre of error in the gap."""
    kd: Positive = 3.0
    """rad/s for each radian between heading and wall, which is the error's rate over the speed."""
    lead: Positive = 0.3
    """Seconds ahead at which both errors are measured, which starts a corner in time."""


class WallPD(Node):
    """Follows the nearest wall by proportional-derivative control, and drives straight if it sees none."""

    Settings = WallPDSettings
    inputs = {Observation: EVERY}
    outputs = (Command,)

    def __init__(self, settings: WallPDSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._surroundings = surroundings_for(context.spec, settings.wall)
        self._ahead = np.array([[settings.lead * settings.wall.speed, 0, 0]])
        self._fastest_turn = context.spec.actions[context.spec.action_index("turn")].high

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        observations = inbox[Observation]
        if not observations:
            return
        wall, kp, kd = self.settings.wall, self.settings.kp, self.settings.kd
        self._surroundings.update(observations)
        error, heading = follow_error(self._surroundings.probe(self._ahead), wall)[:, 0]
        # The proportional term saturates where it asks to head straight at the wall, or straight away from it.
        off_course = math.remainder(heading + np.clip(error * kp / kd, -math.pi / 2, math.pi / 2), math.tau)
        turn = np.clip(-wall.sign * kd * off_course, -self._fastest_turn, self._fastest_turn)
        forward = wall.speed * max(0.0, math.cos(off_course))
        yield observations[-1].command(self.context.spec.action(forward=forward, turn=turn))
