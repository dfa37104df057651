"""A robot is a spec and a few methods."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from critter.robot import limits
from critter.robot.arm.body import Arm
from critter.robot.errors import CritterError, suggest
from critter.robot.messages import Goal, Layout, Status
from critter.robot.settings import Settings as BaseSettings
from critter.robot.settings import WallTask

if TYPE_CHECKING:
    from critter.robot.arm.guard import Guard


class Channel(msgspec.Struct, frozen=True, omit_defaults=True):
    """One sensor reading or one action, with its unit and range."""

    name: str
    unit: str
    low: float
    high: float
    kind: str = ""
    """Lets nodes find it on any robot. These have a meaning: "range", "brightness", "bump", "cliff", "wheel", "gyro",
    "joint", "load", "odometer", and for episodes "reward", "terminal" and "truncated"."""
    bearing: float | None = None
    """Radians anticlockwise from straight ahead, of both its place on the body and the way it faces."""
    offset: float = 0.0
    """Metres from the body's centre."""
    scale: float = 1.0
    """Of a wheel: metres a second, anticlockwise round the body, for each unit read."""
    curve: tuple[tuple[float, float], ...] = ()
    """Of a range or brightness sensor that does not read metres: (reading, metres) pairs over its trusted range."""
    noise: float = 0.0
    """Standard deviation, in the channel's unit."""
    whole: bool = False
    """It takes only the whole numbers from `low` to `high`, as a choice among options does."""
    wraps: bool = False
    """It passes from `high` to `low` and back, as an odometer does, so a change is taken the short way round."""


class Trip(msgspec.Struct, frozen=True):
    """A latching stop: the gate holds the robot once `channel` has been outside [low, high] for `seconds`."""

    reason: str
    channel: str
    low: float = -math.inf
    high: float = math.inf
    seconds: float = 0.0


class Trouble(NamedTuple):
    """What a device has to report, besides its readings."""

    calls_for: Literal["pause", "stop", "end"]
    """A pause lasts while the trouble does. A stop latches. An end finishes the run in order."""
    reason: str


