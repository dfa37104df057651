"""From a servo's counts to a joint's angle: finding an arm's calibration, ours or LeRobot's, and making a new one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from critter.firmware_bridge.rigs import Joint, SavedRig, beside, read_rig, saved_rigs
from critter.firmware_bridge.so101 import NAMES, SERVOS, SPEC, STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus
from critter.robot import limits
from critter.robot.errors import CritterError

TURN, MIDDLE = 4096, 2047
ROLL, JAW = "wrist_roll", "gripper"
Stored = list[tuple[int, int, int]]
"""Each servo's offset, and the two ends of its range."""


class Joints:
    """Counts and angles of the named. The servo has already applied its offset. At this size lists beat arrays."""

    def __init__(self, joints: Mapping[str, Joint], names: Sequence[str] = NAMES) -> None:
        self._rows = [
            (i, i + 1, joints[name].zero, joints[name].sign * STEP, joints[name].range_min, joints[name].range_max)
            for i, name in enumerate(names)
        ]

    def angles(self, counts: Sequence[int]) -> list[float]:
        return [(counts[i] - zero) * step for i, _, zero, step, _, _ in self._rows]

    def goals(self, angles: Sequence[float]) -> dict[int, int]:
        goals = {}
        for i, servo, zero, step, lowest, highest in self._rows:
            count = int(angles[i] / step + zero + 0.5)
            goals[servo] = lowest if count < lowest else highest if count > highest else count
        return goals


def joint(name: str, offset: int, lowest: int, highest: int, sign: Literal[1, -1] = 1) -> Joint:
    """Zero is the middle of the range, but for the jaw, which is closed at one end of it."""
    closed = lowest if sign > 0 else highest
    zero = closed - sign * SPEC.actions[-1].low / STEP if name == JAW else (lowest + highest) / 2
    return Joint(offset, lowest, highest, zero, sign)


def centred(name: str, lowest: float, highest: float, sign: Literal[1, -1] = 1) -> Joint:
    """From the ends of a sweep, in counts with no offset. They may lie beyond 0 and 4095."""
    half = min(round((highest - lowest) / 2), MIDDLE)
    ends = (0, TURN - 1) if name == ROLL else (MIDDLE - half, MIDDLE + half)
    return joint(name, offset_for((lowest + highest) / 2), *ends, sign)


def offset_for(shaft: float) -> int:
    """That which makes a servo read `MIDDLE` at this count with no offset. The register cannot hold -2048."""
    return max((round(shaft) - MIDDLE + TURN // 2) % TURN - TURN // 2, -MIDDLE)


def stored_in(bus: Bus) -> Stored:
    columns = [bus.get(bus.servos, register) for register in (sts.OFFSET, sts.LOWEST, sts.HIGHEST)]
    return list(zip(*columns, strict=True))


def store(bus: Bus, joints: Mapping[str, Joint]) -> None:
    """In the servos' EEPROM, with position mode over one turn. Their torque must be off."""
    bus.write(sts.LOCK, dict.fromkeys(bus.servos, 0))
    phases = [phase & ~sts.MULTI_TURN for phase in bus.get(bus.servos, sts.PHASE)]
    columns = [[0] * len(phases), phases, *zip(*_stored(joints, bus.names), strict=True)]
    for register, column in zip((sts.MODE, sts.PHASE, sts.OFFSET, sts.LOWEST, sts.HIGHEST), columns, strict=True):
        bus.write(register, dict(zip(bus.servos, column, strict=True)))
    bus.write(sts.LOCK, dict.fromkeys(bus.servos, 1))


def fits(rig: SavedRig, stored: Stored, names: Sequence[str] = NAMES) -> bool:
    return rig.joints.keys() == set(names) and _stored(rig.joints, names) == stored


def find_calibration(
    port: str, stored: Stored, leader: bool, names: Sequence[str] = NAMES
) -> tuple[Path, SavedRig] | None:
    """The first that matches what the servos hold: our rigs, and then LeRobot's files."""
    for path in (beside(port), *saved_rigs(), *_lerobot_files(leader)):
        with suppress(CritterError):  # a damaged file of another arm is no concern of this one
            rig = read_calibration(path, leader)
            if rig.leader == leader and fits(rig, stored, names):
                return path, rig
    return None


def read_calibration(name: str | Path, leader: bool) -> SavedRig:
    """A rig, or one of LeRobot's JSON files. Those are only ever read."""
    return _read_lerobot(Path(name), leader) if str(name).lower().endswith(".json") else read_rig(name)


class _LeRobotJoint(msgspec.Struct):
    id: int
    homing_offset: int
    range_min: int
    range_max: int
    drive_mode: int = 0


def _read_lerobot(path: Path, leader: bool) -> SavedRig:
    try:
        if path.stat().st_size > limits.TOML_BYTES:
            raise ValueError(f"it is over the limit of {limits.TOML_BYTES >> 20} MB")
        entries = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, _LeRobotJoint])
        joints = {}
        for servo, name in zip(SERVOS, NAMES, strict=True):
            if (entry := entries.get(name)) is None or entry.id != servo or entry.range_min >= entry.range_max:
                raise ValueError(f"it needs '{name}', with id {servo} and a range")
            # LeRobot's degrees ignore the drive mode. Its scale for the gripper does not.
            sign: Literal[1, -1] = -1 if name == JAW and entry.drive_mode else 1
            joints[name] = joint(name, entry.homing_offset, entry.range_min, entry.range_max, sign)
        return msgspec.convert(msgspec.to_builtins(SavedRig("so101", leader=leader, joints=joints)), SavedRig)
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        raise CritterError(f"{path} is not a LeRobot calibration of an SO-101 or SO-100: {error}.") from None


def _lerobot_files(leader: bool) -> Iterator[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    hub = Path(os.environ.get("HF_HOME") or cache / "huggingface")
    home = Path(os.environ.get("HF_LEROBOT_HOME") or hub / "lerobot")
    root = Path(os.environ.get("HF_LEROBOT_CALIBRATION") or home / "calibration").expanduser()
    return root.glob("teleoperators/so*_leader/*.json" if leader else "robots/so*_follower/*.json")


def _stored(joints: Mapping[str, Joint], names: Sequence[str]) -> Stored:
    return [(joints[name].homing_offset, joints[name].range_min, joints[name].range_max) for name in names]
