"""Everything that nodes say to each other, and the one table of topics."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

COMMAND_TIMEOUT = 0.2
"""Seconds for which a command can hold, and for which an observation can be answered."""

Priority = Literal["policy", "reflex", "teleop"]


class Message(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Base of all messages. Never change an array after sending it."""


class Command(Message, frozen=True):
    """What a node asks of the motors. Make one with `Observation.command`."""

    action: np.ndarray
    cause: int
    """`seq` of the observation that it answers, which is also how it expires."""
    session: int = 0
    priority: Priority = "policy"
    probability: float = 1.0
    hold: float = COMMAND_TIMEOUT
    """Seconds for which it stands if no other follows. The gate allows no more than the default."""


class Observation(Message, frozen=True):
    """The sensors, and the action that was really applied in the period before they were read."""

    seq: int
    t: float
    values: np.ndarray
    action: np.ndarray
    source: str = "stopped"
    """The priority of the command that won, or "stopped", or "latched: " and the reason."""
    cause: int = -1
    """`seq` of the observation that the command answered."""
    probability: float = 1.0
    session: int = 0
    """Differs at each start of a robot, so that the gate can tell foreign commands."""

    def command(
        self,
        action: Sequence[float] | np.ndarray,
        priority: Priority = "policy",
        probability: float = 1.0,
        hold: float = COMMAND_TIMEOUT,
    ) -> Command:
        """Answer this observation."""
        return Command(np.array(action, np.float32), self.seq, self.session, priority, probability, hold)


class Stop(Message, frozen=True):
    """Latches an emergency stop or, from a person, clears whichever stop is latched."""

    reason: str = "emergency stop"
    clear: bool = False


class Truth(Message, frozen=True):
    """The simulator's state at the observation with the same `seq`."""

    seq: int
    t: float
    x: float
    y: float
    yaw: float
    contact: bool


class Weights(Message, frozen=True):
    """A learner's newest weights, for whichever node acts on them."""

    name: str
    steps: int
    """How many steps they have learnt from."""
    array: np.ndarray


class Predictions(Message, frozen=True):
    """Chosen predictions, in their signals' units. `values` is (gammas, names), flattened."""

    seq: int
    t: float
    names: list[str]
    gammas: list[float]
    signals: np.ndarray
    values: np.ndarray


class Metrics(Message, frozen=True):
    """Named figures, for the terminal and the report."""

    t: float
    values: dict[str, float]


class Health(Message, frozen=True):
    """How a node's loop is doing. Its host sends this once a second. Counts run from the node's start."""

    t: float
    steps: int
    late: int
    """Steps that began over half a robot's period late, or never. Real time only."""
    lost: int
    """Messages that an "every message" input did not get."""
    gaps: int
    mean_ms: float
    """Mean time in a step, since the last message."""
    delay_ms: float
    """The most that a step began late, since the last message."""


class Topic(NamedTuple):
    name: str
    recorded: bool
    observers_only: bool
    """True state, and anything that may be worked out from it, is kept from nodes that learn or act."""


TOPICS: dict[type[Message], Topic] = {
    Observation: Topic("observation", recorded=True, observers_only=False),
    Command: Topic("command", recorded=True, observers_only=False),
    Stop: Topic("stop", recorded=True, observers_only=False),
    Weights: Topic("weights", recorded=False, observers_only=False),
    Predictions: Topic("predictions", recorded=True, observers_only=False),
    Truth: Topic("truth", recorded=True, observers_only=True),
    Metrics: Topic("metrics", recorded=True, observers_only=True),
    Health: Topic("health", recorded=True, observers_only=True),
}
