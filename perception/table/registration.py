"""Finding the rigid motion between two sights of a piece, and which piece is which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.optimize import linear_sum_assignment

from critter.perception.table.pieces import Piece, unlike

_STARTS = 18
_FAR = 0.004
"""Metres past which a point is taken to be hidden, or on something else."""
_AS_GOOD = (1.2, 0.0002)
"""A fit within this factor of the best, and this many metres more, cannot be told from it."""


class Fit(NamedTuple):
    """Takes a place z to turn * z + shift."""

    turn: complex
    shift: complex
    mismatch: float
    """The mean distance between the outlines, in metres."""


def register(source: Piece, target: Piece, expected: complex = 1) -> list[Fit]:
    """Each motion that lays `source` on `target` about as well as the best: several if it is symmetric.

    The first is the one whose turn is nearest to what was `expected`.
    """
    turns = expected * np.exp(2j * np.pi * np.arange(_STARTS) / _STARTS)
    turns, shifts, mismatches = _align(source.outline - source.centre, target.outline, target.centre, turns, _FAR)
    good = np.flatnonzero(mismatches <= _AS_GOOD[0] * mismatches.min() + _AS_GOOD[1])
    fits: list[Fit] = []
    for i in good[np.argsort(mismatches[good])]:
        if all(abs(turns[i] - fit.turn) > 0.2 for fit in fits):
            fits.append(Fit(turns[i], shifts[i] - turns[i] * source.centre, mismatches[i]))
    if len(fits) > _STARTS // 2:  # it is round, so its turn is not to be seen
        fits.insert(0, Fit(expected, target.centre - expected * source.centre, mismatches.min()))
    return sorted(fits, key=lambda fit: abs(fit.turn - expected))


def match(sources: Sequence[Piece], targets: Sequence[Piece], expected: Sequence[complex] | None = None) -> dict[int, int]:
    """Which target each source is, by colour, size and shape, and by the centre that it is `expected` to have."""
    costs = np.zeros((len(sources), len(targets)))
    for i, source in enumerate(sources):
        for j, target in enumerate(targets):
            costs[i, j] = unlike(source.palette, target.palette).mean() + unlike(target.palette, source.palette).mean()
            costs[i, j] += 0.08 * abs(np.log(len(source.cells) / len(target.cells)))
            if expected is None:
                costs[i, j] += 40 * register(source, target)[0].mismatch + 0.02 * abs(source.centre - target.centre)
            else:
                costs[i, j] += 2 * min(abs(expected[i] - target.centre), 0.08)
    return {int(i): int(j) for i, j in zip(*linear_sum_assignment(costs), strict=True)}


@njit(cache=True)
def _nearest(point: complex, loop: np.ndarray) -> tuple[float, complex]:
    """The signed distance to a closed line, and the direction in which it grows."""
    best, least = 0, np.inf
    for i in range(len(loop)):
        squared = (point.real - loop[i].real) ** 2 + (point.imag - loop[i].imag) ** 2
        if squared < least:
            best, least = i, squared
    along = loop[(best + 1) % len(loop)] - loop[best - 1]
    normal = 1j * along / (np.sqrt(along.real**2 + along.imag**2) + 1e-12)
    return ((point - loop[best]) * np.conj(normal)).real, normal


@njit(cache=True)
def _align(
    source: np.ndarray, target: np.ndarray, centre: complex, turns: np.ndarray, far: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Iterated closest points from each start, point to line, with less weight on those that fit badly."""
    shifts, mismatches, turns = np.full(len(turns), centre), np.zeros(len(turns)), turns.copy()
    for k in range(len(turns)):
        for step in range(8):
            xx = yy = 0.3  # damping, which holds a round piece's turn where it began
            aa, xy, xa, ya, ex, ey, ea = 3e-4, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for point in source[step % 2 :: 2 if step < 6 else 1]:
                arm = turns[k] * point
                error, normal = _nearest(arm + shifts[k], target)
                x, y, a = normal.real, normal.imag, (np.conj(arm) * normal).imag
                weight = 1 / (1 + (error / (far if step < 3 else far / 3)) ** 2)
                xx, yy, aa = xx + weight * x * x, yy + weight * y * y, aa + weight * a * a
                xy, xa, ya = xy + weight * x * y, xa + weight * x * a, ya + weight * y * a
                ex, ey, ea = ex + weight * x * error, ey + weight * y * error, ea + weight * a * error
            # Cramer's rule, on the symmetric normal equations.
            cx, cy, ca = yy * aa - ya * ya, xa * ya - xy * aa, xy * ya - xa * yy
            scale, cross = -1 / (xx * cx + xy * cy + xa * ca), xy * xa - xx * ya
            shifts[k] += scale * complex(cx * ex + cy * ey + ca * ea, cy * ex + (xx * aa - xa * xa) * ey + cross * ea)
            turns[k] *= np.exp(1j * scale * (ca * ex + cross * ey + (xx * yy - xy * xy) * ea))
        for i in range(len(source)):
            there = _nearest(turns[k] * source[i] + shifts[k], target)[0]
            back = _nearest((target[i] - shifts[k]) * np.conj(turns[k]), source)[0]
            mismatches[k] += (min(abs(there), 2 * far) + min(abs(back), 2 * far)) / (2 * len(source))
    return turns, shifts, mismatches
