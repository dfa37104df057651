"""Pavlovian control: an inborn response to harm, which comes to be set off by the prediction of that harm."""

from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from critter.perception.formulas import Formulas
from critter.perception.knowledge.group import Learning
from critter.perception.knowledge.horde import Horde
from critter.perception.knowledge.question import Question
from critter.robot.errors import CritterError
from critter.robot.messages import Answers, Command, Message, Metrics, Observation
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Fraction, Positive, Settings
from critter.robot.spec import Channel, Spec

_HARM = "harm_felt"
_RETREAT_SECONDS = 0.3
_RETREAT_SPEED = 0.12
_STALL_SHARE = 0.3
"""Of the time after which the gate would latch a stall."""
_RESPITE = 0.1, 1.6
"""Seconds for which joints are let be after they yield. It doubles while the fear lasts, since a fear that is always
obeyed can never be unlearnt."""
_METRICS_SECONDS = 30.0


class FlinchSettings(Settings, frozen=True):
    harm: str | None = None
    """A formula. By default, any bumper being pressed or, with none, a motor straining without moving."""
    lasting: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """Seconds for which it must be true to count."""
    seconds: Positive = 0.4
    """How far ahead to look."""
    threshold: Fraction = 0.15
    """The predicted chance of harm that sets it off."""
    anticipate: bool = True
    """Without this, there is only the inborn response."""
    response: dict[str, float | str] = {}
    """A number or formula for each action. By default a rover brakes, and joints go back to where they just were."""


def _inborn_harm(spec: Spec) -> tuple[str, float]:
    if spec.of_kind("bump"):
        return "bump > 0.5", 0.0
    stalls = [trip for trip in spec.trips if "stall" in trip.reason]
    if not stalls:
        raise CritterError(f"'{spec.name}' has no bumper and cannot feel a stall. Set `harm` to a formula.")
    return " or ".join(f"abs({trip.channel}) > {trip.high}" for trip in stalls), _STALL_SHARE * stalls[0].seconds


