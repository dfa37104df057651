"""The Critterbot: a round rover on three omni wheels, modelled on the University of Alberta's."""

import math

from critter.robot.spec import Channel, Spec, Trip

RADIUS = 0.13
WHEEL_RADIUS = 0.035

# A triangulating infrared sensor of the 10-80 cm kind, read by an 8-bit converter. It is set back into the body, since
# it saturates at 8 cm, and nearer than that its reading falls again.
IR_GAIN, IR_SHIFT = 27.2, 0.027
IR_NEAREST, IR_FARTHEST = 0.08, 0.80
IR_NOISE = 1.5
_IR_CURVE = tuple(
    (round(IR_GAIN / (metres + IR_SHIFT), 2), round(metres, 4))
    for metres in (IR_NEAREST * (IR_FARTHEST / IR_NEAREST) ** (i / 24) for i in range(25))
)


def _ring(name: str, unit: str, low: float, high: float, degrees: list[int], **more: object) -> list[Channel]:
    """Like sensors round the body, numbered anticlockwise."""
    return [
        Channel(f"{name}_{i}", unit, low, high, bearing=math.radians(angle), **more)  # type: ignore[arg-type]
        for i, angle in enumerate(degrees)
    ]


_WHEELS = [60, 180, -60]

SPEC = Spec(
    name="critterbot",
    period=0.01,
    radius=RADIUS,
    channels=(
        *_ring(
            "ir", "count", 0, 255, [0, 24, 48, 74, 110, 180, -110, -74, -48, -24],
            kind="range", offset=0.07, curve=_IR_CURVE, noise=IR_NOISE,
        ),
        *_ring("light", "count", 0, 1023, [0, 90, 180, -90], kind="light", offset=RADIUS),
        *_ring("thermal", "degC", 18, 28, [0, 45, 90, 135, 180, -135, -90, -45], kind="thermal", offset=RADIUS),
        *_ring("bump", "on", 0, 1, [0, 60, 120, 180, -120, -60], kind="bump", offset=RADIUS),
        Channel("accel_x", "m/s^2", -10, 10, kind="accel"),
        Channel("accel_y", "m/s^2", -10, 10, kind="accel"),
        Channel("accel_z", "m/s^2", 0, 20, kind="accel"),
        Channel("gyro", "rad/s", -3, 3, kind="gyro"),
        *_ring("motor_speed", "rad/s", -20, 20, _WHEELS, kind="wheel", offset=0.10, scale=WHEEL_RADIUS),
        *(Channel(f"motor_current_{i}", "A", 0, 3, kind="current") for i in range(3)),
        *(Channel(f"motor_temperature_{i}", "degC", 15, 85, kind="temperature") for i in range(3)),
        Channel("battery", "V", 12, 17, kind="battery"),
    ),
    actions=(
        Channel("forward", "m/s", -0.4, 0.4),
        Channel("left", "m/s", -0.4, 0.4),
        Channel("turn", "rad/s", -2.5, 2.5),
    ),
    trips=(
        *(Trip("motor stalled", f"motor_current_{i}", high=2.4, seconds=1.0) for i in range(3)),
        *(Trip("motor overheated", f"motor_temperature_{i}", high=75, seconds=0.1) for i in range(3)),
        Trip("picked up or tipped", "accel_z", low=7.0, seconds=0.3),
    ),
)  # fmt: skip
