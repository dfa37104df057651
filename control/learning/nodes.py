"""The actor and the learner, which run any method on any robot."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from critter.control.learning.method import METHODS, Policy, find_method, read_task, refill
from critter.control.learning.problem import Problem
from critter.control.learning.shaping import Shaping
from critter.control.learning.task import LearnTask
from critter.control.learning.transitions import ThroughReflexes, Transition, Transitions, state_at
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Glance, Look, Message, Metrics, Observation, Weights
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Settings, read_toml
from critter.robot.spec import Spec
from critter.robot.storage.checkpoints import checkpoint_path, restore

_WEIGHTS = "learn"
_BYTES_A_SECOND = 500e3
"""Weights are published at about this rate, and at least once in each report."""
_REPORT_SECONDS = 1.0
_DIVERGED = 1e30
_MOST_BLIND_STEPS = 50
_RECENT_STEPS, _RECENT_EPISODES = 600, 20


class LearnSettings(Settings, frozen=True):
    learn: LearnTask = LearnTask()


class _PolicyNode(Node):
    """What actor and learner share: a policy's weights, with a count of the steps behind them."""

    Settings = LearnSettings
    policy: Policy

    def save(self) -> dict[str, np.ndarray]:
        return {"weights": self.policy.weights.copy(), "steps": np.array(self.policy.steps)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        if "steps" not in arrays or np.shape(arrays.get("weights", ())) != self.policy.weights.shape:
            raise CritterError(f"The checkpoint of '{self.context.name}' is damaged: its weights are missing.")
        self._take(arrays["weights"], int(arrays["steps"]))

    def fingerprint(self) -> dict[str, Any]:
        policy = self.policy
        return {
            "policy": type(policy).__name__,
            "channels": [channel.name for channel in policy.problem.channels],
            "actions": [action.name for action in self.context.spec.actions],
            **policy.fingerprint(),
            "weights": len(policy.weights),
        }

    def _take(self, weights: np.ndarray, steps: int) -> None:
        self.policy.weights[:], self.policy.steps = weights, steps
        self.policy.refresh()


class Actor(_PolicyNode):
    """Acts by the newest weights from `learner`, on any robot, and explores less as they gain experience."""

    inputs = {Observation: EVERY, Weights: NEWEST, Glance: NEWEST}
    optional_inputs = (Weights,)
    outputs = (Command, Look)

    def __init__(self, settings: LearnSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._problem = Problem(context.spec, settings.learn)
        self.policy = find_method(settings.learn.method).Policy(self._problem, context)
        self._rng = context.rng()
        self._glances: deque[Glance] = deque(maxlen=2)
        self._seq, self._turn = -1, -1
        self._decision = context.spec.action(), 1.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        policy, problem = self.policy, self._problem
        for weights in inbox[Weights]:
            # A restarted learner's weights are older than ours until it has caught up.
            fits = weights.name == _WEIGHTS and weights.array.shape == policy.weights.shape
            if fits and weights.steps >= policy.steps and np.isfinite(weights.array).all():
                self._take(weights.array, weights.steps)
        if policy.pictures:
            self._glances.extend(inbox[Glance])
            yield Look(glance=True)
        if not (observations := inbox[Observation]):
            return
        newest, ended = observations[-1], any(problem.ends(each.values) for each in observations)
        if ended or newest.seq != self._seq + len(observations):
            policy.reset()
            self._turn = -1
        self._seq = newest.seq
        if problem.turn(newest.seq) != self._turn:
            state = state_at(newest, self._glances)
            if policy.pictures and state.image is None:
                return
            choice, self._turn = policy.drive(state), problem.turn(newest.seq)
            self._decision = (choice.best(), 1.0) if self.context.frozen else choice.sample(self._rng)
        if problem.ends(newest.values):  # this command only starts the next episode
            policy.reset()
            self._turn = -1
        yield newest.command(self._decision[0], probability=self._decision[1])

    def summary(self) -> dict[str, Any]:
        return {"steps": self.policy.steps}


class Learner(_PolicyNode):
    """Learns by the method in `[learn]`, from the actions that were really applied, and plans in between."""

    inputs = {Observation: EVERY, Glance: EVERY}
    outputs = (Weights, Metrics)

    def __init__(self, settings: LearnSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._problem = problem = Problem(context.spec, settings.learn)
        if not problem.formula and not context.frozen:
            example = context.spec.channels[0].name
            raise CritterError(
                f"'{context.spec.name}' has no reward of its own. Give one: --set learn.reward={example}"
            )
        self.method = find_method(settings.learn.method)(problem, context)
        self.policy = self.method.policy
        self._transitions, self._joined = Transitions(problem), ThroughReflexes(settings.learn.gamma)
        self._shaping = Shaping(problem) if problem.shaped else None
        self._earnings = _Earnings()
        self._unbroken, self._blind_steps = False, 0
        self._publish_seconds = min(4 * len(self.policy.weights) / _BYTES_A_SECOND, _REPORT_SECONDS)
        self._publish_due = self._report_due = 0.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        observations, early = inbox[Observation], self.context.period / 2
        glances = inbox[Glance] if self.policy.pictures else ()
        learnt = self.policy.steps
        for transition in self._joined.feed(self._earnings.count(self._transitions.feed(observations, glances))):
            usable = math.isfinite(transition.reward) and not self.context.frozen
            blind = self.policy.pictures and transition.state.image is None
            self._blind_steps += blind and transition.source == "policy"
            if self._blind_steps > _MOST_BLIND_STEPS and self.policy.steps == 0:
                raise CritterError("This policy learns from pictures, and none have come. Recordings do not keep them.")
            if usable := usable and not blind:
                self._learn(transition if self._unbroken else transition._replace(follows=False))
            self._unbroken = usable
        if self.policy.steps > learnt and keeping_up(observations, self.context):
            self.method.idle()
        if now >= self._publish_due:
            self._publish_due = now + (_REPORT_SECONDS if self.context.frozen else self._publish_seconds) - early
            self.method.publish()
            if not max(self.policy.weights.max(), -self.policy.weights.min()) < _DIVERGED:
                raise CritterError(f"'{self.context.name}' has diverged. Lower learn.step_size, or try another method.")
            yield Weights(_WEIGHTS, self.policy.steps, self.policy.weights.astype(np.float32))
        if now >= self._report_due:
            self._report_due = now + _REPORT_SECONDS - early
            figures = self._earnings.report()
            if self.context.spec.turns:  # its score gives the return
                figures.pop("return", None)
            if figures:
                yield Metrics(now, figures)

    def _learn(self, transition: Transition) -> None:
        for each in self._shaping.feed(transition) if self._shaping else [transition]:
            self.method.learn(each)
            self.policy.steps += 1

    def summary(self) -> dict[str, Any]:
        about = {"method": self.settings.learn.method, "formula": self._problem.formula, "steps": self.policy.steps}
        return about | self._earnings.summary() | self.method.summary()

    def save(self) -> dict[str, np.ndarray]:
        self.method.publish()
        shaping = {"shaping": self._shaping.weights.copy()} if self._shaping else {}
        return self.method.save() | shaping | super().save()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        self.method.load(arrays)
        if self._shaping:
            refill({"shaping": self._shaping.weights}, arrays)


def keeping_up(observations: list[Observation], context: Context) -> bool:
    """False of a learner that has missed a step, and so has no idle time."""
    return len(observations) * context.spec.period < 2 * context.period


class _Earnings:
    """Rewards and episodes' returns: since the last report, and lately."""

    def __init__(self) -> None:
        self._fresh: dict[str, list[float]] = {"reward": [], "return": []}
        self._recent = {"reward": deque[float](maxlen=_RECENT_STEPS), "return": deque[float](maxlen=_RECENT_EPISODES)}
        self._return, self._episodes = 0.0, 0

    def count(self, transitions: Iterable[Transition]) -> Iterator[Transition]:
        for transition in transitions:
            if math.isfinite(transition.reward):
                self._add("reward", transition.reward)
                self._return += transition.reward
            if transition.terminal or transition.truncated:
                self._add("return", self._return)
                self._return, self._episodes = 0.0, self._episodes + 1
            yield transition

    def report(self) -> dict[str, float]:
        fresh, self._fresh = self._fresh, {name: [] for name in self._fresh}
        return {name: fmean(values) for name, values in fresh.items() if values}

    def summary(self) -> dict[str, float]:
        means = {name: fmean(values) for name, values in self._recent.items() if values}
        return means | ({"episodes": self._episodes} if self._episodes else {})

    def _add(self, name: str, value: float) -> None:
        self._fresh[name].append(value)
        self._recent[name].append(value)


def load_policy(run: Path, spec: Spec, trusted: bool = False) -> Policy:
    """The policy that a run's actor ended with. Unless the run is `trusted`, no code that it names is imported."""
    launch = read_toml(run / "launch.toml", "launch file")
    table, nodes = launch.get("learn"), launch.get("nodes")
    uses = "actor", f"{Actor.__module__}:{Actor.__name__}"
    tables = nodes.items() if isinstance(nodes, dict) else ()
    names = [name for name, node in tables if isinstance(node, dict) and node.get("use") in uses]
    if not (names and isinstance(table, dict)):
        raise CritterError(f"{run} has no policy: it was not run with an 'actor' node and a [learn] table.")
    if not trusted and str(method := table.get("method", LearnTask().method)) not in METHODS:
        raise CritterError(f"{run} used the method '{method}', and a run folder is never trusted to import code.")
    task = read_task(table)
    actor = Actor(LearnSettings(task), Context(names[0], spec, task.step))
    restore(actor, checkpoint_path(run, names[0]))
    return actor.policy
