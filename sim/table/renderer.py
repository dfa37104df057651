"""Drawing a camera's stream in a process of its own, since a picture takes longer than the robot's period."""

import multiprocessing
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from critter.robot.pictures import encode
from critter.sim.table.webcam import Placed, Webcam

_FRAME_SECONDS = 1 / 15


class Renderer:
    """`recipe` is the arguments of its `Webcam`."""

    def __init__(self, recipe: tuple[Any, ...]) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = multiprocessing.get_context("spawn").Process(target=_draw, args=(theirs, recipe))
            self._process.start()
        self._busy, self._asked, self._number = True, 0.0, 0

    def wait(self) -> None:
        """Until it has started."""
        self._pipe.poll(120)

    def next(self, snapshot: Callable[[], tuple[list[Placed], float]]) -> tuple[int, float, bytes] | None:
        """The number, age and JPEG of a picture that it has finished, if it has. It never waits."""
        now, done = time.monotonic(), None
        if self._busy and self._pipe.poll():
            self._busy = False
            if data := self._pipe.recv_bytes():
                self._number += 1
                done = self._number, now - self._asked, data
        if not self._busy and now - self._asked >= _FRAME_SECONDS - 0.01:
            self._busy, self._asked = True, now
            self._pipe.send(snapshot())
        return done

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _draw(pipe: "Connection[Any, Any]", recipe: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    webcam = Webcam(*recipe)
    webcam.picture([], 0, 1)
    with suppress(EOFError, OSError):  # its owner has gone
        pipe.send_bytes(b"")
        while True:
            scene, now = pipe.recv()
            pipe.send_bytes(encode(webcam.picture(scene, now, 1)))
