"""Driving to a beacon round whatever is in the way, on a map of the walls that the rover has met."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from critter.perception.walls import Surroundings
from critter.robot.kernels import kernel
from critter.robot.kinematics import odometry_matrix
from critter.robot.messages import Observation
from critter.robot.spec import Spec

_CELL, _MOST_CELLS = 0.05, 60_000
_ROOMY = 0.25
"""Metres of gap beyond which a place costs no more than open floor."""
_TRUSTED, _TRUSTED_SHORT_SIGHTED = 0.3, 0.22
"""Metres of gap within which a wall goes on the map."""
_PROBES = np.array([[0, 0, 0], [0.2, 0, 0], [0.1, 0.15, 0], [0.1, -0.15, 0]], float)
_ARRIVED, _STRAYED, _LOOK_AHEAD = 0.15, 0.25, 0.25
_REPLAN_STEPS = 5


class Homing:
    """Places are complex numbers, in a frame that the beacons hold still. Floor that it has not seen counts as free."""

    def __init__(self, spec: Spec, speed: float) -> None:
        self._spec, self._surroundings, self._odometry = spec, Surroundings(spec), odometry_matrix(spec).T
        self._ranges, self._bearings = spec.of_kind("beacon_range"), spec.of_kind("beacon_bearing")
        forward, turn = (spec.actions[spec.action_index(name)].high for name in ("forward", "turn"))
        self._speed, self._turn = min(speed, forward * 0.75), turn * 0.75
        self._trusted = _TRUSTED_SHORT_SIGHTED if self._surroundings.short_sighted else _TRUSTED
        self._place, self._yaw = 0j, 0.0
        self._beacons, self._heard = np.zeros(len(self._ranges), complex), np.zeros(len(self._ranges))
        self._walls: dict[tuple[int, int], complex] = {}
        self._route, self._goal, self._age, self._parked = np.empty(0, complex), -1, 0, False
        self._plan(0j)  # compiles the kernels

    def update(self, observations: Sequence[Observation]) -> None:
        self._surroundings.update(observations)
        values = np.array([observation.values for observation in observations], float)
        forward, left, turn = np.where(np.isfinite(values), values, 0).sum(0) @ self._odometry * self._spec.period
        self._place += complex(forward, left) * cmath.rect(1, self._yaw + turn / 2)
        self._yaw += turn
        self._correct(values[-1, self._ranges] * np.exp(1j * values[-1, self._bearings]))

    def steer(self, beacon: int) -> np.ndarray:
        """The action that leads there. It stands still once it has arrived, or if it has never heard that beacon."""
        goal = complex(self._beacons[beacon])
        distance = abs(goal - self._place)
        self._parked = distance < (_STRAYED if self._parked else _ARRIVED)
        if self._parked or not self._heard[beacon]:
            self._goal = -1
            return self._spec.action()
        gap = self._map()
        self._age += 1
        if beacon != self._goal or self._age >= _REPLAN_STEPS:
            self._route, self._goal, self._age = self._plan(goal), beacon, 0
        away = np.abs(self._route - self._place)
        onward = self._route[away.argmin() :][away[away.argmin() :] > min(_LOOK_AHEAD, 0.1 + gap)]
        off = cmath.phase(((onward[0] if len(onward) else goal) - self._place) / cmath.rect(1, self._yaw))
        speed = min(self._speed, 0.08 + gap, distance) * max(0.0, 1 - (off / 0.7) ** 2)
        return self._spec.action(forward=speed, turn=min(max(3 * off, -self._turn), self._turn))

    def _correct(self, offsets: np.ndarray) -> None:
        """Move the pose a little towards where the beacons say that it is, and them towards where they seem to be."""
        heard = np.isfinite(offsets)
        if (known := heard & (self._heard > 0)).any():
            beacons, seen = self._beacons[known], offsets[known] * cmath.rect(1, self._yaw)
            turn = 0.2 * cmath.phase(np.vdot(seen - seen.mean(), beacons - beacons.mean()))
            self._yaw += turn
            self._place += 0.2 * (complex(beacons.mean() - seen.mean() * cmath.rect(1, turn)) - self._place)
        self._heard[heard] += 1
        places = self._place + offsets[heard] * cmath.rect(1, self._yaw)
        self._beacons[heard] += (places - self._beacons[heard]) / np.minimum(self._heard[heard], 300)

    def _map(self) -> float:
        """Mark the nearest walls, and rub out any that the body stands on. Returns the gap round it."""
        radius, walls = self._spec.radius, self._surroundings.probe(_PROBES)
        for (x, y, _), (gap, bearing) in zip(_PROBES.tolist(), walls.tolist(), strict=True):
            wall = complex(x, y) + cmath.rect(radius + gap, bearing)
            if gap < self._surroundings.reach and abs(wall) < radius + self._trusted:
                place = self._place + wall * cmath.rect(1, self._yaw)
                self._walls[round(place.real / _CELL), round(place.imag / _CELL)] = place
        column, row, near = round(self._place.real / _CELL), round(self._place.imag / _CELL), int(radius / _CELL)
        for cell in ((column + i, row + j) for i in range(-near, near + 1) for j in range(-near, near + 1)):
            if cell in self._walls and abs(self._walls[cell] - self._place) < radius - _CELL:
                del self._walls[cell]
        return max(float(walls[0, 0]), 0.0)

    def _plan(self, goal: complex) -> np.ndarray:
        points = np.array([self._place, goal, *self._walls.values()]).view(float).reshape(-1, 2)
        margin = self._spec.radius + 2 * _ROOMY
        corner, size = points.min(0) - margin, np.ptp(points, axis=0) + 2 * margin
        cell = max(_CELL, math.sqrt(size.prod() / _MOST_CELLS))
        corner = np.floor(corner / cell) * cell
        points, costs = (points - corner) / cell, np.ones((size / cell).astype(int) + 4)
        _weigh(costs, points[2:], cell, self._spec.radius)
        start, end = np.rint(points[:2]).astype(int).tolist()
        route = np.array(_cheapest(costs, np.full(costs.shape, np.inf), *start, *end))
        return complex(*corner) + cell * route


@kernel
def _weigh(costs: np.ndarray, walls: np.ndarray, cell: float, radius: float) -> None:
    """A wall costs dear but is never barred, so that a wrong mark cannot shut the rover in."""
    near = int((radius + _ROOMY) / cell) + 1
    for k in range(len(walls)):
        x, y = walls[k, 0], walls[k, 1]
        for i in range(max(int(x) - near, 0), min(int(x) + near + 1, costs.shape[0])):
            for j in range(max(int(y) - near, 0), min(int(y) + near + 1, costs.shape[1])):
                tight = max(0.0, 1 - (cell * math.sqrt((i - x) ** 2 + (j - y) ** 2) - radius) / _ROOMY)
                costs[i, j] = max(costs[i, j], 1 + 4 * tight**2 + 100 * tight**12)


@kernel
def _cheapest(costs: np.ndarray, left: np.ndarray, x: int, y: int, goal_x: int, goal_y: int) -> list[complex]:
    """The cells of the cheapest route. The cost `left` from each is found by sweeping to and fro until it settles."""
    columns, rows = costs.shape
    left[goal_x, goal_y], way, changed = 0.0, 1, 2
    while changed:
        changed, way = changed - 1, -way
        for a in range(1, columns - 1):
            for b in range(1, rows - 1):
                i, j = (a, b) if way > 0 else (columns - 1 - a, rows - 1 - b)
                straight = min(left[i - way, j], left[i, j - way]) + costs[i, j]
                slanted = min(left[i - way, j - 1], left[i - way, j + 1]) + 1.414 * costs[i, j]
                if min(straight, slanted) < left[i, j]:
                    left[i, j], changed = min(straight, slanted), 1
    route = [complex(x, y)]
    while left[x, y] > 0:
        least, to_x, to_y = math.inf, x, y
        for i in range(x - 1, x + 2):
            for j in range(y - 1, y + 2):
                through = left[i, j] + costs[x, y] * (1.414 if i != x and j != y else 1.0)
                if left[i, j] < left[x, y] and through < least:
                    least, to_x, to_y = through, i, j
        x, y = to_x, to_y
        route.append(complex(x, y))
    return route
