"""Starts a plan's processes fresh, watches them, restarts a dead learner, and ends the run in order."""

import math
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from critter.launch.assembly import Outcome
from critter.launch.origins import is_real, made_elsewhere
from critter.launch.processes import janitor
from critter.launch.processes.bridge import Bridge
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
    Opened,
    Post,
    Ready,
    Tell,
)
from critter.launch.processes.overseer import Overseer
from critter.launch.signals import ENDINGS
from critter.launch.wiring import SUPERVISOR, Plan
from critter.robot.driver import OPERATOR
from critter.robot.errors import CritterError
from critter.robot.messages import Health, Metrics, Status, Stop
from critter.robot.node import Envelope
from critter.robot.runtime.bus import Bus
from critter.robot.runtime.hosts import ROBOT, Control

if TYPE_CHECKING:
    from critter.launch.desk.live import Desk

_RESTARTS_A_MINUTE = 10
_LEAD_SECONDS = 0.03
_POLL_SECONDS = 0.015
_DRIFT_SECONDS = 0.02
_IMPATIENCE_SECONDS = 3.0
"""The most that a stalled process is waited for, once a run is being cut short."""
_SAVING_SECONDS = 60.0
_SOCKET_PATH_BYTES = 100
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
"""Idle pools spin on other processes' cores."""


