"""Fitting a rig to what an arm saw of its own jaw, and to where it touched the table."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from critter.robot.arm.calibration import lens_of, sag_terms
from critter.robot.arm.chain import JAW, Chain
from critter.robot.errors import CritterError
from critter.robot.lens import Lens
from critter.robot.messages import Rig
from critter.robot.pictures import gain_between

_FAN = np.exp(1j * np.radians([-70, -35, 0, 35, 70]))
"""Directions in the picture, from the way that the fingers point, in which the jaw's extent is measured."""
_SUM = np.ones((1, 3))
_FEWEST = 6
_WORST_PIXELS = 3.0
_TOUCH_METRES = 0.0005
# Standard deviations of what is known beforehand.
_ZERO, _TILT, _DISTORTION = np.radians(2), np.radians(0.5), 0.15


class Sighting(NamedTuple):
    readings: np.ndarray
    """The joints with the jaw closed, and with it open."""
    pixels: np.ndarray
    """The edge of what changed between the two pictures."""


def what_moved(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The hull of what differs between two pictures, whatever its colour. None unless that is one small thing."""
    gain = gain_between(second, first)
    first, second = (cv2.blur(image, (2, 2)) for image in (first, cv2.convertScaleAbs(second, alpha=gain)))
    change = cv2.transform(cv2.absdiff(first, second), _SUM)
    least = max(20, 4 * float(np.median(change[::8, ::8])))
    # The whole arm stirs within its backlash, so a pixel counts only if none near it in the other is like it.
    near = np.ones((2 * first.shape[1] // 320 + 1,) * 2, np.uint8)
    new = [
        cv2.max(cv2.subtract(one, cv2.dilate(other, near)), cv2.subtract(cv2.erode(other, near), one))
        for one, other in ((first, second), (second, first))
    ]
    mask = cv2.morphologyEx(
        (cv2.transform(cv2.max(*new), _SUM) > least).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))
    )
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if count < 2 or not 1e-4 < areas.sum() / mask.size < 0.05:
        return None
    kept = cv2.dilate(np.append(False, areas > 0.2 * areas.max())[labels].view(np.uint8), near) > 0
    kept &= (change > least) & (change > 0.4 * cv2.dilate(change, np.ones((3, 3))))
    if not kept.any():
        return None
    return cv2.convexHull(cv2.findNonZero(kept.view(np.uint8))).reshape(-1, 2).astype(float) - 0.5  # the blur's shift


def fit_rig(
    chain: Chain,
    size: tuple[int, int],
    sightings: Sequence[Sighting],
    touches: Sequence[np.ndarray],
    rests: Sequence[tuple[np.ndarray, np.ndarray]],
    now: float,
) -> Rig:
    """The camera, the joints' zeros and the table, in one robust least-squares fit.

    `size` is width and height, `touches` are joint readings on the table, and `rests` pairs of a goal and the readings
    at which the arm then settled. The pan's zero only turns the whole frame, so it stays 0.
    """
    if len(sightings) < _FEWEST:
        raise CritterError(
            f"The camera saw the jaw move in only {len(sightings)} places. Aim it at the table in front of the "
            "arm, and check that the jaw stands out from the table."
        )
    camera = _first_camera(_jaws(chain, sightings, np.zeros(6)).mean(axis=(1, 2)), sightings, size)
    ways, seen = _extents(chain, lens_of(camera, *size), sightings)
    cached: dict[bytes, np.ndarray] = {}

    def errors(x: np.ndarray) -> np.ndarray:
        zeros, plane, growth = np.append(0, x[8:13]), x[13:16], x[16]
        if (key := zeros.tobytes()) not in cached:
            cached[key] = _jaws(chain, sightings, zeros).reshape(-1, 16, 3)
        extents = (lens_of(x[:8], *size).project(cached[key]) @ ways).max(axis=1)
        heights = [chain.height(chain.frames(q + zeros), plane) / _TOUCH_METRES for q in touches]
        priors = [*(zeros / _ZERO), *(plane[1:] / _TILT), plane[0] / 0.05, x[7] / _DISTORTION, growth / 2]
        return np.concatenate([(extents + growth - seen).ravel(), heights, priors])

    x = np.concatenate([camera, np.zeros(9)])
    scales = [0.01] * 6 + [20, 0.05] + [0.02] * 5 + [0.005, 0.01, 0.01, 1]
    measured = np.arange(len(errors(x))) < seen.size + len(touches)

    def loss(squares: np.ndarray, power: float) -> np.ndarray:
        """With its two derivatives. A measurement may be wild, but a prior is never given up."""
        grown, powers = 1 + squares, np.where(measured, power, 1)
        return np.array([(grown**powers - 1) / powers, grown ** (powers - 1), (powers - 1) * grown ** (powers - 2)])

    for power in (0.5, 0.05):
        x = least_squares(errors, x, x_scale=scales, loss=partial(loss, power=power), ftol=1e-4, max_nfev=40).x
    if touches and (np.abs(errors(x)[measured][seen.size :]) < 4).sum() < max(3, len(touches) - 2):
        raise CritterError(
            "The places that the arm touched do not lie in one plane. Check that the table is flat and firm."
        )
    error = 1.48 * float(np.median(np.abs(errors(x)[: seen.size])))
    if not error < _WORST_PIXELS * size[0] / 640:
        raise CritterError(
            f"The camera's sightings of the jaw disagree by {error:.0f} pixels. Fix the camera firmly, and let nothing "
            "else move in its view."
        )
    zeros = np.append(0, x[8:13])
    terms = np.concatenate([sag_terms(chain, readings + zeros)[:JAW] for _, readings in rests])
    sag = np.linalg.lstsq(terms, np.concatenate([(readings - goal)[:JAW] for goal, readings in rests]))[0]
    zeros, sag, plane, camera = (np.array(part, np.float32) for part in (zeros, sag, x[13:16], x[:8]))
    return Rig(now, zeros, sag, plane, camera, *size, error)


def pixels_off(chain: Chain, rig: Rig, sightings: Sequence[Sighting]) -> float:
    """How far the jaw was seen from where this rig puts it, at a width of 640 pixels."""
    lens = lens_of(rig.camera.astype(float), rig.width, rig.height)
    ways, seen = _extents(chain, lens, sightings)
    expected = (lens.project(_jaws(chain, sightings, rig.zeros).reshape(-1, 16, 3)) @ ways).max(axis=1)
    return float(np.median(np.abs(expected - seen))) * 640 / rig.width


def _jaws(chain: Chain, sightings: Sequence[Sighting], zeros: np.ndarray) -> np.ndarray:
    """(sightings, 2, 8, 3): the corners of the jaw's fingertip, closed and open."""
    return np.array(
        [[chain.corners(chain.frames(q + zeros))[chain.fingertips[1]] for q in s.readings] for s in sightings]
    )


def _extents(chain: Chain, lens: Lens, sightings: Sequence[Sighting]) -> tuple[np.ndarray, np.ndarray]:
    """Each sighting's fan of directions, and how far it reaches along them."""
    frames = [chain.frames(sighting.readings[0]) for sighting in sightings]
    pointing = np.array([(lens.project(chain.tool(f)) - lens.project(f[JAW, :, 3])) @ (1, 1j) for f in frames])
    fans = (pointing / np.abs(pointing))[:, None] * _FAN
    ways = np.stack([fans.real, fans.imag], axis=1)
    return ways, np.array([(sighting.pixels @ way).max(axis=0) for sighting, way in zip(sightings, ways, strict=True)])


def _first_camera(points: np.ndarray, sightings: Sequence[Sighting], size: tuple[int, int]) -> np.ndarray:
    """From the middle of each sighting, and a usual webcam's angle of view."""
    focal = 0.85 * size[0]
    matrix = np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]])
    middles = np.array([(sighting.pixels.min(axis=0) + sighting.pixels.max(axis=0)) / 2 for sighting in sightings])
    found, turn, shift, _ = cv2.solvePnPRansac(
        points, middles, matrix, None, reprojectionError=size[0] / 30, flags=cv2.SOLVEPNP_SQPNP
    )
    if not found:
        raise CritterError("No camera fits the sightings of the jaw. Let nothing else move in the camera's view.")
    to_world = Rotation.from_rotvec(turn.ravel()).inv()
    return np.array([*to_world.apply(-shift.ravel()), *to_world.as_euler("xyz"), focal, 0])
