"""What a browser is told once: the robot, its world, and the keys."""

from collections.abc import Mapping
from typing import Any

import msgspec

from critter.control.teleop import KEYS
from critter.launch.desk.orders import SHORTCUTS
from critter.robot.spec import Spec


def greeting(title: str, spec: Spec, scene: Mapping[str, Any], origin: str) -> dict[str, Any]:
    return {
        "title": title,
        "robot": spec.name,
        "origin": origin,
        "radius": spec.radius if spec.of_kind("wheel") else 0,
        "arm": bool(spec.arm),
        "channels": [msgspec.structs.asdict(channel) for channel in spec.channels],
        "actions": [action.name for action in spec.actions],
        "cameras": spec.cameras or ["front"] * bool(spec.camera),
        "room": scene.get("room"),
        "keys": KEYS,
        "shortcuts": SHORTCUTS,
    }