class CrashError(CritterError):
    """A process failed. `traceback` is its own, if it had one."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback
        if traceback:
            self.add_note(traceback)


@dataclass
class _Child:
    name: str
    process: subprocess.Popen[bytes]
    link: Link
    ready: bool = False
    done: bool = False
    closing: bool = False
    stalled: bool = False
    heard: float = field(default_factory=time.monotonic)


class Supervisor:
    """`control` steers it as it would a host. `watch` gets metrics and health, and `tell` news for the operator.

    On two machines it has a `bridge` to the other, and on the operator's it is given the robot's `body`.
    """

    def __init__(
        self,
        plan: Plan,
        folder: Path | None,
        lockstep: bool,
        control: Control,
        watch: Callable[[list[Envelope[Any]]], None],
        tell: Callable[[str], None],
        bridge: Bridge | None = None,
        body: Opened | None = None,
        desk: "Desk | None" = None,
    ) -> None:
        self._bridge, self._body, self._desk = bridge, body, desk
        self._overseer = Overseer() if plan.launch.port or bridge else None
        self._plan, self._folder, self._lockstep = plan, folder, lockstep
        self._control, self._watch, self._tell = control, watch, tell
        self.outcomes: dict[str, Outcome] = {}
        self.restarts: dict[str, list[float]] = {}
        self._children: dict[str, _Child] = {}
        self._opened: Opened | None = None
        self._go: Go | None = None
        self._bus: Bus | None = None
        self._failure: CrashError | None = None
        self._ending = False

    def run(self) -> None:
        short = len(tempfile.gettempdir().encode()) < _SOCKET_PATH_BYTES - 50
        self._bus_folder = tempfile.mkdtemp(prefix="critter-", dir=None if short else "/tmp")
        workers_alive, self._alive = os.pipe()
        command = [sys.executable, "-IS", janitor.__file__, str(workers_alive), self._bus_folder]
        self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[workers_alive], process_group=0)
        os.close(workers_alive)
        try:
            self._tell(f"Starting the processes: {', '.join(self._plan.processes_here)}.")
            for name in self._plan.processes_here:
                self._spawn(name)
            if self._body:
                self._on_opened(self._body)
            elif is_real(self._plan.origin) and made_elsewhere(self._plan):
                self._children[ROBOT].link.send(Distrust())
            while not self._over():
                self._poll()
        finally:
            self._release()
        if self._failure:
            raise self._failure

    @property
    def began(self) -> bool:
        return self._go is not None

    def _over(self) -> bool:
        abandoned = self._ending and not self.began
        return abandoned or all(child.done for child in self._children.values())

    def _spawn(self, name: str) -> None:
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", "critter.launch.processes.worker", str(theirs.fileno()), name]
        # The worker inherits these signals blocked, and takes them once it can end in order.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), self._alive],
                process_group=self._janitor.pid,
                env=ONE_THREAD | dict(os.environ, PYTHONDONTWRITEBYTECODE="1" * sys.dont_write_bytecode),
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        child = self._children[name] = _Child(name, process, Link(ours))
        plan, folder = self._plan, str(self._folder) if self._folder else None
        guests = [OPERATOR] * bool(self._desk) + [plan.elsewhere] * bool(self._bridge)
        child.link.send(
            Job(
                plan.launch,
                name,
                folder,
                self._bus_folder,
                self._lockstep,
                sys.path,
                self.began,
                plan.side,
                plan.origin,
                guests,
            )
        )
        if self._opened:
            child.link.send(self._opened)

    def _poll(self) -> None:
        links = {child.link.socket: child for child in self._children.values()}
        readable = select.select(links, [], [], _POLL_SECONDS)[0]
        now = time.monotonic()
        for child in (links[end] for end in readable):
            child.heard = now
            notes = child.link.receive()
            if notes is None:
                self._on_death(child)
            for note in notes or ():
                self._on_note(child, note)
        try:
            while self._bus and (batch := self._bus.receive()) is not None:
                self._watch(batch)
            if self._bridge and self._opened:
                self._cross(self._bridge)
        except CritterError as error:
            self._end(CrashError(str(error)))
        while self._control.posts and ROBOT in self._children:
            self._children[ROBOT].link.send(Post(self._control.posts.popleft()))
        if self._control.stop:
            self._end()
        if self._desk and (crash := self._desk.failure):
            self._end(CrashError(f"The dashboard crashed: {crash!r}", "".join(traceback.format_exception(crash))))
        if self._overseer and self._janitor.poll() is not None:
            self._end(CrashError("The janitor's process was killed, so the run was stopped."))
        if self._overseer and self._opened and ROBOT in self._children:
            self._overseer.vouch(self._children[ROBOT].link, self._objection())
        self._go_if_ready()
        self._kill_stalled(now)

    def _objection(self) -> str:
        """Why the robot may not move."""
        if self._failure or self._control.hasty:
            return "the run has failed" if self._failure else "the run was cut short"
        return self._unwell() or (self._bridge.objection if self._bridge and not self._ending else "")

    def _unwell(self) -> str:
        if not (self._overseer and is_real(self._plan.origin)) and self._go:
            return ""
        if self._desk and not self._desk.ready:
            return "the dashboard is starting"
        working = {name: child for name, child in self._children.items() if not child.done}
        if starting := [name for name, child in working.items() if not child.ready]:
            return f"the process '{starting[0]}' is starting"
        pids = {name: child.process.pid for name, child in working.items() if name != ROBOT}
        return self._overseer.frozen(pids | {"janitor": self._janitor.pid}) if self._overseer else ""

    def _cross(self, bridge: Bridge) -> None:
        bridge.pump(not self._ending and not self._unwell(), self._go.start if self._go else None)
        if bridge.unproven and ROBOT in self._children:
            bridge.unproven = False
            self._children[ROBOT].link.send(Distrust())
        if bridge.over:
            self._end()
        elif self._go and bridge.start is not None and abs(bridge.start - self._go.start) > _DRIFT_SECONDS:
            self._go = Go(bridge.start)
            self._broadcast(self._go, ready_only=True)

    def _go_if_ready(self) -> None:
        """So no motor is armed until every kernel on both machines is compiled."""
        if self._go or self._ending or self._objection():
            return
        now = time.monotonic() + _LEAD_SECONDS
        if (start := self._bridge.start if self._bridge and self._body else now) is not None:
            self._go = Go(start)
            for child in self._children.values():
                child.heard = now
            self._broadcast(self._go)

    def _on_opened(self, body: Opened) -> None:
        self._opened, folder = body, Path(self._bus_folder)
        self._bus = Bus(folder, SUPERVISOR, body.spec.name, self._plan.processes, (Metrics, Health, Status, Stop))
        if self._bridge:
            self._bridge.attach(folder, self._plan, body, self._control, self._tell)
        if self._desk:
            self._desk.attach(folder, self._plan, body, self._control, self._bridge, self._tell)
        self._broadcast(body)

    def _on_note(self, child: _Child, note: Note) -> None:
        if isinstance(note, Opened):
            self._on_opened(note)
        elif isinstance(note, Ready):
            child.ready = True
            if self._go:
                child.link.send(self._go)
        elif isinstance(note, Tell):
            self._tell(note.text)
        elif isinstance(note, End):
            self._control.stop = self._control.hasty = True
        elif isinstance(note, Closing):
            child.closing = True
        elif isinstance(note, Failed):
            self._end(CrashError(note.message, note.traceback))
        elif isinstance(note, Done):
            child.done = True
            self.outcomes[child.name] = note.outcome
            self._end()

    def _on_death(self, child: _Child) -> None:
        del self._children[child.name]
        child.link.socket.close()
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(1)
        child.process.kill()  # in case it has only closed its line
        code = child.process.wait()
        if child.done:
            return
        name = child.name
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        what = f"The process '{name}' {'stalled and was killed' if child.stalled else how}"
        recoverable = code == -signal.SIGKILL and self._go and self._plan.restartable(name)
        recent = [t for t in self.restarts.get(name, ()) if t > time.monotonic() - 60]
        if recoverable and self._ending:
            self._tell(f"{what}. Its last checkpoint stands.")
        elif recoverable and self._lockstep:
            self._end(CrashError(f"{what}, and lockstep cannot lose a step. Go on from its checkpoint with --load."))
        elif recoverable and len(recent) < _RESTARTS_A_MINUTE:
            self._tell(f"{what}. Restarting it from its last checkpoint.")
            self.restarts.setdefault(name, []).append(time.monotonic())
            self._spawn(name)
            return
        else:
            self._end(CrashError(f"{what}, so the run was stopped."))
        self._broadcast(Gone(name))

    def _kill_stalled(self, now: float) -> None:
        """In lockstep a slow step is waited for, unless the run is being cut short."""
        cut_short = self._control.stop or self._failure is not None
        patience = min(self._plan.launch.patience, _IMPATIENCE_SECONDS if cut_short else math.inf)
        if not self._go or (self._lockstep and not cut_short):
            return
        for child in self._children.values():
            watched = not child.done and (child.ready or cut_short)
            if watched and now - child.heard > (_SAVING_SECONDS if child.closing else patience):
                child.stalled = True
                child.process.kill()

    def _end(self, failure: CrashError | None = None) -> None:
        """The robot ends first, and the others follow it."""
        self._failure = self._failure or failure
        if not self._ending:
            self._ending = True
            if ROBOT in self._children:
                self._children[ROBOT].link.send(End())
            elif self._body:
                self._broadcast(Gone(ROBOT))
            with suppress(ProcessLookupError):
                os.killpg(self._janitor.pid, signal.SIGCONT)  # one that is suspended can still save

    def _broadcast(self, note: Note, ready_only: bool = False) -> None:
        for child in self._children.values():
            if child.ready or not ready_only:
                child.link.send(note)

    def _release(self) -> None:
        """Closing the lines ends the workers, and the janitor sees to any that stay."""
        for child in self._children.values():
            child.link.socket.close()
        os.close(self._alive)
        self._janitor.send_signal(signal.SIGCONT)
        self._janitor.communicate()
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):  # the janitor may have been killed
                child.process.wait(janitor.GRACE_SECONDS)
            child.process.kill()
            child.process.wait()
        if self._desk:
            self._desk.close()
        if self._bridge and self._opened:
            self._bridge.finish(str(self._failure or ""))
        if self._bus:
            with suppress(CritterError):
                while (batch := self._bus.receive()) is not None:  # a node's last words
                    self._watch(batch)
            self._bus.close()
        shutil.rmtree(self._bus_folder, ignore_errors=True)
