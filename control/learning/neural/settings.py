"""What the neural methods add to the `[learn]` table."""

from typing import Annotated

import msgspec

from critter.control.learning.task import LearnTask
from critter.robot.settings import Fraction


class NeuralSettings(LearnTask, frozen=True):
    pixels: bool | None = None
    """See the camera's picture too. By default, only if there are no channels to see."""
    picture: Annotated[int, msgspec.Meta(ge=8, le=128, multiple_of=8)] = 48
    """Pixels along a side of the square that it is scaled to."""
    frames: Annotated[int, msgspec.Meta(ge=1, le=8)] = 2
    """How many of the latest pictures are seen together."""
    memory: bool = False
    """Carry a recurrent state from step to step."""
    span: Annotated[int, msgspec.Meta(ge=2, le=256)] = 16
    """Steps over which the memory is trained."""
    width: Annotated[int, msgspec.Meta(ge=8, le=1024)] = 128
    """Units in each of the two hidden layers."""
    step_size: Fraction = 0.001
    batch: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    """Transitions in an update: 128, or 32 with pixels."""
    updates: Annotated[float, msgspec.Meta(gt=0, le=64)] = 1.0
    """For each step."""
    lookahead: Annotated[int, msgspec.Meta(ge=1, le=32)] | None = None
    """Steps of real reward in a target. By default 2 to 8, the more the nearer `gamma` is to 1."""
    replay: Annotated[int, msgspec.Meta(ge=1000, le=10_000_000)] = 100_000
    """Steps that are kept to learn from."""


class DQNSettings(NeuralSettings, frozen=True):
    gamma: Fraction = 0.99