class Flinch(Node):
    """Backs off from harm, learns to predict it, and then acts before it comes: brakes for a bump, yields to a stall.

    It predicts what would happen if it did not step in, so its own success does not teach it that there is no danger.
    It learns for itself, in a fixed and tiny time, and so depends on no other process.
    """

    Settings = FlinchSettings
    inputs = {Observation: EVERY, Command: NEWEST}
    optional_inputs = (Command,)
    outputs = (Command, Answers, Metrics)
    period = 0.05

    def __init__(self, settings: FlinchSettings, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        harm, lasting = (settings.harm, 0.0) if settings.harm else _inborn_harm(spec)
        self._harm, self._lasting = Formulas([harm], spec), lasting if settings.lasting is None else settings.lasting
        self._about = harm, self._lasting
        self._response = Formulas.of_action(settings.response, spec) if settings.response else None
        # A joint's goal is ramped by the gate, so only a rover's wanted action can be asked about before it is applied.
        question = Question(_HARM, settings.seconds, _HARM, "unchecked" if spec.holds else "hold", "value")
        senses = ("wheel",) if spec.of_kind("wheel") and not settings.harm else ()
        feeling = msgspec.structs.replace(spec, channels=(*spec.channels, Channel(_HARM, "on", 0, 1, "harm")))
        learning = Learning(lam=0.8, step_size=0.2, channels=senses, conjunctions=not senses, action_weight=4)
        self._horde = Horde(feeling, {f"harm within {settings.seconds:g} s": question}, context.period, learning)
        self._joints = [spec.index(action.name) for action in spec.actions] if spec.holds else []
        self._past: deque[Observation] = deque(maxlen=round((self._lasting + _RETREAT_SECONDS) / spec.period) + 1)
        self._wanted, self._approach = spec.action(), spec.action()
        self._escape: tuple[float, np.ndarray] = -1.0, spec.action()
        """Until when, and how."""
        self._hurt_for, self._respite, self._foreseen = 0.0, 0.0, False
        self._counts = {"harms": 0, "anticipations": 0}
        self._metrics_due, self._harms_told = _METRICS_SECONDS, 0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for command in inbox[Command]:
            if command.priority == "policy" and np.shape(command.action) == self._wanted.shape:
                self._wanted = command.action
        if not (observations := inbox[Observation]):
            return
        last, answers = observations[-1], self._horde.feed(self._feel(observations), learn=not self.context.frozen)
        yield from answers
        danger = self._horde.answers[0] if self._joints else self._horde.if_held(self._wanted)[0]
        rested = now >= self._escape[0] + self._respite
        foreseen = self.settings.anticipate and rested and danger > self.settings.threshold
        self._counts["anticipations"] += bool(foreseen and not self._foreseen)
        self._foreseen = foreseen
        if foreseen and self._joints:
            again = now < self._escape[0] + self._respite + _RETREAT_SECONDS
            self._respite = min(2 * self._respite, _RESPITE[1]) if again and self._respite else _RESPITE[0]
            self._escape = now + _RETREAT_SECONDS, self._retreat()
        if now < self._escape[0] or foreseen:
            action = self._escape[1] if now < self._escape[0] else self.context.spec.action()
            if self._response:
                action = np.nan_to_num(self._response(last.values, last.action))
            yield last.command(action, "reflex", hold=1.5 * self.context.period)
        if now >= self._metrics_due:
            harms, self._harms_told = self._counts["harms"] - self._harms_told, self._counts["harms"]
            self._metrics_due = now + _METRICS_SECONDS
            yield Metrics(now, {"harms": harms * 60 / _METRICS_SECONDS})

    def summary(self) -> dict[str, Any]:
        return self._counts | {"answers": self._horde.record()}

    def save(self) -> dict[str, np.ndarray]:
        return self._horde.save()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._horde.load(arrays)

    def fingerprint(self) -> dict[str, Any]:
        return self._horde.fingerprint() | {"harm": self._about}

    def _feel(self, observations: list[Observation]) -> Iterator[Observation]:
        """Each, with one more channel that says whether it hurts. Harm starts the inborn response."""
        period, earlier = self.context.spec.period, self._past[-1].values if self._past else None
        rows = np.array([o.values for o in observations]), np.array([o.action for o in observations])
        for observation, hurts in zip(observations, self._harm(*rows, earlier, period)[:, 0].tolist(), strict=True):
            self._past.append(observation)
            self._hurt_for = self._hurt_for + period if abs(hurts) > 0 else 0.0
            felt, calm = self._hurt_for > self._lasting, observation.t >= self._escape[0]
            if calm and observation.source != "reflex":
                self._approach = observation.action
            if felt:
                self._counts["harms"] += calm
                way = self._retreat() if calm or not self._joints else self._escape[1]
                if self._joints and self._hurt_for > self._lasting + _RETREAT_SECONDS / 2:
                    way = observation.values[self._joints]  # the way back is blocked too, so it stops pressing
                self._escape = observation.t + _RETREAT_SECONDS, way
            yield msgspec.structs.replace(observation, values=np.append(observation.values, np.float32(felt)))

    def _retreat(self) -> np.ndarray:
        """Joints go back to where they were. A rover leaves a pressed bumper, or else undoes its last action."""
        spec, last = self.context.spec, self._past[-1]
        if self._joints:
            return self._past[0].values[self._joints]
        names = [action.name for action in spec.actions]
        pressed = [spec.channels[i].bearing for i in spec.of_kind("bump") if last.values[i] > 0.5]
        if "forward" not in names or not pressed or None in pressed:
            return self._escape[1] if last.t < self._escape[0] else -self._approach
        away = -_RETREAT_SPEED * np.exp(1j * np.array(pressed)).mean()
        if "left" in names:
            return spec.action(forward=away.real, left=away.imag)
        return spec.action(forward=np.copysign(_RETREAT_SPEED, away.real))
