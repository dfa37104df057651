"""An SO-101's bus of servos and its camera, on its PyBullet body."""

from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from critter.firmware_bridge.rigs import SavedRig, beside, write_rig
from critter.firmware_bridge.so101 import NAMES, SERVOS, SPEC, STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.joints import centred
from critter.firmware_bridge.so101.protocol import BROADCAST, Instruction, Packets, packet
from critter.robot.errors import CritterError
from critter.robot.messages import Status
from critter.robot.settings import Settings
from critter.robot.spec import bounds
from critter.sim.emulators.emulator import Emulator
from critter.sim.emulators.stream import Stream
from critter.sim.emulators.sts3215 import Servo
from critter.sim.table.so101 import So101

FOLDED = (0.0, -1.68, 1.55, 0.6, 0.0, -0.12)
_RAISED = (0.0, -0.5, 0.2, 0.5, 0.0, 0.3)
_GEARS, _JAMMED = 0.45, 20.0
"""N m with which a joint resists without torque, which is a guess; and when it is jammed."""
_HAND_SPEED = 8.0
_SETTLING_TICKS = 15


class So101Settings(Settings, frozen=True):
    calibrated: bool = True
    """If not, its servos have their ids and nothing more, and no rig lies beside its port."""
    leader: bool = False
    camera: bool = True
    reversed: tuple[Annotated[int, msgspec.Meta(ge=1, le=6)], ...] = ()
    """Servos whose counts fall as their joints' angles rise."""
    baud: Literal[1_000_000, 500_000, 115_200] = 1_000_000


class So101Emulator(Emulator):
    """Each servo is mounted at a turn of the seed's choosing, so most sweeps cross from 4095 to 0."""

    Body = So101
    Settings = So101Settings

    def __init__(self, body: So101, settings: So101Settings) -> None:
        super().__init__(body, settings)
        self.servos = [Servo(number, settings.baud) for number in SERVOS]
        self.baud = settings.baud
        self._mounts = np.random.default_rng([body.seed, 0x575]).integers(4096, size=len(SERVOS))
        self._signs = np.array([-1 if number in settings.reversed else 1 for number in SERVOS])
        self._packets, self._quiet = Packets(Counter()), False
        self._volts, self._settled = 7.4, 0
        self._jammed: set[int] = set()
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

    def hear(self, data: bytes) -> bytes:
        self._quiet = False
        return b"".join([self._obey(*request) for request in self._packets.feed(data)])

    def tick(self) -> bytes:
        if self._quiet:  # a servo gives up on half a packet after a pause
            self._packets.forget()
        self._quiet = True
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
            self.body.brakes = {i: _GEARS for i, pull in enumerate(pulls) if pull is None}
            self.body.brakes |= dict.fromkeys(self._jammed, _JAMMED)
            self.body.write(self._goals)
            self._angles, duties = np.split(self.body.read(), 2)
            resting = pulls == [None] * len(SERVOS) and np.abs(self._angles - before).max() < 1.5 * STEP
            self._settled = self._settled + 1 if resting else 0
        shafts = (self._mounts + self._signs * np.round(self._angles / STEP).astype(int)) % 4096
        for servo, shaft, duty in zip(self.servos, shafts.tolist(), (self._signs * duties).tolist(), strict=True):
            servo.feel(shaft, duty, self._volts, SPEC.period)
        if self._stream:
            self._stream.offer(self.body.snapshot)
        return b""

    def reset(self) -> bytes:
        for servo in self.servos:
            servo.power_up()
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
        return {
            "sweep": self._sweep,
            "fold": lambda: self._move(FOLDED),
            "raise": lambda: self._move(_RAISED),
            "pose": lambda pan, lift, elbow, flex, roll, jaw: self._move((pan, lift, elbow, flex, roll, jaw)),
            "jam": lambda servo: self._jammed.add(_index(servo)),
            "free": self._jammed.clear,
            "heat": lambda servo, celsius: setattr(self.servos[_index(servo)], "celsius", celsius),
            "remove": lambda servo: setattr(self.servos[_index(servo)], "connected", False),
            "attach": lambda servo: setattr(self.servos[_index(servo)], "connected", True),
            "volts": lambda volts: setattr(self, "_volts", volts),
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

    def _obey(self, number: int, instruction: int, data: bytes) -> bytes:
        listening = [servo for servo in self.servos if servo.connected]
        if instruction == Instruction.SYNC_READ and len(data) > 2:
            return b"".join([self._obey(each, Instruction.READ, data[:2]) for each in data[2:] if each != BROADCAST])
        if instruction == Instruction.SYNC_WRITE and len(data) > 2:
            for at in range(2, len(data) - data[1], data[1] + 1):
                self._obey(data[at], Instruction.WRITE, data[:1] + data[at + 1 : at + 1 + data[1]])
            return b""
        replies = b""
        for servo in listening:
            if number not in (servo[sts.ID], BROADCAST):
                continue
            answer, speaks = b"", number != BROADCAST and servo[sts.REPLY_LEVEL]
            if instruction == Instruction.PING:
                speaks = True
            elif instruction == Instruction.READ and len(data) == 2:
                answer, speaks = servo.read(data[0], min(data[1], 244)), number != BROADCAST
            elif instruction == Instruction.WRITE and data:
                servo.write(data[0], data[1:])
            elif instruction == Instruction.STAGE:
                servo.staged = data
            elif instruction == Instruction.RUN_STAGED and servo.staged:
                servo.write(servo.staged[0], servo.staged[1:])
            if speaks:
                replies += packet(servo[sts.ID], servo[sts.STATUS], answer)
            self.baud = sts.BAUDS[servo[sts.BAUD] % len(sts.BAUDS)]
        return replies

    def _move(self, pose: tuple[float, ...] | np.ndarray) -> None:
        start = self._hand[-1] if self._hand else self._angles
        pose = np.clip(pose, *self._limits)
        self._hand.extend(np.linspace(start, pose, 2 + round(np.abs(pose - start).max() / _HAND_SPEED / SPEC.period)))

    def _sweep(self) -> None:
        for end in self._limits:
            self._move(end)
            self._hand.extend([end] * 10)
        self._move(FOLDED)


def _index(servo: float) -> int:
    if servo not in SERVOS:
        raise CritterError(f"The servos are numbered 1 to {len(SERVOS)}.")
    return int(servo) - 1
