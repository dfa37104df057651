"""A run in the terminal: its progress, and the emergency stop key. A slow or closed terminal holds up nothing."""

import os
import queue
import re
import select
import sys
import termios
import threading
import time
import tty
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from critter.launch.console.scores import describe
from critter.launch.runner import Session
from critter.robot.messages import Health, Metrics, Status, Stop
from critter.robot.node import Envelope
from critter.robot.runtime.hosts import ROBOT

_BARS = "▁▂▃▄▅▆▇█"
_ESCAPE = re.compile(r"\x1b[\[O][0-9;]*[@-~]")
_ARROWS = {"A": "w", "B": "s", "C": "d", "D": "a"}
_MOST_KEYS = 3
_HISTORY = 400
_RECENT = 10
_AVERAGED = ("in_band", "wall_speed", "reward")
_LINE_SECONDS = 5.0
_FRAME_SECONDS = 0.25


class Terminal:
    """Draws from a thread: a live table on a terminal, and a line every few seconds anywhere else."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._console = Console(highlight=False, markup=False)
        self._history: dict[tuple[str, str], deque[float]] = defaultdict(lambda: deque(maxlen=_HISTORY))
        self._health: dict[str, Health] = {}
        self._latched = ""
        self._news: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._keys = False
        session.watch, session.tell = self._watch, self._news.put

    @contextmanager
    def showing(self) -> Iterator[None]:
        with ExitStack() as stack:
            if sys.stdin and sys.stdin.isatty():
                with suppress(OSError, termios.error):
                    stack.enter_context(self._reading_keys())
            painter = threading.Thread(target=self._paint, daemon=True)
            painter.start()
            try:
                yield
            finally:
                self._done.set()
                painter.join(2)

    def _watch(self, envelopes: list[Envelope[Any]]) -> None:
        for envelope in envelopes:
            sender, message = envelope.sender, envelope.message
            if type(message) is Metrics:
                with self._lock:
                    for name, value in message.values.items():
                        self._history[sender, name].append(value)
            elif type(message) is Health:
                self._health = self._health | {sender: message}
            elif type(message) is Status and message.state != "new episode":
                self._news.put(message.text)
            elif type(message) is Stop and sender == ROBOT:
                self._latched = "" if message.clear else message.reason
                how = "Press c to clear it" if self._keys else "Start again with --clear-stop"
                self._news.put("The stop is cleared." if message.clear else f"Stopped: {message.reason}. {how}.")

    @contextmanager
    def _reading_keys(self) -> Iterator[None]:
        keyboard = sys.stdin.fileno()
        if os.tcgetpgrp(keyboard) != os.getpgrp():
            raise OSError("in the background")
        before = termios.tcgetattr(keyboard)
        tty.setcbreak(keyboard)
        self._keys = True
        threading.Thread(target=self._read_keys, args=(keyboard,), daemon=True).start()
        try:
            yield
        finally:
            with suppress(termios.error):
                termios.tcsetattr(keyboard, termios.TCSANOW, before)

    def _read_keys(self, keyboard: int) -> None:
        with suppress(OSError):
            while not self._done.is_set():
                if select.select([keyboard], [], [], _FRAME_SECONDS)[0]:
                    if not (typed := os.read(keyboard, 64).decode(errors="replace").replace("\r", "\n")):
                        return
                    self._press(_ESCAPE.sub(lambda found: _ARROWS.get(found[0][-1], ""), typed).lower())

    def _press(self, keys: str) -> None:
        """The emergency stop depends on nothing else. Many keys at once were pasted, not pressed."""
        desk = self._session.desk
        for key in keys:
            if key in " c" and (key == " " or len(keys) == 1):
                self._session.control.posts.append(Stop(clear=key == "c"))
            elif desk and len(set(keys)) <= _MOST_KEYS:
                desk.press(key)

    def _paint(self) -> None:
        console = self._console
        with suppress(OSError), ExitStack() as stack:
            live = stack.enter_context(Live(console=console, auto_refresh=False)) if console.is_terminal else None
            line_due, last = time.monotonic(), False
            while not last:
                last = self._done.wait(_FRAME_SECONDS)
                while not self._news.empty():
                    console.print(self._news.get(), soft_wrap=True)
                if live:
                    live.update(self._table(), refresh=True)
                elif self._health and time.monotonic() >= line_due:
                    line_due = time.monotonic() + _LINE_SECONDS
                    figures = (f"{label}: {value}" for _, label, value, _ in self._figures())
                    console.print(" | ".join([self._clock(), *figures, *self._desk_line()]), soft_wrap=True)

    def _desk_line(self) -> list[str]:
        desk = self._session.desk
        return [desk.line] if desk and desk.line else []

    def _seconds(self) -> float:
        return max((health.t for health in self._health.values()), default=0.0)

    def _clock(self) -> str:
        total = self._session.plan.launch.seconds
        return f"{self._seconds():.0f}{f' of {total:g}' if total else ''} s"

    def _figures(self) -> list[tuple[str, str, str, list[float]]]:
        """Sender, label, value and history. Noisy figures are means of the last few."""
        with self._lock:
            histories = [(*key, list(values)) for key, values in self._history.items()]
        figures = []
        for sender, name, values in sorted(histories, key=lambda entry: entry[0] != "score"):
            recent = values[-_RECENT:] if name in _AVERAGED else values[-1:]
            figures.append((sender, *describe(name, sum(recent) / len(recent)), values))
        return figures

    def _table(self) -> Group:
        if not self._health:
            return Group(Text("The first run on a machine compiles its kernels, which takes a while."))
        top = Table.grid(padding=(0, 2))
        top.add_row(
            Text(self._session.name, "bold"),
            ProgressBar(self._session.plan.launch.seconds, self._seconds(), width=36),
            self._clock(),
        )
        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "left"):
            table.add_column(justify=justify)
        for sender, label, value, values in self._figures():
            table.add_row(Text(sender, "dim"), Text(label), Text(value, "bold"), Text(_sparkline(values), "cyan"))
        health = self._health.values()
        status = f"late steps: {sum(h.late for h in health)}   lost messages: {sum(h.lost for h in health)}"
        if behind := [
            name for name, h in self._health.items() if h.t < self._seconds() - 5 and self._session.host == "realtime"
        ]:
            status += f"   silent: {', '.join(behind)}"
        keys = "space: emergency stop   c: clear it   " * self._keys + "Ctrl-C: end and save"
        stop = [Text(f" STOPPED: {self._latched} ", "bold white on red")] if self._latched else []
        hints = [keys]
        if (desk := self._session.desk) and self._keys:
            drives = self._session.plan.drives_itself
            hints.insert(0, desk.keys() + "   m: tool or joints" * desk.has_arm + "   h: hand back" * drives)
            hints[1:1] = ["Enter: start or stop an episode   y/n: success or failure   r: redo   x: discard"] * (
                not drives
            )
        lines = [Text(line, "bold") for line in self._desk_line()]
        return Group(top, table, Text(status, "dim"), *lines, *stop, *(Text(hint, "dim") for hint in hints))


def _sparkline(values: list[float], width: int = 24) -> str:
    size = -(-len(values) // width)
    means = [sum(part) / len(part) for i in range(0, len(values), size) if (part := values[i : i + size])]
    means = [mean for mean in means if abs(mean) < float("inf")]
    low, high = min(means, default=0), max(means, default=0)
    return "".join(_BARS[round((mean - low) / (high - low or 1) * (len(_BARS) - 1))] for mean in means)
