"""The edge that runs a robot behind its safety gate."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.gate import Decision, Gate
from critter.robot.messages import (
    WATCH_SECONDS,
    Command,
    Cue,
    End,
    Frame,
    Glance,
    Goal,
    Hold,
    Layout,
    Look,
    Message,
    Observation,
    Picture,
    Rig,
    Status,
    Stop,
    Takeover,
    Truth,
    Watch,
)
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.spec import Robot, Trouble
from critter.robot.storage.files import write_atomically

OPERATOR = "operator"
GLANCE_SHRINK = 4
_BARRED_SECONDS = 3.0
SILENCE = 0.17
"""Seconds without a sign of life from whoever oversees a robot, after which it is paused."""


@dataclass
class Oversight:
    """What the launcher tells the driver from outside the bus. Another thread writes it."""

    heard: float = math.inf
    """When the launcher was last heard, on `time.monotonic`'s clock. It stays infinite if it need not be."""
    live: bool = False
    """Time is real, so cameras can stream."""
    objects: str = ""
    unproven: bool = False
    """Weights from elsewhere have been loaded."""

    def objection(self) -> str:
        """Why the robot may not move now."""
        return self.objects or "the launcher is not answering" * (time.monotonic() - self.heard > SILENCE)


class Driver(Node):
    """Each period: decide, write, read, publish. It announces each stop and pause, and waits for nobody.

    `latch_file`, given on hardware, carries a latched stop through a restart.
    """

    inputs = dict.fromkeys((Command, Stop, End, Look, Rig, Status, Hold, Takeover, Watch, Cue), EVERY)
    outputs = (Observation, Truth, Stop, Picture, Glance, Layout, Goal, Status, Frame)
    backlog = float("inf")  # an emergency stop is never too old, and the gate refuses old commands itself
    finished = False
    """A node has asked for the end of the run."""

    def __init__(
        self, robot: Robot, context: Context, latch_file: Path | None = None, oversight: Oversight | None = None
    ) -> None:
        super().__init__(None, context)
        self._robot = robot
        self._gate = Gate(context.spec, real=latch_file is not None)
        self._oversight = oversight or Oversight()
        self._trouble: Trouble | None = None
        self._pauses: Counter[str] = Counter()
        self._facts: dict[str, Any] = {}
        self._looks: set[bool] = set()
        self._hand = False
        self._filming_until = self._barred_until = -math.inf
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
        began = time.monotonic()
        for stop in inbox.envelopes(Stop):
            if not stop.message.clear:
                self._gate.latch(stop.message.reason)
            elif stop.sender == OPERATOR:
                self._gate.clear()
        news = list(self._heed(now))
        for asked in inbox.envelopes(Command):
            if self._robot.teleop_only and asked.message.priority != "teleop":
                raise CritterError(self._robot.teleop_only)
            self._gate.manual |= asked.sender == OPERATOR
            self._gate.offer(asked.message, now)
        for takeover in inbox.envelopes(Takeover):
            if takeover.sender == OPERATOR:
                self._gate.manual = takeover.message.on
        if self._gate.guard:
            for rig in inbox[Rig]:
                self._gate.guard.calibrate(rig)
            for hold in inbox[Hold]:
                self._hand = hold.on
        if not self._gate.waits(now):
            yield from self._observe(now, self._apply(self._gate.decide(now)))
        yield from news
        if (guard := self._gate.guard) and guard.barred and self._gate.manual and now >= self._barred_until:
            self._barred_until = now + _BARRED_SECONDS
            yield Status(now, "working", f"The gate is holding the arm back: {guard.barred}.")
        if self._encode:
            yield from self._answer(now, inbox, self._encode)
        if self._oversight.live:
            yield from self._film(now, inbox, began)
        if inbox[End]:
            self.finished = True

    def close(self, now: float) -> Iterator[Message]:
        """Stop, and publish one last observation that says so."""
        decision = self._apply(self._gate.end(now))
        self._finish_storing_latch()
        yield from self._observe(now, decision)
        self._finish_storing_latch()

    def park(self, objection: Callable[[], str]) -> str:
        """After `close`: park an arm, unless anything speaks against moving it. Returns words for the operator."""
        gate = self._gate
        if not gate.guard:
            return ""
        standing = gate.latched or "something is in its way" * self._hand
        return self._robot.park(gate.guard, lambda: standing or objection() or self._oversight.objection())

    def summary(self) -> dict[str, Any]:
        gate = self._gate
        rules, link = gate.guard or gate.footing, self._robot.link_counts()
        return {
            "observations": self._observations,
            "clipped": gate.clipped,
            "refused": dict(gate.refused),
            "latched": gate.latched,
            **({"held": dict(rules.held)} if rules else {}),
            **({"pauses": dict(self._pauses)} if self._pauses else {}),
            **({"link": link} if link else {}),
            **self._facts,
        }

    def _heed(self, now: float) -> Iterator[Status]:
        """Act on what the launcher and the device have to say."""
        gate, oversight = self._gate, self._oversight
        calls_for, reason = self._trouble or ("", "")
        if oversight.unproven:
            oversight.unproven, self._facts["reduced_speed"] = False, True
            gate.distrust()
            yield Status(now, "working", "These weights were made elsewhere, so the robot starts at half speed.")
        if calls_for == "end" and not self.finished:
            self.finished, self._facts["ended_because"] = True, reason
            yield Status(now, "finished", f"Ending the run: {reason}.")
        pause = (reason if calls_for in ("pause", "end") else "") or oversight.objection()
        if pause != gate.paused:
            gate.pause(pause)
            if not pause:
                yield Status(now, "working", "Going on.")
            elif not self.finished:
                self._pauses[pause] += 1
                yield Status(now, "holding", f"Paused: {pause}.")

    def _apply(self, decision: Decision) -> Decision:
        if decision.action is None:
            self._robot.stop()
        else:
            ramp = self._gate.ramp
            self._robot.write(ramp.goal if ramp and ramp.goal is not None else decision.action)
        return decision

    def _answer(self, now: float, inbox: Inbox, encode: Callable[[np.ndarray], bytes]) -> Iterator[Message]:
        """However many nodes ask, a period has at most one picture of each size."""
        for status in inbox[Status]:
            if goal := self._robot.attend(status):
                yield goal
        robot, glances, seq = self._robot, self._looks, self._observations - 1
        glances.update(look.glance for look in inbox[Look] if not (look.glance and self.context.spec.turns))
        if True in glances and (image := robot.picture(GLANCE_SHRINK)) is not None:
            glances.remove(True)
            yield Glance(now - robot.picture_age, image)
        if False in glances and (image := robot.picture(1)) is not None:
            glances.remove(False)
            yield Picture(seq, now - robot.picture_age, encode(image))
            if layout := robot.layout(seq, now):
                yield layout

    def _film(self, now: float, inbox: Inbox, began: float) -> Iterator[Frame]:
        """Once there has been an episode, the cameras stream whether or not anybody watches."""
        if inbox[Cue] or any(watch.for_good for watch in inbox[Watch]):
            self._filming_until = math.inf
        elif inbox[Watch]:
            self._filming_until = max(self._filming_until, now + WATCH_SECONDS)
        if now < self._filming_until:
            frames = self._robot.frames()
            now += time.monotonic() - began  # their ages are of this moment
            yield from (Frame(now - age, camera, number, data) for camera, number, age, data in frames)

    def _observe(self, now: float, decision: Decision) -> Iterator[Message]:
        spec = self.context.spec
        values = np.array(self._robot.read(), np.float32)
        if values.shape != (len(spec.channels),):
            raise CritterError(f"'{spec.name}' read {values.size} values, but its spec has {len(spec.channels)}.")
        values.flags.writeable = False
        seq = self._gate.observe(values, now)
        self._observations += 1
        self._trouble = self._robot.trouble()
        if self._trouble and self._trouble.calls_for == "stop":
            self._gate.latch(self._trouble.reason)
        if self._gate.latched != self._stored_latch:
            self._store_latch()
        if (latched := self._gate.latched) != self._announced_latch:
            yield Stop(latched or self._announced_latch or "", clear=not latched)
            self._announced_latch = latched
        if spec.turns and spec.camera and (image := self._robot.picture(1)) is not None:
            yield Glance(now, image)  # unasked, and first, since it is part of the state that is to be answered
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
