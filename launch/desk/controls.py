"""Who has control of a live run, and what their orders send to it. Time is an argument."""

import math
from collections.abc import Callable, Hashable

import numpy as np

from critter.control.teleop import Mode, Steering
from critter.launch.desk.orders import Capture, Control, Drive, Halt, Order, Point, Record, Steer, Task
from critter.launch.desk.sight import Sight
from critter.robot.messages import Cue, Goal, Message, Stop, Takeover

HOLD = 0.17
"""Seconds for which a key counts as held, after the last word of it."""
_OLD = 0.6
"""Seconds by which a person's view may be behind, for their orders to count."""
_COMMAND_HOLD = 0.1
_REPEAT = 0.02


class Controls:
    """Control stays with a person until one hands it back, so a robot whose driver has vanished stands still."""

    def __init__(self, sight: Sight, task: str, send: Callable[[Message], None], post: Callable[[Stop], None]) -> None:
        self._sight, self._send, self._post = sight, send, post
        self.steering = Steering(sight.spec)
        self.task = task
        self.mode: Mode = "tool"
        self.holder: Hashable | None = None
        self._axes: list[float] = []
        self._pushed = self._sent = self._toggled = -math.inf
        self._opening = False

    def obey(self, who: Hashable, order: Order, now: float) -> str:
        """Gives the reason, if it is refused."""
        if isinstance(order, Halt) and not order.clear:
            self._post(Stop())
            self._let_go()
            return ""
        taking = isinstance(order, Control) and order.take and not self._axes
        if self.holder not in (None, who) and not taking:
            return "Someone else has control. You can still stop the robot."
        if not (observation := self._sight.newest):
            return "The robot has not started yet."
        match order:
            case Halt():
                self._let_go()
                self._post(Stop(clear=True))
            case Drive(axes, seen) if any(axes):
                if seen is not None and observation.t - seen > _OLD:
                    return "Your view is too far behind the robot to drive it."
                self._hold(who)
                changed, self._axes, self._pushed = axes != self._axes, axes, now
                if changed:
                    self._command(now)
            case Drive():
                self._let_go()
            case Control(take):
                self._let_go()
                self._hold(who) if take else self._hand_back()
            case Steer(mode):
                self.mode = mode or ("joints" if self.mode == "tool" else "tool")
            case Task(text):
                self.task = text
            case Record():
                self._record(order, observation.t, now)
            case Point(pixels):
                self._send(Goal(np.array(pixels, np.float32)))
            case Capture(go):
                return self._capture(go)
        return ""

    def leave(self, who: Hashable) -> None:
        if who == self.holder:
            self._let_go()
            self.holder = None

    def step(self, now: float) -> None:
        if now - self._pushed > HOLD:
            self._let_go()
        elif self._axes and now - self._sent >= _REPEAT:
            self._command(now)

    def _hold(self, who: Hashable) -> None:
        if self.holder != who or not self._axes:
            self._send(Takeover(True))
        self.holder = who

    def _hand_back(self) -> None:
        self.holder = None
        self._send(Takeover(False))

    def _command(self, now: float) -> None:
        if observation := self._sight.newest:
            seconds, self._sent = now - self._sent, now
            action = self.steering.action(observation, self._axes, self.mode, seconds if seconds < HOLD else _REPEAT)
            self._send(observation.command(action, "teleop", hold=_COMMAND_HOLD))

    def _let_go(self) -> None:
        if self._axes and (observation := self._sight.newest):
            self._send(observation.command(self.steering.release(observation), "teleop", hold=0))
        self._axes = []

    def _record(self, order: Record, t: float, now: float) -> None:
        """For a moment it trusts its own last cue, which the recorder has not yet answered."""
        is_open = self._opening if now - self._toggled < 0.5 else self._sight.recording
        what = order.what if order.what != "toggle" else "stop" if is_open else "start"
        if order.number < 0:
            self._opening, self._toggled = what in ("start", "redo"), now
        self._send(Cue(t, what, self.task, order.outcome, order.number))

    def _capture(self, go: bool) -> str:
        pictures = self._sight.pictures
        if not (picture := pictures.get("goal" if go else self._sight.main_camera)):
            return "Capture a goal picture first." if go else "The camera has given no picture yet."
        if go:
            self._send(Goal(np.zeros(0, np.float32), picture[1]))
        else:
            pictures["goal"] = picture
        return ""
