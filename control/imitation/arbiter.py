"""Copying a demonstrator's moves or pursuing their goal, by which is more reliable (Charpentier et al. 2020)."""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from critter.control.imitation.cells import Cells
from critter.control.imitation.clone import KIND
from critter.control.imitation.files import reading_policy
from critter.control.learning.problem import Problem
from critter.control.learning.task import LearnTask
from critter.robot.errors import CritterError
from critter.robot.spec import Spec

_CHANGE = 0.01
"""The chance on each step that the goal is another."""
_SHARPNESS = 8.0
_UNSHOWN = 1.0
"""Steps of random moves that each cell is taken to have been shown, so that copying is unreliable where little was."""


def revised(belief: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
    """The belief in each goal after a move that each gave this chance."""
    posterior = belief * (likelihoods + 1e-12)
    return (1 - _CHANGE) * posterior / posterior.sum() + _CHANGE / len(belief)


def reliability(probabilities: np.ndarray) -> float:
    """1 for a sure prediction, and 0 for one that says nothing."""
    return 1 + float(probabilities @ np.log(probabilities + 1e-12)) / math.log(len(probabilities))


class Arbiter:
    """`policies` are (goals, cells, moves), and `shown` counts the demonstrator's moves in each cell."""

    def __init__(
        self, problem: Problem, cells: Cells, policies: np.ndarray, belief: np.ndarray, shown: np.ndarray
    ) -> None:
        self.problem, self.belief = problem, belief
        self._cells, self._policies, self._shown = cells, policies, shown

    def watch(self, values: np.ndarray, action: np.ndarray) -> None:
        """A person's move says something of their goal."""
        move = self.problem.moves.nearest(action, values)
        self.belief = revised(self.belief, self._policies[:, self._cell(values), move])

    def weigh(self, values: np.ndarray, bias: float) -> tuple[np.ndarray, float]:
        """The action that best serves the goal, and the chance that it is to be taken in place of the copy."""
        cell = self._cell(values)
        emulated, copied = self.belief @ self._policies[:, cell], self._shown[cell] + _UNSHOWN / self._shown.shape[1]
        lead = _SHARPNESS * (reliability(emulated) - reliability(copied / copied.sum())) + bias
        return self.problem.moves.action(int(emulated.argmax()), values), (1 + math.tanh(lead / 2)) / 2

    def stored(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Arrays and facts for a clone's file."""
        arrays = {"centres": self._cells.centres, "scale": self._cells.scale}
        arrays |= {"policies": self._policies, "belief": self.belief, "shown": self._shown}
        task = {key: getattr(self.problem.task, key) for key in ("channels", "moves", "effort", "step")}
        return {f"intent.{name}": array for name, array in arrays.items()}, {"intent": task}

    @classmethod
    def load(cls, folder: str | Path | None, spec: Spec) -> "Arbiter":
        with reading_policy(folder, KIND) as (arrays, header):
            if "intent" not in header:
                raise CritterError(f"{folder} can only copy. Make it again with --goal FORMULA or --infer-reward.")
            centres, scale, *rest = (arrays[f"intent.{n}"] for n in ("centres", "scale", "policies", "belief", "shown"))
            arbiter = cls(Problem(spec, msgspec.convert(header["intent"], LearnTask)), Cells(centres, scale), *rest)
            arbiter.weigh(np.zeros(len(spec.channels)), 0)
        return arbiter

    def _cell(self, values: np.ndarray) -> int:
        return int(self._cells(self.problem.observe(values)[None])[0])
