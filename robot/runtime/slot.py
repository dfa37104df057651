"""A node in its host: its mail, its schedule, its health and its checkpoint."""

import time
from collections import deque
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from critter.robot.errors import CritterError
from critter.robot.messages import Health, Message
from critter.robot.node import NEWEST, Envelope, Inbox, Node
from critter.robot.storage.checkpoints import Checkpointer


def ticks(seconds: float, tick_seconds: float) -> int:
    """A period as a whole number of the robot's ticks."""
    return max(1, round(seconds / tick_seconds))


class _Line:
    """What one sender has put on one topic, for one reader."""

    __slots__ = ("expected", "queue")

    def __init__(self, first: int) -> None:
        self.queue: deque[Envelope[Any]] = deque()
        self.expected = first


class Slot:
    def __init__(self, node: Node, checkpointer: Checkpointer | None = None) -> None:
        self.node = node
        self.name = node.context.name
        tick_seconds = node.context.spec.period
        self.every = ticks(node.context.period, tick_seconds)
        self.due = 0
        """The tick of its next step."""
        self.checkpointer = checkpointer
        self.steps = self.late = self.lost = self.gaps = 0
        self._latency = round(node.latency / tick_seconds)
        self._backlog = node.backlog / tick_seconds + self.every
        self._lines: dict[type[Message], dict[str, _Line]] = {kind: {} for kind in node.inputs}
        self._sent = dict.fromkeys((*node.outputs, Health), 0)
        self._health_due = 1.0
        self._busy = self._delay = 0.0
        self._steps_reported = 0

    def put(self, envelope: Envelope[Any]) -> None:
        lines = self._lines[type(envelope.message)]
        line = lines.get(envelope.sender)
        if line is None:
            line = lines[envelope.sender] = _Line(envelope.number)
        line.queue.append(envelope)

    def step(self, tick: int, now: float, horizon: float, delay: float = 0.0) -> list[Envelope[Any]]:
        """Step on the mail sent before the tick `horizon`. `delay` is how late the step begins, in real time."""
        began = time.perf_counter()
        inbox = Inbox({kind: self._take(kind, tick, horizon) if lines else [] for kind, lines in self._lines.items()})
        sent = self._seal(self.node.step(now, inbox), tick)
        self.steps += 1
        self.due = tick - tick % self.every + self.every
        self._busy += time.perf_counter() - began
        if delay > self._delay:
            self._delay = delay
        if now >= self._health_due:
            sent += self._seal([self._health(now)], tick)
        if self.checkpointer:
            self.checkpointer.save_if_due(began, now)
        return sent

    def close(self, tick: int, now: float) -> list[Envelope[Any]]:
        return self._seal(self.node.close(now), tick)

    def timing(self) -> dict[str, Any]:
        return {"steps": self.steps, "late": self.late, "lost": self.lost, "gaps": self.gaps}

    def _take(self, kind: type[Message], tick: int, horizon: float) -> list[Envelope[Any]]:
        mail: list[Envelope[Any]] = []
        lines = self._lines[kind]
        for line in lines.values():
            queue, taken = line.queue, []
            while queue and queue[0].tick < horizon:
                taken.append(queue.popleft())
            if not taken:
                continue
            if self.node.inputs[kind] is NEWEST:
                mail.append(taken[-1])
                continue
            if taken[0].tick < tick - self._backlog:
                taken = [envelope for envelope in taken if envelope.tick >= tick - self.every]
            for envelope in taken:
                if envelope.number > line.expected:  # a smaller one means that the sender was restarted
                    self.lost += envelope.number - line.expected
                    self.gaps += 1
                line.expected = envelope.number + 1
            mail += taken
        if len(lines) > 1 and len(mail) > 1:
            mail.sort(key=attrgetter("tick", "sender"))
        return mail

    def _seal(self, messages: Iterable[Message] | None, tick: int) -> list[Envelope[Any]]:
        if isinstance(messages, Message):
            messages = [messages]
        sealed = []
        for message in messages or ():
            number = self._sent.get(type(message))
            if number is None:
                raise CritterError(f"'{self.name}' sent a {type(message).__name__}, which is not in its `outputs`.")
            self._sent[type(message)] = number + 1
            sealed.append(Envelope(tick + self._latency, self.name, number, message))
        return sealed

    def _health(self, now: float) -> Health:
        mean = self._busy / (self.steps - self._steps_reported)
        health = Health(now, self.steps, self.late, self.lost, self.gaps, 1e3 * mean, 1e3 * self._delay)
        self._health_due = now // 1 + 1
        self._busy = self._delay = 0.0
        self._steps_reported = self.steps
        return health
