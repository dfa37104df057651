"""A picture of the table, parsed into pieces."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from critter.perception.table.pieces import Piece, hues, measure, unlike
from critter.perception.table.view import CELL, SHAPE, Overhead, cell_of, place_of

_AREAS = (round(1.5e-4 / CELL**2), round(220e-4 / CELL**2))
"""Cells in a piece. What is smaller or larger is only something to keep clear of."""
_MOST_PIECES = 24
_TWO_COLOURS = 0.1
_NECK = 0.8
"""Of the smaller part's width."""
_METRES = 2.0
"""What a metre counts for, against a difference of hue."""

Cells = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Scene:
    top: np.ndarray
    """The table from above."""
    bare: np.ndarray
    """The same with nothing on it."""
    pieces: list[Piece]
    clutter: np.ndarray
    """A mask of what is neither table nor piece."""
    view: Overhead

    def at_height(self, piece: Piece, height: float) -> Piece:
        """One of its pieces, measured again if it was taken to be of another height."""
        return piece if abs(piece.height - height) < 0.0015 else measure(self.top, *piece.seen, piece.lean, height)

    def clearance(self, without: Piece | None = None, unseen: bool = True) -> np.ndarray:
        """Metres from each cell to the nearest thing on the table. Inside one it is negative.

        With `unseen`, what the camera cannot see counts as taken.
        """
        taken = self.clutter | (unseen & ~self.view.visible)
        for piece in self.pieces:
            if piece is not without:
                taken[cell_of(piece.cells)] = 1
        out, within = (cv2.distanceTransform(mask, cv2.DIST_L2, 5) for mask in (1 - taken, taken))
        return CELL * (np.minimum(out, 1000) - within)


def parse(view: Overhead, picture: np.ndarray, known: Sequence[Piece] = (), placed: bool = True) -> Scene:
    """Things that touch are one piece, unless they have been seen apart: `known` are such pieces from another picture.

    If they are `placed` about where they should now be, that separates even those of one colour.
    """
    top = view.rectify(picture)
    mask, bare = view.separate(picture, top)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    blobs: list[Cells] = []
    clutter = np.zeros_like(mask)
    for label in 1 + np.argsort(-stats[1:count, 4], kind="stable"):
        left, up, width, height, area = stats[label]
        rows, columns = np.nonzero(labels[up : up + height, left : left + width] == label)
        if _AREAS[0] <= area <= _AREAS[1] and len(blobs) < _MOST_PIECES:
            blobs.append((rows + up, columns + left))
        else:
            clutter[rows + up, columns + left] = 1
    if 0 < len(blobs) < len(known):
        shares = _share_out(top, blobs, known, placed)
        blobs = [part for blob, share in zip(blobs, shares, strict=True) for part in _split(top, blob, share, placed)]
    pieces = [measure(top, *blob, view.lean(complex(place_of(*blob).mean()))) for blob in blobs]
    return Scene(top, bare, pieces, clutter, view)


def taken_apart(scene: Scene) -> tuple[Scene, list[float]]:
    """With each piece split that looks like two things: of two colours, joined by a neck.

    Also gives the distance between each such pair. One thing of two colours keeps it from picture to picture.
    """
    pieces, distances = [], []
    for piece in scene.pieces:
        colours = hues(scene.top[piece.seen])[:, :3]
        along = (colours - colours.mean(axis=0)) @ np.linalg.eigh(np.cov(colours.T))[1][:, -1]
        low, high = np.quantile(along, (0.15, 0.85))
        halves = [
            replace(piece, palette=_sample(hues(scene.top[piece.seen])[some])) for some in (along <= low, along >= high)
        ]
        parts = _split(scene.top, piece.seen, halves, placed=False) if high - low > _TWO_COLOURS else []
        if len(parts) == 2 and _neck(*parts) < _NECK * np.sqrt(min(len(rows) for rows, _ in parts)):
            pair = [measure(scene.top, *part, scene.view.lean(complex(place_of(*part).mean()))) for part in parts]
            pieces += pair
            distances.append(abs(pair[0].centre - pair[1].centre))
        else:
            pieces.append(piece)
    return replace(scene, pieces=pieces), sorted(distances)


