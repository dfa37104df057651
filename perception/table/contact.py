"""Where a push meets each piece, in the push's own frame.

A line is (start, end) of the middle of the tool's leading face. In its frame the start is 0 and the push runs along +x.
"""

import numpy as np

from critter.perception.table.pieces import Piece
from critter.robot.kernels import inlined, kernel

SCALE = 0.02
"""Metres in a unit of the features."""
SLACK = 0.004
"""Metres by which a push may seem to miss, and still touch."""
_RAYS = 9
_WINGS = np.array([0.004, 0.01])
_DEEP = 0.04

TRAVEL, AT, SIDE = 0, 1, 2
"""Columns of a contact: how far the push goes on after it, and its x and y. Its features follow."""
_EVEN, _ODD, _PROFILE = 7, 5, _RAYS + 2 * len(_WINGS)
FEATURES = _EVEN + _ODD + _PROFILE


def mirror_features(features: np.ndarray) -> np.ndarray:
    """As they would be with the scene reflected in the push's line."""
    even, odd, profile = np.split(features, [_EVEN, _EVEN + _ODD], axis=-1)
    return np.concatenate([even, -odd, profile[..., ::-1]], axis=-1)


def shape_of(piece: Piece) -> np.ndarray:
    """Its outline, then its centre, and the mean square of its cells' offsets from that, complex and absolute."""
    offsets = piece.cells - piece.centre
    return np.append(piece.outline, [piece.centre, (offsets**2).mean(), (np.abs(offsets) ** 2).mean()])


def headings(lines: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(lines[..., 1] - lines[..., 0]))


def contacts(shapes: np.ndarray, lines: np.ndarray, blade: tuple[float, float]) -> np.ndarray:
    """(lines, pieces, 3 + FEATURES), from `shapes` of (1 or lines, pieces, ...). A piece that is missed has zeros.

    A piece in the way of one that is pushed is treated as if the tool had met it there, and a feature says so.
    """
    half, curve = blade[0] / 2, float(blade[0] == blade[1])
    rays = np.concatenate([-half - _WINGS[::-1], np.linspace(-half, half, _RAYS), half + _WINGS])
    found = np.zeros((len(lines), shapes.shape[1], 3 + FEATURES), np.float32)
    if found.size:
        _contacts(np.ascontiguousarray(shapes), np.ascontiguousarray(lines), half, blade[1], curve, rays, found)
    return found


@inlined
def _setback(y: float, half: float, curve: float) -> float:
    """How much later the tool meets a point that is off its middle. A near miss counts as a later hit."""
    return curve * (half - np.sqrt(max(half * half - y * y, 0.0))) + 3 * max(abs(y) - half, 0.0)


@kernel
def _contacts(
    shapes: np.ndarray, lines: np.ndarray, half: float, thick: float, curve: float, rays: np.ndarray, found: np.ndarray
) -> None:
    pieces, points = shapes.shape[1], shapes.shape[2] - 3
    local, meets = np.empty(shapes.shape[1:], np.complex128), np.empty(pieces)
    for n in range(len(lines)):
        own, length = shapes[n % len(shapes)], abs(lines[n, 1] - lines[n, 0])
        back = np.conj(lines[n, 1] - lines[n, 0]) / (length + 1e-12)
        for k in range(pieces):
            meets[k] = np.inf
            for i in range(points + 1):
                p = local[k, i] = (own[k, i] - lines[n, 0]) * back
                if i < points and p.real > -thick and abs(p.imag) - half < SLACK:
                    meets[k] = min(meets[k], p.real + _setback(p.imag, half, curve))
            local[k, points + 1], local[k, points + 2] = own[k, points + 1] * back * back, own[k, points + 2]
        first = meets.argmin()
        for k in range(pieces):
            travel, at, side, second_hand = length - meets[k], meets[k], 0.0, 0.0
            apart = local[k, points] - local[first, points]
            reach = 2.5 * (np.sqrt(local[k, -1].real) + np.sqrt(local[first, -1].real))
            if k != first and abs(apart.imag) < reach and 0 < apart.real < reach + length - meets[first]:
                for a in local[first, :points:2]:
                    for b in local[k, :points]:
                        left = length - meets[first] - max(0.0, b.real - a.real)
                        if abs(a.imag - b.imag) < 0.003 and b.real > a.real - 0.003 and left > max(travel, -SLACK):
                            travel, at, side, second_hand = left, b.real, b.imag, 1.0
            if travel > -SLACK:
                found[n, k, TRAVEL], found[n, k, AT], found[n, k, SIDE] = travel + SLACK, at, side
                _describe(local[k], complex(at, side), travel, second_hand, half, curve, rays, found[n, k, 3:])


@kernel
def _describe(
    shape: np.ndarray,
    origin: complex,
    travel: float,
    second_hand: float,
    half: float,
    curve: float,
    rays: np.ndarray,
    out: np.ndarray,
) -> None:
    points, odd, profile = len(shape) - 3, _EVEN, _EVEN + _ODD
    out[profile:] = _DEEP
    sharp = broad = sharp_y = broad_y = 1e-12
    for i in range(points):
        a, b = shape[i] - origin, shape[(i + 1) % points] - origin
        if a.real < -0.02:
            continue
        for j in range(len(rays)):  # how far each ray along the push goes before it meets the outline
            if (a.imag <= rays[j]) != (b.imag <= rays[j]):
                x = a.real + (b.real - a.real) * (rays[j] - a.imag) / (b.imag - a.imag)
                out[profile + j] = min(out[profile + j], x)
        if a.real < 0.025 and abs(a.imag) < half + SLACK:  # where across the tool it touches, soon and later
            weight = np.exp(-(a.real + _setback(a.imag, half, curve)) / 0.006)
            broad, broad_y = broad + weight, broad_y + weight * a.imag
            sharp, sharp_y = sharp + weight**4, sharp_y + weight**4 * a.imag
    centre, stretch, radius = shape[points] - origin, shape[points + 1] / shape[-1].real, np.sqrt(shape[-1].real)
    out[0], out[1], out[2] = travel / SCALE, np.tanh(travel / 0.008), centre.real / SCALE
    out[3], out[4], out[5], out[6] = radius / SCALE, stretch.real, second_hand, travel / radius / 2
    out[odd], out[odd + 1], out[odd + 2] = centre.imag / SCALE, stretch.imag, sharp_y / sharp / SCALE
    out[odd + 3], out[odd + 4] = (sharp_y / sharp - centre.imag) / radius, (broad_y / broad - centre.imag) / radius
    for j in range(len(rays)):
        out[profile + j] = np.tanh(out[profile + j] / SCALE)
