"""The signals that end a run in order."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
"""Ctrl-Z is among them: a suspended launcher would leave the robot driving with nobody watching."""


@contextmanager
def on_ending(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` on each of them, but for one that is ignored, as under nohup. Only a main thread gets signals."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        wanted = [n for n in ENDINGS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
        before = {number: signal.signal(number, lambda got, _: handle(got)) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
