"""A Horde: the answers to many questions, all learnt from one stream of observations."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from critter.perception.knowledge.cumulants import Cumulants
from critter.perception.knowledge.group import Group, Learning
from critter.perception.knowledge.policies import Step, make_policy
from critter.perception.knowledge.question import Head, Question, horizons
from critter.perception.knowledge.viewpoint import Viewpoint
from critter.perception.td.forecaster import first_pace, settle
from critter.perception.td.horde import Features
from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.messages import Answers, Observation
from critter.robot.spec import Spec

_DIVERGED = 20.0
"""Times the most that an answer could be, by the cumulants so far."""
_NEWNESS = 60.0
"""Times its settled step, at a feature's first visits. An outcome that is seldom seen through must teach much."""
_FAIR = 0.8
"""The share of steps that must follow a policy. With fewer, only its quick outcomes are seen, and they mislead."""


class _State(NamedTuple):
    """Of every head, at the end of a step."""

    last: Observation
    baselines: np.ndarray


class Horde:
    """Answers `questions` every `period` seconds. The `shown` ones, by default all, are also checked against outcomes.

    A question has a head for each of its horizons. Heads with one policy, discount and stopping condition are a group,
    and share a trace, so the cost follows the number of groups more than that of questions.
    """

    def __init__(
        self,
        spec: Spec,
        questions: Mapping[str, Question],
        period: float = 0.1,
        learning: Learning | None = None,
        shown: Sequence[str] | None = None,
    ) -> None:
        if not 0 < len(questions) <= limits.QUESTIONS:
            raise CritterError(f"Ask at least one question, and at most {limits.QUESTIONS:,}.")
        self.names, asked, learning = list(questions), list(questions.values()), learning or Learning()
        self._spec, self._first_pace = spec, first_pace(learning.step_size, _NEWNESS)
        self._ticks = 1 if spec.turns else max(1, round(period / spec.period))
        self._tick = period if spec.turns else spec.period
        self._feeding = [i for i, question in enumerate(asked) if question.feature]
        self._view = view = Viewpoint(
            spec, learning.channels, len(self._feeding), learning.conjunctions, learning.action_weight
        )
        checked = set(questions if shown is None else shown)
        self._shown = [i for i, name in enumerate(questions) if name in checked]
        self._about = hashlib.sha256(msgspec.json.encode([questions, self._shown])).hexdigest()[:16]
        heads = sorted(
            (
                Head(
                    repr(q.policy),
                    gamma,
                    q.until or "0",
                    q.levels,
                    q.band_kind,
                    name in checked,
                    q.totals,
                    i,
                    weight,
                    q.cumulant,
                )
                for i, (name, q) in enumerate(questions.items())
                for gamma, weight in horizons(q, self._ticks * self._tick)
            )
        )
        if (size := 8 * len(heads) * view.n_features) > limits.WEIGHT_BYTES:
            raise CritterError(f"These questions need {size / 2**30:.0f} GB. Ask fewer, or choose some `channels`.")
        self._policies = {key: make_policy(p, spec) for key, p in {repr(q.policy): q.policy for q in asked}.items()}
        self._paces = {key: np.zeros((2, view.n_features), np.float32) for key in self._policies}
        """Each feature's visits under each policy, and its pace."""
        self._groups: list[Group] = []
        for (key, *_), members in itertools.groupby(heads, lambda head: head[:3]):
            start = self._groups[-1].heads.stop if self._groups else 0
            self._groups.append(Group(list(members), start, self._policies[key], self._paces[key][1], view, learning))
        self._parts: list[Viewpoint | Group] = [view, *self._groups]
        self._of_head = np.array([head.question for head in heads])
        self._cumulants = Cumulants(heads, spec, self._tick, self._ticks)
        self._weights = np.array([head.weight for head in heads])
        self._ending = np.array([head.until != "0" for head in heads])
        self._single = np.bincount(self._of_head) == 1
        self._first = np.unique(self._of_head, return_index=True)[1]
        self.steps = 0
        self.restarts = np.zeros(len(asked), int)
        self.answers: np.ndarray = np.zeros(len(asked))
        self._pending: list[Observation] = []
        self._state: _State | None = None
        self._resume_paces()

    def feed(self, observations: Iterable[Observation], learn: bool = True) -> list[Answers]:
        """Take in every observation, in order. Returns the answers at the end of each period among them.

        An answer about a value is NaN until its cumulant has been read.
        """
        answers = []
        for observation in observations:
            last = self._pending[-1] if self._pending else self._state and self._state.last
            if last and (observation.seq != last.seq + 1 or (self._spec.turns and observation.cause < 0)):
                self._pending, self._state = [], None
            self._pending.append(observation)
            if observation.seq % self._ticks == 0:
                answers.append(self._step(self._pending, learn))
                self._pending = []
        return answers

    def shown(self, answers: Answers) -> Answers:
        seq, t, names, *rows = msgspec.structs.astuple(answers)
        return Answers(seq, t, [names[i] for i in self._shown], *(row[self._shown] for row in rows))

    def if_held(self, action: np.ndarray) -> np.ndarray:
        """The answers now, with this action in place of the last. It is meant for questions whose policy is "hold"."""
        features = self._view.features(np.asarray(action, float))
        values = np.concatenate([group.value(features) for group in self._groups])
        return np.bincount(self._of_head, self._weights * (values + (self._state.baselines if self._state else 0)))

    def fingerprint(self) -> dict[str, Any]:
        """What must be the same for `load` to make sense."""
        channels = [(c.name, c.low, c.high) for c in (*self._view.channels, *self._spec.actions)]
        sizes = {"period": self._ticks * self._tick, "features": (self._view.n_features, round(self._view.size))}
        return {"questions": self._about, "channels": channels, **sizes}

    def record(self) -> dict[str, dict[str, Any]]:
        """For each shown question: its newest answer, and how its recent ones have come out."""
        found: dict[str, dict[str, Any]] = {}
        for group in self._groups:
            followed = float(group.policy.share[0] / max(group.policy.share[1], 1e-9))
            for head, figures in group.record().items():
                i = self._of_head[head]
                own = {
                    "answer": self.answers[i],
                    "followed": followed,
                    **(figures if self._single[i] and followed > _FAIR else {}),
                }
                found[self.names[i]] = {key: float(value) for key, value in own.items() if np.isfinite(value)}
        return {name: found[name] for name in self.names if name in found}

    def save(self) -> dict[str, np.ndarray]:
        arrays = {"steps": np.array(self.steps)} | self._cumulants.save()
        arrays |= {"visits": np.array([paces[0] for paces in self._paces.values()])}
        arrays |= {"followed": np.array([policy.share for policy in self._policies.values()])}
        for k, part in enumerate(self._parts):
            arrays |= {f"{k}.{name}": array for name, array in part.save().items()}
        return arrays

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.steps = int(arrays["steps"])
        self._cumulants.load(arrays)
        for k, key in enumerate(self._policies):
            self._paces[key][0], self._policies[key].share[:] = arrays["visits"][k], arrays["followed"][k]
        for k, part in enumerate(self._parts):
            part.load({name.partition(".")[2]: a for name, a in arrays.items() if name.startswith(f"{k}.")})
        self._resume_paces()

    def _step(self, observations: list[Observation], learn: bool) -> Answers:
        state, last, view = self._state, observations[-1], self._view
        actions = np.array([observation.action for observation in observations])
        values, earlier = np.array([o.values for o in observations]), state.last.values if state else None
        taken = self._cumulants.gather(values, actions, earlier, self.steps)
        gains, discounts, baselines, least, most = (
            taken.gains,
            taken.discounts,
            taken.baselines,
            taken.least,
            taken.most,
        )
        cumulants = gains + discounts * baselines - (state.baselines if state else np.nan)

        action = actions.mean(0, dtype=float)
        before = view.features(action)
        view.update(observations, self.answers[self._feeding], learn, follows=bool(state))
        features: Callable[[bytes], Features] = cache(lambda key: view.features(np.frombuffer(key)))
        checked = any(o.source == "reflex" or ":" in o.source for o in observations)
        step = Step(last, action, checked, before, features(action.tobytes()), lambda a: features(a.tobytes()))
        lessons = {}
        for key, policy in self._policies.items():
            lesson = policy.take(step)
            lessons[key] = lesson = lesson if state else None
            if lesson and learn:
                settle(*self._paces[key], lesson.before.indices, self._first_pace)

        learnt = np.concatenate([g.learn(lessons[g.key], cumulants, discounts, learn) for g in self._groups])
        values = np.fmin(np.fmax(self._contain(learnt, most - least + 1e-7 * np.abs(most)) + baselines, least), most)
        bands = np.full((2, len(values)), np.nan)
        for group in self._groups:
            group.follow_up(lessons[group.key], taken, values, bands, learn)
        bands = np.clip(bands, np.where(self._ending, least, -np.inf), np.where(self._ending, most, np.inf))
        self._state, self.steps = _State(last, baselines), self.steps + learn
        weights = np.where(np.isnan(baselines), np.nan, self._weights)
        mixed = [np.bincount(self._of_head, weights * row) for row in (values, *bands)]
        self.answers = mixed[0]
        own = [np.where(self._single, row[self._first], np.nan) for row in (gains, discounts)]
        return Answers(last.seq, last.t, self.names, *(row.astype(np.float32) for row in (*mixed, *own)))

    def _contain(self, learnt: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """A head that has diverged starts again, with half its step size."""
        diverged = ~(np.abs(learnt) <= _DIVERGED * spans)
        if diverged.any():
            np.add.at(self.restarts, self._of_head[diverged], 1)
            for group in self._groups:
                group.restart(diverged[group.heads])
        return np.where(diverged, 0, learnt)

    def _resume_paces(self) -> None:
        for visits, paces in self._paces.values():
            settle(visits - 1, paces, np.arange(len(paces)), self._first_pace)
