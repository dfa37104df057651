"""An arm's geometry, as plain data in its spec. Metres, radians and kilograms."""

import msgspec

Vector = tuple[float, float, float]


class Box(msgspec.Struct, frozen=True):
    """Bounds a part of a link, in the link's frame."""

    centre: Vector
    size: Vector


class Link(msgspec.Struct, frozen=True):
    """A link, and the joint that turns it about its own z axis. `xyz` and `rpy` place it on the link before it."""

    xyz: Vector
    rpy: Vector
    mass: float
    centre: Vector
    inertia: Vector
    boxes: tuple[Box, ...]


class Arm(msgspec.Struct, frozen=True):
    """A fixed base, then links for pan, lift, elbow, flex, roll and jaw. The base stands at the origin, facing +x.

    The spec's actions are those six joints' goals, and its first six channels their positions. The last box of each
    of the last two links is a fingertip.
    """

    links: tuple[Link, ...]
    tool: Vector
    """The point between the closed fingertips, in the frame of the link that rolls."""
    blade: tuple[float, float]
    """The width and thickness of the closed fingertips, which push with their wide side."""
    rest: tuple[float, ...]
    """Joints that keep it high and out of a camera's way."""
    speed: float
    """The most rad/s that the gate lets a joint's goal move."""
    tool_speed: float
    """The same for the tool, in m/s."""
    workspace: tuple[Vector, Vector]
    """Opposite corners of the box that the tool stays in."""
    table: tuple[float, float]
    """The lowest and highest that the table may seem to lie, before the arm has calibrated itself."""
