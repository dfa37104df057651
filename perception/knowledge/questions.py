"""The node that answers a user's questions on a running robot."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from critter.perception.knowledge.group import Learning
from critter.perception.knowledge.horde import Horde
from critter.perception.knowledge.question import Question
from critter.robot.errors import CritterError, suggest
from critter.robot.messages import Answers, Message, Metrics, Observation, Status
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.settings import convert
from critter.robot.spec import Spec

_SHOWN = 24
_METRICS, _METRICS_SECONDS = 8, 5.0
_UNFOLLOWED_SECONDS = 120.0


class QuestionsSettings(Learning, frozen=True):
    ask: dict[str, dict[str, Any]] = {}
    """By name: a `Question`'s fields, and optionally `each`, a kind of channel to ask it about one by one, or "all"."""
    publish: tuple[str, ...] = ()
    """The questions whose answers are sent, recorded and checked. By default, the first 24."""

    def __post_init__(self) -> None:
        if not self.ask:
            raise ValueError('It needs a question, such as ask.warmth = { cumulant = "thermal_0", seconds = 10 }')
        for name, table in self.ask.items():
            _read(name, table)


def _read(name: str, table: Mapping[str, Any]) -> Question:
    return convert({key: value for key, value in table.items() if key != "each"}, Question, f"ask.{name}.")


def _spelt_out(tables: Mapping[str, Mapping[str, Any]], spec: Spec) -> Iterator[tuple[str, Question]]:
    for name, table in tables.items():
        if "each" not in table:
            yield name, _read(name, table)
            continue
        kind, kinds = str(table["each"]), ["all", *dict.fromkeys(c.kind for c in spec.channels if c.kind)]
        if kind not in kinds:
            raise CritterError(f"'{spec.name}' has no channels of the kind '{kind}'. {suggest(kind, kinds)}")
        if "cumulant" in table:
            raise CritterError(f"The question '{name}' has `each`, which takes the place of its `cumulant`.")
        for channel in spec.channels:
            if kind in ("all", channel.kind):
                yield f"{name} {channel.name}", _read(name, {**table, "cumulant": channel.name})


class Questions(Node):
    """Answers your questions about the robot's future, from whatever it is doing."""

    Settings = QuestionsSettings
    inputs = {Observation: EVERY}
    outputs = (Answers, Metrics, Status)

    def __init__(self, settings: QuestionsSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._questions = questions = dict(_spelt_out(settings.ask, context.spec))
        for wanted in settings.publish:
            if wanted not in (*questions, *settings.ask):
                raise CritterError(f"There is no question '{wanted}' to publish. {suggest(wanted, questions)}")
        chosen = [name for name in questions if {name, name.rpartition(" ")[0]} & {*settings.publish}]
        self._horde = Horde(context.spec, questions, context.period, settings, chosen or [*questions][:_SHOWN])
        self._metrics_due, self._warning_due = _METRICS_SECONDS, _UNFOLLOWED_SECONDS

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for answers in self._horde.feed(inbox[Observation], learn=not self.context.frozen):
            yield self._horde.shown(answers)
        if now >= self._metrics_due:
            self._metrics_due, record = now + _METRICS_SECONDS, self._horde.record()
            errors = [
                (name, own["error"]) for name, own in record.items() if own.get("cases", 0) >= 20 and "error" in own
            ]
            yield Metrics(now, {f"answer-error {name}": error for name, error in errors[:_METRICS]})
            if now >= self._warning_due and not self.context.frozen:
                self._warning_due = np.inf
                if unfollowed := [name for name, own in record.items() if own["followed"] < 0.01]:
                    words = "so its answer is a guess from other actions"
                    yield Status(now, "working", f"The robot has hardly done what '{unfollowed[0]}' asks, {words}.")

    def summary(self) -> dict[str, Any]:
        horde = self._horde
        diverged = {name: count for name, count in zip(horde.names, horde.restarts.tolist(), strict=True) if count}
        return {"questions": len(horde.names), "steps": horde.steps, "answers": horde.record(), "diverged": diverged}

    def save(self) -> dict[str, np.ndarray]:
        return self._horde.save()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._horde.load(arrays)

    def fingerprint(self) -> dict[str, Any]:
        return self._horde.fingerprint()
