"""Finding the rigid motion between two sights of a piece, and which piece is which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from critter.perception.table.pieces import Piece, hues, unlike
from critter.robot.kernels import kernel

_STARTS = 18
_FAR = 0.004
"""Metres past which a point is taken to be hidden, or on something else."""
_OTHER_HUE = 0.15
_SURPRISE = 0.0012
"""Metres of mismatch that a radian from the expected turn counts for."""


class Fit(NamedTuple):
    """Takes a place z to turn * z + shift."""

    turn: complex
    shift: complex
    mismatch: float
    """The mean distance between the outlines, in metres."""


def register(source: Piece, target: Piece, expected: complex = 1) -> Fit:
    """The motion that lays `source` on `target`. What its shape leaves in doubt, the `expected` turn decides."""
    fits = _fits(source, target, expected)
    return min(fits, key=lambda fit: fit.mismatch + _SURPRISE * min(1.0, abs(fit.turn - expected)))


def alignments(source: Piece, target: Piece, slack: float = 0.0002) -> list[Fit]:
    """Each motion that lays `source` on `target` within `slack` of the best, which is first. Symmetry adds more."""
    fits = sorted(_fits(source, target, 1)[1:], key=lambda fit: fit.mismatch)
    good: list[Fit] = []
    for fit in fits:
        if fit.mismatch <= 1.2 * fits[0].mismatch + slack and all(abs(fit.turn - g.turn) > 0.2 for g in good):
            good.append(fit)
    return good


def _fits(source: Piece, target: Piece, turn: complex) -> list[Fit]:
    """The best shift with exactly that turn, and then the best motion from each start round the circle."""
    turns = turn * np.exp(2j * np.pi * np.append(0, np.arange(_STARTS)) / _STARTS)
    turns, shifts, mismatches = _align(source.outline - source.centre, target.outline, target.centre, turns, _FAR)
    shifts -= turns * source.centre
    if np.ptp(source.palette[:, :3], axis=0).max() > _OTHER_HUE:  # its markings may tell what its shape does not
        some, most = (
            slice(None, None, len(piece.cells) // count + 1) for piece, count in ((source, 24), (target, 150))
        )
        there = turns[:, None] * source.cells[some] + shifts[:, None]
        nearest = np.abs(there[..., None] - target.cells[most]).argmin(axis=-1)
        differences = hues(target.colours[most])[nearest] - hues(source.colours[some])
        mismatches += _FAR * (np.linalg.norm(differences, axis=-1) > _OTHER_HUE).mean(axis=1)
    return list(map(Fit, turns.tolist(), shifts.tolist(), mismatches.tolist()))


def match(
    sources: Sequence[Piece], targets: Sequence[Piece], expected: Sequence[complex] | None = None
) -> dict[int, int]:
    """Which target each source is, by colour, size and shape, and by the centre that it is `expected` to have."""
    costs = np.zeros((len(sources), len(targets)))
    for i, source in enumerate(sources):
        for j, target in enumerate(targets):
            costs[i, j] = unlike(source.palette, target.palette).mean() + unlike(target.palette, source.palette).mean()
            costs[i, j] += 0.08 * abs(np.log(len(source.cells) / len(target.cells)))
            if expected is None:
                costs[i, j] += 40 * alignments(source, target)[0].mismatch + 0.02 * abs(source.centre - target.centre)
            else:
                costs[i, j] += 2 * min(abs(expected[i] - target.centre), 0.08)
    return {int(i): int(j) for i, j in zip(*linear_sum_assignment(costs), strict=True)}


@kernel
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


@kernel
def _align(
    source: np.ndarray, target: np.ndarray, centre: complex, turns: np.ndarray, far: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Iterated closest points from each start, point to line, with less weight on those that fit badly."""
    shifts, mismatches, turns = np.full(len(turns), centre), np.zeros(len(turns)), turns.copy()
    for k in range(len(turns)):
        for step in range(8):
            xx = yy = 0.3  # damping, which also holds the first start's turn
            aa, xy, xa, ya, ex, ey, ea = 3e-4 if k else 1e6, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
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
