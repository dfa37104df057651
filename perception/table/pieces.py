"""One object as the camera sees it: its footprint, its height and its colours."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from critter.perception.table.view import CELL, pairs, place_of, places

OUTLINE = 64
"""Points in every outline."""
_PALETTE = 24
_USUAL_HEIGHT, _TALLEST = 0.018, 0.05
_BORDER = 6


@dataclass(frozen=True)
class Piece:
    outline: np.ndarray
    """Of its footprint."""
    cells: np.ndarray
    """The places that its footprint covers."""
    colours: np.ndarray
    """Of its top, over each of those."""
    side: np.ndarray
    """The colour of its sides."""
    height: float
    measured: bool
    """False if the height is only a guess, since no edge showed between its side and its top."""
    lean: complex
    """See `View.lean`."""
    seen: tuple[np.ndarray, np.ndarray]
    """The rows and columns of the view that showed it."""
    palette: np.ndarray
    """Some of its `hues`."""

    @cached_property
    def centre(self) -> complex:
        return complex(self.cells.mean())

    @property
    def radius(self) -> float:
        return float(np.quantile(np.abs(self.outline - self.centre), 0.8))

    def moved(self, turn: complex, shift: complex) -> "Piece":
        return replace(self, outline=turn * self.outline + shift, cells=turn * self.cells + shift)

    def height_at(self, place: complex) -> float:
        """Of the point on its top or side that the view shows at this place."""
        heights = np.linspace(self.height, 0, 12)
        outside = np.abs((place - heights * self.lean)[:, None] - self.cells).min(axis=1)
        return float(heights[np.argmin(np.maximum(outside, CELL))])


def hues(colours: np.ndarray) -> np.ndarray:
    """Colours in terms that change little with shading and exposure."""
    total = colours.sum(axis=-1, keepdims=True, dtype=np.float32) + 45
    return np.concatenate([(colours + np.float32(15)) / total, 0.06 * np.log(total)], axis=-1)


def unlike(some: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """How far each of some hues is from the nearest in a palette."""
    squared = (some**2).sum(axis=1)[:, None] - 2 * some @ palette.T + (palette**2).sum(axis=1)
    return np.sqrt(np.maximum(squared.min(axis=1), 0))


def measure(
    top: np.ndarray, rows: np.ndarray, columns: np.ndarray, lean: complex, height: float | None = None
) -> Piece:
    """From the cells of the view that show it, and its height if that is known.

    The camera sees an upright object's footprint smeared along `lean`, by its height. The footprint is what stays
    inside that silhouette all the way up.
    """
    first = np.array([rows.min(), columns.min()]) - _BORDER
    mask = np.zeros((rows.max() - first[0] + _BORDER + 1, columns.max() - first[1] + _BORDER + 1), np.float32)
    mask[rows - first[0], columns - first[1]] = 1
    soft = cv2.GaussianBlur(mask, (3, 3), 0.8)
    height, measured = _height(top, soft, first, lean) if height is None else (height, False)
    for share in (1, 0.5, 0):  # a shape that leaves too little is not as high as it seemed
        rise = share * height * lean / CELL
        footprint = soft
        for shift in np.linspace(0, rise, int(abs(rise)) // 2 + 2)[1:]:
            back = np.array([[1, 0, -shift.imag], [0, 1, -shift.real]])
            footprint = np.minimum(footprint, cv2.warpAffine(soft, back, soft.shape[::-1]))
        if (footprint > 0.5).sum() > len(rows) / 4:
            break
    fine = (cv2.resize(footprint, None, fx=3, fy=3) > 0.45).view(np.uint8)
    contours = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    edge = place_of(*((max(contours, key=len)[:, 0, ::-1] - 1) / 3 + first).T)
    inside = np.argwhere(footprint > 0.5) + first
    above = np.clip(np.rint(inside + pairs(np.array(rise))).astype(int), 0, np.array(top.shape[:2]) - 1)
    core = np.argwhere(cv2.erode(mask, np.ones((5, 5), np.uint8)) > 0) + first
    core = core if len(core) >= _PALETTE else np.column_stack([rows, columns])
    near = np.argsort((places(core) * np.conj(lean)).real)[: len(core) // 8 + 1]
    return Piece(
        resample(edge, OUTLINE),
        place_of(*inside.T),
        top[*above.T],
        top[*core[near].T].mean(axis=0).astype(np.uint8),
        share * height,
        measured,
        lean,
        (rows, columns),
        hues(top[*core[np.linspace(0, len(core) - 1, _PALETTE).astype(int)].T]),
    )


def resample(loop: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced points round a closed line."""
    closed = np.append(loop, loop[0])
    along = np.append(0, np.cumsum(np.abs(np.diff(closed))))
    return np.interp(np.linspace(0, along[-1], count, endpoint=False), along, closed)


