"""The operator's side of a run: it takes its settings from the robot, and stays until the robot's run is over."""

import itertools
import json
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_state_path

from critter.control.learning.method import METHODS
from critter.launch.catalogue import NODES
from critter.launch.origins import is_real, made_elsewhere
from critter.launch.remote.operator_end import OperatorEnd
from critter.launch.remote.protocol import Welcome
from critter.launch.runner import Session, prepare
from critter.launch.schema import apply_changes, launch_digest, read_launch
from critter.launch.signals import on_ending
from critter.launch.wiring import Plan
from critter.robot.errors import CritterError
from critter.robot.storage.files import check_unused, write_atomically

_ROBOTS_OWN = "robot", "port", "device", "sim"
"""Changes to these are ignored, so that both machines can be given the same command."""


def sessions(
    launch: str, address: str, changes: Mapping[str, Any], out: Path, tell: Callable[[str], None]
) -> Generator[Session]:
    """One for each run of the robot's, to be run before the next is asked for. The second goes to `out`-2."""
    changes = {key: value for key, value in changes.items() if value is not None}
    changes = {key: value for key, value in changes.items() if key.split(".")[0] not in _ROBOTS_OWN}
    own = prepare(read_launch(launch), changes, record=True, side="operator")
    check_unused(out)
    with closing(OperatorEnd(address, launch_digest(launch), tell)) as end:
        tell(f"Waiting for the robot at {address}.")
        interrupted = threading.Event()
        with on_ending(lambda _: interrupted.set()):
            while not end.welcome:
                end.wait(0.02)
                if interrupted.is_set():
                    raise KeyboardInterrupt
        before = _earlier_folder(end.welcome.run)
        folders = (out.with_name(f"{out.name}-{n}") if n > 1 else out for n in itertools.count(1))
        for folder in (folder for folder in folders if folder == out or not folder.exists()):
            welcome = end.welcome
            if before and any((before / "checkpoint").glob("*.safetensors")):
                tell(f"The learners go on from {before}.")
                changes["load"] = before
            plan = _plan(own, welcome, changes)
            end.weights_unproven = is_real(plan.origin) and made_elsewhere(plan)
            write_atomically(_memory(), json.dumps([welcome.run, str(folder.resolve())]).encode())
            session = Session(plan, Path(launch).stem, "realtime", folder, end, welcome.body)
            session.facts = {"robot": welcome.launch.robot, "simulated": not welcome.launch.port}
            yield session
            if end.farewell:
                raise CritterError(f"The robot's run failed. {end.farewell}")
            if end.welcome.run == welcome.run:
                return
            before = folder


def _plan(own: Plan, welcome: Welcome, changes: Mapping[str, Any]) -> Plan:
    """The robot's settings, with this side's changes to its own nodes. No code of the robot's naming is imported."""
    table = msgspec.to_builtins(msgspec.structs.replace(welcome.launch, port=None, device={}, sim={}, load=None))
    table["nodes"].pop("score", None)
    table["load"] = own.launch.load
    for name, node in table["nodes"].items():
        if str(node.get("use")) not in (*NODES, own.launch.nodes.get(name, {}).get("use")):
            raise CritterError(f"The robot's node '{name}' is {node.get('use')}, which is not what it is here.")
    if (method := (table.get("learn") or {}).get("method", "q")) not in (
        *METHODS,
        (own.launch.learn or {}).get("method"),
    ):
        raise CritterError(f"The robot's learn.method is {method}, which is not what it is here.")
    theirs = apply_changes(msgspec.to_builtins(table), {})
    plan = prepare(table, changes, record=True, side="operator", origin=welcome.body.origin)
    ours, local = plan.launch, {part.name for part in plan.here}
    shared = "seconds", "seed", "frozen", "wall", "learn"
    differing = [key for key in shared if getattr(ours, key) != getattr(theirs, key)]
    for key in changes:
        name, _, setting = key.removeprefix("nodes.").partition(".")
        if name in theirs.nodes and name not in local and setting not in ("model", "picture"):
            here, there = (msgspec.json.encode(launch.nodes[name].get(setting)) for launch in (ours, theirs))
            differing += [key] * (here != there)
    if differing:
        raise CritterError(f"'{differing[0]}' is the robot's to set, and is different there. Give it on that side.")
    return plan


def _earlier_folder(run: str) -> Path | None:
    """Where this machine was learning from the same run of the robot's, before it dropped out."""
    with suppress(OSError, ValueError):
        earlier, folder = msgspec.json.decode(_memory().read_bytes(), type=tuple[str, str])
        if earlier == run:
            return Path(folder)
    return None


def _memory() -> Path:
    return user_state_path("critter") / "operated.json"
