"""DQN and a soft actor-critic. A step only stores its transition: all training is idle-time work."""

import importlib.util
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from critter.control.learning.method import Method, refill
from critter.control.learning.neural.experience import Experience
from critter.control.learning.neural.policies import DeepValuePolicy, SoftPolicy
from critter.control.learning.neural.settings import DQNSettings, NeuralSettings
from critter.control.learning.problem import Problem
from critter.control.learning.transitions import Transition
from critter.robot.errors import CritterError
from critter.robot.node import Context

if TYPE_CHECKING:
    from critter.control.learning.neural.training import Trainer

_WAITING = 100, 1000
"""Transitions that are gathered before training starts: from nothing, and at most after a checkpoint."""


class _Neural(Method):
    trainer: ClassVar[str]

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        rng = context.rng()
        self._experience = Experience(self.policy, rng)
        self._waiting, self._owed = _WAITING[0], 0.0
        self._trainer: Trainer | None = None
        self._loaded: dict[str, np.ndarray] = {}
        """What a frozen learner passes on to its own checkpoint."""
        if context.frozen:
            return
        if not importlib.util.find_spec("torch"):
            raise CritterError(
                f"'{problem.task.method}' needs torch. In the checkout, run: pip install \".[foresight]\""
            )
        from critter.control.learning.neural import training

        self._trainer = getattr(training, self.trainer)(self.policy, self._experience, rng)

    def learn(self, transition: Transition) -> None:
        self._experience.add(transition)

    def idle(self) -> None:
        if self._trainer and self._experience.transitions >= self._waiting:
            updates, self._owed = divmod(self._owed + self.policy.task.updates, 1)
            self._trainer.train(int(updates))

    def publish(self) -> None:
        if self._trainer:
            self.policy.trained[:] = self._trainer.weights

    def save(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self._arrays().items()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        """Steps are not saved, and training on a handful of new ones would undo what was learnt from the old."""
        self._waiting = int(np.clip(self.policy.steps, *_WAITING))
        if self._trainer:
            self._trainer.weights[:] = self.policy.trained
            refill(self._arrays(), arrays)
        else:
            self._loaded = arrays

    def summary(self) -> dict[str, Any]:
        about = {"parameters": len(self.policy.trained), "pixels": self.policy.pictures}
        return about | ({"updates": self._trainer.updates} if self._trainer else {})

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._trainer.arrays() | {"rewards": self._experience.running} if self._trainer else self._loaded


class DQN(_Neural):
    Settings, Policy, trainer = DQNSettings, DeepValuePolicy, "DoubleQ"


class SoftActorCritic(_Neural):
    Settings, Policy, trainer = NeuralSettings, SoftPolicy, "Soft"
