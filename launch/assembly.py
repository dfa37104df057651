"""Building a plan's nodes, the same way for every host."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_state_path

from critter.firmware_bridge.device import Device
from critter.firmware_bridge.port import is_pty, locked
from critter.launch.origins import is_real
from critter.launch.wiring import Part, Plan
from critter.robot.driver import Driver, Oversight
from critter.robot.messages import Command, Weights
from critter.robot.node import Context, Node
from critter.robot.runtime.slot import Slot, ticks
from critter.robot.runtime.stage import Stage
from critter.robot.spec import Robot, Spec
from critter.robot.storage.checkpoints import Checkpointer, MisfitError, checkpoint_path, restore
from critter.robot.storage.tensors import origins_of


class Outcome(msgspec.Struct):
    """What a stage has to say for summary.json."""

    seconds: float = 0.0
    nodes: dict[str, dict[str, Any]] = {}
    timing: dict[str, dict[str, Any]] = {}


@contextmanager
def opened(robot: Robot, port: str | None = None) -> Iterator[Robot]:
    """The robot, open. It is stopped and closed however the block ends. A `Device` locks its own port."""
    with locked(port) if port and not isinstance(robot, Device) else nullcontext():
        robot.open()
        try:
            # As other processes will see it, so that every host builds the same nodes.
            robot.spec = msgspec.convert(msgspec.to_builtins(robot.spec, enc_hook=_plain), Spec)
            yield robot
        finally:
            try:
                robot.stop()
            finally:
                robot.close()


def last_tick(plan: Plan, spec: Spec) -> float:
    return ticks(plan.launch.seconds, spec.period) if plan.launch.seconds else math.inf


def period_ticks(part: Part, spec: Spec) -> int:
    return ticks(part.period or spec.period, spec.period)


def latch_file(robot: str, port: str) -> Path:
    """Where a robot's latched stop is kept between runs. Ports are renamed on replugging, so they are no part of it.

    An emulator has its own, so that trying one never clears a real robot's.
    """
    return user_state_path("critter") / f"latch-{re.sub(r'[^A-Za-z0-9_]', '-', robot)}{'.emulated' * is_pty(port)}"


def build_stage(
    plan: Plan,
    parts: Sequence[Part],
    spec: Spec,
    scene: Mapping[str, Any],
    folder: Path | None,
    oversight: Oversight | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Stage:
    launch, slots = plan.launch, []
    for part in parts:
        privileged: dict[str, Any] = {"folder": folder, "scene": scene} if part.observes else {}
        period = period_ticks(part, spec) * spec.period
        context = Context(part.name, spec, period, launch.seed, launch.frozen, origin=plan.origin, **privileged)
        node: Node
        if part.kind is Driver:
            node = Driver(plan.robot, context, latch_file(spec.name, launch.port) if launch.port else None, oversight)
        else:
            node = part.kind(part.settings, context)
        checkpointer = None
        if node.learns():
            # The run's own checkpoint comes first: it exists when a learner has been restarted.
            saved = [checkpoint_path(Path(run), part.name) for run in (folder, launch.load) if run]
            found = next((path for path in saved if path.is_file()), None)
            origins = _load(node, found, tell) if found else None
            if folder:
                checkpointer = Checkpointer(node, saved[0], launch.checkpoint_seconds, origins)
        slots.append(Slot(node, checkpointer))
    return Stage(slots)


def _load(node: Node, path: Path, tell: Callable[[str], None]) -> list[str] | None:
    """Gives the weights' origins. A real robot may lack some of a simulated one's channels, and must still drive."""
    origins, context = origins_of(path), node.context
    try:
        restore(node, path)
    except MisfitError:
        if not is_real(context.origin) or context.origin in origins or {Command, Weights} & {*node.outputs}:
            raise
        tell(f"The weights of '{context.name}' were made elsewhere and do not fit this robot, so it starts afresh.")
        return None
    return origins


def outcome_of(stage: Stage, tick: int) -> Outcome:
    """Through JSON, so that every host gives the same plain data."""
    outcome = Outcome(
        round(tick * stage.tick_seconds, 6),
        {slot.name: slot.node.summary() for slot in stage.slots if slot.name != stage.culprit},
        {slot.name: slot.timing() for slot in stage.slots},
    )
    return msgspec.json.decode(msgspec.json.encode(outcome, enc_hook=_plain), type=Outcome)


def _plain(array: Any) -> Any:
    """numpy's arrays and numbers as Python's."""
    return array.tolist()
