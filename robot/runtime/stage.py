"""The nodes of one process, and the mail between them. All three hosts drive one of these."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from critter.robot.driver import Driver
from critter.robot.messages import Health, Message
from critter.robot.node import Envelope, Observer
from critter.robot.runtime.slot import Slot


class Stage:
    """`slots` are in the order that they step and close: the driver first, the recorder last."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.tick_seconds = slots[0].node.context.spec.period
        self.culprit: str | None = None
        """The node that raised an exception."""
        self._readers: dict[type[Message], list[Slot]] = {}
        for slot in slots:
            for kind in slot.node.inputs:
                self._readers.setdefault(kind, []).append(slot)

    def due(self) -> int:
        """The next tick at which a node steps."""
        return min([slot.due for slot in self.slots])

    def finished(self) -> bool:
        """Whether the driver is here, and has been asked to end the run."""
        return isinstance(first := self.slots[0].node, Driver) and first.finished

    def deliver(self, envelopes: Iterable[Envelope[Any]]) -> None:
        for envelope in envelopes:
            for slot in self._readers.get(type(envelope.message), ()):
                if slot.name != envelope.sender or type(envelope.message) is Health:
                    slot.put(envelope)

    def step(self, tick: int, now: float | None = None) -> list[Envelope[Any]]:
        """Step the nodes that are due, and return what they sent.

        With `now`, time is real: mail is read as soon as it is here, and missed steps are counted, not made up.
        Without, what was sent in one tick arrives in the next.
        """
        sent: list[Envelope[Any]] = []
        for slot in self.slots:
            if slot.due > tick:
                continue
            try:
                if now is None:
                    mail = slot.step(tick, tick * self.tick_seconds, horizon=tick)
                else:
                    delay = now - slot.due * self.tick_seconds
                    slot.late += (tick - slot.due) // slot.every + (delay > self.tick_seconds / 2)
                    mail = slot.step(tick, now, math.inf, delay)
            except Exception:
                self.culprit = slot.name
                raise
            self.deliver(mail)
            sent += mail
        return sent

    def close(self, tick: int, now: float) -> tuple[list[Envelope[Any]], Exception | None]:
        """Close every node, then save. Returns what they sent, and the first exception, which stops no other."""
        sent: list[Envelope[Any]] = []
        errors: list[tuple[str, Exception]] = []

        def close(slot: Slot) -> None:
            mail = []
            try:
                if isinstance(slot.node, Observer) and slot.name != self.culprit:
                    mail += slot.step(tick, now, math.inf)
            finally:
                mail += slot.close(tick, now)
            self.deliver(mail)
            sent.extend(mail)

        def save(slot: Slot) -> None:
            if slot.checkpointer:  # a node that crashed may be half updated, so its last checkpoint stands
                slot.checkpointer.close(final=slot.name != self.culprit)

        for action in (close, save):
            for slot in self.slots:
                try:
                    action(slot)
                except Exception as error:
                    errors.append((slot.name, error))
        if errors:
            self.culprit = self.culprit or errors[0][0]
        return sent, errors[0][1] if errors else None
