"""A node of your own: drive towards the light. Run it with

critter run examples/seek-light.toml
"""

import math
from collections.abc import Iterator

from critter.robot import NEWEST, Command, Inbox, Metrics, Node, Observation, Settings


class SeekLightSettings(Settings):
    speed: float = 0.2


class SeekLight(Node):
    Settings = SeekLightSettings
    inputs = {Observation: NEWEST}
    outputs = (Command, Metrics)
    period = 0.1
    brightest = 0.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Command | Metrics]:
        spec = self.context.spec
        for observation in inbox[Observation]:
            ahead, left, behind, right = (observation.values[spec.index(f"light_{i}")] for i in range(4))
            bearing = math.atan2(left - right, ahead - behind)
            forward = self.settings.speed * max(0, math.cos(bearing))
            self.brightest = max(self.brightest, float(ahead))
            yield observation.command(spec.action(forward=forward, turn=2 * bearing))
            yield Metrics(now, {"brightness": float(ahead)})

    def summary(self) -> dict[str, float]:
        return {"brightest": self.brightest}
