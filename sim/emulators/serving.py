"""Running an emulator on its wire, in real time."""

import inspect
import json
import math
import select
import time
from collections.abc import Callable
from typing import IO

import msgspec

from critter.robot.errors import CritterError, suggest
from critter.robot.settings import convert
from critter.sim.emulators.emulator import Emulator
from critter.sim.emulators.wire import Faults, Wire

_MOST_BEHIND = 0.5
"""Seconds of ticks that are made up after a stall. More are skipped."""


class Server:
    """`log` gets a line of JSON for each tick: `clock` (`time.monotonic`), `t`, the true pose, `motors`, and more."""

    def __init__(self, emulator: Emulator, wire: Wire, log: IO[str] | None = None) -> None:
        self.emulator, self.wire, self._log = emulator, wire, log
        self.ticks = 0
        self._due = time.monotonic()
        self._replug = math.inf

    @property
    def seconds(self) -> float:
        return self.ticks * self.emulator.body.spec.period

    def step(self) -> None:
        """Serve the wire until the next tick is due, and take that tick."""
        emulator, wire = self.emulator, self.wire
        while True:
            wait = max(0.0, min(self._due, wire.due()) - time.monotonic())
            select.select([] if wire.master is None else [wire.master], [], [], wait)
            now = time.monotonic()
            wire.baud = emulator.baud
            heard = wire.receive(now)
            wire.send(emulator.hear(heard) if heard else b"", now)
            if now >= self._due:
                break
        if now >= self._replug:
            self._plug()
        self._due = max(self._due + emulator.body.spec.period, now - _MOST_BEHIND)
        wire.send(emulator.tick(), now)
        self.ticks += 1
        if self._log:
            truth = dict(zip(("x", "y", "yaw", "contact"), emulator.body.truth() or (), strict=False))
            entry = {"clock": now, "t": round(self.seconds, 4), **truth, "motors": emulator.motors()}
            print(json.dumps(entry | emulator.state()), file=self._log, flush=True)

    def deeds(self) -> dict[str, Callable[..., object]]:
        return {"reset": self._reset, "unplug": self._unplug, "plug": self._plug, **self.emulator.hands()}

    def order(self, line: str) -> Callable[[], object]:
        """Check an order such as "unplug 2" or "corrupt 0.01", and return what carries it out."""
        name, *words = line.lower().split() or [""]
        deeds = self.deeds()
        try:
            numbers = [float(word) for word in words]
            if not all(map(math.isfinite, numbers)):
                raise ValueError
            if name in Faults.__struct_fields__:
                (number,) = numbers
                convert({name: number}, Faults, "")
                return lambda: setattr(self.wire, "faults", msgspec.structs.replace(self.wire.faults, **{name: number}))
            if name not in deeds:
                raise CritterError(f"Unknown order '{name}'. {suggest(name, [*Faults.__struct_fields__, *deeds])}")
            inspect.signature(deeds[name]).bind(*numbers)
        except (ValueError, TypeError):
            raise CritterError(f"'{line.strip()}' has the wrong numbers after '{name}'.") from None
        return lambda: deeds[name](*numbers)

    def _reset(self) -> None:
        self.wire.send(self.emulator.reset(), time.monotonic())

    def _unplug(self, seconds: float = math.inf) -> None:
        self.wire.unplug()
        self._replug = time.monotonic() + seconds

    def _plug(self) -> None:
        self.wire.plug()
        self._replug = math.inf
