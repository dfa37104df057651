"""From a launch file to a checked plan: which nodes run, in which processes, reading whom."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from critter.control.learning.method import read_task
from critter.launch.catalogue import DRIVERS, NODES, ROBOTS, find_class
from critter.launch.origins import origin_of
from critter.launch.schema import SHARED, Launch, Placement, change_paths
from critter.robot import limits
from critter.robot.driver import OPERATOR, Driver
from critter.robot.errors import CritterError
from critter.robot.messages import (
    COMMAND_TIMEOUT,
    TOPICS,
    Command,
    Episode,
    Frame,
    Glance,
    Health,
    Layout,
    Message,
    Metrics,
    Observation,
    Picture,
    Truth,
)
from critter.robot.node import Node, Observer, Policy
from critter.robot.runtime.hosts import ROBOT
from critter.robot.settings import Settings, WallTask, convert
from critter.robot.spec import Robot
from critter.robot.storage.checkpoints import checkpoint_path

RECORDER = "recorder"
SUPERVISOR = "supervisor"
_RESERVED = {*Launch.__struct_fields__, SUPERVISOR, OPERATOR} - {"learn"}  # too natural a name to take from users
Side = Literal["both", "robot", "operator"]
"""Which part of a run is on this machine."""
_RUNTIMES_OWN = Observation, Truth, Health, Picture, Glance, Layout, Frame, Episode
_AFAR = "~operator"


@dataclass(frozen=True)
class Part:
    """One node of a plan."""

    name: str
    use: str
    kind: type[Node]
    process: str
    period: float | None
    """None for the robot's own."""
    settings: Any

    @property
    def observes(self) -> bool:
        return issubclass(self.kind, Observer)

    @property
    def sends(self) -> set[type[Message]]:
        return {*self.kind.outputs, Health}


@dataclass(frozen=True)
class Plan:
    launch: Launch
    """With every setting spelt out."""
    robot: Robot
    """Not yet open."""
    parts: list[Part]
    """The driver first, and observers last."""
    origin: str
    side: Side = "both"

    @property
    def elsewhere(self) -> str:
        """The one process in which all the other machine's nodes seem to be. Its bridge stands in for it."""
        return ROBOT if self.side == "operator" else _AFAR

    @property
    def drives_itself(self) -> bool:
        return any(Command in part.sends and part.use != "leader" for part in self.parts)

    @property
    def here(self) -> list[Part]:
        return [part for part in self.parts if part.process != self.elsewhere]

    @property
    def processes_here(self) -> list[str]:
        return [process for process in self.processes if process != self.elsewhere]

    @property
    def processes(self) -> list[str]:
        """In the order that they end: the robot's first, and those with observers last."""
        names = dict.fromkeys(part.process for part in self.parts)
        return sorted(names, key=lambda p: (p != ROBOT, p == RECORDER, any(part.observes for part in self.within(p))))

    def within(self, process: str) -> list[Part]:
        return [part for part in self.parts if part.process == process]

    def reads(self, reader: Part, process: str) -> bool:
        """Whether a node reads another process. All follow the robot's, which holds the clock."""
        sent = {kind for part in self.within(process) for kind in part.sends}
        return reader.process != process and (process == ROBOT or not sent.isdisjoint(reader.kind.inputs))

    def restartable(self, process: str) -> bool:
        """True of learners: what they know is in checkpoints, and neither control nor the record waits for them."""
        parts = self.within(process)
        vital = process == ROBOT or any(part.observes or Command in part.sends for part in parts)
        return not vital and any(part.kind.learns() for part in parts)


