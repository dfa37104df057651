"""Cells that share out the states that a robot was seen in, so that tables can stand for its world."""

from typing import NamedTuple

import numpy as np

_ROUNDS = 3
_AT_ONCE = 4096


class Cells(NamedTuple):
    """Each state belongs to the nearest centre, once it is multiplied by `scale`."""

    centres: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, states: np.ndarray, count: int, rng: np.random.Generator, scale: np.ndarray | None = None) -> "Cells":
        """A few rounds of k-means. States that are few and distinct get a cell each."""
        scale = even_scale(states) if scale is None else scale
        some = states[rng.permutation(len(states))[: 40 * count]] * scale
        distinct = rng.permutation(np.unique(some, axis=0))
        cells = cls(distinct[:count], np.ones_like(scale))
        for _ in range(_ROUNDS * (len(distinct) > count)):
            _, members, sizes = np.unique(cells(some), return_inverse=True, return_counts=True)
            sums = np.column_stack([np.bincount(members, column) for column in some.T])
            cells = cells._replace(centres=sums / sizes[:, None])
        return cells._replace(scale=scale)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """The cell of each row."""
        centres, rows = self.centres.astype(np.float32), (states * self.scale).astype(np.float32)
        middle = centres.mean(axis=0)
        centres, rows = centres - middle, rows - middle
        halves = (centres**2).sum(axis=1) / 2
        parts = np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE))
        return np.concatenate([(part @ centres.T - halves).argmax(axis=1) for part in parts])


def even_scale(states: np.ndarray) -> np.ndarray:
    """What gives each column that varies a spread of one."""
    spread = states.std(axis=0, dtype=float)
    return (spread > 1e-6) / np.maximum(spread, 1e-6)
