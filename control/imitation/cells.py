"""Cells that share out the states that a robot was seen in, so that tables can stand for its world."""

import numpy as np

_ROUNDS = 3
_AT_ONCE = 4096


class Cells:
    """Each state belongs to the nearest centre, once it is multiplied by `scale`."""

    def __init__(self, centres: np.ndarray, scale: np.ndarray) -> None:
        self.centres, self.scale, self._middle = centres, scale, centres.mean(axis=0)
        self._columns = np.ascontiguousarray((centres - self._middle).T, np.float32)
        self._halves = (self._columns**2).sum(axis=0) / 2

    @classmethod
    def fit(cls, states: np.ndarray, count: int, rng: np.random.Generator, scale: np.ndarray | None = None) -> "Cells":
        """A few rounds of k-means. No cell is empty, and states that are few and distinct get a cell each."""
        scale = even_scale(states) if scale is None else scale
        some = states[rng.permutation(len(states))[: 40 * count]] * scale
        distinct = rng.permutation(np.unique(some, axis=0))
        cells = cls(distinct[:count], np.ones_like(scale))
        for _ in range(_ROUNDS * (len(distinct) > count)):
            _, members, sizes = np.unique(cells(some), return_inverse=True, return_counts=True)
            sums = np.column_stack([np.bincount(members, column) for column in some.T])
            cells = cls(sums / sizes[:, None], cells.scale)
        return cls(cells.centres[np.unique(cells(some))], scale)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """The cell of each row."""
        rows = (states * self.scale - self._middle).astype(np.float32)
        parts = (rows[i : i + _AT_ONCE] for i in range(0, len(rows), _AT_ONCE))
        return np.concatenate([(part @ self._columns - self._halves).argmax(axis=1) for part in parts])


def even_scale(states: np.ndarray) -> np.ndarray:
    """What gives each column that varies a spread of one."""
    spread = states.std(axis=0, dtype=float)
    return (spread > 1e-6) / np.maximum(spread, 1e-6)
