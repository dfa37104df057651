"""A robot's channels and actions, as LeRobot's users expect them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from critter.robot.datasets.lerobot import SENSORS, STATE
from critter.robot.spec import Channel, Spec

SO_JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]


class Column(NamedTuple):
    """What is stored is (our value - `zero`) * `scale`."""

    name: str
    unit: str
    zero: float = 0.0
    scale: float = 1.0


def is_so_arm(spec: Spec) -> bool:
    return bool(spec.arm) and [action.name for action in spec.actions] == SO_JOINTS


def features(spec: Spec) -> dict[str, list[Column]]:
    """An SO-101's state is its six joints alone, as LeRobot's own driver gives a policy."""
    if not is_so_arm(spec):
        return {STATE: _plain(spec.channels), "action": _plain(spec.actions)}
    jaw = spec.actions[-1]
    joints = [Column(f"{name}.pos", "deg", 0.0, math.degrees(1)) for name in SO_JOINTS[:-1]]
    joints.append(Column("gripper.pos", "percent open", jaw.low, 100 / (jaw.high - jaw.low)))
    others = _plain(spec.channels[len(joints) :])
    return {STATE: joints, "action": joints} | ({SENSORS: others} if others else {})


def convert(columns: dict[str, list[Column]], values: np.ndarray, action: np.ndarray) -> dict[str, np.ndarray]:
    state = len(columns[STATE])
    parts = {STATE: values[:, :state], "action": action, SENSORS: values[:, state:]}
    return {
        key: ((parts[key] - [c.zero for c in some]) * [c.scale for c in some]).astype(np.float32)
        for key, some in columns.items()
    }


def _plain(channels: Sequence[Channel]) -> list[Column]:
    return [Column(channel.name, channel.unit) for channel in channels]
