"""What the planner wants of a push: nearer the goal, with nothing else disturbed, and nothing put out of reach."""

from typing import NamedTuple

import numpy as np

from critter.control.pushing.pushes import CLEAR, FLARE, LEEWAY, Reach
from critter.control.pushing.routes import Detours
from critter.perception.table.scene import Scene
from critter.perception.table.tracker import Target
from critter.perception.table.view import CELL, CORNER
from critter.robot.kernels import inlined, kernel

_STRIDE = 0.06
"""Metres from the goal that cost as much as one more push."""
_MARGIN = 0.004
_DISTURB = 250.0
"""Pushes that it is worth not to go a metre into another object."""
_ASTRAY = 150.0
_DOUBT = 25.0


class Motions(NamedTuple):
    """Each takes a place z to turn * z + shift."""

    turn: np.ndarray
    shift: np.ndarray

    def then(self, inner: "Motions") -> "Motions":
        """As if `inner`, which was predicted for the piece where it lies now, were done to it after these."""
        return Motions(self.turn * inner.turn, self.turn * inner.shift + self.shift)

    def pick(self, index: object) -> "Motions":
        return Motions(self.turn[index], self.shift[index])  # type: ignore[call-overload]


def rigid_fit(points: np.ndarray, carried: np.ndarray) -> Motions:
    """The motions nearest to those of some points."""
    middle = carried.mean(axis=-1)
    turn = np.exp(1j * np.angle((carried - middle[..., None]) @ np.conj(points - points.mean())))
    return Motions(turn, middle - turn * points.mean())


class Costs:
    """For moving one target among the rest of a scene. The unit is about one push."""

    def __init__(self, scene: Scene, target: Target, reach: Reach, near: float, care: float = 1.0) -> None:
        """`near` is how close counts as there, and `care` scales the cost of disturbing other things."""
        self._care = care
        self.target, self.reach, self.near = target, reach, near
        self._others = scene.clearance(without=target.piece, unseen=False)
        self._fenced = np.minimum(self._others, reach.fence)
        self._outline = np.ascontiguousarray(target.piece.outline[::4])
        self._centre, self._radius = target.piece.centre, target.piece.radius
        goal_centres = self._centre + (target.goals - target.points).mean(axis=1)
        self._allowed = float(reach.astray(goal_centres, self._radius).min())
        """The goal itself may lie near the edge."""
        self._detours = Detours(self._others, reach, self._radius, goal_centres[0])

    def remaining(self, after: Motions, spread: np.ndarray | float) -> np.ndarray:
        """Roughly the pushes still needed. It is steep near the goal, so that finishing is worth a push."""
        error = np.hypot(self.target.errors(*after), spread)
        detour = self._care * self._detours.at(after.turn * self._centre + after.shift)
        return (error + np.minimum(detour, 3 * error)) / _STRIDE + error**2 / (error**2 + self.near**2)

    def of_push(self, before: Motions, after: Motions, lines: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Infinite where the tool cannot go."""
        reach, turn, shift = self.reach, *np.broadcast_arrays(*before, lines[..., 0])[:2]
        arrays = (np.ascontiguousarray(part).ravel() for part in (turn, shift, *after, lines[..., 0], lines[..., 1]))
        bounds = (CLEAR, FLARE, _MARGIN, reach.blade[0] / 2, reach.blade[1], CELL)
        depths = np.where(reach.within(lines).ravel(), 0.0, np.inf)
        _intrusions(*arrays, self._outline, self._others, self._fenced, CORNER, bounds, depths)
        astray = np.maximum(
            reach.astray(after.turn * self._centre + after.shift, self._radius) + spread - self._allowed - LEEWAY, 0
        )
        return self._care * _DISTURB * depths.reshape(turn.shape) + _ASTRAY * astray + _DOUBT * spread


@inlined
def _room(field: np.ndarray, corner: complex, cell: float, place: complex) -> float:
    row, column = int((place.real - corner.real) / cell + 0.5), int((place.imag - corner.imag) / cell + 0.5)
    return field[min(max(row, 0), field.shape[0] - 1), min(max(column, 0), field.shape[1] - 1)]


@kernel
def _intrusions(
    turns: np.ndarray,
    shifts: np.ndarray,
    next_turns: np.ndarray,
    next_shifts: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    outline: np.ndarray,
    field: np.ndarray,
    fenced: np.ndarray,
    corner: complex,
    bounds: tuple[float, ...],
    depths: np.ndarray,
) -> None:
    """Fills in the metres by which the tool or the piece comes too near to anything, beyond how near the piece is."""
    clear, flare, margin, half, thick, cell = bounds
    for n in range(len(starts)):
        along = ends[n] - starts[n]
        length = np.sqrt(along.real**2 + along.imag**2) + 1e-9
        way = along / length
        for side in (-1.0, -0.5, 0.0, 0.5, 1.0):
            for back in (0.0, thick):
                if _room(field, corner, cell, starts[n] + way * complex(-back, side * (half + flare))) < clear:
                    depths[n] = np.inf
        if depths[n] > 0:
            continue
        steps, began, least = int(length / 0.015) + 1, margin, margin
        for point in outline:
            then, now = turns[n] * point + shifts[n], next_turns[n] * point + next_shifts[n]
            room = _room(fenced, corner, cell, then)
            began = min(began, room)
            if room < 2 * length + margin:
                for step in range(1, steps + 1):
                    least = min(least, _room(fenced, corner, cell, then + (now - then) * (step / steps)))
        tool = margin
        for step in range(1, steps + 1):
            for side in (-1.0, 0.0, 1.0):
                tool = min(
                    tool, _room(field, corner, cell, starts[n] + along * (step / steps) + 1j * way * side * half)
                )
        depths[n] = max(0.0, began - least) + margin - tool
