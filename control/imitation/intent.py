"""What a demonstrator wanted: which of some goals, or what reward, by maximum-entropy inverse RL (Ziebart 2010)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from critter.control.imitation.arbiter import revised
from critter.control.imitation.world import World
from critter.control.learning.problem import Problem
from critter.robot import limits
from critter.robot.errors import CritterError

_KEENNESS = np.geomspace(0.03, 10, 8)
"""How strongly a person may follow a goal, for a reward whose spread is 1."""
_SPARSITY = 0.01
_FEW = 4
"""Channels of one kind. More are looked at only through their largest."""
_NEGLIGIBLE = 0.1
"""Of the largest term of a reward."""


class Intent(NamedTuple):
    rewards: list[str]
    """Formulas: the goals, or the one that was found."""
    belief: np.ndarray
    """In each, over all the demonstrations."""
    policies: np.ndarray
    """The chance of each move in each cell, for one who wants each."""
    explained: float
    """The share of the doubt about the demonstrator's moves that the likeliest removes, beside moving at random."""

    @property
    def reward(self) -> str:
        return self.rewards[int(self.belief.argmax())]


def soft_policy(onward: np.ndarray, rewards: np.ndarray, gamma: float) -> np.ndarray:
    """The logarithm of pi = exp(Q - V), where Q = r + gamma E[V'] and V = ln sum exp Q. By soft policy iteration."""
    log_policy = np.full(rewards.shape, -np.log(rewards.shape[1]))
    for _ in range(50):
        policy = np.exp(log_policy)
        values = np.linalg.solve(_leaving(onward, policy, gamma), (policy * (rewards - log_policy)).sum(axis=1))
        q = rewards + gamma * onward @ values
        log_policy = q - logsumexp(q, axis=1, keepdims=True)
        if np.abs(np.exp(log_policy) - policy).max() < 1e-6:
            break
    return log_policy


def infer_goal(world: World, shown: np.ndarray, goals: Sequence[str]) -> Intent:
    """`shown` marks the demonstrator's transitions. Each goal is given the keenness that suits it best."""
    counts, gamma, policies = world.count(shown), _gamma(world), []
    for rewards in np.moveaxis(_standardised(world, goals)[0], -1, 0):
        tried = (soft_policy(world.onward, keenness * rewards, gamma) for keenness in _KEENNESS)
        policies.append(max(tried, key=lambda log_policy: (counts * log_policy).sum()))
    logs = np.array(policies)
    scores = (counts * logs).sum(axis=(1, 2))
    return Intent(list(goals), np.exp(scores - logsumexp(scores)), np.exp(logs), _explained(counts, scores.max()))


def beliefs_over_time(world: World, shown: np.ndarray, intent: Intent) -> np.ndarray:
    """After each of the demonstrator's steps, allowing that the goal may change."""
    found = [np.full(len(intent.rewards), 1 / len(intent.rewards))]
    for cell, move in zip(world.before[shown], world.moves[shown], strict=True):
        found.append(revised(found[-1], intent.policies[:, cell, move]))
    return np.array(found[1:])


def infer_reward(world: World, shown: np.ndarray, terms: Sequence[str]) -> Intent:
    """A weighted sum of formulas, as few as will do, under which the demonstrator's moves are likeliest."""
    counts, gamma, (features, spreads) = world.count(shown), _gamma(world), _standardised(world, terms)
    weights = maximum_entropy(world.onward, features, counts, gamma)
    if not weights.any():
        raise CritterError("No reward explains these moves better than chance. Give other terms with --term.")
    scale, text, kept = np.abs(weights).max(), "", np.zeros(len(weights))
    for i in np.argsort(-np.abs(weights)):
        part = f" {'+-'[int(weights[i] < 0)]} {abs(weights[i]) / scale / spreads[i]:.3g} * ({terms[i]})"
        if abs(weights[i]) > _NEGLIGIBLE * scale and len(text + part) <= limits.FORMULA_LETTERS:
            text, kept[i] = text + part, weights[i]
    log_policy = soft_policy(world.onward, features @ kept, gamma)
    formula = text.removeprefix(" + ").replace(" - ", "-", text.startswith(" - "))
    return Intent([formula], np.ones(1), np.exp(log_policy)[None], _explained(counts, (counts * log_policy).sum()))


def maximum_entropy(onward: np.ndarray, features: np.ndarray, counts: np.ndarray, gamma: float) -> np.ndarray:
    """Weights for the features. The gradient is the demonstrated less the expected discounted feature counts."""
    shown, size = counts / counts.sum(), features.shape[-1]
    starts = shown.sum(axis=1) - gamma * np.einsum("sa,sat->t", shown, onward)

    def loss(parts: np.ndarray) -> tuple[float, np.ndarray]:
        """A weight is its first part less its second, so that the penalty on their sum makes small ones zero."""
        log_policy = soft_policy(onward, features @ (parts[:size] - parts[size:]), gamma)
        policy = np.exp(log_policy)
        expected = np.linalg.solve(_leaving(onward, policy, gamma).T, starts)[:, None] * policy
        slope = np.einsum("sa,saf->f", shown - expected, features)
        return _SPARSITY * parts.sum() - (shown * log_policy).sum(), _SPARSITY + np.append(-slope, slope)

    limited = [(0, None)] * (2 * size)
    parts = minimize(loss, np.zeros(2 * size), jac=True, method="L-BFGS-B", bounds=limited, options={"maxiter": 60}).x
    return parts[:size] - parts[size:]


def usual_terms(problem: Problem) -> list[str]:
    """Each odometer's rate, and each thing that is seen with its square, so that a reward can peak at any value."""
    spec, sizes = problem.spec, dict[str, float]()
    for channel in problem.channels:
        many = channel.kind and channel.bearing is not None and len(spec.of_kind(channel.kind)) >= _FEW
        sizes[f"max({channel.kind})" if many else channel.name] = (channel.low + channel.high) / 2
    speeds = [f"action.{action.name}" for action in spec.actions if not (spec.holds or spec.turns)]
    squares = [
        f"({name} {'+-'[mid > 0]} {abs(mid):.4g}) ** 2" if mid else f"{name} ** 2" for name, mid in sizes.items()
    ]
    return [*(f"rate({spec.channels[i].name})" for i in spec.of_kind("odometer")), *speeds, *sizes, *squares]


def _leaving(onward: np.ndarray, policy: np.ndarray, gamma: float) -> np.ndarray:
    return np.eye(len(policy)) - gamma * (policy[:, None] @ onward)[:, 0]


def _gamma(world: World) -> float:
    return min(world.problem.task.gamma, 0.999)


def _standardised(world: World, formulas: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each formula by cell and move, over its spread; and those spreads."""
    means = world.expected(formulas)
    spreads = means[world.before, world.moves].std(axis=0)
    spreads[spreads < 1e-9] = np.inf
    return means / spreads, spreads


def _explained(counts: np.ndarray, score: float) -> float:
    return float(1 + score / (counts.sum() * np.log(counts.shape[1])))
