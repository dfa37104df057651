"""A node is a step function: messages and the time go in, messages come out."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
import numpy as np

from critter.robot.errors import CritterError
from critter.robot.messages import Message
from critter.robot.settings import Settings as BaseSettings
from critter.robot.spec import Spec

M = TypeVar("M", bound=Message)
SIMULATION = "simulation"


class Policy(Enum):
    NEWEST = "newest only"
    EVERY = "every message, losses counted"


NEWEST, EVERY = Policy.NEWEST, Policy.EVERY


class Envelope(msgspec.Struct, Generic[M], array_like=True, frozen=True, gc=False):
    """A message on its way. `number` counts what its sender has put on that topic."""

    tick: int
    sender: str
    number: int
    message: M


class Inbox:
    """What has arrived since a node's last step, oldest first. Nothing is handed over twice."""

    def __init__(self, mail: Mapping[type[Message], list[Envelope[Any]]]) -> None:
        self._mail = mail

    def __getitem__(self, kind: type[M]) -> list[M]:
        return [envelope.message for envelope in self.envelopes(kind)]

    def envelopes(self, kind: type[M]) -> list[Envelope[M]]:
        """The same, with who sent each."""
        if kind not in self._mail:
            raise CritterError(f"A node reads {kind.__name__} without listing it in its `inputs`.")
        return self._mail[kind]


@dataclass(frozen=True)
class Context:
    """What a node is built from, besides its settings."""

    name: str
    spec: Spec
    period: float
    seed: int = 0
    frozen: bool = False
    """Neither learn nor explore."""
    folder: Path | None = None
    """The run folder. Observers only."""
    scene: Mapping[str, Any] = field(default_factory=dict)
    """The simulated world. Observers only."""
    origin: str = SIMULATION
    """Where the run is made, for whatever is stored of it."""

    def rng(self) -> np.random.Generator:
        """Random numbers that depend on the run's seed and the node's name alone."""
        return np.random.default_rng([self.seed, zlib.crc32(self.name.encode())])


class Node:
    """Owns no socket, clock or loop, so that it runs unchanged in real time, lockstep, inline and replay."""

    Settings: type[Any] = BaseSettings
    inputs: ClassVar[Mapping[type[Message], Policy]] = {}
    optional_inputs: ClassVar[tuple[type[Message], ...]] = ()
    """Those that it can do without, so that a launch need not have a node that sends them."""
    outputs: ClassVar[tuple[type[Message], ...]] = ()
    period: ClassVar[float] = 0.1
    """Seconds between steps, unless the launch file says otherwise."""
    latency: ClassVar[float] = 0.0
    """Seconds that a step's work takes. In simulated time its outputs arrive that much later."""
    backlog: ClassVar[float] = 2.0
    """A node that falls this many seconds behind skips to the present, in one counted gap."""

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    def step(self, now: float, inbox: Inbox) -> Iterable[Message] | None:
        raise NotImplementedError

    def close(self, now: float) -> Iterable[Message] | None:
        """Called once, however the run ends."""
        return None

    def summary(self) -> dict[str, Any]:
        """Plain data for summary.json."""
        return {}

    def save(self) -> dict[str, np.ndarray]:
        """Copies of what the node has learnt. A node that overrides this is checkpointed."""
        return {}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        """Take back what `save` gave."""

    def fingerprint(self) -> dict[str, Any]:
        """Plain data that must be equal for a checkpoint to fit, such as channel names."""
        return {}

    @classmethod
    def learns(cls) -> bool:
        return cls.save is not Node.save


class Observer(Node):
    """A node that may see true state, and so may send nothing but `Metrics`. It gets a last step after the end."""

    backlog = float("inf")
