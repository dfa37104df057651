"""An SO-101's bus of servos and its camera, on its PyBullet body."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from critter.firmware_bridge.rigs import SavedRig, beside, write_rig
from critter.firmware_bridge.so101 import NAMES, SERVOS, SPEC, STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.joints import centred
from critter.robot.messages import Status
from critter.robot.spec import bounds
from critter.sim.emulators.chain import Chain, ChainSettings
from critter.sim.emulators.stream import Stream
from critter.sim.table.so101 import So101

FOLDED = (0.0, -1.68, 1.55, 0.6, 0.0, -0.12)
_RAISED = (0.0, -0.5, 0.2, 0.5, 0.0, 0.3)
_HAND_SPEED = 8.0
_SETTLING_TICKS = 15


class So101Settings(ChainSettings, frozen=True):
    leader: bool = False
    camera: bool = True


class So101Emulator(Chain):
    """A follower or a leader. It starts folded."""

    Body = So101
    Settings = So101Settings

    def __init__(self, body: So101, settings: So101Settings) -> None:
        super().__init__(body, settings, len(SERVOS))
        self._settled = 0
        self._hand: deque[np.ndarray] = deque()
        """Poses that a person moves it through. It is held in the last until its torque comes on."""
        self._stream: Stream | None = None
        self._limits = bounds(SPEC.actions)
        self._goal = body.attend(Status(0, "needs a goal", ""))  # while the arm is at rest, as in a goal's picture
        body.place(np.array(FOLDED))
        self._angles = self._goals = np.array(FOLDED)
        self._joints = {}
        for servo, name, mount, sign, *ends in zip(
            self.servos, NAMES, self._mounts.tolist(), self._signs.tolist(), *self._limits, strict=True
        ):
            ends = [-1, 1] if name == "wrist_roll" else ends
            lowest, highest = sorted(mount + sign * end / STEP for end in ends)
            joint = self._joints[name] = centred(name, lowest, highest, sign)
            if settings.calibrated:
                servo[sts.OFFSET], servo[sts.LOWEST], servo[sts.HIGHEST] = msgspec.structs.astuple(joint)[:3]
                servo.save()
        self.tick()

    def tick(self) -> bytes:
        self._pause()
        pulls = [servo.pull for servo in self.servos]
        if self._hand and any(pull is not None for pull in pulls):
            self._hand.clear()
        if self._hand:
            self._angles, duties = self._hand.popleft() if len(self._hand) > 1 else self._hand[0], np.zeros(len(SERVOS))
            self.body.place(self._angles)
        elif self._settled > _SETTLING_TICKS and pulls == [None] * len(SERVOS):
            duties = np.zeros(len(SERVOS))  # gears stick, where PyBullet's friction would creep
        else:
            before, self._goals = self._angles, self._angles + self._signs * STEP * [pull or 0 for pull in pulls]
            self.body.brakes = self._brakes(pulls)
            self.body.write(self._goals)
            self._angles, duties = np.split(self.body.read(), 2)
            resting = pulls == [None] * len(SERVOS) and np.abs(self._angles - before).max() < 1.5 * STEP
            self._settled = self._settled + 1 if resting else 0
        self._feel(self._angles, duties)
        if self._stream:
            self._stream.offer(self.body.snapshot)
        return b""

    def motors(self) -> list[float]:
        """The goal of each joint, in radians. One without torque has its own angle."""
        return self._goals.round(5).tolist()

    def state(self) -> dict[str, Any]:
        state = {
            "joints": self._angles.round(5).tolist(),
            "torque": [servo.pull is not None for servo in self.servos],
            "goals_written": sum(servo.goals_written for servo in self.servos),
            "in_hand": len(self._hand) > 1,
        }
        if task := self.body.task:
            state["solved"] = task.solved(self.body.layout(0, 0).poses.reshape(-1, 3).tolist())
        return state

    def hands(self) -> dict[str, Callable[..., object]]:
        return super().hands() | {
            "sweep": self._sweep,
            "fold": lambda: self._move(FOLDED),
            "raise": lambda: self._move(_RAISED),
            "pose": lambda pan, lift, elbow, flex, roll, jaw: self._move((pan, lift, elbow, flex, roll, jaw)),
            "camera": lambda on: setattr(self._stream, "on", bool(on)) if self._stream else None,
        }

    def serve(self, port: Path) -> list[str]:
        camera, lines = None, []
        if self.settings.camera and not self.settings.leader:
            self._stream = Stream(port.with_name("camera"), self.body.camera_recipe)
            camera = self._stream.address
            lines.append(f"camera: {camera}")
        if self.settings.calibrated:
            leader = self.settings.leader
            rig = SavedRig("so101", 1, str(port), camera, leader, confirmed=True, park=FOLDED, joints=self._joints)
            write_rig(beside(port), rig)
        if goal := self._goal:
            if goal.picture:
                port.with_name("goal.jpg").write_bytes(goal.picture)
            text = (
                "{:.0f},{:.0f}:{:.0f},{:.0f}".format(*goal.pixels) if len(goal.pixels) else port.with_name("goal.jpg")
            )
            lines.append(f"goal: {text}")
        return lines

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _move(self, pose: tuple[float, ...] | np.ndarray) -> None:
        start = self._hand[-1] if self._hand else self._angles
        pose = np.clip(pose, *self._limits)
        self._hand.extend(np.linspace(start, pose, 2 + round(np.abs(pose - start).max() / _HAND_SPEED / SPEC.period)))

    def _sweep(self) -> None:
        for end in self._limits:
            self._move(end)
            self._hand.extend([end] * 10)
        self._move(FOLDED)
