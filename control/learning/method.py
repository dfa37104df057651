"""What a learning method and its policy must give, and finding one by name."""

import importlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from critter.control.learning.problem import Problem, State
from critter.control.learning.task import LearnTask
from critter.control.learning.transitions import Transition
from critter.robot.errors import CritterError, suggest
from critter.robot.node import Context
from critter.robot.settings import convert

METHODS = {
    "q": "critter.control.learning.linear:QLearning",
    "sarsa": "critter.control.learning.linear:Sarsa",
    "expected-sarsa": "critter.control.learning.linear:ExpectedSarsa",
    "greedy-gq": "critter.control.learning.linear:GreedyGQ",
    "actor-critic": "critter.control.learning.actor_critic:ActorCritic",
    "dqn": "critter.control.learning.neural.methods:DQN",
    "sac": "critter.control.learning.neural.methods:SoftActorCritic",
}
AT_LIMIT = 1 - 1e-5
"""A part of a continuous action that is this large has been clipped."""


class Discrete(NamedTuple):
    """A chance for each of a problem's moves."""

    problem: Problem
    state: State
    probabilities: np.ndarray

    def best(self) -> np.ndarray:
        return self.problem.moves.action(int(self.probabilities.argmax()), self.state.values)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """An action, and its probability."""
        move = draw(self.probabilities, rng)
        return self.problem.moves.action(move, self.state.values), float(self.probabilities[move])

    def probability(self, action: np.ndarray) -> float:
        return float(self.probabilities[self.problem.moves.nearest(action, self.state.values)])


class Gaussian(NamedTuple):
    """A normal distribution for each part of an action, in units of -1 to 1, and clipped to them."""

    problem: Problem
    mean: np.ndarray
    deviation: np.ndarray

    def best(self) -> np.ndarray:
        return self.problem.action(self.mean)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        action = self.problem.action(self.mean + self.deviation * rng.standard_normal(len(self.mean)))
        return action, self.probability(action)

    def probability(self, action: np.ndarray) -> float:
        """The product of the parts' densities. A part at its limit has the chance of all that is clipped to it."""
        total = 1.0
        parts = self.problem.unit(action).tolist(), self.mean.tolist(), self.deviation.tolist()
        for unit, mean, deviation in zip(*parts, strict=True):
            z = (unit - mean) / deviation
            if abs(unit) >= AT_LIMIT:
                total *= math.erfc(math.copysign(1, unit) * z / math.sqrt(2)) / 2
            else:
                total *= math.exp(-z * z / 2) / (deviation * math.sqrt(math.tau))
        return total


Choice = Discrete | Gaussian


class Policy:
    """The half of a method that acts. All that it knows is in `weights`, which the actor overwrites in place."""

    weights: np.ndarray
    """One flat array."""
    pictures = False
    """States are to have an `image`."""

    def __init__(self, problem: Problem, context: Context) -> None:
        self.problem, self.context = problem, context
        self.steps = 0
        """How many the weights have learnt from."""

    @property
    def epsilon(self) -> float:
        """The share of random moves, at this much experience."""
        task = self.problem.task
        final = min(task.final_epsilon, task.epsilon)
        return final + (task.epsilon - final) * math.exp(-self.steps / task.exploration_steps)

    def choose(self, state: State) -> Choice:
        """What it does while exploring. Frozen, it does the `best` of that. It sees each state once, in order."""
        raise NotImplementedError

    def drive(self, state: State) -> Choice:
        """As `choose`, where the states are known to follow from its own choices, and not from a log's."""
        return self.choose(state)

    def reset(self) -> None:
        """The next state does not follow the last."""

    def refresh(self) -> None:
        """`weights` have been overwritten."""

    def fingerprint(self) -> dict[str, Any]:
        """Plain data that must be equal for a checkpoint to fit, besides the channels and the count of weights."""
        return {}


class Method:
    """The half that learns. Every process imports its module, so import anything heavy in `__init__`."""

    Settings: type[Any] = LearnTask
    """`problem.task` is one of these."""
    Policy: type[Any] = Policy

    def __init__(self, problem: Problem, context: Context) -> None:
        self.problem, self.context = problem, context
        self.policy = self.Policy(problem, context)
        """The learner's own copy. Its weights are published and checkpointed, and its `steps` are counted for it."""

    def learn(self, transition: Transition) -> None:
        """The reward is finite, and the source is "policy" or "teleop"."""
        raise NotImplementedError

    def idle(self) -> None:
        """A fixed amount of planning or rehearsal, once for each step, unless the learner is behind."""

    def publish(self) -> None:
        """Bring `policy.weights` up to date, if learning does not keep them so."""

    def save(self) -> dict[str, np.ndarray]:
        """Copies of what it has learnt, besides the policy's weights."""
        return {}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        """The policy's weights are already back. The rest may be missing, if another method made the checkpoint."""

    def summary(self) -> dict[str, Any]:
        return {}


def draw(probabilities: np.ndarray, rng: np.random.Generator) -> int:
    totals = probabilities.cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1], "right"))


def refill(ours: Mapping[str, np.ndarray], saved: Mapping[str, np.ndarray]) -> None:
    """Copy into each of our arrays the saved one of its name, if there is one of its shape."""
    for name, array in ours.items():
        if name in saved and saved[name].shape == array.shape:
            array[...] = saved[name]


def find_method(name: str) -> type[Method]:
    module, colon, kind = METHODS.get(name, name).partition(":")
    if not colon or not all(part.isidentifier() for part in module.split(".")):
        raise CritterError(
            f"Unknown learn.method '{name}'. {suggest(name, METHODS)} Your own is named as module:Class."
        )
    try:
        found = getattr(importlib.import_module(module), kind, None)
    except ModuleNotFoundError as error:
        raise CritterError(f"Cannot load the method '{name}': there is no module '{error.name}'.") from None
    if not (isinstance(found, type) and issubclass(found, Method) and issubclass(found.Settings, LearnTask)):
        raise CritterError(f"The method '{name}' must be a subclass of Method, whose `Settings` extend LearnTask.")
    return found


def read_task(table: Mapping[str, Any]) -> LearnTask:
    """A `[learn]` table, as the settings of the method that it names. `[learn.q]` has defaults for `q` alone."""
    name = str(table.get("method", LearnTask().method))
    own = {key: value for key, value in table.items() if key in METHODS and isinstance(value, Mapping)}
    shared = {key: value for key, value in table.items() if key not in own}
    task: LearnTask = convert({**own.get(name, {}), **shared}, find_method(name).Settings, "learn.")
    return task
