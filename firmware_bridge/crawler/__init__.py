"""Two bodies that crawl on STS3215 servos: what they sense, and what they can be told.

Each trails a wheel on the shaft of one more servo, whose torque stays off, and whose encoder gives `distance`.
"""

import math
from collections.abc import Mapping

from critter.firmware_bridge.so101 import STEP
from critter.robot.spec import Channel, Spec, Trip

WHEEL, WHEEL_DIAMETER = "wheel", 0.05
_FURTHEST = 100.0
"""Metres at which `distance` wraps. Within that, a float32 resolves a fifth of the encoder's count."""


def wrapped(metres: float) -> float:
    return math.remainder(metres, 2 * _FURTHEST)


def servos_of(spec: Spec) -> tuple[str, ...]:
    """Their names, in the order of their ids."""
    return *(action.name for action in spec.actions), WHEEL


def _spec(name: str, ranges: Mapping[str, tuple[float, float]]) -> Spec:
    count = STEP * WHEEL_DIAMETER / 2
    return Spec(
        name,
        channels=(
            *(Channel(joint, "rad", *limits, kind="joint", noise=STEP / 2) for joint, limits in ranges.items()),
            *(Channel(f"{joint}_load", "duty", -1, 1, kind="load") for joint in ranges),
            Channel("distance", "m", -_FURTHEST, _FURTHEST, kind="odometer", noise=count / 2, wraps=True),
        ),
        actions=tuple(Channel(joint, "rad", *limits) for joint, limits in ranges.items()),
        period=0.02,
        trips=tuple(Trip("stalled", f"{joint}_load", -0.9, 0.9, seconds=1.0) for joint in ranges),
        joint_speed=3.0,
    )


CRAWLER = _spec("crawler", {"shoulder": (0.0, 0.8), "elbow": (-1.1, 0.5)})
"""At zero the upper arm points straight ahead, and the forearm straight down. Positive angles raise them."""
CATERPILLAR = _spec("caterpillar", {f"joint_{i}": (-0.7, 0.7) for i in (1, 2, 3)})
"""Counted from the tail. At zero it lies straight, and a positive angle raises what is ahead of the joint."""
