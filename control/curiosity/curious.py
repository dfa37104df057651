"""A node that chooses among behaviours so that its predictions improve."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from critter.control.curiosity.actor import REMINDER, orders
from critter.control.curiosity.bandit import GradientBandit
from critter.control.curiosity.predictors import Predictors
from critter.control.curiosity.rewards import Reward
from critter.control.curiosity.signals import Ranges, Signals, check_ranges
from critter.robot.errors import CritterError, suggest
from critter.robot.messages import Curiosity, Message, Observation, Predictions, Weights
from critter.robot.node import NEWEST, Context, Inbox, Node
from critter.robot.settings import Fraction, Positive, Settings
from critter.robot.spec import Spec, bounds

_UNITS = 50.0
"""Predictors see a signal's range as -50 to 50, which the rewards' constants suit."""
_AVERAGING = 0.05
_SHOWN = 16
"""Up to this many predictions are sent."""


class Behaviour(Settings, frozen=True):
    action: dict[str, float] = {}
    """To hold. Parts that are not named are zero."""
    visit: str = ""
    """Or else a beacon to drive to, such as "beacon_0"."""
    signals: list[str] = []
    """What to predict meanwhile. By default, the node's."""


class CuriousSettings(Settings, frozen=True):
    reward: Reward = "weight-change"
    predictor: Literal["autostep", "fixed"] = "autostep"
    alpha: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    """The predictors' step size: by default 0.5 if it is fixed, and 0.1 for Autostep to start from."""
    behaviours: dict[str, Behaviour] = {}
    """By default, to visit each source. Without sources, to hold each action half way to either end."""
    signals: list[str] = []
    """Formulas to predict. By default, every channel."""
    inputs: list[str] = []
    """Formulas to predict them from, a step earlier. Without any, a prediction is a mean."""
    ranges: Ranges = {}
    hold: Positive = 5.0
    """Seconds for which a behaviour goes on, from the first reading of its signals."""
    patience: Positive = 120.0
    """Seconds after which one that has read nothing is given up."""
    step_size: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.3
    floor: Fraction = 0.005
    clip: Positive = 2.0


