"""The emulated arm's camera: Motion JPEG on a Unix socket, which OpenCV opens as it would any stream."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from critter.sim.table.renderer import Renderer
from critter.sim.table.webcam import Placed

_OLD = 0.3


class Stream:
    """It never waits, since the servos must go on answering. A viewer that falls behind is dropped."""

    def __init__(self, path: Path, recipe: tuple[Any, ...]) -> None:
        self.address = f"unix:{path}"
        self.on = True
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._listener.setblocking(False)
        self._viewers: list[socket.socket] = []
        self._renderer = Renderer(recipe)
        self._renderer.wait()

    def offer(self, snapshot: Callable[[], tuple[list[Placed], float]]) -> None:
        with suppress(BlockingIOError):
            self._viewers.append(self._listener.accept()[0])
            self._viewers[-1].setblocking(False)
        if self.on and self._viewers and (drawn := self._renderer.next(snapshot)) and drawn[1] < _OLD:
            part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (
                len(drawn[2]),
                drawn[2],
            )
            for viewer in list(self._viewers):
                try:
                    viewer.sendall(part)
                except OSError:
                    self._viewers.remove(viewer)
                    viewer.close()

    def close(self) -> None:
        self._renderer.close()
        for end in (self._listener, *self._viewers):
            end.close()
