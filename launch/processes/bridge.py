"""What a supervisor needs of the line to another machine. On the local bus it stands in for all the processes there."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from critter.launch.processes.link import Opened
from critter.launch.wiring import Plan
from critter.robot.driver import OPERATOR
from critter.robot.messages import Message
from critter.robot.runtime.bus import Bus
from critter.robot.runtime.hosts import Control


class Bridge:
    bus: Bus

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.unproven = False
        """Weights from elsewhere have been loaded on the other machine. The supervisor clears it."""
        self.free: int | None = None
        """Bytes on the disk of a robot on the other machine."""

    @property
    def objection(self) -> str:
        """Why the robot here may not move."""
        return ""

    @property
    def start(self) -> float | None:
        """When the run of a robot on the other machine began, on this machine's clock."""
        return None

    @property
    def over(self) -> bool:
        """Whether that run has ended."""
        return False

    def attach(self, folder: Path, plan: Plan, body: Opened, control: Control, tell: Callable[[str], None]) -> None:
        """Once the robot's spec is known."""
        raise NotImplementedError

    def pump(self, well: bool, start: float | None) -> None:
        """Carry what waits, without blocking. `well` is whether every process here is ready and answering."""
        raise NotImplementedError

    def finish(self, why: str) -> None:
        """The processes here have ended, with this error if there was one."""
        self.bus.close()

    def join_bus(self, folder: Path, plan: Plan, body: Opened, kinds: Iterable[type[Message]]) -> None:
        desk = [OPERATOR] * (plan.side == "operator")
        self.bus = Bus(folder, plan.elsewhere, body.spec.name, [*plan.processes_here, *desk], kinds)
