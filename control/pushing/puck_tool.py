"""How a puck makes a push. It cannot lift, so it goes round the objects to get behind one."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from critter.control.pushing.pushes import Reach
from critter.control.pushing.routine import Routine, Script
from critter.perception.table.flat import FlatView, Floor, Sweep, find_palette, odd_places
from critter.perception.table.scene import Scene, parse
from critter.perception.table.view import SHAPE, Overhead, cell_of, place_of
from critter.robot.messages import Palette, Picture, Status
from critter.robot.pictures import decode

_GAP, _CLEAR = 0.005, 0.002
"""Metres from an object at which a push starts, and that the puck keeps on its way."""
_EDGE = 0.004
"""Metres that the puck's centre keeps from the table's edge, and that walls are taken to stand within it."""
_LEG = 0.15
"""Metres of travel that take as long as one more stop."""
_SWEEPS, _BEYOND = 14, 0.04
_RINGS, _SPOKES = np.array([0.35, 0.7, 1.03, 1.3, 1.8]), 14


class PuckReach(Reach):
    """A rectangle, with walls that stop objects."""

    shortest = 0.0

    def __init__(self, floor: Floor) -> None:
        self._floor, self._radius = floor, floor.radius
        self.blade = 2 * floor.radius, 2 * floor.radius
        self.fence = (floor.inside(place_of(*np.indices(SHAPE))) - _EDGE).astype(np.float32)

    def centres(self, lines: np.ndarray) -> np.ndarray:
        """Of the puck, at the ends of each line."""
        along = lines[..., 1:] - lines[..., :1]
        return lines - along / (np.abs(along) + 1e-9) * self._radius

    def within(self, lines: np.ndarray) -> np.ndarray:
        return self._floor.inside(self.centres(lines)).min(axis=-1) > _EDGE

    def astray(self, centres: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
        return np.maximum(sizes + self.blade[0] + _GAP - self._floor.inside(centres), 0)

    def way(self, start: complex, end: complex, scene: Scene) -> np.ndarray:
        """The places to stop at, up to `end`. Where there is no clear way, it is the one that brushes things least."""
        turns = np.exp(2j * np.pi * (np.arange(_SPOKES) + np.arange(len(_RINGS))[:, None] / 2) / _SPOKES)
        clearance = scene.clearance(unseen=False) - self._radius
        around = [
            piece.centre + (np.abs(piece.outline - piece.centre).max() + self._radius + _GAP) * _RINGS[:, None] * turns
            for piece in scene.pieces
        ]
        stops = np.ravel(around).astype(complex)
        stops = np.append([start, end], stops[(clearance[cell_of(stops)] > _GAP) & (self._floor.inside(stops) > _EDGE)])
        a, b = np.triu_indices(len(stops), 1)
        lengths, shares = np.abs(stops[b] - stops[a]), np.linspace(0, 1, 40)
        room = clearance[cell_of(stops[a, None] + (stops[b] - stops[a])[:, None] * shares)]
        # It may start against an object, so there it need only draw away.
        needed = np.minimum(_CLEAR, room[:, :1] - 0.0015 + 0.25 * lengths[:, None] * shares)
        depths = (needed - room).max(axis=1).clip(0)
        costs = np.zeros((len(stops), len(stops)))
        costs[a, b] = 1 + lengths / _LEG + 3 * (depths > 0) + 1000 * depths
        nexts, path = dijkstra(costs, False, 1, return_predecessors=True)[1], [0]
        while path[-1] != 1:
            path.append(nexts[path[-1]])
        return stops[path[1:]]

    def _approach(self, local: np.ndarray, origins: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def touching(radius: float) -> np.ndarray:
            depths = radius**2 - local.imag**2
            return np.where(depths > 0, local.real - np.sqrt(np.abs(depths)), 0.05).min(axis=1) + self._radius

        return touching(self._radius + _GAP), touching(self._radius)

    def _clear(self, lines: np.ndarray, clearance: np.ndarray) -> np.ndarray:
        """What the camera cannot see counts as taken in `clearance`, but the puck may hang over the edge."""
        starts = self.centres(lines)[:, 0]
        return clearance[cell_of(starts)] >= np.minimum(self._radius + _CLEAR, self._floor.inside(starts) - _CLEAR)


class PuckTool:
    _view: Overhead

    def __init__(self, node: Routine) -> None:
        self._node, self._spec = node, node.context.spec
        self._floor = Floor(self._spec)
        self.reach = PuckReach(self._floor)

    def calibrated(self, palette: np.ndarray | None) -> Script[Overhead]:
        if palette is None:
            yield Status(self._node.now, "working", "Finding which colours are the table's.")
            rng, sweeps = self._node.context.rng(), []
            for _ in range(_SWEEPS):
                sweeps.append((yield from self._sweep(rng)))
                yield Status(self._node.now, "new episode", "Put the objects in new places.")
                yield from self.renewed()
            palette = find_palette(self._spec, sweeps)
        yield Palette(self._node.now, palette.astype(np.float32).ravel())
        self._view = FlatView(self._spec, palette)
        return self._view

    def renewed(self) -> Script[None]:
        """A world that takes turns needs one, to put out the objects that were asked for."""
        yield from self._node.follow(np.zeros((0, 2)))

    def ready(self) -> Script[None]:
        """To be pictured."""
        if self._node.observation.values[self._spec.endings].any():
            yield from self.renewed()

    def stroke(self, line: np.ndarray, before: Picture) -> Script[str]:
        """Gives what went wrong, if anything did."""
        start, end = self.reach.centres(line)
        stops = np.append(self.reach.way(self._here, start, parse(self._view, decode(before.data))), end)
        outcome = yield from self._node.follow(self._floor.xy(stops), touch=True)
        return "" if outcome == "done" else outcome

    @property
    def _here(self) -> complex:
        return complex(self._floor.place(self._node.observation.values[:2]))

    def _sweep(self, rng: np.random.Generator) -> Script[Sweep]:
        """Straight through something that may be an object or a mark."""
        before, start = decode((yield from self._node.look()).data), self._here
        ends = odd_places(self._spec, before)
        ends = ends[(np.abs(ends - start) > self.reach.blade[0]) & (self._floor.inside(ends) > _BEYOND + _EDGE)]
        if len(ends):
            end = rng.choice(ends)
            yield from self._node.follow(self._floor.xy(np.array([end + _BEYOND * (end - start) / abs(end - start)])))
        return Sweep(before, decode((yield from self._node.look()).data), start, self._here)
