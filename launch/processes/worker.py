"""One process of a run: builds its share of the nodes, and hosts them until the end."""

import faulthandler
import gc
import math
import os
import queue
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from critter.launch.assembly import build_stage, last_tick, opened, outcome_of, period_ticks
from critter.launch.processes.link import (
    Closing,
    Distrust,
    Done,
    End,
    Failed,
    Go,
    Gone,
    Job,
    Link,
    Note,
    Objection,
    Opened,
    Post,
    Ready,
    Tell,
)
from critter.launch.signals import ENDINGS
from critter.launch.wiring import RECORDER, SUPERVISOR, Plan, make_plan
from critter.robot.driver import Driver, Oversight
from critter.robot.errors import CritterError
from critter.robot.messages import Cue
from critter.robot.runtime.bus import Bus, Clock
from critter.robot.runtime.hosts import ROBOT, Control, Lockstep, Peers, RealTime
from critter.robot.runtime.slot import ticks
from critter.robot.spec import Spec

N = TypeVar("N", bound=Note)

_ORPHAN_SECONDS = 1.0
"""With the supervisor dead, how long to wait for the other processes to end."""
_BEAT_SECONDS = 0.25


class _AbandonedError(Exception):
    """The run ended before it began."""


class Worker:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._control = Control(beat=self._beat, closing=lambda: link.send(Closing()))
        self._notes: queue.SimpleQueue[Note | None] = queue.SimpleQueue()
        self._oversight = Oversight()
        self._released = threading.Event()
        self._others: list[str] = []
        self._beat_due = 0.0
        self._signalled = False
        for number in ENDINGS:
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDINGS)
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self) -> None:
        with ExitStack() as cleanup, suppress(_AbandonedError):
            job = self._expect(Job)
            try:
                self._host(job, cleanup)
            except Exception as error:
                self._report(error, f"The process '{job.process}' crashed")

    def _host(self, job: Job, cleanup: ExitStack) -> None:
        sys.path[:] = job.module_path
        name, folder = job.process, Path(job.folder) if job.folder else None
        plan = make_plan(job.launch, record=RECORDER in job.launch.nodes, side=job.side, origin=job.origin)
        self._others = plan.processes
        self._oversight.live = not job.lockstep
        if name == ROBOT:
            robot = cleanup.enter_context(opened(plan.robot, plan.launch.port))
            self._link.send(Opened(robot.spec, robot.scene(), plan.origin))
        body = self._expect(Opened)
        stage = build_stage(plan, plan.within(name), body.spec, body.scene, folder, self._oversight, self._tell)
        peers = _peers(plan, name, body.spec)
        kinds = {kind for part in plan.within(name) for kind in part.kind.inputs} | {Clock}
        kinds -= {Cue} if job.side == "operator" else set()  # episodes are kept where nothing can drop out
        bus = Bus(
            Path(job.bus), name, body.spec.name, {*peers.sources, *job.guests}, kinds, job.lockstep, self._abandoned
        )
        cleanup.callback(bus.close)
        readers = {SUPERVISOR, *(part.process for part in plan.parts if plan.reads(part, name))}
        while not job.restarted and not bus.joined(readers):
            if self._released.is_set():
                raise _AbandonedError
        gc.collect()
        gc.freeze()  # a full collection over all that is imported would take several ticks
        self._link.send(Ready())

        host = (Lockstep if job.lockstep else RealTime)(stage, self._control, last_tick(plan, body.spec), bus, peers)
        self._expect(Go)
        if isinstance(host, RealTime) and (job.restarted or job.side == "operator"):
            host.join_late()
        try:
            host.run()
            if isinstance(driver := stage.slots[0].node, Driver):
                self._tell(driver.park(self._against_parking))
        except Exception as error:
            self._report(error, f"The node '{stage.culprit or name}' crashed")
        self._link.send(Done(outcome_of(stage, host.tick)))
        while not self._released.wait(0.05):  # the sockets stay open until all have read them
            host.linger()

    def _tell(self, text: str) -> None:
        if text:
            self._link.send(Tell(text))

    def _against_parking(self) -> str:
        stops = [stop.reason for stop in list(self._control.posts) if not stop.clear]
        return stops[0] if stops else "the run was cut short" * (self._signalled or self._released.is_set())

    def _report(self, error: Exception, what: str) -> None:
        if isinstance(error, CritterError):
            self._link.send(Failed(str(error)))
        else:
            self._link.send(Failed(f"{what}: {error!r}", "".join(traceback.format_exception(error))))

    def _expect(self, kind: type[N]) -> N:
        note = self._notes.get()
        if not isinstance(note, kind):
            raise _AbandonedError
        return note

    def _listen(self) -> None:
        overseen = False
        while (notes := self._link.receive()) is not None:
            for note in notes:
                if isinstance(note, End):
                    self._control.stop = True
                elif isinstance(note, Gone):
                    self._control.gone.add(note.process)
                elif isinstance(note, Post):
                    self._control.posts.append(note.stop)
                elif isinstance(note, Objection):
                    self._oversight.objects, overseen = note.reason, True
                elif isinstance(note, Distrust):
                    self._oversight.unproven = True
                elif isinstance(note, Go):
                    first, self._control.start = not self._control.start, note.start
                    if first:  # later ones only correct the clock
                        self._notes.put(note)
                else:
                    self._notes.put(note)
            self._oversight.heard = time.monotonic() if overseen else math.inf
        self._control.stop = True
        self._notes.put(None)
        self._released.set()
        time.sleep(_ORPHAN_SECONDS)
        self._control.gone.update(self._others)

    def _abandoned(self) -> bool:
        """Asked while a send waits for a slow reader, which is no stall of this process."""
        self._beat()
        return self._control.gone.issuperset(self._others)

    def _on_signal(self, *_: object) -> None:
        """The robot stops at once. Any other process asks for an orderly end, so that it saves after that."""
        self._control.stop = True
        if not self._signalled:
            self._signalled = True
            self._link.send(End())

    def _beat(self) -> None:
        if (now := time.monotonic()) >= self._beat_due:
            self._beat_due = now + _BEAT_SECONDS
            self._link.beat()


def _peers(plan: Plan, name: str, spec: Spec) -> Peers:
    own, order = plan.within(name), plan.processes
    sources = {
        process: min(round(part.kind.latency / spec.period) for part in plan.within(process))
        for process in order
        if any(plan.reads(part, process) for part in own)
    }
    reader_periods = {period_ticks(part, spec) for part in plan.parts if plan.reads(part, name)}
    reader_periods.add(ticks(1.0, spec.period))  # the terminal
    earlier = order[: order.index(name)] if any(part.observes for part in own) else [ROBOT]
    outlives = [process for process in earlier if process in sources and process in (ROBOT, *plan.processes_here)]
    return Peers(name, sources, sorted(reader_periods), outlives)


if __name__ == "__main__":
    faulthandler.enable()
    Worker(Link(socket.socket(fileno=int(sys.argv[1])))).run()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(0)  # all is saved, and a thread of a user's node must not keep the process alive
