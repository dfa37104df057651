"""A watchdog for a device that has none: a process that stops it when its driver dies or freezes.

It holds the port too, and is in a session of its own, so that a signal to the run's whole group spares it. It imports
nothing of Critter's, so that it starts at once and stays small.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

SILENCE = 0.15
"""Seconds without a beat, after which it says its words."""
_START_SECONDS = 10.0


class Deadman:
    """The driver's end. The watchdog echoes each beat, so that the driver knows when it is unguarded."""

    def __init__(self, port: int, words: bytes) -> None:
        command = [sys.executable, "-IS", __file__, str(port), words.hex()]
        self._process = process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[port], start_new_session=True
        )
        assert process.stdin and process.stdout
        self._beats, self._echoes = process.stdin.fileno(), process.stdout.fileno()
        for pipe in (self._beats, self._echoes):
            os.set_blocking(pipe, False)
        select.select([self._echoes], [], [], _START_SECONDS)
        self._owed_since: float | None = None

    @property
    def dead(self) -> bool:
        return self._process.poll() is not None

    def beat(self) -> bool:
        """Whether it is answering."""
        now = time.monotonic()
        with suppress(BlockingIOError):
            if os.read(self._echoes, 4096):
                self._owed_since = None
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._beats, b".")
        self._owed_since = self._owed_since or now
        return now - self._owed_since < SILENCE and not self.dead

    def close(self) -> None:
        """It says its words once more, and goes."""
        with self._process as process, suppress(subprocess.TimeoutExpired):
            assert process.stdin
            process.stdin.close()
            try:
                process.wait(0.5)
            finally:
                process.kill()


def main(port: int, words: bytes) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_IGN)
    patience = None
    with suppress(BrokenPipeError):
        os.write(1, b".")
        while True:
            if not select.select([0], [], [], patience)[0]:
                _say(port, words)
                patience = None
            elif os.read(0, 4096):
                os.write(1, b".")
                patience = SILENCE
            else:
                break
    _say(port, words)


def _say(port: int, words: bytes) -> None:
    with suppress(OSError):  # the cable is out
        os.write(port, words)


if __name__ == "__main__":
    main(int(sys.argv[1]), bytes.fromhex(sys.argv[2]))