def _height(top: np.ndarray, mask: np.ndarray, first: np.ndarray, lean: complex) -> tuple[float, bool]:
    """Walks up from the edge that faces the camera. At the object's height its side gives way to its top, which is
    lit differently. If nothing shows, it is of the usual height, or as high as its silhouette allows.
    """
    way = lean / max(abs(lean), 1e-6)
    if abs(lean) >= 0.1 and (smear := _smear_of_disc(mask, way)):  # a curved side has no one shade
        return min(_TALLEST, smear * CELL / abs(lean)), True
    slope = cv2.Sobel(mask, cv2.CV_32F, 0, 1) * way.real + cv2.Sobel(mask, cv2.CV_32F, 1, 0) * way.imag
    rows, columns = np.nonzero((slope > 1) & (np.abs(mask - 0.5) < 0.3))
    steps = np.arange(0, _TALLEST * abs(lean) / CELL + 3, 0.5)
    if len(rows) < 4 or abs(lean) < 0.1:
        return _USUAL_HEIGHT, False
    feet = rows + 1j * columns - way * (mask[rows, columns] - 0.5) * 4 / np.maximum(slope[rows, columns], 2) * 2
    walk = feet[:, None] + way * steps
    down, across = walk.real.astype(np.float32), walk.imag.astype(np.float32)
    inside = np.cumprod(cv2.remap(mask, across, down, cv2.INTER_LINEAR)[:, 2:] > 0.5, axis=1)
    most = (np.quantile(inside.sum(axis=1), 0.15) + 2) / 2
    colours = cv2.remap(top, across + np.float32(first[1]), down + np.float32(first[0]), cv2.INTER_LINEAR)
    light = np.log(colours.sum(axis=-1, dtype=np.float32) + 30)
    # At steps[2:-2], and only well inside the silhouette, whose own edge is stronger.
    change = np.abs(light[:, 4:] - light[:, :-4])[:, :-2] * inside[:, 4:]
    profile = change.sum(axis=0) / np.maximum(inside[:, 4:].sum(axis=0), len(feet) / 2)
    peaks = [
        i
        for i in range(2, len(profile) - 1)
        if profile[i - 1] <= profile[i] > profile[i + 1] and steps[i + 2] <= most + 1
    ]
    best = max(peaks, key=profile.__getitem__, default=None)
    if best is None or profile[best] < 0.04:
        return float(min(_USUAL_HEIGHT, most * CELL / abs(lean))), False
    return float(steps[best + 2] * CELL / abs(lean)), True


def _smear_of_disc(mask: np.ndarray, way: complex) -> float | None:
    """If the silhouette is that of a disc drawn out along `way`, by how many cells."""
    edge = places(np.argwhere(np.abs(mask - 0.5) < 0.3))
    edge = (edge - edge.mean()) / way
    edge -= complex(edge.real.max() + edge.real.min(), edge.imag.max() + edge.imag.min()) / 2
    smear = float(np.ptp(edge.real) - np.ptp(edge.imag))
    radii = np.abs(edge - np.clip(edge.real, -abs(smear) / 2, abs(smear) / 2))
    uneven = radii - np.polyval(np.polyfit(edge.real, radii, 1), edge.real)  # its top is nearer, and looks larger
    return smear if smear > 1 and uneven.std() < 0.6 else None
