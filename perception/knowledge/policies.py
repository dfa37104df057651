"""What a step of experience can teach about a policy that the robot may not have been following.

No behaviour probability is needed. A question's policy is deterministic, so a step that took its action is a fair
sample of that action, however it came to be chosen: its importance ratio can be 1, and that of any other step 0. And a
step that was off by d is a fair sample of the policy that stays off by d for a while. Features include the action,
so while the robot seldom does just what was asked, such near steps teach too.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from critter.perception.formulas import Formulas
from critter.perception.td.horde import Features
from critter.robot.messages import Observation
from critter.robot.spec import Spec, bounds

_SAME, _NEAR = 0.01, 0.15
"""Shares of the actions' ranges: within which two are the same, and at which a step's weight has fallen by e^(1/2)."""
_LEAST_WEIGHT, _RELAPSE = 0.2, 0.06
_ENOUGH = 0.05
"""The share of recent steps that follow a policy, at which it learns from those alone."""
_RECENT_STEPS = 3000


class Step(NamedTuple):
    """One period of experience."""

    last: Observation
    action: np.ndarray
    """The mean of those applied."""
    checked: bool
    """A reflex or the gate overrode the robot's own choice."""
    before: Features
    """Of the state at the start, with that action."""
    after: Features
    features: Callable[[np.ndarray], Features]
    """Of the state at the end, with any action."""


class Lesson(NamedTuple):
    before: Features
    after: Features
    ratio: float
    carry: float
    """How much of the trace goes on."""
    followed: bool
    relapse: float = 0.0
    """The chance that the policy that was asked about takes over from here."""


class Policy:
    """Whatever the robot does. `features` are those to answer from, after each `take`."""

    off_policy = False

    def __init__(self) -> None:
        self.features = Features.binary([])
        self.share = np.zeros(2)
        """Of recent steps that followed it, as a sum and its weight."""

    def take(self, step: Step) -> Lesson | None:
        lesson = self._lesson(step)
        self.share += (np.array([bool(lesson and lesson.followed), 1]) - self.share) / _RECENT_STEPS
        return lesson

    def _lesson(self, step: Step) -> Lesson | None:
        before, self.features = self.features, step.after
        return Lesson(before, step.after, 1.0, 1.0, True)


class _Unchecked(Policy):
    off_policy = True

    def _lesson(self, step: Step) -> Lesson | None:
        lesson = super()._lesson(step)
        return None if step.checked else lesson


class _Hold(Policy):
    """Every step is a fair sample of holding its own action."""

    off_policy = True

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._low, self._high = bounds(spec.actions)
        self._offset = np.zeros(len(spec.actions))

    def _lesson(self, step: Step) -> Lesson | None:
        self.features, steady = step.after, self._is_steady(step.action)
        return Lesson(step.before, step.after, 1.0, float(steady), steady)

    def _distance(self, offset: np.ndarray) -> float:
        shares = offset / (self._high - self._low)
        return float(shares @ shares) ** 0.5

    def _is_steady(self, offset: np.ndarray) -> bool:
        before, self._offset = self._offset, offset
        return self._distance(offset - before) < _SAME


class _Given(_Hold):
    def __init__(self, spec: Spec, parts: Mapping[str, float | str]) -> None:
        super().__init__(spec)
        self._formulas = Formulas.of_action(parts, spec)
        self._wanted = np.full(len(spec.actions), np.nan)

    def _lesson(self, step: Step) -> Lesson | None:
        offset, before = step.action - self._wanted, self.features
        self._wanted = np.clip(self._formulas(step.last.values, step.last.action), self._low, self._high)
        self.features = step.features(np.where(np.isnan(self._wanted), step.action, self._wanted))
        distance, steady = self._distance(offset), self._is_steady(offset)
        if distance < _SAME:
            return Lesson(before, self.features, 1.0, float(steady), True)
        weight = np.exp(-0.5 * (distance / _NEAR) ** 2) * (1 - self.share[0] / max(self.share[1], 0.1) / _ENOUGH)
        if not weight > _LEAST_WEIGHT or np.isnan(self._wanted).any():
            return None
        return Lesson(step.before, step.features(self._wanted + offset), float(weight), float(steady), False, _RELAPSE)


def make_policy(policy: str | Mapping[str, float | str], spec: Spec) -> Policy:
    if isinstance(policy, str):
        return _Hold(spec) if policy == "hold" else _Unchecked() if policy == "unchecked" else Policy()
    return _Given(spec, policy)
