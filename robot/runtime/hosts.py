"""The three hosts: they own the clock and the sockets, and run a stage until the run ends."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from critter.robot.driver import OPERATOR
from critter.robot.errors import CritterError
from critter.robot.messages import Stop
from critter.robot.node import Envelope
from critter.robot.runtime.bus import Bus, Clock
from critter.robot.runtime.guest import Guest
from critter.robot.runtime.stage import Stage

ROBOT = "robot"
"""The name of the driver, and of its process."""

_LONGEST_SLEEP = 0.05


@dataclass
class Control:
    """How a host is steered from other threads and from signal handlers."""

    stop: bool = False
    """End the run. Only the robot's host obeys, since the others follow the robot."""
    hasty: bool = False
    """Nobody may be watching the end, so an arm is to hold where it is, and not park."""
    start: float = 0.0
    """In real time: when tick 0 falls, on `time.monotonic`'s clock. It follows the clock of a robot elsewhere."""
    gone: set[str] = field(default_factory=set)
    """Processes that have died, and must not be waited for."""
    posts: deque[Stop] = field(default_factory=deque)
    """Messages from the operator."""
    beat: Callable[[], None] = lambda: None
    """Called often while the loop is alive."""
    closing: Callable[[], None] = lambda: None
    """Called when the loop is over, and saving may take a while."""


@dataclass(frozen=True)
class Peers:
    """One process's place among the others."""

    name: str
    sources: Mapping[str, int]
    """The processes that it reads, each with the least latency of its nodes, in ticks."""
    reader_periods: Sequence[int]
    """In ticks, of the nodes elsewhere that read it."""
    outlives: Sequence[str]
    """The processes that must end first: none for the robot's, which decides the end."""


class Inline:
    """Every node in one process, on simulated time."""

    def __init__(
        self,
        stage: Stage,
        control: Control,
        last_tick: float,
        watch: Callable[[list[Envelope[Any]]], None] | None = None,
    ) -> None:
        self.stage, self.control, self.last_tick = stage, control, last_tick
        self.tick = 0
        self._watch = watch
        for slot in stage.slots:
            if isinstance(slot.node, Guest):
                slot.node.live, slot.node.deserted = isinstance(self, RealTime), self._deserted

    def run(self) -> None:
        """Run to the end. The nodes are closed however that comes."""
        try:
            self._loop()
        finally:
            error = self._close()
        if error:
            raise error

    def now(self) -> float:
        return self.tick * self.stage.tick_seconds

    def _loop(self) -> None:
        while not self._over():
            self._read_posts()
            self.tick += 1  # first, so that the last observation has a time of its own even after a crash
            self._emit(self.stage.step(self.tick - 1))

    def _over(self) -> bool:
        return self.control.stop or self.tick >= self.last_tick or self.stage.finished()

    def _deserted(self) -> bool:
        """Whether the run is over, for an edge that is waiting within a step."""
        return self.control.stop

    def _close(self) -> Exception | None:
        self.control.closing()
        sent, error = self.stage.close(self.tick, self.now())
        self._emit(sent)
        return error

    def _emit(self, envelopes: list[Envelope[Any]]) -> None:
        """Pass on what the nodes sent."""
        if self._watch:
            self._watch(envelopes)

    def _read_posts(self) -> None:
        while self.control.posts:
            self.stage.deliver([Envelope(self.tick - 1, OPERATOR, 0, self.control.posts.popleft())])


