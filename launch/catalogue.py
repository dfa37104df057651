"""The launch files, robots and nodes that have short names, and finding a user's own."""

import ast
import importlib
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from critter.robot.errors import CritterError, suggest
from critter.robot.node import Node
from critter.robot.settings import Settings, read_toml
from critter.robot.spec import Robot

T = TypeVar("T", Node, Robot)

ROBOTS = {
    "caterpillar": "critter.sim.crawler.bodies:Caterpillar",
    "crawler": "critter.sim.crawler.bodies:Crawler",
    "create2": "critter.sim.create2:Create2",
    "critterbot": "critter.sim.critterbot:Critterbot",
    "pusht": "critter.sim.gym.pusht:PushT",
    "so100": "critter.sim.table.so101:So101",
    "so101": "critter.sim.table.so101:So101",
}
DRIVERS = {
    "caterpillar": "critter.firmware_bridge.crawler.driver:Caterpillar",
    "crawler": "critter.firmware_bridge.crawler.driver:Crawler",
    "create2": "critter.firmware_bridge.create2.driver:Create2",
    "critterbot": "critter.firmware_bridge.critterbot.driver:Critterbot",
    "so100": "critter.firmware_bridge.so101.driver:So101",
    "so101": "critter.firmware_bridge.so101.driver:So101",
}
"""What the same names mean when there is a port."""
EMULATORS = {
    "caterpillar": "critter.sim.emulators.crawler:CaterpillarEmulator",
    "crawler": "critter.sim.emulators.crawler:CrawlerEmulator",
    "create2": "critter.sim.emulators.create2:Create2Emulator",
    "critterbot": "critter.sim.emulators.critterbot:CritterbotEmulator",
    "so101": "critter.sim.emulators.so101:So101Emulator",
}
NODES = {
    "actor": "critter.control.learning.nodes:Actor",
    "alarms": "critter.perception.knowledge.alarms:Alarms",
    "back-away": "critter.control.reflex:BackAway",
    "behave": "critter.control.curiosity.actor:Behave",
    "calibrator": "critter.control.pushing.calibrator:Calibrator",
    "clone": "critter.control.imitation.actor:CloneActor",
    "crawl-score": "critter.sim.crawler.scoring:CrawlScore",
    "curious": "critter.control.curiosity.curious:Curious",
    "flinch": "critter.control.flinch:Flinch",
    "follower": "critter.control.pushing.follower:Follower",
    "glider": "critter.control.pushing.glider:Glider",
    "guest": "critter.robot.runtime.guest:Guest",
    "iac": "critter.control.curiosity.iac:Iac",
    "leader": "critter.firmware_bridge.so101.leader:Lead",
    "learner": "critter.control.learning.nodes:Learner",
    "lookout": "critter.perception.table.lookout:Lookout",
    "planner": "critter.control.pushing.planner:Planner",
    "player": "critter.control.pushing.player:Player",
    "predictor": "critter.perception.predictor:Predictor",
    "pusht-score": "critter.sim.gym.pusht:PushTScore",
    "questions": "critter.perception.knowledge.questions:Questions",
    "recorder": "critter.robot.storage.recorder:Recorder",
    "return-score": "critter.sim.gym.scoring:ReturnScore",
    "score": "critter.sim.scoring:Score",
    "source-score": "critter.sim.source_scoring:SourceScore",
    "table-score": "critter.sim.table.scoring:TableScore",
    "video-learner": "critter.perception.video.learner:VideoLearner",
    "wall-actor": "critter.control.wall_learning:WallActor",
    "wall-learner": "critter.control.wall_learning:WallLearner",
    "wall-pd": "critter.control.wall_pd:WallPD",
    "wander": "critter.control.wander:Wander",
}


def launch_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "files").glob("*.toml"), key=lambda p: p.stem)}


def find_class(name: str, known: Mapping[str, str], base: type[T]) -> type[T]:
    """Import a class by its short name, or as `module:Class`."""
    if issubclass(base, Robot) and name.startswith("gym:"):
        from critter.sim.gym.robot import gym_robot

        return gym_robot(name)
    what = base.__name__.lower()
    module_name, colon, class_name = known.get(name, name).partition(":")
    if not colon or not all(part.isidentifier() for part in module_name.split(".")):
        raise CritterError(f"Unknown {what} '{name}'. {suggest(name, known)} Your own is named as module:Class.")
    try:
        found: object = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise CritterError(
            f"Cannot load the {what} '{name}': there is no module '{error.name}'. "
            "Install it, or put its file beside the launch file or in this folder."
        ) from None
    for part in class_name.split("."):
        if not hasattr(found, part):
            raise CritterError(f"Cannot load the {what} '{name}': '{module_name}' has no '{class_name}'.")
        found = getattr(found, part)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CritterError(f"The {what} '{name}' must be a subclass of critter.robot.{base.__name__}.")
    settings = found.Settings
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise CritterError(f"The `Settings` of '{name}' must be a subclass of critter.robot.Settings.")
    return found


def descriptions() -> dict[str, dict[str, str]]:
    """A line about each bundled thing. Classes are read, not imported, since importing them all takes seconds."""
    return {
        "Launch files": {name: read_toml(path, "launch file")["description"] for name, path in launch_files().items()},
        "Robots": {name: _first_line(target) for name, target in ROBOTS.items()}
        | {"gym:ID": "Any Gymnasium environment, such as gym:CartPole-v1"},
        "Nodes": {name: _first_line(target) for name, target in NODES.items()},
    }


def _first_line(target: str) -> str:
    module, _, name = target.partition(":")
    _, package, *rest = module.split(".")
    found = importlib.util.find_spec(f"critter.{package}")
    assert found and found.origin
    source = Path(found.origin).parent.joinpath(*rest).with_suffix(".py").read_text(encoding="utf-8")
    definition = next(node for node in ast.parse(source).body if isinstance(node, ast.ClassDef) and node.name == name)
    return (ast.get_docstring(definition) or "").split("\n")[0].rstrip(".")
