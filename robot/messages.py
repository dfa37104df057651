"""Everything that nodes say to each other, and the one table of topics."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

COMMAND_TIMEOUT = 0.2
"""Seconds for which a command can hold, and for which an observation can be answered."""

WATCH_SECONDS = 2.0
"""For which a `Watch` holds."""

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
    """The priority of the command that won, or "stopped", or "latched: " or "paused: " and the reason."""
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


class Answers(Message, frozen=True):
    """The answers to chosen questions, at the observation `seq`, and what is needed to check them."""

    seq: int
    t: float
    names: list[str]
    values: np.ndarray
    lows: np.ndarray
    """With `highs`, the band round each. NaN where none was asked for."""
    highs: np.ndarray
    gains: np.ndarray
    """What the step that ended here added to each one's outcome. NaN if the robot did not follow its policy."""
    discounts: np.ndarray
    """And the share of the later outcome that counts."""


class Alarm(Message, frozen=True):
    """Predictions have stopped coming true, or are coming true again."""

    t: float
    name: str
    on: bool
    channels: list[str]


class Curiosity(Message, frozen=True):
    """What a curious robot is drawn to."""

    t: float
    names: list[str]
    """Of its behaviours."""
    chosen: str
    probabilities: np.ndarray
    rewards: np.ndarray
    """The recent intrinsic reward of each."""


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


class End(Message, frozen=True):
    """Ends the run in order, because its work is done."""


class Look(Message, frozen=True):
    """Asks the robot for a `Picture`, or for a `Glance`."""

    glance: bool = False


class Picture(Message, frozen=True):
    """What the camera gave at the observation with the same `seq`, as JPEG. `t` is when it was captured."""

    seq: int
    t: float
    data: bytes


class Glance(Message, frozen=True):
    """A small picture, as an RGB array. It is cheap enough to watch with, and is not recorded."""

    t: float
    image: np.ndarray


class Frame(Message, frozen=True):
    """One of a camera's stream of pictures, as JPEG. Those in and near an episode are recorded."""

    t: float
    """When it was captured."""
    camera: str
    number: int
    """Counts the frames that the camera has given."""
    data: bytes


class Watch(Message, frozen=True):
    """Somebody is looking, so for a while cameras stream, and predictors send every prediction."""

    for_good: bool = False


class AllPredictions(Predictions, frozen=True):
    """Those of every channel, while somebody watches."""


class Takeover(Message, frozen=True):
    """A person takes control, or hands it back. In between, the gate heeds no policy or reflex."""

    on: bool


Outcome = Literal["", "success", "failure"]


class Cue(Message, frozen=True):
    """Starts an episode, or ends or marks one. "redo" discards it and starts another; "keep" undoes a discard."""

    t: float
    what: Literal["start", "stop", "redo", "discard", "keep"]
    task: str = ""
    outcome: Outcome = ""
    number: int = -1
    """Of the episode. By default, the newest."""


class Episode(Message, frozen=True):
    """A stretch of a run, from `start` to `end` in robot time. The recorder sends it at each change."""

    t: float
    number: int
    state: Literal["open", "saving", "saved"]
    """In a run that is over, one that is not saved was cut short."""
    start: float
    end: float
    task: str = ""
    outcome: Outcome = ""
    discarded: bool = False


class Hold(Message, frozen=True):
    """Something has come into the arm's space, or has left it again."""

    on: bool


class Move(Message, frozen=True):
    """A trajectory for an arm: a row of joint goals for each of its periods. For a puck, the places to stop at."""

    number: int
    goals: np.ndarray
    touch: bool = False
    """End it where the tool meets something."""


class Moved(Message, frozen=True):
    """How the `Move` with that number ended."""

    number: int
    outcome: Literal["done", "touched", "blocked", "interrupted"]


