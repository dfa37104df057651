"""Which pushes there are, and which of them are safe. Play and planning share this."""

import numpy as np
from numpy.typing import ArrayLike

from critter.control.pushing.motion import HOVER
from critter.perception.table.contact import headings
from critter.perception.table.pieces import Piece
from critter.perception.table.view import cell_of
from critter.robot.arm.inverse import Inverse

LOW = 0.005
"""Metres between the fingertips and the table, in a push."""
CLEAR = 0.008
"""Metres that the tool keeps from every object as it comes down. It covers calibration, backlash and blur."""
SHORTEST, LONGEST = 0.002, 0.08
"""Metres that a push goes on after it meets its object."""
LEEWAY = 0.018
"""Metres by which an object may be `astray`, and still be fetched back with slanting pushes."""
BEARING = np.radians(68)
FLARE = 0.005
"""Metres by which the fingers may be wider at each side than at their tips: the jaw slants, and may not shut."""
_APPROACH = 0.011
_SAME_PUSH = 0.015
"""Metres from the start of a push that moved nothing, within which no other starts until something has moved."""
_OVER = 0.025
"""Metres up the fingers that may meet an object's top. Far out they lean, so that part overhangs the tips."""


class Reach:
    """The part of the table where a tool can work."""

    blade: tuple[float, float]
    shortest = SHORTEST
    fence: np.ndarray | float = np.inf
    """Metres from each cell of the view to a wall that stops objects."""

    def aim(self, piece: Piece, ways: np.ndarray, across: np.ndarray, travels: np.ndarray) -> np.ndarray:
        """Lines in these unit directions that start just behind a piece, and go on for `travels` after they meet it.

        `across` runs from -1 to 1, at which the tool only just catches the piece's side. 0 aims at its centre.
        """
        local = (piece.outline - piece.centre) * np.conj(ways)[:, None]
        extent = np.where(across > 0, local.imag.max(axis=1), -local.imag.min(axis=1))
        offsets = 1j * across * (extent + self.blade[0] / 2 - 0.006)
        origins = piece.centre + ways * offsets
        starts, meets = self._approach(local - offsets[:, None], origins, ways)
        return origins[:, None] + ways[:, None] * np.column_stack([starts, meets + travels])

    def allows(self, lines: np.ndarray, clearance: np.ndarray, futile: ArrayLike = ()) -> np.ndarray:
        """Whether the tool can follow each line, and start it on bare table, not at a `futile` one's start."""
        fresh = (np.abs(lines[:, :1] - np.asarray(futile)) > _SAME_PUSH).all(axis=1)
        return fresh & self.within(lines) & self._clear(lines, clearance)

    def within(self, lines: np.ndarray) -> np.ndarray:
        """Whether the tool could follow each line on a bare table."""
        raise NotImplementedError

    def astray(self, centres: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
        """Metres by which objects of these radii are outside the part where the tool can get all round them."""
        raise NotImplementedError

    def _approach(self, local: np.ndarray, origins: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far along each line to start, and where it meets the outline, which is given in each line's frame."""
        raise NotImplementedError

    def _clear(self, lines: np.ndarray, clearance: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class ArmReach(Reach):
    """A ring about the pan axis."""

    def __init__(self, inverse: Inverse) -> None:
        self.blade = width, thickness = inverse.chain.arm.blade
        self.axis = complex(*inverse.axis)
        inner, outer = inverse.ring(LOW, HOVER)
        self.ring = inner + 0.002, outer - 0.002
        self._radii = np.linspace(inner, outer, 40)
        self._overhangs = _OVER * np.tan(inverse.tilt(inverse.radial(self._radii, LOW)))
        self.footprint = (
            np.array([0, -thickness / 2, -thickness])[:, None] + 1j * np.linspace(-1, 1, 11) * (width / 2 + FLARE)
        ).ravel()
        """Points that cover the tool, in a push's frame."""

    def within(self, lines: np.ndarray) -> np.ndarray:
        along = lines[..., 1] - lines[..., 0]
        back = lines[..., 0] - along / (np.abs(along) + 1e-9) * self.blade[1] / 2 - self.axis
        arms = back[..., None] + along[..., None] * np.linspace(0, 1, 3)
        radii = np.abs(arms)
        return ((radii >= self.ring[0]) & (radii <= self.ring[1]) & (arms.real >= np.cos(BEARING) * radii)).all(axis=-1)

    def astray(self, centres: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
        radii, room = np.abs(centres - self.axis), np.minimum(sizes, 0.045) + CLEAR + self.blade[1] / 2
        sideways = (np.abs(np.angle(centres - self.axis)) - BEARING) * radii
        return np.maximum(np.maximum(np.maximum(self.ring[0] - radii, radii - self.ring[1]), sideways) + room, 0)

    def _approach(self, local: np.ndarray, origins: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        beside = np.abs(local.imag) - self.blade[0] / 2
        meets = np.where(beside < 0, local.real, 0.05).min(axis=1)
        starts = np.where(beside < FLARE + _APPROACH, local.real, 0.05).min(axis=1) - _APPROACH
        overhangs = self._overhang(origins + ways * (starts - self.blade[1] / 2))
        return starts - np.maximum((overhangs * np.conj(ways)).real, 0), meets

    def _clear(self, lines: np.ndarray, clearance: np.ndarray) -> np.ndarray:
        ways = headings(lines)[:, None]
        tips = lines[:, :1] + ways * self.footprint
        covered = np.hstack([tips, tips + self._overhang(lines[:, :1] - ways * self.blade[1] / 2)])
        return clearance[cell_of(covered)].min(axis=1) >= CLEAR

    def _overhang(self, places: np.ndarray) -> np.ndarray:
        inward = self.axis - places
        return inward / np.abs(inward) * np.interp(np.abs(inward), self._radii, self._overhangs)
