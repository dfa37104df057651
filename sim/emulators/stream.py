"""The emulated arm's camera: Motion JPEG on a Unix socket, which OpenCV opens as it would any stream.

It is drawn in a process of its own, since a picture takes longer than a servo may to answer.
"""

import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path
from typing import Any

from critter.robot.pictures import encode
from critter.sim.table.webcam import Placed, Webcam

_FRAME_SECONDS = 1 / 12


class Stream:
    def __init__(self, path: Path, recipe: tuple[Any, ...]) -> None:
        self.address = f"unix:{path}"
        self.on = True
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener, theirs, recipe))
            self._process.start()
        self._pipe.poll(60)

    def offer(self, snapshot: Callable[[], tuple[list[Placed], float]]) -> None:
        """Hand over the scene, if the camera is waiting for one."""
        if self.on and self._pipe.poll():
            self._pipe.recv()
            self._pipe.send(snapshot())

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(listener: socket.socket, pipe: "connection.Connection[Any, Any]", recipe: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    webcam, viewers = Webcam(*recipe), list[socket.socket]()
    with suppress(EOFError, OSError):  # the emulator has gone
        while True:
            due = time.monotonic() + _FRAME_SECONDS
            pipe.send(None)
            scene, now = pipe.recv()
            data = encode(webcam.picture(scene, now, 1))
            part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(data), data)
            for viewer in list(viewers):
                try:
                    viewer.sendall(part)
                except OSError:
                    viewers.remove(viewer)
                    viewer.close()
            wait = max(0.0, due - time.monotonic()) if viewers else None
            if listener in connection.wait([listener, pipe], wait):
                viewers.append(listener.accept()[0])
                viewers[-1].settimeout(0.2)