def make_plan(
    launch: Launch, record: bool, classes: Mapping[str, Any] | None = None, side: Side = "both", origin: str = ""
) -> Plan:
    """Check all that can be checked before anything starts. `classes` stand in for importing those names."""
    classes = classes or {}
    robot = Robot(Settings(), launch.seed) if side == "operator" else _make_robot(launch, classes)
    tables, needless = _fitted(launch.nodes, robot)
    for name, wanted in (("score", not launch.port and side != "operator"), (RECORDER, record)):
        given = tables.pop(name, {})
        if wanted:
            tables[name] = {"use": robot.scorer if name == "score" else name, "process": RECORDER} | given
    if len(tables) > limits.NODES:
        raise CritterError(f"A launch file can have at most {limits.NODES} nodes.")

    placements = {name: _placement(name, table) for name, table in tables.items()}
    kinds = {name: classes.get(p.use) or find_class(p.use, NODES, Node) for name, p in placements.items()}
    shared = _shared_tables(launch, kinds, robot)
    parts = [Part(ROBOT, launch.robot, Driver, ROBOT, None, None)]
    for name, kind in sorted(kinds.items(), key=lambda item: issubclass(item[1], Observer)):
        place, settings = placements[name], _settings(name, kind, tables[name], shared)
        usual = min(kind.period, shared["learn"].step) if _shares(kind).get("learn") else kind.period
        parts.append(Part(name, place.use, kind, place.process or name, place.period or usual, settings))
    for part in parts[1:]:
        _check_wiring(part, parts, needless)
    plan = _placed(Plan(_spelt_out(launch, robot, parts, shared), robot, parts, origin or origin_of(launch), side))
    _check_load(launch, plan)
    return plan


def _fitted(nodes: Mapping[str, dict[str, Any]], robot: Robot) -> tuple[dict[str, dict[str, Any]], set[type[Message]]]:
    """The nodes' tables with the robot's stand-ins, and the messages of the nodes that it does without."""
    tables = dict(nodes)
    for name, table in nodes.items():
        if (use := str(table.get("use"))) in robot.stand_ins:
            del tables[name]
            tables |= {name: table | {"use": other}} if (other := robot.stand_ins[use]) else {}
    absent = (find_class(use, NODES, Node) for use, other in robot.stand_ins.items() if not other)
    return tables, {kind for node in absent for kind in node.outputs}


def _placed(plan: Plan) -> Plan:
    """On two machines, the learners' processes are the operator's. Both sides record."""

    def stays(part: Part) -> bool:
        learner = plan.restartable(part.process)
        return plan.side == "both" or part.name == RECORDER or learner == (plan.side == "operator")

    return replace(plan, parts=[part if stays(part) else replace(part, process=plan.elsewhere) for part in plan.parts])


def _make_robot(launch: Launch, classes: Mapping[str, Any]) -> Robot:
    kind = classes.get(launch.robot) or find_class(launch.robot, DRIVERS if launch.port else ROBOTS, Robot)
    if not launch.port:
        return kind(convert(launch.sim, kind.Settings, "sim."), launch.seed)
    if "port" not in kind.Settings.__struct_fields__:
        raise CritterError(f"The robot '{launch.robot}' has no hardware driver. Leave out --port to simulate it.")
    return kind(convert(launch.device | {"port": launch.port}, kind.Settings, "device."), launch.seed)


def _placement(name: str, table: dict[str, Any]) -> Placement:
    if "use" not in table:
        raise CritterError(f"The node '{name}' needs a 'use' key: a name from `critter list`, or module:Class.")
    placement = convert({k: v for k, v in table.items() if k in Placement.__struct_fields__}, Placement, f"{name}.")
    for word in (name, placement.process or name):
        if not re.fullmatch(r"[A-Za-z][\w-]{0,31}", word, re.ASCII):
            raise CritterError(f"'{word}' cannot name a node or process. Use up to 32 letters, digits, - and _.")
        if word == ROBOT:
            raise CritterError(
                f"The robot's process is the safety gate's alone. Give '{name}' another name or process."
            )
        if word in _RESERVED:
            raise CritterError(f"'{word}' is reserved, and cannot name a node or process. Choose another name.")
    return placement


def _shares(kind: type[Node]) -> dict[str, bool]:
    """The shared tables that a node takes, each with whether it cannot do without it."""
    fields = [field for field in msgspec.structs.fields(kind.Settings) if field.name in SHARED]
    return {f.name: f.type is SHARED[f.name] for f in fields if f.type in (SHARED[f.name], SHARED[f.name] | None)}


def _shared_tables(launch: Launch, kinds: Mapping[str, type[Node]], robot: Robot) -> dict[str, Any]:
    """Each that the launch file has or a node needs, over its defaults. The rest are None."""
    suits = msgspec.structs.asdict((hasattr(robot, "spec") and robot.spec.wall) or WallTask())
    readers = {"wall": lambda table: convert(suits | table, WallTask, "wall."), "learn": read_task}
    needed = {name for kind in kinds.values() for name, needs in _shares(kind).items() if needs}
    given = {name: getattr(launch, name) for name in SHARED}
    return {name: readers[name](t or {}) if name in needed or t is not None else None for name, t in given.items()}


