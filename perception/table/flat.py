"""A puck's table: seen from straight above, with marks drawn on it, and with the puck always in sight."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from critter.perception.table.pieces import unlike
from critter.perception.table.view import CELL, CORNER, SHAPE, Overhead, View, pairs, place_of, places
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.chain import Chain
from critter.robot.messages import Palette, Rig
from critter.robot.spec import Spec, bounds

_SIDE = CELL * (SHAPE[0] - 1)
"""The picture is taken to be this many metres along its longer side, which just fits the view."""
_ALIKE, _UNLIKE = 12.0, 30.0
"""Distances between colours: within which two are the same, and beyond which a pixel is surely of an object."""
_USUALLY, _MARK_PIXELS = 0.7, 10
_BLUR = 0.55
"""Pixels, which smooths the steps of an edge."""


class Floor:
    """Between places in the view and a puck's own x and y."""

    def __init__(self, spec: Spec) -> None:
        assert spec.puck
        self._low, high = bounds(spec.channels[:2])
        self._scale = _SIDE / (high - self._low).max()
        self.radius = spec.puck * self._scale
        self.extent = self._scale * complex(*(high - self._low)[::-1])
        self.corner = CORNER + 0.5j * (CELL * (SHAPE[1] - 1) - self.extent.imag)

    def place(self, xy: np.ndarray) -> np.ndarray:
        return self.corner + self._scale * places((xy - self._low)[..., ::-1])

    def xy(self, place: np.ndarray) -> np.ndarray:
        return self._low + pairs(place - self.corner)[..., ::-1] / self._scale

    def inside(self, place: np.ndarray) -> np.ndarray:
        """Metres from the nearest edge."""
        near, far = place - self.corner, self.corner + self.extent - place
        return np.minimum(np.minimum(near.real, near.imag), np.minimum(far.real, far.imag))


class FlatView(Overhead):
    def __init__(self, spec: Spec, colours: np.ndarray) -> None:
        """`colours` are a `Palette`'s. The commonest is first."""
        assert spec.camera
        self._floor, self._colours = Floor(spec), colours.reshape(-1, 3).astype(np.float32)
        self.size = spec.camera.height, spec.camera.width
        self._pixel = pairs(np.array(self._floor.extent)) / self.size
        grid = place_of(*np.indices(SHAPE))
        self._pixels = (pairs(grid - self._floor.corner) / self._pixel - 0.5)[..., ::-1].astype(np.float32)
        self.visible = self._floor.inside(grid) >= 0

    def rectify(self, picture: np.ndarray) -> np.ndarray:
        top = super().rectify(picture)
        return cv2.copyTo(top, self.visible.view(np.uint8), np.zeros_like(top))

    def under(self, pixels: np.ndarray) -> np.ndarray:
        return self._floor.corner + places((np.asarray(pixels, float)[..., ::-1] + 0.5) * self._pixel)

    def separate(self, picture: np.ndarray, top: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        apart = np.zeros(self.size, np.float32)
        odd = cv2.absdiff(picture, tuple(self._colours[0].tolist())).max(axis=2) > _ALIKE
        if odd.any():
            apart[odd] = unlike(picture[odd].astype(np.float32), self._colours)
        full = np.quantile(apart[apart > _UNLIKE], 0.25) if apart.max() > _UNLIKE else np.inf
        covered = cv2.GaussianBlur(super().rectify(np.minimum(apart / full, 1).astype(np.float32)), (0, 0), self._blur)
        mask = ((covered > 0.5) & self.visible).view(np.uint8)
        bare, hidden = top.copy(), cv2.dilate(mask, np.ones((7, 7), np.uint8)) > 0
        bare[hidden] = self._colours[0]
        return mask, bare

    @property
    def _blur(self) -> float:
        return _BLUR * float(self._pixel.mean()) / CELL


def pixels_of(spec: Spec, points: np.ndarray) -> np.ndarray:
    """In a puck's picture, of rows of x and y in the view."""
    assert spec.camera
    floor = Floor(spec)
    shares = pairs(places(points) - floor.corner) / pairs(np.array(floor.extent))
    return shares[:, ::-1] * (spec.camera.width, spec.camera.height) - 0.5


def view_of(spec: Spec, measured: Rig | Palette) -> Overhead:
    if isinstance(measured, Palette):
        return FlatView(spec, measured.colours)
    assert spec.arm
    return View(Calibration(measured, Chain(spec.arm)))


def blade_of(spec: Spec) -> tuple[float, float] | None:
    """The width and thickness of whatever a robot pushes with. A tool that is as thick as it is wide is round."""
    if spec.puck:
        return 2 * Floor(spec).radius, 2 * Floor(spec).radius
    return spec.arm.blade if spec.arm else None


class Sweep(NamedTuple):
    """The pictures before and after a puck went straight from one place to another."""

    before: np.ndarray
    after: np.ndarray
    start: complex
    end: complex


def odd_places(spec: Spec, picture: np.ndarray) -> np.ndarray:
    """Those that are not of the picture's usual colour."""
    return _grid(spec)[np.linalg.norm(picture - np.median(picture, axis=(0, 1)), axis=-1) > _UNLIKE]


def find_palette(spec: Spec, sweeps: Sequence[Sweep]) -> np.ndarray:
    """From sweeps with the objects in different places.

    The table is what a pixel usually shows, and marks that are still there when the puck has passed over them. The
    puck is what is usually seen where it is.
    """
    grid, radius = _grid(spec), Floor(spec).radius
    stack = np.array([sweep.before for sweep in sweeps], np.float32)
    agreeing = np.array([(np.linalg.norm(stack - each, axis=-1) < _ALIKE).mean(axis=0) for each in stack])
    table = _distinct(stack[agreeing >= _USUALLY])
    discs = [each[np.abs(grid - sweep.start) < radius] for each, sweep in zip(stack, sweeps, strict=True)]
    seen = _distinct(np.vstack(discs))
    puck = seen[np.mean([unlike(seen, disc) < _ALIKE for disc in discs], axis=0) >= _USUALLY]
    passed, stayed = [], []
    for before, (_, after, start, end) in zip(stack, sweeps, strict=True):
        along = (grid - start) * np.exp(-1j * np.angle(end - start))
        between = (along.real > 2 * radius) & (along.real < abs(end - start) - 2 * radius)
        under = between & (np.abs(along.imag) < 0.6 * radius)
        passed.append(before[under])
        stayed.append(np.linalg.norm(after[under] - before[under], axis=-1) < _ALIKE)
    colours, still = np.vstack(passed), np.concatenate(stayed)
    kinds = _distinct(colours[still])
    alike = np.linalg.norm(kinds[:, None] - colours, axis=-1) < _ALIKE
    marks = kinds[alike @ still.astype(float) >= np.maximum(_USUALLY * alike.sum(axis=1), _MARK_PIXELS)]
    edges = [share * np.vstack([puck, marks]) + (1 - share) * table[0] for share in np.arange(1, 9) / 8]
    return np.vstack([table, _distinct(np.vstack(edges))])


def _grid(spec: Spec) -> np.ndarray:
    """The place of each pixel."""
    view = FlatView(spec, np.zeros(3))
    return view.under(np.indices(view.size)[::-1].transpose(1, 2, 0))


def _distinct(colours: np.ndarray) -> np.ndarray:
    """One of each kind, from the commonest."""
    _, firsts, counts = np.unique((colours // (_ALIKE / 2)) @ [1, 64, 4096], return_index=True, return_counts=True)
    return colours[firsts[np.argsort(-counts, kind="stable")]]
