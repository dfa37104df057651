"""Plane geometry over outlines. An edge is a row of (x0, y0, x1, y1)."""

from collections.abc import Iterable, Sequence

import numpy as np

Outline = Sequence[Sequence[float]]


def edges_of(outlines: Iterable[Outline]) -> np.ndarray:
    return np.vstack([np.hstack([outline, np.roll(outline, -1, axis=0)]) for outline in outlines]).astype(float)


def nearest(points: np.ndarray | Outline, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the vector to the nearest place on any edge, and that edge's index plus the share along it."""
    starts, spans = edges[:, :2], edges[:, 2:] - edges[:, :2]
    offsets = np.asarray(points, float)[:, None] - starts
    along = np.clip((offsets * spans).sum(-1) / (spans**2).sum(-1), 0, 1)
    vectors = along[..., None] * spans - offsets
    rows, best = np.arange(len(vectors)), (vectors**2).sum(-1).argmin(1)
    return vectors[rows, best], best + along[rows, best]


def clearance(points: np.ndarray | Outline, edges: np.ndarray) -> float:
    """The least distance from any of the points to any edge."""
    return float(np.linalg.norm(nearest(points, edges)[0], axis=1).min())


def inside(points: np.ndarray | Sequence[float], outline: Outline) -> np.ndarray:
    """Whether a point, or each of an array of them, is within the outline."""
    x0, y0, x1, y1 = edges_of([outline]).T
    x, y = np.split(np.asarray(points, float), 2, axis=-1)
    straddles = (y0 > y) != (y1 > y)
    to_the_right = ((x0 - x) * (y1 - y0) + (y - y0) * (x1 - x0) > 0) == (y1 > y0)
    return (straddles & to_the_right).sum(-1) % 2 == 1


def crosses_itself(outline: Outline) -> bool:
    x0, y0, x1, y1 = edges_of([outline]).T[:, :, None]
    sides = [(x1 - x0) * (y.T - y0) - (y1 - y0) * (x.T - x0) for x, y in ((x0, y0), (x1, y1))]
    splits = sides[0] * sides[1] < -1e-12
    return bool((splits & splits.T).any())
