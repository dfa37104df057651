"""Launch files: reading one, and applying the user's changes to it."""

import hashlib
import sys
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from critter.control.learning.task import LearnTask
from critter.launch.catalogue import NODES, launch_files
from critter.robot import limits
from critter.robot.errors import CritterError, check_version, suggest
from critter.robot.settings import Positive, Settings, WallTask, convert, read_toml
from critter.sim.table.shapes import SHAPES

VERSION = 1


class Launch(Settings, frozen=True):
    version: int = VERSION
    description: str = ""
    robot: str = "critterbot"
    port: str | None = None
    """Where the hardware is. Without it the robot is simulated."""
    seconds: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    """Robot time. Without it the run goes on until it is interrupted."""
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    frozen: bool = False
    load: str | None = None
    checkpoint_seconds: Positive = 5.0
    """Wall time between checkpoints."""
    patience: Positive = 10.0
    """In real time, a process that is stalled for this many seconds is killed."""
    sim: dict[str, Any] = {}
    """The robot's settings in simulation."""
    device: dict[str, Any] = {}
    """The robot's settings on hardware."""
    wall: dict[str, Any] | None = None
    learn: dict[str, Any] | None = None
    nodes: dict[str, dict[str, Any]] = {}


class Placement(Settings, frozen=True):
    """The keys of a node's table that are not its own settings."""

    use: str
    process: str | None = None
    period: Annotated[float, msgspec.Meta(ge=limits.FASTEST_PERIOD, le=86400)] | None = None


SHARED: dict[str, type[Settings]] = {"wall": WallTask, "learn": LearnTask}
"""Tables that every node gets whose settings have a field of that name and type."""
_ALWAYS_THERE = ("score", "recorder")


def read_launch(name: str | Path) -> dict[str, Any]:
    """A bundled launch file by name, or any by path. Modules and a room may lie beside it."""
    bundled = launch_files()
    path = bundled.get(str(name), Path(name))
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise CritterError(f"There is no launch file at {path}. Check the path, or see `critter list`.")
        raise CritterError(f"Unknown launch file '{name}'. {suggest(str(name), bundled)}")
    table = read_toml(path, "launch file")
    check_version(f"The launch file {path}", table.get("version", VERSION), VERSION)
    launch = convert(table, Launch, "")
    change_paths(table.get("sim", {}), table.get("nodes", {}), lambda given: path.parent / given)
    if launch.load:
        table["load"] = str(path.parent / launch.load)
    if str(name) not in bundled:
        look_for_modules_in(path.parent)
    return table


def launch_digest(name: str | Path) -> str:
    """Equal on two machines that have the same launch file, whatever its comments and line ends."""
    table = read_toml(launch_files().get(str(name), Path(name)), "launch file")
    return hashlib.sha256(msgspec.json.encode(table, order="sorted")).hexdigest()


def change_paths(sim: dict[str, Any], nodes: Mapping[str, dict[str, Any]], change: Callable[[Path], Path]) -> None:
    """In place, for the bundled robots' and nodes' settings that name a file or folder."""
    places = [(sim, "room"), (sim, "objects")]
    places += [(node, key) for node in nodes.values() if str(node.get("use")) in NODES for key in ("model", "picture")]
    for table, key in places:
        if isinstance(table.get(key), str) and not (key == "objects" and table[key] in SHAPES):
            table[key] = str(change(Path(table[key])))


def look_for_modules_in(folder: Path) -> None:
    """Last on the path, so that a user's file hides no library."""
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def parse_assignment(text: str) -> tuple[str, Any]:
    """`key=value`, where the value is TOML or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise CritterError(f"--set needs key=value, as in --set wall.gap=0.25, not '{text}'.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value


def apply_changes(table: dict[str, Any], changes: Mapping[str, Any]) -> Launch:
    """Set dotted keys in place, and check the result. A node's keys need no `nodes.` in front."""
    for key, value in changes.items():
        path = key.split(".")
        nodes = [*table.get("nodes", ()), *_ALWAYS_THERE]
        if path[0] in nodes:
            path.insert(0, "nodes")
        elif path[0] not in Launch.__struct_fields__:
            shared = [f"{name}.{field}" for name, kind in SHARED.items() for field in kind.__struct_fields__]
            choices = [*nodes, *Launch.__struct_fields__, "sim.room", "sim.objects", *shared]
            raise CritterError(f"Unknown setting '{key}'. {suggest(path[0], choices)}")
        inner = table
        for part in path[:-1]:
            inner = inner.setdefault(part, {})
            if not isinstance(inner, dict):
                raise CritterError(f"Cannot set '{key}', because '{part}' is not a table.")
        inner[path[-1]] = str(value) if isinstance(value, Path) else value
    return convert(table, Launch, "")
