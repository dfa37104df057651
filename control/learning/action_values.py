"""Linear TD control over binary features of a state and a move.

A state's features are a row of indices for each move. A single row stands for all: move m has those indices plus m.
"""

from typing import Literal, NamedTuple

import numpy as np

from critter.perception.td.traces import Trace

Rule = Literal["q", "sarsa", "expected-sarsa", "greedy-gq"]
_AVERAGE_RATE = 0.02
"""The average reward's step size, as a share of the values'."""


class Step(NamedTuple):
    """A transition, in features."""

    here: np.ndarray
    move: int
    reward: float
    after: np.ndarray
    terminal: bool = False
    next_move: int = -1
    """For Sarsa. Without it, the expectation stands in."""
    probability: float = 1.0
    steps: int = 1
    attained: np.ndarray | None = None
    """For options: whether each one's condition holds after it."""

    @property
    def taken(self) -> np.ndarray:
        return row(self.here, self.move)


class ActionValues:
    """Sarsa(lambda), Expected Sarsa(lambda) and Q(lambda), with replacing traces, and Greedy-GQ(lambda).

    `alpha` is shared among the active features. With no `gamma`, values are relative to the average reward.
    """

    def __init__(
        self, weights: np.ndarray, n_moves: int, rule: Rule, alpha: float, gamma: float | None, lam: float
    ) -> None:
        self.weights, self.n_moves, self.rule, self.alpha, self.lam = weights, n_moves, rule, alpha, lam
        self.gamma, self._averages = 1.0 if gamma is None else gamma, gamma is None
        self.average = 0.0
        self.scale = 0.0
        """The size of the largest reward so far."""
        self.epsilon = 0.0
        """Of the behaviour, which is also the target of both kinds of Sarsa."""
        self.corrections = np.zeros(len(weights) * (rule == "greedy-gq"))
        self.trace = Trace(len(weights), replacing=rule != "greedy-gq")

    @property
    def target_epsilon(self) -> float:
        return self.epsilon if self.rule in ("sarsa", "expected-sarsa") else 0.0

    @property
    def correction_alpha(self) -> float:
        """Greedy-GQ's second step size. With one below the first, it can diverge as Q-learning does."""
        return min(2 * self.alpha, 1.0)

    def discount(self, step: Step) -> float:
        return 0.0 if step.terminal else self.gamma**step.steps

    def values(self, features: np.ndarray) -> np.ndarray:
        return values_of(self.weights, features, self.n_moves)

    def learn(self, step: Step, bonus: float = 0.0) -> float:
        """`bonus` is added to the reward, but not to its scale. Returns the TD error."""
        self.scale = max(self.scale, abs(step.reward))
        taken, now, later = step.taken, self.values(step.here), self.values(step.after)
        if self.rule == "sarsa" and step.next_move >= 0:
            ahead = later[step.next_move]
        else:
            ahead = later.max() + (self.target_epsilon and self.target_epsilon * (later.mean() - later.max()))
        value, discount = self.weights[taken].sum(), self.discount(step)
        error = float(step.reward + bonus - self.average * step.steps + discount * ahead - value)
        decay, alpha = self.gamma * self.lam, self.alpha / len(taken)
        if self.rule in ("q", "greedy-gq") and now[step.move] < now.max():
            decay = 0.0  # what follows a move that was not the best says nothing of those before it
        elif self.rule == "greedy-gq":
            decay = min(decay / max(step.probability, 1e-9), 1.0)
        self.trace.visit(taken, decay)
        self.trace.move(self.weights, np.array([alpha * error]))
        if self.rule == "greedy-gq":
            corrections, rate = self.corrections, self.correction_alpha / len(taken)
            along, expected = self.trace.dot(corrections), corrections[taken].sum()
            best = row(step.after, int(later.argmax()))
            np.subtract.at(self.weights, best, alpha * discount * (1 - self.lam) * along)
            self.trace.move(corrections, np.array([rate * error]))
            corrections[taken] -= rate * expected
        self.follow_average(error, 1)
        if step.terminal:
            self.trace.clear()
        return error

    def follow_average(self, errors: float, count: int) -> None:
        """From the sum of so many updates' errors. Planning's count too, or all values would drift together."""
        if self._averages and count:
            self.average += (1 - (1 - _AVERAGE_RATE * self.alpha) ** count) * errors / count


def settling(steps: int, halved_after: float) -> float:
    """The share of its first step size that a learner still uses."""
    return max(0.1, 1 / (1 + steps / halved_after))


def row(features: np.ndarray, move: int) -> np.ndarray:
    """One move's active features."""
    return features[0] + move if len(features) == 1 else features[move]


def values_of(weights: np.ndarray, features: np.ndarray, n_moves: int) -> np.ndarray:
    if len(features) == 1:
        return weights.reshape(-1, n_moves)[features[0] // n_moves].sum(0)
    return weights[features].sum(1)


def epsilon_greedy(values: np.ndarray, epsilon: float) -> np.ndarray:
    """Each move's probability. Ties for the best share alike."""
    best = values == values.max()
    return (1 - epsilon) / np.count_nonzero(best) * best + epsilon / len(values)
