"""The `[learn]` table of a launch file, which an actor and its learner share."""

from typing import Annotated

import msgspec

from critter.robot import limits
from critter.robot.settings import Fraction, Positive, Settings


class LearnTask(Settings, frozen=True):
    """What every method has. A method's `Settings` adds its own keys to the same table, and may change defaults."""

    method: str = "q"
    """A short name, or module:Class."""
    reward: str | float | None = None
    """A formula, worked out at the end of each step."""
    channels: list[str] | None = None
    """Those that the policy sees, by name or by kind."""
    moves: list[dict[str, float]] | None = None
    """The actions to choose among, each by its named parts."""
    effort: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    """The share of each action's range that is used."""
    step: Annotated[float, msgspec.Meta(ge=limits.FASTEST_PERIOD, le=60)] = 0.1
    """Seconds between decisions."""
    shaping: bool | None = None
    """Take out of the reward what only comes and goes with the state. By default, if it reads an odometer."""
    gamma: Fraction = 0.98
    """The discount for each step."""
    epsilon: Fraction = 0.5
    """The share of random moves at the start."""
    final_epsilon: Fraction = 0.02
    exploration_steps: Positive = 1000.0
    """Steps of learning over which the difference falls by a factor of e."""