class Camera(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fixed camera, which gives a picture when it is asked for one."""

    width: int
    height: int
    lag: float
    """The most seconds by which a picture may be older than the request for it."""
    saved: dict[str, Any] | None = None
    """The fields of the `Rig` that `critter calibrate` measured with this camera."""


class Spec(msgspec.Struct, frozen=True):
    """What a robot senses and can be told. Nodes are built from this and name no robot."""

    name: str
    channels: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    period: float = 0.01
    radius: float = 0.0
    trips: tuple[Trip, ...] = ()
    arm: Arm | None = None
    camera: Camera | None = None
    cameras: tuple[str, ...] = ()
    """The names of those that can stream. The first is `camera`."""
    reverse: float | None = None
    """Of a rover that is blind behind: the most metres that the gate lets it back, until it has gone forward again."""
    wall: WallTask | None = None
    """Defaults of the `[wall]` table, where its sensors need others than the usual."""
    joint_speed: float | None = None
    """If set, each action is a goal for the channel of its name, which the gate approaches at this many rad/s."""
    turns: bool = False
    """Its world waits for each command, as a Gymnasium environment does. There is an observation for each step."""
    puck: float | None = None
    """The radius of a round pusher that cannot lift. Its first two channels, and its actions, are x and y in the
    camera's view from above, whose edges are at their limits."""

    def __post_init__(self) -> None:
        if not self.channels or not self.actions:
            raise CritterError(f"The robot '{self.name}' needs at least one channel and one action.")
        if not limits.FASTEST_PERIOD <= self.period < math.inf:
            raise CritterError(f"The period of '{self.name}' must be at least {limits.FASTEST_PERIOD} s.")
        for group in (self.channels, self.actions):
            names = [channel.name for channel in group]
            for channel in group:
                # Names become protobuf fields and CSV columns.
                if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", channel.name) or channel.name in ("seq", "t"):
                    raise CritterError(f"Rename the channel '{channel.name}': use letters, digits and _; not seq or t.")
                if names.count(channel.name) > 1:
                    raise CritterError(f"The robot '{self.name}' has two channels named '{channel.name}'.")
                if not -math.inf < channel.low < channel.high < math.inf:
                    raise CritterError(f"The channel '{channel.name}' needs a finite range with low < high.")
        if self.arm and not (len(self.actions) == len(self.arm.links) - 1 == 6 <= len(self.channels)):
            raise CritterError(f"The arm '{self.name}' needs a base and six links, with an action and a channel each.")
        if self.puck is not None and not (self.puck > 0 and self.camera and self.turns and len(self.actions) == 2):
            raise CritterError(f"The puck '{self.name}' needs a radius, a camera and two actions, and to take turns.")
        for trip in self.trips:
            self.index(trip.channel)
        if self.joint_speed is not None:
            if self.arm or not self.joint_speed > 0:
                raise CritterError(f"The joint speed of '{self.name}' must be over 0. An arm has its own.")
            for action in self.actions:
                self.index(action.name)

    @property
    def holds(self) -> bool:
        """Its actions are goals for joints, so to stop is to keep the last, and not to send zeros."""
        return bool(self.arm or self.joint_speed)

    @property
    def endings(self) -> list[int]:
        """The channels that say that an episode is over, for whatever reason."""
        return self.of_kind("terminal") + self.of_kind("truncated")

    def index(self, name: str) -> int:
        """Where the named channel stands in an observation's values."""
        return self._find(name, self.channels, "channel")

    def action_index(self, name: str) -> int:
        return self._find(name, self.actions, "action")

    def of_kind(self, kind: str) -> list[int]:
        return [i for i, channel in enumerate(self.channels) if channel.kind == kind]

    def action(self, **values: float) -> np.ndarray:
        """An action from the named parts. The rest are zero."""
        action = np.zeros(len(self.actions), np.float32)
        for name, value in values.items():
            action[self.action_index(name)] = value
        return action

    def arm_and_camera(self, node: str) -> tuple[Arm, Camera]:
        if not (self.arm and self.camera):
            raise CritterError(f"'{node}' needs an arm with a camera, such as so101, and '{self.name}' is not one.")
        return self.arm, self.camera

    def _find(self, name: str, group: Sequence[Channel], what: str) -> int:
        names = [channel.name for channel in group]
        if name not in names:
            raise CritterError(f"The robot '{self.name}' has no {what} '{name}'. {suggest(name, names)}")
        return names.index(name)


def bounds(channels: Sequence[Channel]) -> tuple[np.ndarray, np.ndarray]:
    """The lows and the highs."""
    return np.array([c.low for c in channels]), np.array([c.high for c in channels])


class Robot:
    """A body, simulated or real. Subclasses give `spec`, `read` and `write`; the rest is optional.

    Each period, the driver calls `write` or `stop`, and then `read`. A simulator advances by one period in `read`.
    """

    Settings: type[Any] = BaseSettings
    spec: Spec
    """Set it on the class, or in `open` if the hardware reports its own channels."""
    scorer = "score"
    """The node that scores it in simulation."""
    stand_ins: Mapping[str, str | None] = {}
    """Bundled nodes that a launch is to replace with others on this robot, or to do without."""
    picture_age = 0.0
    """Seconds since the capture of what `picture` last gave, as far as is known."""
    teleop_only = ""
    """If it may not move by itself, why. A command from anything but a person then ends the run with these words."""

    def __init__(self, settings: Any, seed: int) -> None:
        """Keep this cheap and touch no device: the launcher builds one to check the settings."""
        self.settings = settings
        self.seed = seed

    def open(self) -> None:
        """Connect, with the motors stopped."""

    def read(self) -> Sequence[float] | np.ndarray:
        """One value for each channel. A missing reading is NaN."""
        raise NotImplementedError

    def write(self, action: np.ndarray) -> None:
        """Apply an action. It is finite and within the limits."""
        raise NotImplementedError

    def stop(self) -> None:
        """Make the motors safe. Servos keep their last goal, since without torque an arm would fall."""
        if not self.spec.holds:
            self.write(self.spec.action())

    def picture(self, shrink: int) -> np.ndarray | None:
        """If the spec has a camera: its newest picture, as RGB bytes, with each side `shrink` times smaller.

        None while it has no fresh one. It is then asked again each period.
        """
        raise NotImplementedError

    def frames(self) -> Sequence[tuple[str, int, float, bytes]]:
        """In real time, while a stream is wanted: each new frame's camera, number, age in seconds and JPEG."""
        return ()

    def trouble(self) -> Trouble | None:
        """Asked after each `read`."""
        return None

    def link_counts(self) -> dict[str, Any]:
        """On hardware: what its link has carried and lost, for summary.json."""
        return {}

    def park(self, guard: "Guard", objection: Callable[[], str]) -> str:
        """After a run that ended well: fold an arm and release it, unless there is an objection. Says how it went."""
        return ""

    def close(self) -> None:
        """Disconnect. `stop` has been called."""

    def truth(self) -> tuple[float, float, float, bool] | None:
        """In simulation: x, y, yaw, and whether the body touches anything."""
        return None

    def layout(self, seq: int, now: float) -> Layout | None:
        """In simulation: where the objects are."""
        return None

    def attend(self, status: Status) -> Goal | None:
        """In simulation: do as a person at the table would, on hearing this."""
        return None

    def scene(self) -> dict[str, Any]:
        """In simulation: the world, as plain data, for scoring and reports."""
        return {}
