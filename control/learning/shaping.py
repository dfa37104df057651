"""Taking out of a reward the part that only comes and goes with the state."""

import itertools

import numpy as np

from critter.control.learning.problem import Problem
from critter.control.learning.transitions import Transition

_FITTED_STEPS = 150
_RIDGE = 0.1
_MOST_CHANNELS = 12


class Shaping:
    """An odometer on a body that curls up moves far more than the body gains, and a discounting learner keeps it so.

    So the first steps' rewards are fitted as changes in a quadratic of the state, and that change is taken from every
    reward. The sum round any cycle of states stays as it was (Ng, Harada and Russell 1999).
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        count = min(len(problem.channels), _MOST_CHANNELS)
        self._pairs = np.array(list(itertools.combinations_with_replacement(range(-1, count), 2))[1:]).T
        self.weights = np.zeros(self._pairs.shape[1])
        self._early: list[Transition] = []

    def feed(self, transition: Transition) -> list[Transition]:
        """Transitions to learn from. The first are held back until the fit is made."""
        ready = [transition]
        if not self.weights.any():
            self._early.append(transition)
            if len(self._early) < _FITTED_STEPS:
                return []
            ready, self._early = self._early, []
            changes, rewards = np.array([self._change(t) for t in ready]), np.array([t.reward for t in ready])
            squares = np.einsum("ti,tj->ij", changes, changes) + _RIDGE * np.eye(len(self.weights))
            self.weights[:] = np.linalg.solve(squares, rewards @ changes)
        return [t._replace(reward=t.reward - float(self._change(t) @ self.weights)) for t in ready]

    def _change(self, transition: Transition) -> np.ndarray:
        seen = self._problem.observe(np.array([transition.state.values, transition.after.values]))
        before, after = np.hstack([seen, np.ones((2, 1))])[:, self._pairs].prod(1)
        return after - before
