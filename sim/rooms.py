"""Rooms, from files and from a seeded generator. Metres and radians."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.settings import Fraction, Settings, convert, read_toml
from critter.robot.spec import Channel
from critter.sim.geometry import clearance, crosses_itself, edges_of, inside

Point = tuple[float, float]

_PASSAGE = 0.85
"""Generated obstacles stand this far from everything else."""
_ELBOW_ROOM = 0.3
"""Generated starts and lamps are this far from any wall."""
_SOURCE_SPACING = (0.45, 1.2), (0.4, 0.8), (0.3, 0.5), (0.25, 0.0)
"""Metres from a source to any wall, and to the next source. The first that the room has space for is used."""


class Room(Settings, frozen=True):
    walls: list[Point]
    """The walls' inner faces, in either direction."""
    obstacles: list[list[Point]] = []
    start: tuple[float, float, float] | None = None
    lamp: Point | None = None
    cliffs: list[list[Point]] = []
    """Outlines of drops in the floor."""
    reflectance: Fraction | list[Fraction] | None = None
    """Of every wall, or of each row of `edges`."""
    sources: list[Point] = []
    """Where the sources stand, if a launch has any."""

    def edges(self) -> np.ndarray:
        return edges_of([self.walls, *self.obstacles])

    def borders(self) -> np.ndarray:
        """Wherever the floor ends: at a wall or at a drop."""
        return edges_of([self.walls, *self.obstacles, *self.cliffs])

    def over_drop(self, parts: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """For a body's pose, or each row of poses: which of its parts, from `places`, have no floor under them."""
        over = np.zeros((*poses.shape[:-1], len(parts)), bool)
        for cliff in self.cliffs:
            at = poses[..., :1] + 1j * poses[..., 1:2] + parts * np.exp(1j * poses[..., 2:3])
            over |= inside(np.stack([at.real, at.imag], -1), cliff)
        return over

    def is_free(self, point: Point, margin: float) -> bool:
        return bool(
            inside(point, self.walls)
            and not any(inside(point, outline) for outline in (*self.obstacles, *self.cliffs))
            and clearance([point], self.borders()) >= margin
        )


def places(channels: Sequence[Channel]) -> np.ndarray:
    """Where each is on the body, as forward + 1j * leftward."""
    return np.array([c.offset * np.exp(1j * (c.bearing or 0)) for c in channels], complex)


def load_room(path: Path, radius: float) -> Room:
    """Read and check a room for a body of this radius. A missing start or lamp is put at a free spot."""
    table = read_toml(path, "room")
    try:
        room = convert(table, Room, "")
        outlines = [_without_repeats(outline) for outline in (room.walls, *room.obstacles, *room.cliffs)]
        solid = 1 + len(room.obstacles)
        if sum(map(len, outlines)) > limits.ROOM_CORNERS:
            raise CritterError(f"It has more than the limit of {limits.ROOM_CORNERS} corners.")
        numbers = np.concatenate([*map(np.ravel, outlines), room.start or (), room.lamp or (), *room.sources])
        if not (np.abs(numbers) <= limits.ROOM_METRES).all():
            raise CritterError(f"Its numbers are metres, and must be within {limits.ROOM_METRES:g} of zero.")
        for i, outline in enumerate(outlines):
            name = f"cliff {i - solid + 1}" if i >= solid else f"obstacle {i}" if i else "'walls'"
            if len(outline) < 3:
                raise CritterError(f"The outline of {name} needs at least three corners.")
            if crosses_itself(outline):
                raise CritterError(f"The outline of {name} crosses itself. List its corners in order.")
        room = msgspec.structs.replace(room, walls=outlines[0], obstacles=outlines[1:solid], cliffs=outlines[solid:])
        if isinstance(room.reflectance, list) and len(room.reflectance) != (faces := len(room.edges())):
            raise CritterError(f"'reflectance' must be one number, or {faces}: each wall's, then each obstacle side's.")
        room = _furnish(room, np.random.default_rng(0), radius)
        assert room.start
        for name, point in (("'start'", room.start[:2]), *(("Each of 'sources'", at) for at in room.sources)):
            if not room.is_free(point, radius):
                raise CritterError(
                    f"{name} must be inside the walls, and {radius} m clear of them, obstacles and cliffs."
                )
    except CritterError as error:
        raise CritterError(f"In the room {path}: {error}") from None
    return room


def generate_room(seed: int) -> Room:
    """A skewed room with notched and slanted corners, a pier on one wall, up to two obstacles, and a lamp."""
    rng = np.random.default_rng([seed, 0x600D])
    width, depth = rng.uniform(3.6, 5.2), rng.uniform(3.0, 4.2)
    corners = np.array([[0, 0], [width, 0], [width, depth], [0, depth]]) + rng.uniform(-0.25, 0.25, (4, 2))
    styles = rng.permutation(["notch", "slant", "plain", rng.choice(["notch", "slant", "plain"])])
    walls = []
    for i, (corner, style) in enumerate(zip(corners, styles, strict=True)):
        back, on = (_unit(corners[(i + step) % 4] - corner) * rng.uniform(0.5, 1.1) for step in (-1, 1))
        cut = {"plain": [0 * on], "slant": [back, on], "notch": [back, back + on, on]}[style]
        walls += [corner + offset for offset in cut]
    room = Room(_rounded(_with_pier(np.array(walls), rng)))
    wanted = rng.integers(1, 3)
    for _ in range(200):
        if len(room.obstacles) == wanted:
            break
        sides = rng.integers(3, 7)
        angles = rng.uniform(0, 2 * np.pi) + (np.arange(sides) + rng.uniform(-0.1, 0.1, sides)) * 2 * np.pi / sides
        centre = _random_point(room, rng)
        outline = centre + rng.uniform(0.2, 0.45) * np.column_stack([np.cos(angles), np.sin(angles)])
        others = np.vstack([room.walls, *room.obstacles])
        apart = min(clearance(outline, room.edges()), clearance(others, edges_of([outline])))
        if apart >= _PASSAGE and room.is_free(centre, 0):
            room = Room(room.walls, [*room.obstacles, _rounded(outline)])
    return _furnish(room, rng, 0)


def with_sources(room: Room, count: int, rng: np.random.Generator) -> Room:
    """The room with this many sources: its own first, and then more at free spots."""
    for margin, apart in _SOURCE_SPACING:
        spots = room.sources[:count]
        for _ in range(2000):
            if len(spots) == count:
                return msgspec.structs.replace(room, sources=spots)
            point = _random_point(room, rng)
            if all(math.dist(point, other) >= apart for other in spots) and room.is_free(point, margin):
                spots.append(point)
    raise CritterError(f"The room has no free floor for {count} sources. Give their places in it, as 'sources'.")


def _with_pier(walls: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a block to the middle of the longest wall."""
    spans = np.roll(walls, -1, axis=0) - walls
    i = int(np.linalg.norm(spans, axis=1).argmax())
    along = _unit(spans[i]) * rng.uniform(0.12, 0.35)
    out = np.array([-1, 1]) * _unit(spans[i])[::-1] * rng.uniform(0.15, 0.6)
    middle = walls[i] + spans[i] / 2
    return np.insert(walls, i + 1, middle + np.array([-along, out - along, out + along, along]), axis=0)


def _furnish(room: Room, rng: np.random.Generator, radius: float) -> Room:
    start = room.start or (*_free_point(room, rng, radius), round(rng.uniform(-math.pi, math.pi), 3))
    return msgspec.structs.replace(room, start=start, lamp=room.lamp or _free_point(room, rng, 0))


def _free_point(room: Room, rng: np.random.Generator, least: float) -> Point:
    for margin in (_ELBOW_ROOM, least):
        for _ in range(500):
            if room.is_free(point := _random_point(room, rng), margin):
                return point
    raise CritterError("It has no free floor. Check the outlines, or give 'start' and 'lamp'.")


def _random_point(room: Room, rng: np.random.Generator) -> Point:
    return _rounded(rng.uniform(np.min(room.walls, axis=0), np.max(room.walls, axis=0), (1, 2)))[0]


def _without_repeats(outline: list[Point]) -> list[Point]:
    return [point for i, point in enumerate(outline) if point != outline[(i + 1) % len(outline)]]


def _rounded(points: np.ndarray) -> list[Point]:
    return [(x, y) for x, y in points.round(3).tolist()]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
