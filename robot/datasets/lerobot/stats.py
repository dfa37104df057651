"""The statistics by which LeRobot normalises each feature."""

from typing import Any

import numpy as np

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_KEPT_ROWS = 100_000

Stats = dict[str, list[Any]]


class Tally:
    """Of rows of numbers. Past `_KEPT_ROWS` of them, quantiles come from an even random sample."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._kept: list[np.ndarray] = []
        self._share, self._count, self._rng = 1.0, 0, np.random.default_rng(0)

    def add(self, rows: np.ndarray) -> "Tally":
        rows = rows.reshape(len(rows), -1)
        moments = rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)
        self._parts.append(np.array([np.full(rows.shape[1], len(rows)), rows.min(axis=0), rows.max(axis=0), *moments]))
        self._kept.append(self._some(rows, self._share))
        self._count += len(rows)
        while self._count * self._share > _KEPT_ROWS:
            self._share, self._kept = self._share / 2, [self._some(kept, 0.5) for kept in self._kept]
        return self

    def stats(self) -> Stats:
        counts, lows, highs, means, variances = np.array(self._parts).transpose(1, 0, 2)
        mean = np.average(means, axis=0, weights=counts)
        std = np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=counts))
        quantiles = np.quantile(np.concatenate(self._kept), list(_QUANTILES.values()), axis=0)
        return _named(np.array([lows.min(axis=0), highs.max(axis=0), mean, std, *quantiles]), self._count)

    def _some(self, rows: np.ndarray, share: float) -> np.ndarray:
        return rows[self._rng.random(len(rows)) < share]


def colour_stats(histogram: np.ndarray, frames: int) -> Stats:
    """From counts of (3, 256) levels. Each is (3, 1, 1), from 0 to 1."""
    levels, shares = np.arange(256) / 255, histogram / histogram.sum(axis=1, keepdims=True)
    mean = shares @ levels
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    ends = levels[(histogram > 0).argmax(axis=1)], levels[255 - (histogram[:, ::-1] > 0).argmax(axis=1)]
    quantiles = [levels[(shares.cumsum(axis=1) >= share).argmax(axis=1)] for share in _QUANTILES.values()]
    return _named(np.array([*ends, mean, std, *quantiles])[..., None, None], frames)


def _named(figures: np.ndarray, count: int) -> Stats:
    return dict(zip(("min", "max", "mean", "std", *_QUANTILES), figures.tolist(), strict=True)) | {"count": [count]}
