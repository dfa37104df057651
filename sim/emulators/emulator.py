"""What an emulated device is."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from critter.robot.settings import Settings as BaseSettings
from critter.robot.spec import Robot

Seconds = Annotated[float, msgspec.Meta(ge=0, le=3600)]


class Emulator:
    """Bytes go in and bytes come out. It owns no pty or clock, so a test can drive it directly."""

    Body: ClassVar[type[Robot]]
    """The PyBullet body behind it."""
    Settings: ClassVar[type[Any]] = BaseSettings
    baud: int
    """It may change as the device runs."""

    def __init__(self, body: Any, settings: Any) -> None:
        """The body is open."""
        self.body, self.settings = body, settings

    def hear(self, data: bytes) -> bytes:
        """Take bytes from the host, cut anywhere, and give any answer."""
        raise NotImplementedError

    def tick(self) -> bytes:
        """Advance the body by one of its periods, and give what the device sends unasked."""
        raise NotImplementedError

    def reset(self) -> bytes:
        """Lose power for a moment."""
        raise NotImplementedError

    def motors(self) -> list[float]:
        """What the motors are being told: wheels' speeds, or joints' goals."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """Anything else of the device for the log."""
        return {}

    def hands(self) -> dict[str, Callable[..., object]]:
        """What a person can do to it, by name. Each takes numbers."""
        return {}

    def serve(self, port: Path) -> list[str]:
        """Start whatever else it supplies, beside this port. Returns lines for the user."""
        return []

    def close(self) -> None:
        """Stop what `serve` started."""
