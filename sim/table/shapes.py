"""The generator of objects. Its two sets share no shape and no colour."""

import colorsys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from critter.sim.table.urdf import write_prism

Parts = list[np.ndarray]
_CONTRAST = 0.2
"""The least RGB distance from the table's colour. Nobody would choose objects that the camera cannot see."""


def _bar(x0: float, y0: float, x1: float, y1: float) -> np.ndarray:
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def _round(w: float, h: float, angles: np.ndarray) -> Parts:
    return [np.column_stack([w / 2 * np.cos(angles), h / 2 * np.sin(angles)])]


def _polygon(*corners: tuple[float, float]) -> np.ndarray:
    return np.array(corners)


_TURN = np.linspace(0, 2 * np.pi, 28, endpoint=False)

# From a width, a depth and the thickness of a limb, to convex outlines that do not overlap.
SHAPES: dict[str, dict[str, Callable[[float, float, float], Parts]]] = {
    "play": {
        "box": lambda w, h, t: [_bar(0, 0, 0.9 * w, 0.7 * h)],
        "bar": lambda w, h, t: [_bar(0, 0, 1.1 * w, 1.2 * t)],
        "disc": lambda w, h, t: _round(h, h, _TURN),
        "triangle": lambda w, h, t: [_polygon((0, 0), (w, 0), (t, h))],
        "kite": lambda w, h, t: [_polygon((0, 0), (t, -h / 2), (1.1 * w, 0), (t, h / 2))],
        "ell": lambda w, h, t: [_bar(0, 0, w, t), _bar(0, t, t, h)],
        "chevron": lambda w, h, t: [
            _polygon((-w / 2, 0), (0, h / 2), (0, h / 2 + 1.3 * t), (-w / 2, 1.3 * t)),
            _polygon((0, h / 2), (w / 2, 0), (w / 2, 1.3 * t), (0, h / 2 + 1.3 * t)),
        ],
    },
    "unseen": {
        "tee": lambda w, h, t: [_bar(-w / 2, 0, w / 2, t), _bar(-t / 2, t, t / 2, 1.1 * h)],
        "cup": lambda w, h, t: [_bar(0, 0, w, t), _bar(0, t, 0.8 * t, h), _bar(w - 0.8 * t, t, w, h)],
        "cross": lambda w, h, t: [
            _bar(-0.55 * w, 0, 0.55 * w, t),
            _bar(-t / 2, t, t / 2, (h + t) / 2),
            _bar(-t / 2, (t - h) / 2, t / 2, 0),
        ],
        "zed": lambda w, h, t: [_bar(0, 0, 0.65 * w, t), _bar(0.35 * w, t, w, 2 * t)],
        "trapezium": lambda w, h, t: [_polygon((0, 0), (w, 0), (w - t, 0.7 * h), (t, 0.7 * h))],
        "oval": lambda w, h, t: _round(1.1 * w, 0.7 * h, _TURN),
        "half-disc": lambda w, h, t: _round(w, w, np.linspace(0, np.pi, 14)),
        "arrow": lambda w, h, t: [_bar(-w / 2, -t / 2, 0, t / 2), _polygon((0, -h / 2), (0.55 * w, 0), (0, h / 2))],
    },
}


def generate(path: Path, kind: str, table: np.ndarray, rng: np.random.Generator) -> Path:
    """Write a random object of this set as URDF. It is 4 to 8 cm across, and 1.2 to 3 cm high."""
    name = str(rng.choice(list(SHAPES[kind])))
    parts = SHAPES[kind][name](rng.uniform(0.052, 0.072), rng.uniform(0.04, 0.052), rng.uniform(0.016, 0.022))
    fans = np.array([(part[0], part[i - 1], part[i]) for part in parts for i in range(2, len(part))])
    centre = np.average(fans.mean(axis=1), axis=0, weights=np.linalg.det(fans[:, 1:] - fans[:, :1]))
    while np.linalg.norm((colour := _colour(kind, rng)) - table) < _CONTRAST:
        pass
    path = path.with_name(f"{path.name}-{name}.urdf")
    return write_prism(
        path, [part - centre for part in parts], rng.uniform(0.012, 0.03), rng.uniform(0.02, 0.08), colour
    )


def _colour(kind: str, rng: np.random.Generator) -> np.ndarray:
    """Play has reds, greens and blues. The unseen set has yellows, cyans, magentas, and some nearly black or white."""
    if kind == "unseen" and rng.random() < 0.15:
        return np.full(3, rng.choice([0.1, 0.95]))
    hue = rng.integers(3) / 3 + (kind == "unseen") / 6 + rng.uniform(-0.07, 0.07)
    return np.array(colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.55, 0.95), rng.uniform(0.5, 0.95)))
