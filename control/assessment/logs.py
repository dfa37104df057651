"""Logged steps, each beside what another policy would have done there."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from critter.control.learning.method import Gaussian
from critter.control.learning.nodes import Actor
from critter.control.learning.problem import Problem
from critter.control.learning.transitions import Transition, Transitions
from critter.control.wall_problem import STRAIGHT, WallProblem
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Observation
from critter.robot.node import Envelope, Inbox, Node
from critter.robot.settings import WallTask
from critter.robot.spec import bounds

BLUR = 0.2
"""Where actions are continuous, the spread that a policy with none of its own is given, in halves of their range."""
_ALIKE = 0.03
"""The share of an action's range within which two are the same choice."""
_MOST_CHOICES = 256
_AT_ONCE, _SAMPLES, _FIRST = 2000, 4, 5


@runtime_checkable
class GivesProbabilities(Protocol):
    def probability(self, action: np.ndarray) -> float:
        """That it would have answered with this action, in its last step."""


@dataclass(frozen=True)
class Log:
    """A row for each step."""

    states: np.ndarray
    afters: np.ndarray
    seen: int
    """How many of a state's columns are readings. Any others are the action in force."""
    actions: np.ndarray
    wanted: np.ndarray
    """A few samples of what the policy would have done, or else what a reflex did."""
    rewards: np.ndarray
    ratios: np.ndarray
    """The policy's probability of the logged action, over the log's. It is 1 where a reflex acted."""
    logged: np.ndarray
    """The log's probability. It is NaN where a reflex acted."""
    follows: np.ndarray
    terminal: np.ndarray
    ends: np.ndarray
    """Its episode ends, in either way."""
    starts: np.ndarray
    """It is the first of an episode or, on a robot that has none, one of the first of a run."""
    blurred: bool = False


class Task(NamedTuple):
    """What is earned, and what a state is: by a `[learn]` table's problem or, if one is given, by a wall task."""

    problem: Problem
    wall: WallTask | None = None


class _Step(NamedTuple):
    transition: Transition
    state: np.ndarray
    after: np.ndarray
    reward: float
    wanted: np.ndarray
    """Samples of what the policy would do."""
    chance: float
    """That it gives the logged action, if it can say."""
    starts: bool


def read_log(runs: Iterable[tuple[Iterable[Observation], Node]], task: Task) -> Log:
    """Each run comes with a fresh node of the policy, which is stepped at each of its decisions and drives nothing."""
    steps = [step for observations, node in runs for step in _steps(observations, node, task)]
    taught = sum(step.transition.source == "teleop" for step in steps)
    steps = [step for step in steps if step.transition.source != "teleop" and math.isfinite(step.reward)]
    chosen = np.array([step.transition.source == "policy" for step in steps], bool)
    if not chosen.any():
        why = "a person drove, and nobody knows how likely each action was" if taught else "no policy drove in them"
        raise CritterError(f"These logs have no behaviour probabilities: {why}. Use runs of a learner that explored.")

    def column(name: str) -> np.ndarray:
        return np.array([getattr(step if name in _Step._fields else step.transition, name) for step in steps])

    actions, chances, problem = column("action"), column("chance"), task.problem
    low, high = bounds(problem.spec.actions)
    wanted = np.where(chosen[:, None, None], column("wanted").clip(low, high), actions[:, None])
    logged = np.where(chosen, column("probability"), np.nan)
    if (logged <= 0).any():
        raise CritterError("These logs give some of their own actions no probability, so they cannot be trusted.")
    unsaid = np.isnan(chances) & chosen
    if blurred := bool(unsaid.any() and _continuous(actions[chosen], logged[chosen], problem)):
        spread = np.full(actions.shape[1], BLUR)
        for i in np.flatnonzero(unsaid):
            chances[i] = Gaussian(problem, problem.unit(wanted[i, 0]), spread).probability(actions[i])
    else:
        chances[unsaid] = (np.abs(wanted[:, 0] - actions) <= _ALIKE * (high - low)).all(axis=1)[unsaid]
    seqs = np.array([(step.transition.state.seq, step.transition.after.seq) for step in steps])
    follows = np.append(False, seqs[1:, 0] == seqs[:-1, 1]) & column("follows")
    return Log(
        states=column("state"),
        afters=column("after"),
        seen=len(steps[0].state) - actions.shape[1] * (not problem.spec.turns),
        actions=actions,
        wanted=wanted,
        rewards=column("reward"),
        ratios=np.where(chosen, chances / logged, 1.0),
        logged=logged,
        follows=follows,
        terminal=column("terminal"),
        ends=column("terminal") | column("truncated"),
        starts=column("starts") if column("starts").any() else ~follows,
        blurred=blurred,
    )


