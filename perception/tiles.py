"""Tile coding: real numbers in, a fixed count of active binary features out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from critter.robot.kernels import kernel


class Tiling(NamedTuple):
    """`copies` offset grids over some inputs, each input cut into `intervals`. With no inputs it is a bias."""

    inputs: tuple[int, ...]
    intervals: int | tuple[int, ...] = 8
    copies: int = 1


class TileCoder:
    """Each grid has one active tile. A value out of range takes the nearest tile, and NaN has a tile of its own."""

    def __init__(self, low: ArrayLike, high: ArrayLike, tilings: Sequence[Tiling]) -> None:
        self._low = np.array(low, float)
        span = np.array(high, float) - self._low
        self._scale = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
        terms: list[tuple[int, int, int]] = []  # input, intervals, stride
        shifts: list[float] = []
        grids: list[tuple[int, int, int]] = []  # end of its terms, first tile, tile for NaN
        self.n_features = 0
        for inputs, intervals, copies in tilings:
            cuts = [intervals] * len(inputs) if isinstance(intervals, int) else intervals
            for copy in range(copies):
                size = 1
                for axis, (source, cut) in enumerate(zip(inputs, cuts, strict=True)):
                    terms.append((source, cut, size))
                    shifts.append((copy * (2 * axis + 1) + 0.5) / copies % 1)  # uneven, so grids do not line up
                    size *= cut + 1
                grids.append((len(terms), self.n_features, self.n_features + size))
                self.n_features += size + bool(inputs)
        self.n_active = len(grids)
        self._layout = np.array(terms, np.int64).reshape(-1, 3), np.array(shifts, float), np.array(grids, np.int64)

    def __call__(self, values: ArrayLike) -> np.ndarray:
        """Indices of the active features, for one vector or for each row."""
        unit = (np.asarray(values, float) - self._low) * self._scale
        return _encode(unit.reshape(-1, len(self._low)), *self._layout).reshape(*unit.shape[:-1], self.n_active)


@kernel
def _encode(rows: np.ndarray, terms: np.ndarray, shifts: np.ndarray, grids: np.ndarray) -> np.ndarray:
    active = np.empty((len(rows), len(grids)), np.int64)
    for r in range(len(rows)):
        start = 0
        for g in range(len(grids)):
            end, tile = grids[g, 0], grids[g, 1]
            for k in range(start, end):
                value = rows[r, terms[k, 0]]
                if np.isnan(value):
                    tile = grids[g, 2]
                    break
                tile += int(min(max(value, 0.0), 1.0) * terms[k, 1] + shifts[k]) * terms[k, 2]
            active[r, g], start = tile, end
    return active