def _settings(name: str, kind: type[Node], table: dict[str, Any], shared: Mapping[str, Any]) -> Any:
    own = {key: value for key, value in table.items() if key not in Placement.__struct_fields__}
    for key in _shares(kind):
        if key in own:
            example = f"{key}.{SHARED[key].__struct_fields__[0]}"
            raise CritterError(f"Set '{key}' for the whole launch, as in {example}, not inside '{name}'.")
        own[key] = SHARED[key]()
    return msgspec.structs.replace(convert(own, kind.Settings, f"{name}."), **{k: shared[k] for k in _shares(kind)})


def _check_wiring(part: Part, parts: list[Part], needless: set[type[Message]]) -> None:
    name, node = part.name, part.kind
    if not isinstance(node.inputs, Mapping) or not all(isinstance(p, Policy) for p in node.inputs.values()):
        raise CritterError(f"The `inputs` of '{name}' must be a dict such as {{Observation: NEWEST}}.")
    if not isinstance(node.outputs, tuple | list):
        raise CritterError(f"The `outputs` of '{name}' must be a tuple such as (Command,).")
    for kind in (*node.inputs, *node.outputs):
        if kind not in TOPICS:
            raise CritterError(f"'{name}' lists {kind!r}, which is not one of the messages in critter.robot.")
    for kind in node.inputs:
        topic = TOPICS[kind]
        if topic.observers_only and not part.observes:
            raise CritterError(
                f"'{name}' may not read '{topic.name}': it can carry true state, which only an Observer may see."
            )
        needed = not part.observes and kind not in {*node.optional_inputs, *needless}
        if needed and not any(kind in other.sends for other in parts if other is not part):
            raise CritterError(f"'{name}' reads '{topic.name}', but no node sends it. Add one that does.")
    for kind in node.outputs:
        if (name, kind) == (RECORDER, Episode):
            continue
        if kind in _RUNTIMES_OWN or (part.observes and kind is not Metrics):
            why = "an Observer may send only metrics" if part.observes else "only the runtime does"
            raise CritterError(f"'{name}' may not send '{TOPICS[kind].name}': {why}.")
    if part.period is None or not limits.FASTEST_PERIOD <= part.period < math.inf:
        raise CritterError(f"The period of '{name}' must be at least {limits.FASTEST_PERIOD} s.")
    if Command in node.outputs and part.use in NODES and part.period > COMMAND_TIMEOUT:
        raise CritterError(f"Set {name}.period to at most {COMMAND_TIMEOUT} s, or the motors stop between commands.")


def _check_load(launch: Launch, plan: Plan) -> None:
    if not launch.load:
        return
    learners = [part.name for part in plan.here if part.kind.learns()]
    missing = [name for name in learners if not checkpoint_path(Path(launch.load), name).is_file()]
    if not learners:
        raise CritterError("No node of this launch learns here, so there is nothing to load. Leave out --load.")
    if missing == learners or (missing and launch.frozen):
        raise CritterError(
            f"{launch.load} has no checkpoint for '{missing[0]}'. Give --load the folder of a run of this launch file."
        )


def _spelt_out(launch: Launch, robot: Robot, parts: list[Part], shared: Mapping[str, Any]) -> Launch:
    def plain(settings: Any, *without: str) -> dict[str, Any]:
        return {k: v for k, v in msgspec.to_builtins(settings).items() if v is not None and k not in without}

    nodes = {
        part.name: {"use": part.use, "process": part.process, "period": part.period}
        | plain(part.settings, *_shares(part.kind))
        for part in parts[1:]
    }
    body = plain(robot.settings, "port")
    change_paths(body, nodes, Path.resolve)
    return msgspec.structs.replace(
        launch,
        load=launch.load and str(Path(launch.load).resolve()),
        nodes=nodes,
        **{name: table and plain(table) for name, table in shared.items()},
        **{"device" if launch.port else "sim": body},
    )
