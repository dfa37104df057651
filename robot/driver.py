"""The edge that runs a robot behind its safety gate."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.gate import Decision, Gate
from critter.robot.messages import (
    Command,
    End,
    Glance,
    Goal,
    Layout,
    Look,
    Message,
    Observation,
    Picture,
    Rig,
    Status,
    Stop,
    Truth,
)
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.spec import Robot
from critter.robot.storage.files import write_atomically

OPERATOR = "operator"
GLANCE_SHRINK = 4


class Driver(Node):
    """Each period: decide, write, read, publish. It announces each change of the latch, and waits for nobody.

    `latch_file`, given on hardware, carries a latched stop through a restart.
    """

    inputs = {Command: EVERY, Stop: EVERY, End: EVERY, Look: EVERY, Rig: EVERY, Status: EVERY}
    outputs = (Observation, Truth, Stop, Picture, Glance, Layout, Goal)
    backlog = float("inf")  # an emergency stop is never too old, and the gate refuses old commands itself
    finished = False
    """A node has asked for the end of the run."""

    def __init__(self, robot: Robot, context: Context, latch_file: Path | None = None) -> None:
        super().__init__(None, context)
        self._robot = robot
        self._gate = Gate(context.spec)
        self._still = context.spec.action()
        self._still.flags.writeable = False
        self._observations = 0
        self._latch_file = latch_file
        self._latch_writer: threading.Thread | None = None
        if latch_file and latch_file.exists():
            self._gate.latch(latch_file.read_text())
        self._stored_latch = self._gate.latched
        self._announced_latch: str | None = None
        self._encode = None
        if context.spec.camera:
            from critter.robot.pictures import encode  # a robot with no camera need not load OpenCV

            self._encode = encode

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for stop in inbox.envelopes(Stop):
            if not stop.message.clear:
                self._gate.latch(stop.message.reason)
            elif stop.sender == OPERATOR:
                self._gate.clear()
        for command in inbox[Command]:
            self._gate.offer(command, now)
        if self._gate.guard:
            for rig in inbox[Rig]:
                self._gate.guard.calibrate(rig)
        yield from self._observe(now, self._apply(self._gate.decide(now)))
        if self._encode:
            yield from self._answer(now, inbox, self._encode)
        if inbox[End]:
            self.finished = True

    def close(self, now: float) -> Iterator[Message]:
        """Stop, and publish one last observation that says so."""
        decision = self._apply(self._gate.end(now))
        self._finish_storing_latch()
        yield from self._observe(now, decision)
        self._finish_storing_latch()

    def summary(self) -> dict[str, Any]:
        gate = self._gate
        return {
            "observations": self._observations,
            "clipped": gate.clipped,
            "refused": dict(gate.refused),
            "latched": gate.latched,
            **({"held": dict(gate.guard.held)} if gate.guard else {}),
        }

    def _apply(self, decision: Decision) -> Decision:
        if decision.action is None:
            self._robot.stop()
        else:
            self._robot.write(decision.action)
        return decision

    def _answer(self, now: float, inbox: Inbox, encode: Callable[[np.ndarray], bytes]) -> Iterator[Message]:
        """However many nodes ask, a period has at most one picture of each size."""
        for status in inbox[Status]:
            if goal := self._robot.attend(status):
                yield goal
        glances, seq = {look.glance for look in inbox[Look]}, self._observations - 1
        if True in glances:
            yield Glance(now, self._robot.picture(GLANCE_SHRINK))
        if False in glances:
            yield Picture(seq, now, encode(self._robot.picture(1)))
            if layout := self._robot.layout(seq, now):
                yield layout

    def _observe(self, now: float, decision: Decision) -> Iterator[Message]:
        spec = self.context.spec
        values = np.array(self._robot.read(), np.float32)
        if values.shape != (len(spec.channels),):
            raise CritterError(f"'{spec.name}' read {values.size} values, but its spec has {len(spec.channels)}.")
        values.flags.writeable = False
        seq = self._gate.observe(values, now)
        self._observations += 1
        if self._gate.latched != self._stored_latch:
            self._store_latch()
        if (latched := self._gate.latched) != self._announced_latch:
            yield Stop(latched or self._announced_latch or "", clear=not latched)
            self._announced_latch = latched
        action = self._still if decision.action is None else decision.action
        yield Observation(
            seq, now, values, action, decision.source, decision.cause, decision.probability, self._gate.session
        )
        if truth := self._robot.truth():
            x, y, yaw, contact = truth
            yield Truth(seq, now, float(x), float(y), float(yaw), bool(contact))

    def _store_latch(self) -> None:
        """In a thread, since a slow disk must not delay the stop itself."""
        path, reason = self._latch_file, self._gate.latched
        if path is None or (self._latch_writer and self._latch_writer.is_alive()):
            return
        self._stored_latch = reason
        self._latch_writer = threading.Thread(
            target=lambda: write_atomically(path, reason.encode()) if reason else path.unlink(missing_ok=True)
        )
        self._latch_writer.start()

    def _finish_storing_latch(self) -> None:
        if self._latch_writer:
            self._latch_writer.join()
