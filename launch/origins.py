"""Where a run is made, and whether the weights that it starts with were made there too."""

import hashlib
import platform
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from critter.firmware_bridge.port import is_pty
from critter.launch.catalogue import NODES
from critter.launch.schema import Launch
from critter.robot.node import SIMULATION
from critter.robot.storage.checkpoints import checkpoint_path
from critter.robot.storage.tensors import origins_of

if TYPE_CHECKING:
    from critter.launch.wiring import Plan


def origin_of(launch: Launch) -> str:
    """A machine is named by a short hash, so that a shared recording does not give away its name."""
    if not launch.port:
        return SIMULATION
    if is_pty(launch.port):
        return f"emulator: {launch.robot}"
    machine = hashlib.sha256(f"{platform.node()} {uuid.getnode()}".encode()).hexdigest()[:6]
    return f"hardware: {launch.robot} on machine {machine}"


def is_real(origin: str) -> bool:
    """An emulator is treated as the device that it stands for."""
    return origin.startswith(("emulator", "hardware"))


def made_elsewhere(plan: "Plan") -> bool:
    """Whether any checkpoint or model that this machine's nodes load was."""
    load = plan.launch.load
    paths = [checkpoint_path(Path(load), part.name) for part in plan.here if load and part.kind.learns()]
    for part in plan.here:
        if part.use in NODES and (model := getattr(part.settings, "model", None)):
            paths += [Path(model), *Path(model).glob("*.safetensors")]
    return any(plan.origin not in origins_of(path) for path in paths if path.is_file())
