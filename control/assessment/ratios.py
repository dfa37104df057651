"""Stationary ratios: how much more often a policy would make each logged step than the log did.

Over cells of states, this is the fixed point of COP-TD (Hallak and Mannor 2017). It is solved for a run of a given
length from the logs' starts, so that a policy that gets stuck, or ends its episode, is judged for that.
"""

import numpy as np
from scipy.sparse import csr_array

from critter.control.assessment.logs import Log
from critter.control.imitation.cells import Cells


class Places:
    """The cell of each of a log's states. Only the steps that the policy could have made are kept."""

    def __init__(self, log: Log, cells: Cells) -> None:
        made = log.ratios > 0
        self.cells, self.count = cells, len(cells.centres)
        self.before, self.after = cells(log.states[made]), cells(log.afters[made])
        self.starts = cells(log.states[log.starts])
        self.rewards, self.goes_on = log.rewards[made], ~log.terminal[made]


class Chain:
    """The policy's way from cell to cell. `weights` are the kept steps' ratios, times any resampling of them."""

    def __init__(self, places: Places, weights: np.ndarray, steps: int) -> None:
        self.places, self._steps = places, steps
        self._shares = weights / np.bincount(places.before, weights, places.count)[places.before]
        self._rewards = np.bincount(places.before, self._shares * places.rewards, places.count)
        self._onward = self._into(places.after, places.count, places.goes_on)
        self._visits, backward = np.zeros((steps, places.count)), self._onward.T.tocsr()
        self._visits[0] = np.bincount(places.starts, minlength=places.count) / len(places.starts)
        for t in range(1, steps):
            self._visits[t] = backward @ self._visits[t - 1]

    def weights(self) -> np.ndarray:
        """How many times the policy would make each kept step, in one run."""
        return self._visits.sum(axis=0)[self.places.before] * self._shares

    def total(self) -> float:
        """The sum of a run's rewards."""
        return float(self._visits.sum(axis=0) @ self._rewards)

    def values(self) -> np.ndarray:
        """The reward still to come from each cell, after each number of steps up to all of them."""
        values = np.zeros((self._steps + 1, self.places.count))
        for t in range(self._steps - 1, -1, -1):
            values[t] = self._rewards + self._onward @ values[t + 1]
        return values

    def doubly_robust(self, theirs: Places, values: np.ndarray) -> float:
        """Values over other cells, corrected by their own errors under these weights (Kallus and Uehara 2020)."""
        here, there = self._into(theirs.before, theirs.count), self._into(theirs.after, theirs.count, theirs.goes_on)
        changes = (there @ values[1:].T - here @ values[:-1].T).T
        return float(values[0, theirs.starts].mean() + self.total() + (self._visits * changes).sum())

    def _into(self, cells: np.ndarray, count: int, kept: np.ndarray | bool = True) -> csr_array:
        return csr_array((self._shares * kept, (self.places.before, cells)), (self.places.count, count))
