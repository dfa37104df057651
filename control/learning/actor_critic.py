"""A linear actor-critic for continuous actions (Degris, Pilarski and Sutton 2012)."""

import math
from typing import Any

import numpy as np

from critter.control.learning.linear import TileSettings
from critter.control.learning.method import AT_LIMIT, Gaussian, Method, Policy, refill
from critter.control.learning.problem import Features, Problem, State
from critter.control.learning.transitions import Transition
from critter.perception.td.traces import Trace
from critter.robot.errors import CritterError
from critter.robot.node import Context
from critter.robot.settings import Fraction

_DEVIATIONS = 0.05, 0.6, 1.0
"""The least, the first and the most."""
_AVERAGING = 0.002


class ActorCriticSettings(TileSettings, frozen=True):
    step_size: Fraction = 0.3
    policy_step_size: Fraction = 0.1


class GaussianPolicy(Policy):
    """Each part of the action has a mean and a log deviation that are linear in the tiles."""

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        task: Any = problem.task
        if task.moves or any(action.whole for action in problem.spec.actions):
            raise CritterError(f"'{task.method}' needs continuous actions, not choices or moves. Try learn.method=q.")
        self.tiles, self.width = Features(problem, task.intervals), 2 * len(problem.spec.actions)
        self.weights = np.zeros(self.tiles.size * self.width)

    def choose(self, state: State) -> Gaussian:
        return self.at(self.tiles(state.values))

    def at(self, active: np.ndarray) -> Gaussian:
        mean, spread = self.weights.reshape(-1, 2, self.width // 2)[active].sum(0)
        least, first, most = _DEVIATIONS
        return Gaussian(self.problem, mean, (first * np.exp(spread.clip(max=10))).clip(least, most))

    def fingerprint(self) -> dict[str, Any]:
        return {"effort": self.problem.task.effort}


class ActorCritic(Method):
    """Its policy gradients are scaled by the variance, and its errors by their usual size."""

    Settings = ActorCriticSettings
    Policy = GaussianPolicy

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        self._task: Any = problem.task
        size = self.policy.tiles.size
        self._critic, self._critic_trace = np.zeros(size), Trace(size, replacing=False)
        self._policy_trace = Trace(size, self.policy.width, replacing=False)
        self._running = np.zeros(3)
        """The average reward, the mean square error, and the count behind that."""

    def learn(self, transition: Transition) -> None:
        t, task, policy = transition, self._task, self.policy
        shown = t.source != "policy"
        if not t.follows or shown:
            self._critic_trace.clear()
            self._policy_trace.clear()
        here, after = policy.tiles(np.array([t.state.values, t.after.values]))
        gamma, (average, square, count) = 1.0 if task.average else task.gamma, self._running.tolist()
        ahead = 0.0 if t.terminal else gamma**t.steps * self._critic[after].sum()
        error = t.reward - average * t.steps + ahead - self._critic[here].sum()
        square += max(1 / (count + 1), _AVERAGING) * (error**2 - square)
        self._running[:] = average + task.average * max(1 / (count + 1), _AVERAGING) * error, square, count + 1

        choice = policy.at(here)
        weight = min(choice.probability(t.action) / max(t.probability, 1e-300), 1.0)  # the actor's copy is older
        if shown:  # a person's actions have no probability, so it only moves towards those that did well
            weight = float(error > 0)
        decay = gamma * task.lam
        share = (1 - decay / 2) / len(here)  # traces add up where a state lasts
        self._critic_trace.visit(here, decay)
        self._critic_trace.move(self._critic, np.array([task.step_size * share * error]))
        self._policy_trace.visit(here, decay, weight * _gradient(choice, self.problem.unit(t.action)))
        advantage = min(max(error / math.sqrt(square or 1), -3), 3)
        self._policy_trace.move(policy.weights, np.full(policy.width, task.policy_step_size * share * advantage))

    def save(self) -> dict[str, np.ndarray]:
        return {"critic": self._critic.copy(), "running": self._running.copy()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        refill({"critic": self._critic, "running": self._running}, arrays)


def _gradient(choice: Gaussian, unit: np.ndarray) -> np.ndarray:
    """Of the log probability, by the means and then the log deviations, times the variance.

    A part at its limit stands for all that is clipped to it (Fujita and Maeda 2018).
    """
    by_mean, by_spread = [], []
    for part, mean, deviation in zip(unit.tolist(), choice.mean.tolist(), choice.deviation.tolist(), strict=True):
        z = (part - mean) / deviation
        first, second = z, z * z - 1
        if abs(part) >= AT_LIMIT:
            beyond = min(part * z, 6.0)
            first = part * math.exp(-beyond * beyond / 2) / math.sqrt(math.pi / 2) / math.erfc(beyond / math.sqrt(2))
            second = first * z
        by_mean.append(deviation * first)
        by_spread.append(deviation**2 * second)
    return np.clip(by_mean + by_spread, -3, 3)
