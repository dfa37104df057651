"""From a stream of observations, live or recorded, to transitions."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from critter.control.learning.problem import Problem, State
from critter.robot.messages import COMMAND_TIMEOUT, Glance, Observation

_GLANCES = 64


class Transition(NamedTuple):
    """One decision, and what came of it by the time of the next."""

    state: State
    """The observation that the command answered."""
    action: np.ndarray
    """As it was really applied."""
    probability: float
    """That whoever chose it gave it: a density, for a continuous action."""
    source: str
    """Who chose it: "policy", "reflex" or "teleop"."""
    reward: float
    after: State
    follows: bool
    """It starts where the last one ended. If not, clear traces and memory."""
    terminal: bool = False
    truncated: bool = False
    """The episode was cut short, so `after` still has a value."""
    next_action: np.ndarray | None = None
    """What was applied from `after`, unless the episode ended."""
    next_source: str = ""
    steps: int = 1
    """How many were joined to make it. Discount by gamma to this power."""


@dataclass
class _Open:
    start: Observation
    first: Observation
    """The first under its command."""
    action: np.ndarray
    follows: bool


class Transitions:
    """A transition lasts for one step of the problem, or until another source takes over or the episode ends.

    One that a gap, a stop or a pause cuts into is dropped.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, spec = problem, problem.spec
        self._recent: deque[Observation] = deque(maxlen=problem.ticks + round(4 * COMMAND_TIMEOUT / spec.period) + 4)
        self._glances: deque[Glance] = deque(maxlen=_GLANCES)
        self._rewards, self._terminals = spec.of_kind("reward"), spec.of_kind("terminal")
        self._open: _Open | None = None
        self._ended = -1
        """`seq` of the last observation that ended an episode."""

    def feed(self, observations: Iterable[Observation], glances: Iterable[Glance] = ()) -> Iterator[Transition]:
        """The transitions that these complete."""
        self._glances.extend(glances)
        recent = self._recent
        for now in observations:
            if recent and (now.seq, now.session) != (recent[-1].seq + 1, recent[-1].session):
                recent.clear()
                self._open, self._ended = None, -1
            recent.append(now)
            if now.cause < 0 and now.source != "teleop":  # a person who has control may choose to keep still
                self._open = None
            elif done := self._advance(now):
                yield done
            if self._problem.ends(now.values):
                if self._open:
                    terminal = any(now.values[i] > 0.5 for i in self._terminals)
                    yield self._close(self._open, now)._replace(terminal=terminal, truncated=not terminal)
                self._open, self._ended = None, now.seq

    def _advance(self, now: Observation) -> Transition | None:
        current, turn = self._open, self._problem.turn
        cause = now.seq - 1 if now.cause < 0 else now.cause
        if current and now.source == current.first.source and turn(cause) <= turn(current.start.seq):
            if now.cause == current.first.cause:
                current.action = now.action  # an arm's gate lets a goal through by degrees
            return None
        if current and cause <= current.start.seq:  # a command that was waiting behind another
            cause = now.seq - 1
        oldest = self._recent[0].seq
        if cause <= self._ended or not oldest <= cause < now.seq or (current and current.start.seq < oldest):
            self._open = None
            return None
        start = self._recent[cause - oldest]
        self._open = _Open(start, now, now.action, follows=current is not None)
        if current is None:
            return None
        return self._close(current, start)._replace(next_action=now.action, next_source=now.source)

    def _close(self, current: _Open, end: Observation) -> Transition:
        start, values = current.start, end.values
        if self._rewards:
            values, oldest = values.astype(float), self._recent[0].seq
            during = [self._recent[seq - oldest].values for seq in range(max(start.seq + 1, oldest), end.seq + 1)]
            for i in self._rewards:
                values[i] = sum(float(each[i]) for each in during)
        seconds = (end.seq - start.seq) * self._problem.spec.period
        reward = self._problem.reward(values, current.action, start.values, seconds)
        first = current.first
        before, after = state_at(start, self._glances), state_at(end, self._glances)
        return Transition(before, current.action, first.probability, first.source, reward, after, current.follows)


def state_at(observation: Observation, glances: deque[Glance]) -> State:
    image = next((glance.image for glance in reversed(glances) if glance.t <= observation.t), None)
    return State(observation.seq, observation.t, observation.values, image)


class ThroughReflexes:
    """Joins what a reflex did to the decision before it, so that a policy learns what setting one off costs."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._held: Transition | None = None
        self._last = -1
        """`seq` at which the last one given ended."""

    def feed(self, transitions: Iterable[Transition]) -> Iterator[Transition]:
        for each in transitions:
            held, self._held = self._held, None
            if each.source == "reflex":
                if not (held and each.follows):
                    continue
                each = each._replace(
                    state=held.state,
                    action=held.action,
                    probability=held.probability,
                    source=held.source,
                    follows=held.follows,
                    reward=held.reward + self._gamma**held.steps * each.reward,
                    steps=held.steps + 1,
                )
            if each.next_source == "reflex":
                self._held = each
            else:
                yield each if each.state.seq == self._last else each._replace(follows=False)
                self._last = each.after.seq
