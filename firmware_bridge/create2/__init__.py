"""The iRobot Create 2 and the Roomba 600 series: what they sense and can be told.

Sizes are from iRobot's Create 2 Open Interface Specification. It gives only the order of the light bumpers, so their
bearings here are estimates, and so is their brightness at each distance.
"""

import math

from critter.robot.settings import WallTask
from critter.robot.spec import Channel, Spec, Trip

RADIUS = 0.174
"""At the bumper."""
TRACK = 0.235
METRES_A_COUNT = math.pi * 0.072 / 508.8
TOP_SPEED = 0.5
"""Of a wheel, in m/s."""
SPEED_STEP = 0.0285
"""A wheel's speed is regulated in steps of about this."""

# A light bumper reads about LIGHT_GAIN * reflectance / (metres + LIGHT_SHIFT)^2. Its curve is for a mid-grey wall.
LIGHT_GAIN, LIGHT_SHIFT = 3.0, 0.025
_LIGHT_CURVE = tuple(
    (round(LIGHT_GAIN * 0.5 / (metres + LIGHT_SHIFT) ** 2, 1), metres)
    for metres in (0.0, 0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14, 0.19, 0.24, 0.3)
)

_LIGHT_BUMPS = [65, 35, 10, -10, -35, -65]
_CLIFFS = [(0.07, 0.14), (0.15, 0.04), (0.15, -0.04), (0.07, -0.14)]
_SIDES = {"left": 1, "right": -1}

SPEC = Spec(
    name="create2",
    period=0.015,
    radius=RADIUS,
    channels=(
        *(
            Channel(f"light_bump_{i}", "count", 0, 4095, "brightness", math.radians(angle), RADIUS, 1, _LIGHT_CURVE, 3)
            for i, angle in enumerate(_LIGHT_BUMPS)
        ),
        *(
            Channel(f"bump_{side}", "on", 0, 1, kind="bump", bearing=sign * math.radians(50), offset=RADIUS)
            for side, sign in _SIDES.items()
        ),
        *(
            Channel(f"cliff_{i}", "on", 0, 1, kind="cliff", bearing=math.atan2(y, x), offset=math.hypot(x, y))
            for i, (x, y) in enumerate(_CLIFFS)
        ),
        *(Channel(f"floor_{i}", "count", 0, 4095, kind="floor") for i in range(len(_CLIFFS))),
        *(
            Channel(f"wheel_speed_{side}", "m/s", -0.5, 0.5, "wheel", sign * math.pi / 2, TRACK / 2, scale=-sign)
            for side, sign in _SIDES.items()
        ),
        *(Channel(f"motor_current_{side}", "A", 0, 1.5, kind="current") for side in _SIDES),
        Channel("battery", "V", 12, 18, kind="battery"),
        Channel("battery_charge", "share", 0, 1, kind="battery"),
    ),
    actions=(Channel("forward", "m/s", -0.15, 0.3), Channel("turn", "rad/s", -2.0, 2.0)),
    trips=tuple(Trip("motor stalled", f"motor_current_{side}", high=1.0, seconds=1.0) for side in _SIDES),
    reverse=0.06,
    wall=WallTask(gap=0.06, speed=0.2),
)
