"""The features that questions are answered from: of the senses, of other answers, and of an action."""

from collections.abc import Sequence

import numpy as np

from critter.perception.features import SenseCoder
from critter.perception.knowledge.prospects import Prospects
from critter.perception.td.horde import Features
from critter.robot.messages import Observation
from critter.robot.spec import Channel, Spec

_CONJUNCTION_FEATURES = 2048
_SPREADS = 2.5
"""Another answer's tiles cover this many standard deviations each way, since it has no stated range."""


class Viewpoint:
    def __init__(
        self, spec: Spec, channels: Sequence[str], n_answers: int, conjunctions: bool, action_weight: float
    ) -> None:
        chosen = [i for name in channels for i in spec.of_kind(name) or [spec.index(name)]]
        self._columns = list(dict.fromkeys(chosen)) or list(range(len(spec.channels)))
        self.channels = [spec.channels[i] for i in self._columns]
        answers = [Channel("answer", "", -_SPREADS, _SPREADS, "answer")] * n_answers
        inputs = [*self.channels, *answers]
        self._senses = SenseCoder(inputs, budget=_CONJUNCTION_FEATURES * conjunctions)
        self._prospects = Prospects(spec)
        senses, acting = self._senses.n_active, self._prospects.n_active
        self._values = np.repeat(np.array([1, (action_weight * senses / acting) ** 0.5], np.float32), [senses, acting])
        self.n_features = self._senses.n_features + self._prospects.n_features
        self.size = float(self._values @ self._values)
        """The squared length of every feature vector."""
        self._active = self._senses(np.full((1, len(inputs)), np.nan))[0]
        self._moments = np.zeros((3, n_answers))

    def update(self, observations: Sequence[Observation], answers: np.ndarray, learn: bool, follows: bool) -> None:
        """Move on by a step. `answers` are the last step's, so questions may use each other in a circle."""
        if not follows:
            self._senses.break_stream()
        inputs = observations[-1].values[self._columns]
        if len(answers):
            count, mean, variance = self._moments
            if learn:
                count += 1
                offsets, rate = answers - mean, np.maximum(1 / count, 1e-4)
                mean += rate * offsets
                variance += rate * (offsets * (answers - mean) - variance)
            inputs = np.append(inputs, (answers - mean) / (np.sqrt(variance) + 1e-30))
        self._active = self._senses(inputs[None], learn)[0]
        self._prospects.update(observations)

    def features(self, action: np.ndarray) -> Features:
        return Features(np.concatenate([self._active, self._prospects(action) + self._senses.n_features]), self._values)

    def save(self) -> dict[str, np.ndarray]:
        return self._senses.save() | {"answers": self._moments.copy()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._senses.load(arrays)
        self._moments[:] = arrays["answers"]
