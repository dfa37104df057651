"""Nodes that work an arm or a puck step by step, written as scripts."""

from collections.abc import Generator, Iterator
from typing import Any, TypeVar

import numpy as np

from critter.robot.messages import Look, Message, Move, Moved, Observation, Picture
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node

T = TypeVar("T")
Script = Generator[Message | None, None, T]
"""Yields messages to send, and None to wait for the next step."""
_ASK_AGAIN_SECONDS = 2.0


class Routine(Node):
    """Runs `script` a little further at each step. A follower moves the tool, and the robot gives the pictures."""

    inputs = {Observation: NEWEST, Moved: EVERY, Picture: EVERY}
    period = 0.04
    observation: Observation

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        self.camera = spec.camera if spec.puck and spec.camera else spec.arm_and_camera(context.name)[1]
        self.now, self.inbox = 0.0, Inbox({})
        self._script = self.script()

    def script(self) -> Script[None]:
        raise NotImplementedError

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        self.now, self.inbox = now, inbox
        for observation in inbox[Observation]:
            self.observation = observation
        if hasattr(self, "observation"):
            while (message := next(self._script, None)) is not None:
                yield message

    def wait(self, seconds: float) -> Script[None]:
        until = self.now + seconds - 1e-6
        while self.now < until:
            yield None

    def look(self) -> Script[Picture]:
        """A picture that is no older than this moment."""
        yield from self.wait(self.camera.lag)
        while True:
            asked, seq = self.now, self.observation.seq
            yield Look()
            while self.now < asked + _ASK_AGAIN_SECONDS:
                yield None
                for picture in self.inbox[Picture]:
                    if picture.seq > seq or (self.context.spec.turns and picture.seq == seq):
                        return picture

    def follow(self, goals: np.ndarray, touch: bool = False) -> Script[str]:
        """Gives the outcome, as in `Moved`."""
        number = self.observation.seq
        yield Move(number, goals.astype(np.float32), touch)
        while True:
            yield None
            for moved in self.inbox[Moved]:
                if moved.number == number:
                    return moved.outcome
