"""Finding a way that the guard allows, where the straight one is barred. A folded arm often needs one to get up."""

import copy
import heapq
import itertools

import numpy as np

from critter.robot.arm.guard import Guard

_STRIDE = 0.25
"""Radians."""
_MOST_POSES = 150


def find_way(guard: Guard, target: np.ndarray) -> list[np.ndarray] | None:
    """Poses to go through in straight lines, the target last. It is a best-first search, a joint at a time."""
    order = itertools.count()
    seen: set[bytes] = set()
    frontier: list[tuple[float, int, Guard, list[np.ndarray]]] = [(0.0, next(order), guard, [])]
    while frontier and len(seen) < 12 * _MOST_POSES:
        _, _, there, way = heapq.heappop(frontier)
        if _rehearse(there, target):
            return [*way, target]
        for stride in _STRIDE * np.vstack([np.eye(len(target)), -np.eye(len(target))]):
            pose = np.clip(there.hold() + stride, *guard.limits)
            if (cell := np.round(pose / _STRIDE * 2).astype(int).tobytes()) not in seen:
                seen.add(cell)
                if further := _rehearse(there, pose):
                    cost = float(np.abs(pose - target).sum()) + 0.5 * _STRIDE * len(way) + 100 * further.trespass
                    heapq.heappush(frontier, (cost, next(order), further, [*way, pose]))
    return None


def _rehearse(guard: Guard, target: np.ndarray) -> Guard | None:
    """A copy of the guard, once an arm that does as it is told has gone there. None if a rule stops it."""
    guard = copy.copy(guard)
    guard.held = type(guard.held)()
    while (goal := guard.towards(target)) is not None and guard.held.keys() <= {"speed"}:
        guard.observe(goal)
        if np.abs(goal - target).max() < 1e-6:
            return guard
    return None