def _sample(some: np.ndarray) -> np.ndarray:
    return some[:: len(some) // 24 + 1]


def _neck(one: Cells, other: Cells) -> float:
    """The length, in cells, along which two parts touch."""
    mask = np.zeros(SHAPE, np.uint8)
    mask[one] = 1
    return float(cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))[other].sum()) / 3


def _share_out(top: np.ndarray, blobs: list[Cells], known: Sequence[Piece], placed: bool) -> list[list[Piece]]:
    """Which known pieces each blob holds: one apiece, then the rest where there is room for them."""
    costs = np.empty((len(blobs), len(known)))
    for i, (rows, columns) in enumerate(blobs):
        some = slice(None, None, len(rows) // 200 + 1)
        palette, where = hues(top[rows[some], columns[some]]), place_of(rows[some], columns[some])
        for k, piece in enumerate(known):
            costs[i, k] = unlike(piece.palette, palette).mean()
            costs[i, k] += placed * _METRES * np.abs(where - piece.centre).min()
    room = np.array([len(rows) for rows, _ in blobs], float)
    areas = np.array([len(piece.seen[0]) for piece in known], float)
    shares: list[list[Piece]] = [[] for _ in blobs]
    _, firsts = linear_sum_assignment(costs + 0.05 * np.abs(np.log(room[:, None] / areas)))
    for i, k in enumerate(firsts):
        shares[i].append(known[k])
        room[i] -= areas[k]
    for k in sorted(set(range(len(known))) - set(firsts)):
        fitting = np.where(room > 0.15 * areas[k], costs[:, k], np.inf)
        if fitting.min() < 0.15:
            shares[i := int(fitting.argmin())].append(known[k])
            room[i] -= areas[k]
    return shares


def _split(top: np.ndarray, blob: Cells, known: list[Piece], placed: bool) -> list[Cells]:
    if len(known) < 2:
        return [blob]
    where, colours = place_of(*blob), hues(top[blob])
    costs = np.array([np.minimum(unlike(colours, piece.palette), 0.1) for piece in known])
    if placed or len(known) > 4:
        for cost, piece in zip(costs, known, strict=True):
            away = np.ones(SHAPE, np.uint8)
            for share in (0, 0.5, 1):
                away[cell_of(piece.cells + share * piece.height * piece.lean)] = 0
            cost += placed * _METRES * np.minimum(CELL * cv2.distanceTransform(away, cv2.DIST_L2, 3)[blob], 0.02)
    else:  # try each order along the blob's length
        along = ((where - where.mean()) * np.exp(-0.5j * np.angle(((where - where.mean()) ** 2).sum()))).real
        seeds = [where[part].mean() for part in np.array_split(np.argsort(along), len(known))]
        tries = (
            costs + _METRES / 2 * np.abs(where - np.array(order)[:, None]) for order in itertools.permutations(seeds)
        )
        costs = min(tries, key=lambda tried: tried.min(axis=0).sum())
    local = blob[0] - blob[0].min(), blob[1] - blob[1].min()
    canvas = np.zeros((local[0].max() + 1, local[1].max() + 1), np.float32)
    for cost in costs:
        canvas[local] = cost
        cost[:] = cv2.blur(canvas, (3, 3))[local]
    # Each keeps its largest part, and the crumbs go to whichever of those is nearest.
    distances = []
    for k in range(len(known)):
        canvas[local] = costs.argmin(axis=0) == k
        labels = cv2.connectedComponents(cv2.morphologyEx(canvas.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))))[1]
        areas = np.bincount(labels.ravel(), minlength=2)[1:]
        if areas.max() >= _AREAS[0]:
            distances.append(
                cv2.distanceTransform((labels != 1 + areas.argmax()).view(np.uint8), cv2.DIST_L2, 3)[local]
            )
    owners = np.argmin(distances, axis=0) if distances else np.zeros(len(where))
    return [(blob[0][owners == k], blob[1][owners == k]) for k in range(max(1, len(distances)))]
