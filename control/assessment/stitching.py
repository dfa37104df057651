"""A policy's runs, stitched from logged steps (after Fonteneau et al. 2010), with a model to close the gaps.

Each step is the nearest logged one, corrected by a network for how the state and the action differ from that one's.
So it is right if the model is, and also if the log holds the very step.
"""

import numpy as np

from critter.control.assessment.logs import Log
from critter.control.imitation.cells import Cells, even_scale
from critter.control.imitation.network import Network

_RUNS = 24
_JITTER = 0.02
"""Of a column's spread. It makes each of several equal steps as likely to be taken."""
_SAME_ACTION, _SAME_PAST = 2.0, 3.0
"""What the action and the step before count for, beside the state, in finding a step."""
_MOST_ROWS = 10_000


def stitched(log: Log, kept: np.ndarray, steps: int, rng: np.random.Generator) -> float:
    """The mean sum of rewards over some runs, from the `kept` steps alone."""
    rows, seen = rng.permutation(np.flatnonzero(kept))[:_MOST_ROWS], log.seen
    outcomes = np.column_stack([log.afters[:, :seen] - log.states[:, :seen], log.rewards, log.terminal])
    lags = log.states.shape[1] > seen  # a body with momentum is also described by its last step
    lasts = np.roll(outcomes, 1, axis=0) * log.follows[:, None] * lags
    inputs, outcomes = np.hstack([log.states, lasts, log.actions])[rows], outcomes[rows]
    mean, spread = outcomes.mean(axis=0), outcomes.std(axis=0)
    wanted, network = (outcomes - mean) * even_scale(outcomes), Network.fresh(inputs, (64, 64, len(mean)), rng)
    network.fit(inputs, lambda outputs, some: outputs - wanted[some], int(np.clip(len(rows) / 2, 200, 2000)), 96, rng)
    errors, scale = outcomes - spread * network(inputs), even_scale(inputs)
    scale[seen : -log.actions.shape[1]] *= _SAME_PAST
    scale[-log.actions.shape[1] :] *= _SAME_ACTION
    nearest_step = _Nearest(inputs, scale, rng)
    asked = rng.permutation(len(kept))[:_MOST_ROWS]  # the policy is known at every logged state
    nearest_state = _Nearest(log.states[asked, :seen], scale[:seen], rng)
    low, high = log.afters[:, :seen].min(axis=0), log.afters[:, :seen].max(axis=0)

    starts = rng.choice(np.flatnonzero(log.starts), _RUNS)
    states, last, total = log.states[starts], lasts[starts], 0.0
    for _ in range(steps):
        alike = asked[nearest_state(states[:, :seen])]
        actions = log.wanted[alike, rng.integers(log.wanted.shape[1], size=len(states))]
        here = np.hstack([states, last, actions])
        outcome = spread * network(here) + errors[nearest_step(here)]
        total, goes_on = total + outcome[:, seen].sum(), outcome[:, -1] < 0.5
        states = np.hstack([(states[:, :seen] + outcome[:, :seen]).clip(low, high), *[actions] * lags])[goes_on]
        last = outcome[goes_on] * lags
        if not goes_on.any():
            break
    return total / _RUNS


class _Nearest:
    def __init__(self, points: np.ndarray, scale: np.ndarray, rng: np.random.Generator) -> None:
        self._scale, self._rng = scale, rng
        self._cells = Cells(self._jittered(points), np.ones(len(scale)))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._cells(self._jittered(points))

    def _jittered(self, points: np.ndarray) -> np.ndarray:
        return points * self._scale + self._rng.normal(0, _JITTER, points.shape)