class Rig(Message, frozen=True):
    """What an arm has measured of itself, its table and its camera."""

    t: float
    zeros: np.ndarray
    """What to add to each joint's reading."""
    sag: np.ndarray
    """Radians that a joint gives way for each N m, and by its backlash."""
    plane: np.ndarray
    """The table is z = a + b x + c y."""
    camera: np.ndarray
    """Position; roll, pitch and yaw; focal length in pixels; radial distortion."""
    width: int
    height: int
    error: float
    """The fit's root mean square error, in pixels."""

    @classmethod
    def of(cls, saved: Mapping[str, Any], t: float) -> "Rig":
        """From a camera's `saved`."""
        zeros, sag, plane, camera = (np.array(saved[name], np.float32) for name in ("zeros", "sag", "plane", "camera"))
        return cls(t, zeros, sag, plane, camera, saved["width"], saved["height"], saved["error"])


class Palette(Message, frozen=True):
    """The colours of a puck's table and of the puck itself. Whatever has another colour is an object."""

    t: float
    colours: np.ndarray
    """Red, green and blue of each in turn."""


class Push(Message, frozen=True):
    """One straight push, sent once its result has been seen."""

    t: float
    episode: int
    before: int
    """`seq` of the picture before it."""
    after: int
    line: np.ndarray
    """x and y of the middle of the fingers' leading face, at the start and at the end."""
    spoilt: str = ""
    """Why nothing may be learnt from it, if anything went wrong."""


class Imagined(Message, frozen=True):
    """What a planner expects of the pushes that it chose from the picture `seq`."""

    seq: int
    t: float
    lines: np.ndarray
    """Four numbers for each push, as in `Push`."""
    data: bytes
    """A JPEG of the table from above after each push, one below another."""


class Goal(Message, frozen=True):
    """Where things should go: pairs of pixels, or a picture."""

    pixels: np.ndarray
    """x and y of a pixel on an object, then of where that should be; four numbers for each pair."""
    picture: bytes = b""
    metres: float = 0.01
    """How near is near enough."""
    degrees: float = 10.0
    """The same for an object's turn, in a picture. 180 lets it lie any way round."""
    pushes: int = 30
    """The most to try."""


class Status(Message, frozen=True):
    """What a node has to say to the person at the table. In simulation, the robot answers as that person would."""

    t: float
    state: Literal["working", "holding", "new episode", "needs help", "needs a goal", "finished", "gave up"]
    text: str


class Layout(Message, frozen=True):
    """The simulator's objects, at the picture with the same `seq`."""

    seq: int
    t: float
    deal: int
    """Counts the times that new objects were put out."""
    poses: np.ndarray
    """x, y and yaw of each."""
    landings: int
    """Counts the times that the tool has come down on an object."""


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
    Answers: Topic("answers", recorded=True, observers_only=False),
    Alarm: Topic("alarm", recorded=True, observers_only=False),
    Curiosity: Topic("curiosity", recorded=True, observers_only=False),
    End: Topic("end", recorded=False, observers_only=False),
    Look: Topic("look", recorded=False, observers_only=False),
    Glance: Topic("glance", recorded=False, observers_only=False),
    Hold: Topic("hold", recorded=False, observers_only=False),
    Move: Topic("move", recorded=False, observers_only=False),
    Moved: Topic("moved", recorded=False, observers_only=False),
    Rig: Topic("rig", recorded=True, observers_only=False),
    Palette: Topic("palette", recorded=True, observers_only=False),
    Goal: Topic("goal", recorded=True, observers_only=False),
    Picture: Topic("picture", recorded=True, observers_only=False),
    Imagined: Topic("imagined", recorded=True, observers_only=False),
    Push: Topic("push", recorded=True, observers_only=False),
    Status: Topic("status", recorded=True, observers_only=False),
    Frame: Topic("frame", recorded=True, observers_only=False),
    Episode: Topic("episode", recorded=True, observers_only=False),
    Cue: Topic("cue", recorded=False, observers_only=False),
    Watch: Topic("watch", recorded=False, observers_only=False),
    Takeover: Topic("takeover", recorded=False, observers_only=False),
    AllPredictions: Topic("all-predictions", recorded=False, observers_only=False),
    Layout: Topic("layout", recorded=True, observers_only=True),
    Truth: Topic("truth", recorded=True, observers_only=True),
    Metrics: Topic("metrics", recorded=True, observers_only=True),
    Health: Topic("health", recorded=True, observers_only=True),
}
