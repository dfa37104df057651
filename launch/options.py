"""Options of a run that stand for settings of its robot or its nodes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from critter.firmware_bridge.rigs import read_rig
from critter.launch.catalogue import NODES, find_class
from critter.launch.schema import look_for_modules_in
from critter.robot.errors import CritterError
from critter.robot.messages import Command
from critter.robot.node import Node


def for_robot(robot: str | None, port: str | None, rig: str | None, cameras: Sequence[str] = ()) -> dict[str, Any]:
    """Changes that choose the robot. What is given beside a rig overrides it. A camera is SOURCE or NAME=SOURCE."""
    if rig is not None:
        saved = read_rig(rig)
        robot, port = robot or saved.robot, port or saved.port
    changes = {"robot": robot, "port": port, "device.rig": rig}
    for camera in cameras:
        name, source = found.groups() if (found := re.fullmatch(r"(\w+)=(.+)", camera)) else ("front", camera)
        if (key := "device.camera" if name == "front" else f"device.cameras.{name}") in changes:
            raise CritterError(f"Two cameras are named '{name}'. Name each, as in --camera wrist=2.")
        changes[key] = source
    return changes


def add_leader(table: dict[str, Any], port: str) -> None:
    """In place. Beside a policy, it leads only while a person has taken control."""
    look_for_modules_in(Path.cwd())
    nodes = table.setdefault("nodes", {})
    uses = {str(node["use"]) for node in nodes.values() if "use" in node} - {"leader"}
    policy = any(Command in find_class(use, NODES, Node).outputs for use in uses)
    nodes["leader"] = {"use": "leader", "port": port, "waits": policy}


def for_nodes(
    table: dict[str, Any],
    classes: Mapping[str, Any] | None = None,
    *,
    robot: str | None = None,
    model: str | Path | None = None,
    episodes: int | None = None,
    goal: str | Path | Sequence[Sequence[Any]] | None = None,
) -> dict[str, Any]:
    """Changes that give each of these options to every node that has a setting for it, or to a Gymnasium robot."""
    options: dict[str, tuple[str, Any]] = {"model": ("model", model), "episodes": ("episodes", episodes)}
    if isinstance(goal, str | Path):
        options["goal"] = "picture", goal
    elif goal is not None:
        try:
            options["goal"] = "pixels", np.array(goal, float).reshape(-1, 4).tolist()
        except (TypeError, ValueError):
            raise CritterError("A goal is a picture's path, or pairs of pixels: [((x, y), (to_x, to_y))].") from None
    if episodes is not None:
        table.pop("seconds", None)
    look_for_modules_in(Path.cwd())
    changes: dict[str, Any] = {}
    if str(robot or table.get("robot")).startswith("gym:"):
        changes["sim.episodes"] = options.pop("episodes")[1]
    for option, (key, value) in options.items():
        if value is not None:
            uses = {name: str(node["use"]) for name, node in table.get("nodes", {}).items() if "use" in node}
            kinds = {name: (classes or {}).get(use) or find_class(use, NODES, Node) for name, use in uses.items()}
            takers = [name for name, kind in kinds.items() if key in kind.Settings.__struct_fields__]
            if not takers:
                raise CritterError(f"No node of this launch has a use for --{option}. Leave it out.")
            changes |= {f"nodes.{name}.{key}": value for name in takers}
    return changes
