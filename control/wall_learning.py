"""The learnt wall follower: an actor that drives on its own copy of the weights, and a learner that improves them."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from critter.control.learning.action_values import ActionValues, Step, epsilon_greedy, settling
from critter.control.learning.nodes import keeping_up
from critter.control.planning.dyna import SAMPLE_MODELS
from critter.control.wall_problem import MOVES, SHARP_TURNS, STRAIGHT, WallProblem
from critter.robot.messages import Command, Message, Metrics, Observation, Weights
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Fraction, Positive, Settings, WallTask

_WEIGHTS = "wall"
_PUBLISH_SECONDS = 1.0
_REMEMBERED_STEPS = 6000


class _Schooling(NamedTuple):
    longest_legs: tuple[float, float]
    """Seconds, of an excursion's straight and of its turn."""
    exploration_steps: float
    gamma: float


_FAR_SIGHTED = _Schooling((2.5, 2.5), 3500.0, 0.9)
_SHORT_SIGHTED = _Schooling((0.8, 2.5), 800.0, 0.8)
"""A rover with no range sensors soon loses a wall that it leaves, and cannot see as far ahead as it would plan."""


class _WallNode(Node):
    """What actor and learner share: the problem, and weights with a count of the steps behind them."""

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._problem = WallProblem(context.spec, settings.wall)
        self._schooling = _SHORT_SIGHTED if self._problem.short_sighted else _FAR_SIGHTED
        self._weights = np.zeros(self._problem.n_features)
        self._steps = 0

    def summary(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def save(self) -> dict[str, np.ndarray]:
        return {"weights": self._weights.copy(), "steps": np.array(self._steps)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._weights[:], self._steps = arrays["weights"], int(arrays["steps"])

    def fingerprint(self) -> dict[str, Any]:
        return {"features": self._problem.n_features}


class WallActorSettings(Settings, frozen=True):
    wall: WallTask = WallTask()
    epsilon: Fraction = 0.15
    """The share of random moves at the start."""
    excursions: Fraction = 0.012
    """The chance, on each step at the start, of leaving the wall on purpose, to practise finding it again."""
    exploration_steps: Positive | None = None
    """Steps of learning over which both fall by a factor of e: by default 3500, or 800 with no range sensors."""


class WallActor(_WallNode):
    """Drives by the newest weights from `wall-learner`, and explores less as they gain experience."""

    Settings = WallActorSettings
    inputs = {Observation: EVERY, Weights: NEWEST}
    outputs = (Command,)

    def __init__(self, settings: WallActorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._rng = context.rng()
        self._excursion: list[int] = []
        self._legs = [math.ceil(seconds / context.period) for seconds in self._schooling.longest_legs]
        self._fading = settings.exploration_steps or self._schooling.exploration_steps

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        for weights in inbox[Weights]:
            # A restarted learner's weights are older than ours until it has caught up.
            if weights.name == _WEIGHTS and weights.steps >= self._steps and np.isfinite(weights.array).all():
                self._weights[:], self._steps = weights.array, weights.steps
        if observations := inbox[Observation]:
            self._problem.update(observations)
            move, probability = self._choose(self._weights[self._problem.features()].sum(1))
            yield observations[-1].command(self._problem.actions[move], probability=probability)

    def _choose(self, values: np.ndarray) -> tuple[int, float]:
        """A move, and its probability given the excursion in hand."""
        if self.context.frozen:
            return int(values.argmax()), 1.0
        if self._excursion:
            return self._excursion.pop(), 1.0
        curiosity = math.exp(-self._steps / self._fading)
        leaving = self.settings.excursions * curiosity
        ranked = values - 1e-9 * np.arange(len(values))  # so that ties go to the first, as they do when frozen
        policy = (1 - leaving) * epsilon_greedy(ranked, self.settings.epsilon * curiosity)
        departures = np.zeros(len(MOVES))
        departures[list(SHARP_TURNS)] = leaving / len(SHARP_TURNS)
        leaves, move = divmod(int(self._rng.choice(2 * len(MOVES), p=np.append(policy, departures))), len(MOVES))
        if leaves:
            straight, turning = self._rng.integers(self._legs)
            self._excursion = [STRAIGHT] * straight + [move] * turning
        return move, float(policy[move] + departures[move])


class WallLearnerSettings(Settings, frozen=True):
    wall: WallTask = WallTask()
    step_size: Fraction = 0.05
    """At the start, shared among the active features."""
    gamma: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = None
    """By default 0.9, or 0.8 with no range sensors."""
    lam: Fraction = 0.5
    settling_steps: Positive = 1500.0
    """The step size is halved after this many, and goes on falling to a tenth."""
    planning: Literal["none", "replay", "dyna-q", "dyna-q+", "sweeping"] = "replay"
    replays: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 12
    """Backups of planning, for each step."""


class WallLearner(_WallNode):
    """Learns to follow walls by Q(lambda) with planning, from the actions that were really applied."""

    Settings = WallLearnerSettings
    inputs = {Observation: EVERY}
    outputs = (Weights, Metrics)

    def __init__(self, settings: WallLearnerSettings, context: Context) -> None:
        super().__init__(settings, context)
        gamma = self._schooling.gamma if settings.gamma is None else settings.gamma
        self._values = ActionValues(self._weights, len(MOVES), "q", 0.0, gamma, settings.lam)
        shape, model = (len(MOVES), self._problem.n_active), SAMPLE_MODELS.get(settings.planning)
        self._planner = model(self._values, context.rng(), shape, _REMEMBERED_STEPS) if model else None
        self._last: Observation | None = None
        self._taken: np.ndarray | None = None
        """The features of the moves and, last, of the action in force, if it can be learnt from."""
        self._rewards: list[float] = []
        self._publish_due = 0.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        unseen: list[Observation] = []
        observations, learnt = inbox[Observation], self._steps
        for observation in observations:
            last, self._last = self._last, observation
            if last is None or observation.seq != last.seq + 1 or observation.cause < 0:
                self._break_stream()
            elif (observation.cause, observation.source) != (last.cause, last.source):
                self._problem.update(unseen)
                unseen = []
                self._transition(observation)
            unseen.append(observation)
        self._problem.update(unseen)
        if self._planner and self._steps > learnt and keeping_up(observations, self.context):
            self._planner.plan(self._planner.fitting(self.settings.replays, self.context.period))
        if now >= self._publish_due:
            self._publish_due = now + _PUBLISH_SECONDS - self.context.period / 2
            yield Weights(_WEIGHTS, self._steps, self._weights.copy())
            if self._rewards:
                yield Metrics(now, {"reward": float(np.mean(self._rewards))})
                self._rewards = []

    def _transition(self, observation: Observation) -> None:
        """A new command has just taken effect, which ends the transition of the one before."""
        features = self._problem.features(observation.action)
        if self._taken is not None:
            self._rewards.append(self._problem.reward())
            if not self.context.frozen:
                self._learn(Step(self._taken, len(MOVES), self._rewards[-1], features[:-1]))
        self._taken = features
        if observation.source != "policy":  # a reflex or a person may move sideways, and at any rate
            self._break_stream()

    def _learn(self, step: Step) -> None:
        self._values.alpha = self.settings.step_size * settling(self._steps, self.settings.settling_steps)
        self._values.learn(step)
        if self._planner:
            self._planner.observe(step)
        self._steps += 1

    def _break_stream(self) -> None:
        self._taken = None
        self._values.trace.clear()
