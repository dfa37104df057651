"""The heads of a Horde that share a policy, a discount and a stopping condition."""

import itertools
from collections.abc import Sequence

import numpy as np

from critter.perception.knowledge.cumulants import Gathered
from critter.perception.knowledge.outcomes import Outcomes
from critter.perception.knowledge.policies import Lesson, Policy
from critter.perception.knowledge.question import Head
from critter.perception.knowledge.viewpoint import Viewpoint
from critter.perception.td.blend import Blend
from critter.perception.td.forecaster import first_step
from critter.perception.td.horde import Demons, Features, Method
from critter.robot.settings import Fraction, Positive, Settings


class Learning(Settings, frozen=True):
    method: Method = "tdrc"
    """A gradient method is used off-policy only, and "true-online" and "autostep" on-policy only."""
    lam: Fraction = 0.95
    step_size: Fraction = 0.01
    channels: tuple[str, ...] = ()
    """Names or kinds of the channels to use as features. By default, all."""
    conjunctions: bool = True
    action_weight: Positive = 1.0
    """Of the action's features together, against all the others'."""


class Group:
    """Its methods take arrays over all of the Horde's heads, and use their own slice."""

    def __init__(
        self, heads: Sequence[Head], start: int, policy: Policy, paces: np.ndarray, view: Viewpoint, learning: Learning
    ) -> None:
        self.key, gamma, until = heads[0][:3]
        self.heads, self.policy = slice(start, start + len(heads)), policy
        risky = policy.off_policy and gamma > 0  # with nothing to bootstrap from, plain TD cannot diverge
        allowed: tuple[Method, ...] = ("tdrc", "gtd", "td") if risky else ("td", "true-online", "autostep")
        method = learning.method if learning.method in allowed else allowed[0]
        alpha = first_step(method, learning.step_size) / view.size
        self._demons = Demons(
            view.n_features,
            len(heads),
            method,
            learning.lam,
            alpha=alpha,
            alpha_h=alpha / 4 if method == "gtd" else None,
            bound=1,
        )
        self._demons.paces = paces
        plain = not policy.off_policy and until == "0"
        self._blended = start + np.flatnonzero([plain and not head.totals for head in heads])
        self._blend = Blend([gamma], len(self._blended)) if len(self._blended) else None
        self._outcomes: list[tuple[slice, Outcomes, bool]] = []
        for (levels, kind, shown), alike in itertools.groupby(heads, lambda head: head[3:6]):
            own = slice(start, start := start + len(list(alike)))
            if levels or shown:
                sizes = view.n_features, view.size
                outcomes = Outcomes(own.stop - own.start, gamma, levels, kind, *sizes, not policy.off_policy)
                self._outcomes.append((own, outcomes, shown))

    def learn(self, lesson: Lesson | None, cumulants: np.ndarray, discounts: np.ndarray, learn: bool) -> np.ndarray:
        """Returns w.x in the state reached."""
        if lesson and learn:
            gained, discount = cumulants[self.heads], discounts[self.heads.start]
            if lesson.relapse:
                gained = gained + discount * lesson.relapse * self._demons.value(self.policy.features)
                discount *= 1 - lesson.relapse
            self._demons.learn(lesson.before, gained, discount, lesson.after, lesson.ratio, carry=lesson.carry)
        else:
            self._demons.clear_trace()
        return self.value(self.policy.features)

    def value(self, features: Features) -> np.ndarray:
        return self._demons.value(features)

    def follow_up(
        self, lesson: Lesson | None, taken: Gathered, values: np.ndarray, bands: np.ndarray, learn: bool
    ) -> None:
        """In place: blend the values, fill in the bands, and strike out gains that the policy did not earn."""
        if self._blend:
            if not lesson:
                self._blend.break_stream()
            own = self._blended
            values[own] = self._blend.step(taken.latest[own], taken.fresh[own] > 0, values[None, own], learn)[0]
        followed, gains, discounts = bool(lesson and lesson.followed), taken.gains, taken.discounts
        for heads, outcomes, _ in self._outcomes:
            step = gains[heads] if followed else None
            bands[:, heads] = outcomes.step(step, discounts[heads.start], self.policy.features, values[heads], learn)
        if not followed:
            gains[self.heads] = np.nan

    def restart(self, diverged: np.ndarray) -> None:
        self._demons.forget(diverged)
        self._demons.gains[diverged] /= 2

    def record(self) -> dict[int, dict[str, float]]:
        """By head."""
        return {
            head: {name: figures[head - heads.start] for name, figures in record.items()}
            for heads, outcomes, shown in self._outcomes
            if shown and (record := outcomes.record())
            for head in range(heads.start, heads.stop)
        }

    def save(self) -> dict[str, np.ndarray]:
        arrays = {
            "weights": np.nan_to_num(self._demons.weights, posinf=0, neginf=0),
            "gains": self._demons.gains.copy(),
        }
        for heads, outcomes, _ in self._outcomes:
            arrays |= {f"{heads.start}.{name}": array for name, array in outcomes.save().items()}
        return arrays | (self._blend.save() if self._blend else {})

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._demons.weights[:], self._demons.gains[:] = arrays["weights"], arrays["gains"]
        for heads, outcomes, _ in self._outcomes:
            outcomes.load({name.removeprefix(f"{heads.start}."): array for name, array in arrays.items()})
        if self._blend:
            self._blend.load(arrays)