def _continuous(actions: np.ndarray, logged: np.ndarray, problem: Problem) -> bool:
    """Whether the log's probabilities are densities. An arm's few nudges give many actions, but few probabilities."""
    distinct = min(len(np.unique(actions, axis=0)), len(np.unique(logged)))
    return distinct > min(_MOST_CHOICES, len(actions) // 2) and not (problem.spec.arm and logged.max() <= 1)


def _steps(observations: Iterable[Observation], node: Node, task: Task) -> Iterator[_Step]:
    transitions, view = Transitions(task.problem), _View(task, node)
    stream, rng = iter(observations), node.context.rng()
    fresh, count, episodic = True, 0, bool(task.problem.spec.of_kind("terminal"))
    while batch := list(islice(stream, _AT_ONCE)):
        view.unseen += batch
        for transition in transitions.feed(batch):
            before = view.at(transition.state.seq)
            wanted, chance = _opinion(node, transition, view.answer, rng)
            after = view.at(transition.after.seq)
            reward = view.walls.reward() if view.walls else transition.reward
            yield _Step(transition, before, after, reward, wanted, chance, fresh if episodic else count < _FIRST)
            fresh, count = transition.terminal or transition.truncated, count + 1


def _answer(node: Node, observations: list[Observation]) -> np.ndarray | None:
    mail: dict[Any, list[Envelope[Any]]] = defaultdict(list, {kind: [] for kind in node.inputs})
    mail[Observation] = [Envelope(each.seq, "robot", each.seq, each) for each in observations]
    sent = node.step(observations[-1].t, Inbox(mail)) or ()
    commands = [message for message in ([sent] if isinstance(sent, Command) else sent) if isinstance(message, Command)]
    return commands[-1].action if commands else None


def _opinion(
    node: Node, transition: Transition, answer: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """What it would do, and its chance of the logged action.

    That is NaN if it cannot say. Then its answer stands for it, which is right on average even if that is random.
    """
    if isinstance(node, Actor):
        if not transition.follows:
            node.policy.reset()
        choice = node.policy.choose(transition.state)
        if node.context.frozen:
            return np.array([choice.best()] * _SAMPLES), math.nan
        return np.array([choice.sample(rng)[0] for _ in range(_SAMPLES)]), choice.probability(transition.action)
    chance = node.probability(transition.action) if isinstance(node, GivesProbabilities) else math.nan
    return np.array([node.context.spec.action() if answer is None else answer] * _SAMPLES), chance


class _View:
    """Goes through a run, showing it to the policy's node.

    A state is what the task sees, and the action in force, since motors take time to answer.
    """

    def __init__(self, task: Task, node: Node) -> None:
        self._task, self._node, spec = task, node, task.problem.spec
        if getattr(node.policy if isinstance(node, Actor) else node, "pictures", False):
            raise CritterError("This policy acts on pictures, which logs do not keep.")
        self.walls = task.wall and WallProblem(spec, task.wall)
        self.unseen: list[Observation] = []
        self.answer: np.ndarray | None = None
        """The node's, to the last observation that it was shown."""
        self._seq, self._state = -1, np.zeros(0)

    def at(self, seq: int) -> np.ndarray:
        """Go on to this observation, and give its state."""
        if seq == self._seq:
            return self._state
        cut, problem = next((i for i, each in enumerate(self.unseen) if each.seq == seq), 0) + 1, self._task.problem
        passed, self.unseen = self.unseen[:cut], self.unseen[cut:]
        self.answer = None if isinstance(self._node, Actor) else _answer(self._node, passed)
        seen = problem.observe(passed[-1].values)
        if self.walls:
            self.walls.update(passed)
            seen = self.walls.inputs()[STRAIGHT]
        self._seq, self._state = seq, np.append(seen, [] if problem.spec.turns else passed[-1].action)
        return self._state
