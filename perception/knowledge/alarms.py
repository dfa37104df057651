"""The node that raises an alarm when the robot's predictions of itself go on failing."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from critter.perception.knowledge.faults import PERIOD, WARM_STEPS, FaultFinder
from critter.robot.messages import Alarm, Message, Observation, Status, Stop
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.settings import Positive, Settings

_LISTED = 1000


class AlarmsSettings(Settings, frozen=True):
    sensitivity: Positive = 1.0
    stop: bool = False
    """Latch an emergency stop at an alarm."""


class Alarms(Node):
    """Names a jammed wheel, a covered sensor or a moved lamp, from a sustained rise in its predictions' errors."""

    Settings = AlarmsSettings
    inputs = {Observation: EVERY}
    outputs = (Alarm, Status, Stop)

    def __init__(self, settings: AlarmsSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._finder = FaultFinder(context.spec, settings.sensitivity)
        self._ticks = max(1, round(PERIOD / context.spec.period))
        self._pending: list[Observation] = []
        self._seq = -1
        self._on: dict[str, list[str]] = {}
        self._raised: list[dict[str, Any]] = []
        self._counts: Counter[str] = Counter()

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for observation in inbox[Observation]:
            if observation.seq != self._seq + 1:
                self._pending = []
                self._finder.break_stream()
            self._seq = observation.seq
            self._pending.append(observation)
            if len(self._pending) == self._ticks:
                rows, self._pending = self._pending, []
                values, action = (np.mean([getattr(o, key) for o in rows], 0, float) for key in ("values", "action"))
                learn = not self.context.frozen and observation.cause >= 0
                yield from self._announce(now, self._finder.step(values, action, learn))

    def summary(self) -> dict[str, Any]:
        return {
            "ready": self._finder.witnesses.steps >= WARM_STEPS,
            "counts": dict(self._counts),
            "alarms": self._raised,
        }

    def save(self) -> dict[str, np.ndarray]:
        return self._finder.save()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._finder.load(arrays)

    def fingerprint(self) -> dict[str, Any]:
        spec = self.context.spec
        return {"channels": [(c.name, c.low, c.high) for c in (*self._finder.witnesses.channels, *spec.actions)]}

    def _announce(self, now: float, faults: dict[str, list[str]]) -> Iterator[Message]:
        before, self._on = self._on, faults
        yield from (Alarm(now, name, False, channels) for name, channels in before.items() if name not in faults)
        for name, channels in faults.items():
            if name not in before:
                self._counts[name] += 1
                self._raised = [*self._raised[1 - _LISTED :], {"t": round(now, 3), "name": name}]
                yield from (Alarm(now, name, True, channels), Status(now, "working", f"Alarm: {name}."))
                if self.settings.stop:
                    yield Stop(name)
