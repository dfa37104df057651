"""Plane geometry over outlines. An edge is a row of (x0, y0, x1, y1)."""

from collections.abc import Iterable, Sequence

import numpy as np

Outline = Sequence[Sequence[float]]


def edges_of(outlines: Iterable[Outline]) -> np.ndarray:
    return np.vstack([np.hstack([outline, np.roll(outline, -1, axis=0)]) for outline in outlines]).astype(float)


def to_nearest(points: np.ndarray | Outline, edges: np.ndarray) -> np.ndarray:
    """For each point, the vector to the nearest place on any edge."""
    starts, spans = edges[:, :2], edges[:, 2:] - edges[:, :2]
    offsets = np.asarray(points, float)[:, None] - starts
    along = np.clip((offsets * spans).sum(-1) / (spans**2).sum(-1), 0, 1)
    vectors = along[..., None] * spans - offsets
    return vectors[np.arange(len(vectors)), (vectors**2).sum(-1).argmin(1)]


def clearance(points: np.ndarray | Outline, edges: np.ndarray) -> float:
    """The least distance from any of the points to any edge."""
    return float(np.linalg.norm(to_nearest(points, edges), axis=1).min())


def inside(point: Sequence[float], outline: Outline) -> bool:
    x0, y0, x1, y1 = edges_of([outline]).T
    straddles = (y0 > point[1]) != (y1 > point[1])
    to_the_right = ((x0 - point[0]) * (y1 - y0) + (point[1] - y0) * (x1 - x0) > 0) == (y1 > y0)
    return bool((straddles & to_the_right).sum() % 2)


def crosses_itself(outline: Outline) -> bool:
    x0, y0, x1, y1 = edges_of([outline]).T[:, :, None]
    sides = [(x1 - x0) * (y.T - y0) - (y1 - y0) * (x.T - x0) for x, y in ((x0, y0), (x1, y1))]
    splits = sides[0] * sides[1] < -1e-12
    return bool((splits & splits.T).any())
