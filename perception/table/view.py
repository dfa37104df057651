"""The table from straight above, and what on it is not table."""

import cv2
import numpy as np

from critter.robot.arm.calibration import Calibration
from critter.robot.errors import CritterError

CELL = 0.0015
SHAPE = (240, 416)
"""Rows run along x and columns along y, which is how the table looks from in front of the arm."""
CORNER = complex(0.05, -CELL * (SHAPE[1] - 1) / 2)
_RADII, _BEARING = (0.07, 0.37), np.radians(75)
_FAINT, _PLAIN = 3.8, 6.0
"""Standard deviations from the table's colour. A region counts down to the first if some of it passes the second."""
_SPECK = round(0.8e-4 / CELL**2)
_KERNEL = np.ones((5, 5), np.uint8)


def pairs(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


def places(pairs: np.ndarray) -> np.ndarray:
    return pairs[..., 0] + 1j * pairs[..., 1]


def place_of(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return CORNER + CELL * (rows + 1j * columns)


def cell_of(place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest row and column."""
    cells = (place - CORNER) / CELL
    return np.clip(np.rint(cells.real), 0, SHAPE[0] - 1).astype(int), np.clip(
        np.rint(cells.imag), 0, SHAPE[1] - 1
    ).astype(int)


def arm_mask(shape: tuple[int, ...], corners: np.ndarray, margin: int) -> np.ndarray:
    """Where an arm may be in a picture, from the pixels of its boxes' corners."""
    mask = np.zeros(shape[:2], np.uint8)
    for box in np.clip(corners, -1e4, 1e4).round().astype(np.int32):
        cv2.fillConvexPoly(mask, cv2.convexHull(box), 1)
    return cv2.dilate(mask, np.ones((2 * margin + 1,) * 2, np.uint8))


class Overhead:
    """Turns a camera's pictures into the table from above."""

    size: tuple[int, int]
    """The height and width of a picture."""
    visible: np.ndarray
    _pixels: np.ndarray
    """Of the picture, for each cell."""

    def rectify(self, picture: np.ndarray) -> np.ndarray:
        """What stands on the table leans away from the camera in it."""
        return cv2.remap(picture, self._pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def lean(self, place: complex) -> complex:
        """How far a point above this place is shifted in the view, for each metre of its height."""
        return 0j

    def under(self, pixels: np.ndarray) -> np.ndarray:
        """The places in the view of these pixels of the picture."""
        raise NotImplementedError

    def separate(self, picture: np.ndarray, top: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a picture and the same rectified: a mask of what is not table, and the bare table."""
        raise NotImplementedError


class View(Overhead):
    """Straightens a calibrated camera's pictures, which are taken with the arm at rest."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration
        rig, chain = calibration.rig, calibration.chain
        self.size = rig.height, rig.width
        grid = place_of(*np.indices(SHAPE))
        self._pixels = calibration.to_picture(pairs(grid)).astype(np.float32)
        rest = np.array(chain.arm.rest)
        clear = 1 - arm_mask(self.size, calibration.arm_in_picture(rest - calibration.zeros), rig.width // 100)
        self.axis = complex(*chain.frames(rest)[1, :2, 3])
        around = grid - self.axis
        within = (np.abs(around) > _RADII[0]) & (np.abs(around) < _RADII[1]) & (np.abs(np.angle(around)) < _BEARING)
        self.visible = within & (cv2.remap(clear, self._pixels, None, cv2.INTER_NEAREST) > 0)
        if self.visible.sum() < within.sum() / 4:
            raise CritterError("The camera sees too little of the table. Aim it at the space in front of the arm.")
        x, y = (np.indices(SHAPE) / np.array(SHAPE)[:, None, None] - 0.5).astype(np.float32)
        self._basis = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
        self._camera = calibration.lens.position

    def lean(self, place: complex) -> complex:
        x, y, z = self._camera
        return (place - complex(x, y)) / (z - float(self.calibration.table_z(pairs(np.array(place)))))

    def under(self, pixels: np.ndarray) -> np.ndarray:
        return places(self.calibration.to_table(np.asarray(pixels, float)))

    def separate(self, picture: np.ndarray, top: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Most of the view is table, so each picture gives its own colour, shading and grain, whatever the exposure."""
        sampled = self.visible[::6, ::6]
        basis, colours = self._basis[::6, ::6][sampled], top[::6, ::6][sampled].astype(np.float32)
        spread = np.abs(colours - np.median(colours, axis=0)).sum(axis=1)
        table = spread <= np.quantile(spread, 0.7)
        for _ in range(4):
            fit = np.linalg.solve(basis[table].T @ basis[table] + 1e-4 * np.eye(6), basis[table].T @ colours[table])
            misfit = colours - basis @ fit
            whiten = np.linalg.inv(np.linalg.cholesky(np.cov(misfit[table].T) + 2 * np.eye(3)))
            table = np.linalg.norm(misfit @ whiten.T, axis=1) < 3.5
        bare = (self._basis.reshape(-1, 6) @ fit.astype(np.float32)).reshape(top.shape)
        white = cv2.transform(cv2.subtract(top, bare, dtype=cv2.CV_32F), whiten)
        oddness = cv2.sqrt(cv2.transform(white * white, np.ones((1, 3)))) * self.visible
        mask = (oddness > _FAINT).view(np.uint8)
        # Blur spreads a bold object further than a faint one, so each ends where it has half its own contrast.
        mask &= cv2.erode(mask, _KERNEL) | (oddness > 0.45 * cv2.dilate(oddness, _KERNEL))
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _KERNEL[:3, :3])
        count, labels = cv2.connectedComponents(mask)
        kept = np.bincount(labels[oddness > _PLAIN], minlength=count) >= _SPECK / 2
        kept[0] = False
        return kept[labels].view(np.uint8), cv2.convertScaleAbs(bare)