class Curious(Node):
    """Chooses among behaviours, and prefers those from which its predictions learn most. `behave` carries them out.

    Each behaviour has its own predictors. Its reward is theirs, averaged over the readings of one turn.
    """

    Settings = CuriousSettings
    inputs = {Observation: NEWEST}
    outputs = (Weights, Curiosity, Predictions)

    def __init__(self, settings: CuriousSettings, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        behaviours = settings.behaviours or _usual_behaviours(spec)
        self._names = list(behaviours)
        self._beacons = np.array([_beacon(name, each, spec) for name, each in behaviours.items()])
        self._actions = np.array([_action(name, each, spec) for name, each in behaviours.items()])
        usual = settings.signals or [channel.name for channel in spec.channels]
        pairs = [(i, text) for i, each in enumerate(behaviours.values()) for text in each.signals or usual]
        self._owners, texts = np.array([i for i, _ in pairs]), [text for _, text in pairs]
        self._labels = [text if text == self._names[i] else f"{self._names[i]}: {text}" for i, text in pairs]
        check_ranges(settings.ranges, texts + settings.inputs)
        self._signals, self._inputs = (
            Signals(t, spec, settings.ranges, context.period) for t in (texts, settings.inputs)
        )
        self._features = np.append(1.0, np.zeros(len(settings.inputs)))
        self._predictors, self._bandit = self._learners()
        predictors, bandit = self._learners()  # to compile the kernels on
        for _ in range(2):
            bandit.learn(0, predictors.learn(0, self._features, 0.0))

        self._rng = context.rng()
        self._readings = np.full(len(pairs), np.nan)
        self._rewards, self._turns = np.zeros(len(behaviours)), np.zeros(len(behaviours), int)
        self._earned: list[float] = []
        self._began, self._ends, self._reminder = math.nan, math.inf, 0.0
        self._chosen, self._missed = self._next(), 0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for observation in inbox[Observation]:
            if math.isnan(self._began) or observation.source not in ("policy", "reflex"):
                self._began = now  # time for which it was stopped, or a person drove, is not held against a behaviour
            self._sense(now, observation)
            if now >= self._ends or (not self._earned and now >= self._began + self.settings.patience):
                self._choose(now)
            if now >= self._reminder:
                self._reminder = now + REMINDER - 1e-6
                yield from self._tell(observation)

    def summary(self) -> dict[str, Any]:
        columns = self._names, self._turns.tolist(), self._bandit.probabilities.tolist(), self._rewards.tolist()
        behaviours = {name: {"turns": n, "probability": p, "reward": r} for name, n, p, r in zip(*columns, strict=True)}
        return {"reward": self.settings.reward, "behaviours": behaviours, "given_up": self._missed}

    def save(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self._learnt().items()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in self._learnt().items():
            array[:] = arrays[name]
        self._bandit.restore(arrays["preferences"], arrays["averages"])
        self._chosen = self._next()

    def fingerprint(self) -> dict[str, Any]:
        own = {key: getattr(self.settings, key) for key in ("inputs", "ranges", "predictor", "reward")}
        return {"behaviours": self._names, "predictions": self._labels, **own}

    def _learners(self) -> tuple[Predictors, GradientBandit]:
        s, introspective = self.settings, self.settings.predictor == "autostep"
        alpha = s.alpha or (0.1 if introspective else 0.5)
        predictors = Predictors(len(self._labels), len(self._features), s.reward, alpha, introspective)
        return predictors, GradientBandit(len(self._names), s.step_size, _AVERAGING, s.floor, s.clip)

    def _learnt(self) -> dict[str, np.ndarray]:
        p, b = self._predictors, self._bandit
        predictors = {"predictors": p.state, "statistics": p.rewards.memory, "begun": p.begun}
        return predictors | {
            "preferences": b.preferences,
            "averages": b.averages,
            "rewards": self._rewards,
            "turns": self._turns,
        }

    def _sense(self, now: float, observation: Observation) -> None:
        targets, features = _UNITS * self._signals.read(observation), self._features
        if self.settings.inputs:
            self._features = np.append(1.0, np.nan_to_num(self._inputs.read(observation)))
        read = np.flatnonzero((self._owners == self._chosen) & np.isfinite(targets)).tolist()
        # An order takes up to two steps to show in what is observed, and a reflex's doing is not the behaviour's.
        own = observation.source == "policy" and now > self._began + 2.5 * self.context.period
        if not (read and own):
            return
        self._ends = min(self._ends, now + self.settings.hold)
        self._readings[read] = targets[read]
        rewards = [0.0] if self.context.frozen else [self._predictors.learn(i, features, targets[i]) for i in read]
        self._earned.append(sum(rewards) / len(rewards))

    def _next(self) -> int:
        """Each has one turn before the bandit takes over."""
        if len(untried := np.flatnonzero(self._turns == 0)) and not self.context.frozen:
            return int(self._rng.choice(untried))
        return self._bandit.choose(self._rng, self.context.frozen)

    def _choose(self, now: float) -> None:
        chosen, reward = self._chosen, sum(self._earned) / max(len(self._earned), 1)
        self._missed += not self._earned
        if not self.context.frozen:
            self._turns[chosen] += 1
            self._bandit.learn(chosen, reward)
            self._rewards[chosen] += (reward - self._rewards[chosen]) / min(self._turns[chosen], 4)
        self._chosen = self._next()
        self._earned, self._ends = [], math.inf
        if self._chosen != chosen:
            self._began = self._reminder = now
        else:
            self._began = now - 3 * self.context.period

    def _tell(self, observation: Observation) -> Iterator[Message]:
        s, t, probabilities = self.settings, observation.t, self._bandit.probabilities.astype(np.float32)
        seconds = s.hold + (self._beacons >= 0) * s.patience / 4
        yield orders(int(self._turns.sum()), self._chosen, probabilities, seconds, self._beacons, self._actions)
        yield Curiosity(t, self._names, self._names[self._chosen], probabilities, self._rewards.astype(np.float32))
        if len(self._labels) <= _SHOWN:
            scaled = np.array([self._readings, self._predictors.predict(self._features)]) / _UNITS
            readings, values = (self._signals.middles + self._signals.halves * scaled).astype(np.float32)
            yield Predictions(observation.seq, t, self._labels, [0.0], readings, values)
        self._readings[:] = np.nan


def _beacons(spec: Spec) -> list[str]:
    return [spec.channels[i].name.removesuffix("_range") for i in spec.of_kind("beacon_range")]


def _usual_behaviours(spec: Spec) -> dict[str, Behaviour]:
    sources = [spec.channels[i].name for i in spec.of_kind("source")]
    visits = {name: Behaviour(visit=at, signals=[name]) for name, at in zip(sources, _beacons(spec), strict=False)}
    return visits or {
        f"{action.name} {end}": Behaviour({action.name: action.low + share * (action.high - action.low)})
        for action in spec.actions
        for end, share in (("low", 0.25), ("high", 0.75))
    }


def _beacon(name: str, behaviour: Behaviour, spec: Spec) -> int:
    visit, known = behaviour.visit, _beacons(spec)
    if visit and behaviour.action:
        raise CritterError(f"The behaviour '{name}' has both 'visit' and 'action'. Give it one.")
    if visit and visit not in known:
        raise CritterError(f"The behaviour '{name}' visits '{visit}', which is no beacon. {suggest(visit, known)}")
    return known.index(visit) if visit else -1


def _action(name: str, behaviour: Behaviour, spec: Spec) -> np.ndarray:
    for part, value in behaviour.action.items():
        action = spec.actions[spec.action_index(part)]
        if not action.low <= value <= action.high:
            raise CritterError(f"In the behaviour '{name}', '{part}' must be from {action.low:g} to {action.high:g}.")
    return np.clip(spec.action(**behaviour.action), *bounds(spec.actions))
