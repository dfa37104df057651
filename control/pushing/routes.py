"""Objects in each other's way: how much further one must travel, and which to move first."""

import cv2
import numpy as np

from critter.control.pushing.pushes import LEEWAY, Reach
from critter.perception.table.tracker import Target
from critter.perception.table.view import CELL, CORNER, place_of
from critter.robot.kernels import kernel

_STRIDE = 4
"""Cells of the view in one of the route's."""
_LANE = 0.05
"""Metres from an object's route within which another is in its way."""
_SLOW = 8.0
"""How many times as far it counts to go through another object, or out of reach."""


class Detours:
    """For the centre of an object of some radius, on its way to `goal`. `clearance` is of everything else."""

    def __init__(self, clearance: np.ndarray, reach: Reach, radius: float, goal: complex) -> None:
        room = clearance[::_STRIDE, ::_STRIDE]
        grid = place_of(*_STRIDE * np.indices(room.shape))
        blocked = np.clip((radius - room) / radius * 1.5, 0, 1) + np.clip(
            (reach.astray(grid, radius) - LEEWAY) / 0.02, 0, 1
        )
        straight = np.abs(grid - goal)
        known = np.where(straight < max(0.015, straight.min() + CELL), straight, 9.0)
        step = np.full(room.shape, _STRIDE * CELL)
        self._metres = (_sweep(known.copy(), step * (1 + _SLOW * blocked)) - _sweep(known, step)).astype(np.float32)

    def at(self, centres: np.ndarray) -> np.ndarray:
        cells = np.atleast_2d((centres - CORNER) / (_STRIDE * CELL))
        rows, columns = cells.real.astype(np.float32), cells.imag.astype(np.float32)
        return cv2.remap(self._metres, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).reshape(
            centres.shape
        )


def in_turn(targets: list[Target], metres: float) -> list[tuple[Target, float]]:
    """First those that lie in others' way, and last those whose goals will. Polishing waits until all are near.

    With each is how many more routes it would block at its goal than another would.
    """
    targets = [target for target in targets if target.error > 0.8 * metres] or targets
    starts = np.array([target.piece.centre for target in targets])
    ends = starts + [(target.goals - target.points).mean() for target in targets]
    routes = np.linspace(starts, ends, 12)

    def blocking(places: np.ndarray) -> np.ndarray:
        nearness = np.clip(1.5 - np.abs(places[:, None, None] - routes).min(axis=1) / _LANE, 0, 1)
        return nearness.sum(axis=1) - nearness.diagonal()

    now, later = blocking(starts), blocking(ends)
    hindrance = np.maximum(later - now, 0)
    order = np.argsort(later - 0.5 * now + 2 * np.abs(ends - starts))
    return [(targets[i], float(hindrance[i] - hindrance.min())) for i in order]


@kernel
def _sweep(times: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The eikonal equation, by fast sweeping."""
    rows, columns = times.shape
    for sweep in range(8):
        for a in range(rows):
            i = a if sweep & 1 else rows - 1 - a
            for b in range(columns):
                j = b if sweep & 2 else columns - 1 - b
                down = min(times[max(i - 1, 0), j], times[min(i + 1, rows - 1), j])
                across = min(times[i, max(j - 1, 0)], times[i, min(j + 1, columns - 1)])
                if abs(down - across) >= costs[i, j]:
                    reached = min(down, across) + costs[i, j]
                else:
                    reached = (down + across + np.sqrt(2 * costs[i, j] ** 2 - (down - across) ** 2)) / 2
                times[i, j] = min(times[i, j], reached)
    return times
