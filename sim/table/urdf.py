"""Writing the simulator's own bodies as URDF, so that they load as a user's do."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from critter.robot.arm.body import Box
from critter.robot.spec import Spec

Colour = Iterable[float]


def write_arm(folder: Path, spec: Spec, colour: Colour) -> Path:
    assert spec.arm
    parts = []
    for i, link in enumerate(spec.arm.links):
        shapes = "".join(_box(box, colour) for box in link.boxes)
        parts.append(f'<link name="{i}">{_inertial(link.mass, link.centre, link.inertia)}{shapes}</link>')
        if i:
            joint = spec.actions[i - 1]
            parts.append(
                f'<joint name="{joint.name}" type="revolute"><parent link="{i - 1}"/><child link="{i}"/>'
                f'<origin xyz="{_words(link.xyz)}" rpy="{_words(link.rpy)}"/><axis xyz="0 0 1"/>'
                f'<limit lower="{joint.low}" upper="{joint.high}" effort="10" velocity="10"/></joint>'
            )
    return _write(folder / "arm.urdf", parts)


def write_prism(path: Path, parts: Sequence[np.ndarray], height: float, mass: float, colour: Colour) -> Path:
    """An upright prism over convex, anticlockwise outlines. The origin is its centre of mass."""
    lines: list[str] = []
    count = 0
    for number, outline in enumerate(parts):
        lines.append(f"o part{number}")
        low, high = (np.column_stack([outline, np.full(len(outline), z)]) for z in (-height / 2, height / 2))
        sides = [np.array([low[i - 1], low[i], high[i], high[i - 1]]) for i in range(len(outline))]
        for face in (high, low[::-1], *sides):
            normal = np.cross(face[1] - face[0], face[2] - face[1])
            normal /= np.linalg.norm(normal)
            lines += [f"v {_words(corner)}\nvn {_words(normal)}" for corner in face]
            fan = ((1, i, i + 1) for i in range(2, len(face)))
            lines += ["f " + " ".join(f"{count + i}//{count + i}" for i in triangle) for triangle in fan]
            count += len(face)
    path.with_suffix(".obj").write_text("\n".join(lines) + "\n")
    shapes = _shape("", f'<mesh filename="{path.stem}.obj"/>', colour)
    return _write(path, [f'<link name="body">{_inertial(mass, (0, 0, 0), (1e-5,) * 3)}{shapes}</link>'])


def write_hand(folder: Path) -> Path:
    """A forearm that reaches along +x, with its fingertips at the origin."""
    boxes = [Box((-0.42, 0, 0.01), (0.5, 0.06, 0.045)), Box((-0.125, 0, 0), (0.1, 0.085, 0.03))]
    boxes += [Box((-0.04, y, 0), (0.08, 0.017, 0.017)) for y in (-0.033, -0.011, 0.011, 0.033)]
    shapes = "".join(_box(box, (0.80, 0.55, 0.43)) for box in boxes)
    return _write(folder / "hand.urdf", [f'<link name="hand">{_inertial(0, (0, 0, 0), (0, 0, 0))}{shapes}</link>'])


def write_post(folder: Path) -> Path:
    """Standing on the origin."""
    shape = _box(Box((0, 0, 0.2), (0.04, 0.04, 0.4)), (0.3, 0.3, 0.33))
    return _write(folder / "post.urdf", [f'<link name="post">{_inertial(0, (0, 0, 0), (0, 0, 0))}{shape}</link>'])


def _words(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.7g}" for number in numbers)


def _inertial(mass: float, centre: Sequence[float], inertia: Sequence[float]) -> str:
    xx, yy, zz = inertia
    return (
        f'<inertial><origin xyz="{_words(centre)}"/><mass value="{mass}"/>'
        f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/></inertial>'
    )


def _box(box: Box, colour: Colour) -> str:
    return _shape(f'<origin xyz="{_words(box.centre)}"/>', f'<box size="{_words(box.size)}"/>', colour)


def _shape(origin: str, geometry: str, colour: Colour) -> str:
    shape = f"{origin}<geometry>{geometry}</geometry>"
    paint = f'<material name="paint"><color rgba="{_words(colour)} 1"/></material>'
    return f"<visual>{shape}{paint}</visual><collision>{shape}</collision>"


def _write(path: Path, parts: Iterable[str]) -> Path:
    path.write_text(f'<robot name="{path.stem}">{"".join(parts)}</robot>')
    return path
