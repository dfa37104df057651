"""What a person can ask of a run, from a browser or a terminal."""

from typing import Annotated, Literal

import msgspec

from critter.control.teleop import KEYS, Mode
from critter.robot import limits
from critter.robot.messages import Outcome

_Pixel = Annotated[float, msgspec.Meta(ge=0, le=1e5)]
_Axis = Annotated[float, msgspec.Meta(ge=-1, le=1)]


class Order(msgspec.Struct, tag_field="do", tag=str.lower, forbid_unknown_fields=True):
    pass


class Drive(Order):
    """It must be repeated for as long as it holds."""

    axes: Annotated[list[_Axis], msgspec.Meta(max_length=len(KEYS))]
    seen: float | None = None
    """The robot's time on the person's screen, by which an order that was held up is known."""


class Steer(Order):
    """Without a mode, the other one."""

    mode: Mode | None = None


class Halt(Order):
    """The emergency stop."""

    clear: bool = False


class Control(Order):
    take: bool


class Record(Order):
    """ "toggle" starts an episode, or stops the one that is open."""

    what: Literal["toggle", "stop", "redo", "discard", "keep"]
    outcome: Outcome = ""
    number: Annotated[int, msgspec.Meta(ge=-1, le=2**31)] = -1


class Task(Order):
    text: Annotated[str, msgspec.Meta(max_length=limits.TASK_LETTERS)]


class Point(Order):
    """A goal: what is at one pixel should go to another."""

    pixels: tuple[_Pixel, _Pixel, _Pixel, _Pixel]


class Capture(Order):
    """Keep the camera's picture as a goal; or, with `go`, send it."""

    go: bool = False


class Show(Order):
    """A browser has drawn what it was sent, and is ready for more. In a finished run it says where it is."""

    channels: Annotated[list[str], msgspec.Meta(max_length=12)] = []
    prediction: str = ""
    question: str = ""
    gamma: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    run: Annotated[int, msgspec.Meta(ge=0)] = 0
    t: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0.0


AnyOrder = Drive | Steer | Halt | Control | Record | Task | Point | Capture | Show

SHORTCUTS: dict[str, Order] = {
    " ": Halt(),
    "c": Halt(clear=True),
    "t": Control(take=True),
    "h": Control(take=False),
    "m": Steer(),
    "\n": Record("toggle"),
    "y": Record("stop", "success"),
    "n": Record("stop", "failure"),
    "r": Record("redo"),
    "x": Record("discard"),
}
"""The same in the browser and in the terminal."""