class _Networked(Inline):
    """One process of several. The robot's ends first, and each other when those that it outlives have."""

    def __init__(self, stage: Stage, control: Control, last_tick: float, bus: Bus, peers: Peers) -> None:
        super().__init__(stage, control, last_tick)
        self.bus, self.peers = bus, peers
        self._clocks = dict.fromkeys(peers.sources, 0)
        self._ended: set[str] = set()
        self._outbox: list[Envelope[Any]] = []

    def linger(self) -> None:
        """After the end: announce it again for one that was stalled, and drop mail so that no sender waits."""
        self._flush(Clock(ended=True), self.tick)
        with suppress(CritterError):
            while self.bus.receive() is not None:
                pass

    def _deserted(self) -> bool:
        while self._receive():
            pass
        return self.control.stop or ROBOT in self._ended or ROBOT in self.control.gone

    def _close(self) -> Exception | None:
        error = super()._close()
        self.linger()
        return error

    def _emit(self, envelopes: list[Envelope[Any]]) -> None:
        self._outbox += envelopes

    def _flush(self, clock: Clock | None = None, tick: int = 0) -> None:
        outbox, self._outbox = self._outbox, []
        if clock:
            outbox.append(Envelope(tick, self.peers.name, 0, clock))
        self.bus.send(outbox)

    def _receive(self, wait: bool = False) -> bool:
        """Take one batch. False if there was none."""
        gone = set(self.control.gone) if wait else ()
        batch = self.bus.receive(wait)
        self.control.beat()
        if batch is None:
            self._ended.update(gone)  # only after a quiet spell, so that its last words are heard
            return False
        if batch and type(batch[0].message) is Clock:
            clock = batch[-1]
            self._clocks[clock.sender] = clock.tick
            if clock.message.ended:
                self._ended.add(clock.sender)
        else:
            self.stage.deliver(batch)
        return True

    def _over(self) -> bool:
        if self.peers.outlives:
            return self._ended.issuperset(self.peers.outlives)
        return super()._over()


class Lockstep(_Networked):
    """Simulated time across processes, with no central clock.

    Each process tells its readers how far it has come, and steps once its sources have come far enough. So processes
    overlap wherever the data allows, and nothing crosses a socket until a reader is due.
    """

    def _loop(self) -> None:
        while self._wait_for(self.tick):
            self.control.beat()
            self._read_posts()
            tick = self.tick
            self._emit(self.stage.step(tick))
            self.tick = self.stage.due()
            if any(self.tick // period > tick // period for period in self.peers.reader_periods):
                self._flush(Clock(), self.tick)
        self._flush(Clock(), self.tick)
        while not self._over():
            self._receive(wait=True)
        self.tick = self._clocks.get(ROBOT, self.tick)

    def _wait_for(self, tick: int) -> bool:
        """Wait until all mail sent before `tick` is here. False if the run ends before that tick."""
        clocks, ended = self._clocks, self._ended
        for source, latency in self.peers.sources.items():
            while clocks[source] < tick - latency and source not in ended:
                if not self._receive(wait=True) and self.control.stop and not self.peers.outlives:
                    return False
        if not self.peers.outlives:
            return not self._over() and not ended  # a source that ends first has crashed
        return tick < self.last_tick and (ROBOT not in ended or tick < clocks[ROBOT])


class RealTime(_Networked):
    """Steps on absolute deadlines, so that error does not build up, and waits for no other process."""

    def join_late(self) -> None:
        """It owes no earlier steps."""
        for slot in self.stage.slots:
            slot.due = math.ceil(self.now() / self.stage.tick_seconds)

    def now(self) -> float:
        return max(0.0, time.monotonic() - self.control.start)

    def _loop(self) -> None:
        period = self.stage.tick_seconds
        while not self._over():
            early = self.control.start + self.stage.due() * period - time.monotonic()
            if early > 0:
                time.sleep(min(early, _LONGEST_SLEEP))
            while self._receive():
                pass
            if self.peers.outlives:
                self._ended.update(self.control.gone)
            now = time.monotonic() - self.control.start
            self.tick = max(0, math.floor(now / period + 1e-6))
            if early <= _LONGEST_SLEEP and not self._over():
                self._read_posts()
                self._emit(self.stage.step(self.tick, max(0.0, now)))
                self._flush()
        while self._receive():
            pass
