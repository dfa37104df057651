"""The SO-101 arm: what it senses, what it can be told, and its geometry.

Joints, masses and inertias are from `so101_new_calib.urdf` of TheRobotStudio's SO-ARM100 (Apache-2.0). The boxes bound
that model's meshes, but for the two that join each fingertip to its link.
"""

import math
from collections.abc import Sequence

from critter.robot.arm.body import Arm, Box, Link
from critter.robot.spec import Channel, Spec, Trip

STEP = math.tau / 4096
"""Radians in a count of an STS3215 servo."""

_RANGES = {
    "shoulder_pan": (-1.91986, 1.91986),
    "shoulder_lift": (-1.74533, 1.74533),
    "elbow_flex": (-1.69, 1.69),
    "wrist_flex": (-1.65806, 1.65806),
    "wrist_roll": (-2.74385, 2.84121),
    "gripper": (-0.174533, 1.74533),
}
NAMES = tuple(_RANGES)
SERVOS = (1, 2, 3, 4, 5, 6)
"""The id of each joint's servo."""
_HALF, _QUARTER = math.pi, math.pi / 2

# fmt: off
_LINKS = (
    Link((0, 0, 0), (0, 0, 0), 0.147, (0.0137, 0, 0.0335), (114.7e-6, 136.1e-6, 130.4e-6),
         (Box((0.0168, 0, 0.0336), (0.096, 0.111, 0.072)),)),
    Link((0.0388353, 0, 0.0624), (_HALF, 0, -_HALF), 0.100, (-0.0308, 0, -0.0253), (83.8e-6, 81.0e-6, 24.0e-6),
         (Box((-0.0192, 0.0012, -0.0091), (0.063, 0.055, 0.111)),)),
    Link((-0.0303992, -0.0182778, -0.0542), (-_QUARTER, -_QUARTER, 0),
         0.103, (-0.0898, -0.0084, 0.0184), (40.8e-6, 147.3e-6, 142.5e-6),
         (Box((-0.0591, -0.0131, 0.0202), (0.142, 0.050, 0.067)),)),
    Link((-0.11257, -0.028, 0), (0, 0, _QUARTER), 0.104, (-0.0981, 0.0032, 0.0183), (28.7e-6, 159.8e-6, 145.3e-6),
         (Box((-0.0666, 0.0034, 0.0202), (0.157, 0.037, 0.064)),)),
    Link((-0.1349, 0.0052, 0), (0, 0, -_QUARTER), 0.079, (-0.0001, -0.0386, 0.0281), (36.8e-6, 25.4e-6, 21.0e-6),
         (Box((-0.0022, -0.0269, 0.0222), (0.036, 0.078, 0.062)),)),
    Link((0, -0.0611, 0.0181), (_QUARTER, 0.0486795, _HALF),
         0.087, (0.0002, 0.0002, -0.0252), (27.5e-6, 43.4e-6, 34.5e-6),
         (Box((-0.0024, -0.0020, -0.0195), (0.066, 0.052, 0.041)),
          Box((-0.0174, -0.0002, -0.0530), (0.019, 0.017, 0.027)),
          Box((-0.0174, -0.0002, -0.0852), (0.019, 0.017, 0.039)))),
    Link((0.0202, 0.0188, -0.0234), (_QUARTER, 0, 0), 0.012, (-0.0016, -0.0300, 0.0193), (6.6e-6, 1.9e-6, 5.3e-6),
         (Box((-0.0035, -0.0225, 0.0189), (0.018, 0.045, 0.016)),
          Box((-0.0035, -0.0635, 0.0189), (0.018, 0.037, 0.016)))),
)
# fmt: on

SPEC = Spec(
    "so101",
    channels=(
        *(Channel(name, "rad", *limits, kind="joint", noise=STEP / 2) for name, limits in _RANGES.items()),
        *(Channel(f"{name}_load", "duty", -1, 1, kind="load") for name in _RANGES),
    ),
    actions=tuple(Channel(name, "rad", *limits) for name, limits in _RANGES.items()),
    period=0.02,
    trips=tuple(Trip("stalled", f"{name}_load", -0.9, 0.9, seconds=1.0) for name in _RANGES),
    arm=Arm(
        _LINKS,
        tool=(-0.0079, -0.000218121, -0.0981274),
        blade=(0.039, 0.017),
        rest=(0.0, -1.2, 0.75, 1.55, 0.0, _RANGES["gripper"][0]),
        speed=3.2,
        tool_speed=0.6,
        workspace=((-0.1, -0.4, -0.1), (0.45, 0.4, 0.45)),
        table=(-0.035, 0.035),
    ),
)


def looks_folded(angles: Sequence[float]) -> bool:
    """The upper arm leans right back, and the forearm lies on it."""
    return angles[1] < -1.2 and angles[2] > 1.0
