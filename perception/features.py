"""Binary features of any set of channels, with a memory of their recent readings."""

import itertools
from collections.abc import Sequence

import numpy as np

from critter.perception.tiles import TileCoder, Tiling
from critter.robot.kernels import kernel
from critter.robot.spec import Channel, bounds

_GRID_BUDGET = 256
"""About how many grids lie over single readings, however many channels share them."""
_MEMORIES = np.array([0.0, 0.8, 0.95, 0.9])
"""Each step's share of a recent mean that is kept. The first three are for conjunctions, and the last for grids."""
_CONJUNCTIONS, _TESTS = 256, 6
_RECENT, _MEAN, _SPREAD = range(3)


class SenseCoder:
    """Grids over each reading and its recent mean, and over the `context`; and random conjunctions, which tell places
    and situations apart.

    A conjunction has a feature for each outcome of a few tests. Each compares a reading or a recent mean with a
    threshold that is set in standard deviations, so they do not depend on a channel's stated range. They add at most
    `budget` features. A missing reading is NaN, and the last one stands in.
    """

    def __init__(self, channels: Sequence[Channel], context: Sequence[Channel] = (), budget: int = 1 << 14) -> None:
        self._n, inputs = len(channels), len(channels) + len(context)
        self.tiles = TileCoder(*bounds([*channels, *context, *channels]), _tilings(channels, len(context)))
        tests = _TESTS - (budget < _CONJUNCTIONS << _TESTS - 1)
        count = min(_CONJUNCTIONS, 12 * inputs, budget >> tests)
        fixed = np.random.RandomState(0)  # its numbers are the same in every numpy, as checkpoints need
        self._tests = fixed.randint(3 * inputs, size=(count, tests)), fixed.uniform(-1, 1, (count, tests))
        self.n_features, self.n_active = self.tiles.n_features + (count << tests), self.tiles.n_active + count
        self._state, self._counts = np.zeros((3, len(_MEMORIES), inputs)), np.zeros(inputs)
        self._state[_RECENT] = np.nan
        self(np.full((1, inputs), np.nan))  # compiles the kernels

    def __call__(self, rows: np.ndarray, learn: bool = True) -> np.ndarray:
        """Active features for each row of readings and then context, which follow one another in time."""
        inputs, joint = _follow(np.ascontiguousarray(rows, float), self._state, self._counts, *self._tests, learn)
        return np.hstack([self.tiles(inputs[:, : len(self._counts) + self._n]), joint + self.tiles.n_features])

    def break_stream(self) -> None:
        self._state[_RECENT, 1:] = np.nan

    def save(self) -> dict[str, np.ndarray]:
        return {"moments": self._state[_MEAN:].copy(), "counts": self._counts.copy()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._state[_MEAN:], self._counts[:] = arrays.get("moments", 0), arrays.get("counts", 0)


@kernel
def _follow(
    rows: np.ndarray, state: np.ndarray, counts: np.ndarray, sources: np.ndarray, cuts: np.ndarray, learn: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each row: the latest readings beside their recent means; and the conjunctions' active features."""
    n, (recent, mean, spread) = len(counts), (state[_RECENT], state[_MEAN], state[_SPREAD])
    inputs, active, scores = np.empty((len(rows), 2 * n)), np.empty((len(rows), len(cuts)), np.int64), np.zeros(4 * n)
    for t in range(len(rows)):
        for i in range(n):
            fresh = np.isfinite(rows[t, i])
            latest = rows[t, i] if fresh else recent[0, i]
            counts[i] += fresh and learn
            for k, kept in enumerate(_MEMORIES):
                recent[k, i] = latest if np.isnan(recent[k, i]) else kept * recent[k, i] + (1 - kept) * latest
                if fresh and learn:
                    offset = recent[k, i] - mean[k, i]
                    mean[k, i] += offset / counts[i]
                    spread[k, i] += (offset * (recent[k, i] - mean[k, i]) - spread[k, i]) / counts[i]
                varies = spread[k, i] > (1e-12 * mean[k, i]) ** 2
                scores[k * n + i] = (recent[k, i] - mean[k, i]) / np.sqrt(spread[k, i]) if varies else 0.0
            inputs[t, i], inputs[t, n + i] = latest, recent[3, i]
        for c in range(len(cuts)):
            feature = c
            for k in range(cuts.shape[1]):
                feature = 2 * feature + (scores[sources[c, k]] > cuts[c, k])
            active[t, c] = feature
    return inputs, active


def _tilings(channels: Sequence[Channel], n_context: int) -> list[Tiling]:
    """A bias; grids over each reading, its recent mean and the context; coarser ones over neighbours of one kind."""
    n = len(channels)
    copies = min(max(_GRID_BUDGET // n, 1), 8)
    tilings = [Tiling(())]
    for i, channel in enumerate(channels):
        recent = Tiling((n + n_context + i,), 8, copies // 2)
        tilings += [Tiling((i,), 1, 1)] if channel.kind == "bump" else [Tiling((i,), 8, copies), recent]
    for (i, one), (j, other) in itertools.pairwise(enumerate(channels)):
        if one.kind == other.kind and one.kind in ("", "range", "light"):
            tilings.append(Tiling((i, j), 4, copies // 2))
    return tilings + [Tiling((n + i,), 8, copies) for i in range(n_context)]
