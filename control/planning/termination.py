"""The termination critic (Harutyunyan et al. 2019): an option learns to stop where its end is easiest to predict."""

import numpy as np

_LOGITS = 6.0
_FLAT = 1e-3


class TerminationCritic:
    """For one option, over a few hundred cells: a chance of stopping in each, and where the option ends from each."""

    critic_rate, logit_rate = 0.3, 0.2
    step_cost = 0.01
    """Of each step that the option lasts, in nats. To the entropy alone, waiting at the end is as good as stopping."""

    def __init__(self, n_cells: int) -> None:
        self.logits = np.full(n_cells, -2.0)
        self.ends = np.eye(n_cells)
        """The chance of ending in each column's cell, from each row's."""
        self.lasting = np.zeros(n_cells)
        """The steps that it goes on for, from each cell."""

    @property
    def stopping(self) -> np.ndarray:
        return 1 / (1 + np.exp(-self.logits))

    def learn(self, cells: np.ndarray, next_cells: np.ndarray) -> None:
        """TD, from steps that the option would have taken. One that ends an episode leads to its own cell."""
        stopping = self.stopping[cells]
        targets = (1 - stopping[:, None]) * self.ends[next_cells]
        targets[np.arange(len(cells)), cells] += stopping
        self.ends[cells] += self.critic_rate * (targets - self.ends[cells])
        self.lasting[cells] += self.critic_rate * (
            (1 - stopping) * (1 + self.lasting[next_cells]) - self.lasting[cells]
        )

    def improve(self, starts: np.ndarray) -> None:
        """A step down the entropy of the end. `starts` has the share of the option's starts in each cell.

        The step's length is fixed, since the gradient shrinks with the count of cells.
        """
        gradient = (
            entropy_gradient(self.ends, starts)
            - self.step_cost * np.einsum("s,sf->f", starts, self.ends) * self.lasting
        )
        self.logits -= self.logit_rate * gradient / (np.abs(gradient).max() + _FLAT)
        self.logits.clip(-_LOGITS, _LOGITS, self.logits)


def entropy_gradient(ends: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of the entropy of the cell in which an option ends, by each cell's logit of stopping."""
    shares = np.einsum("s,sf->f", starts, ends)
    logs = np.log(np.maximum(shares, 1e-12))
    return -shares * (logs - np.einsum("sf,f->s", ends, logs))
