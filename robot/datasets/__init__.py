"""Recordings as data to learn from: arrays, fixed-rate rows, LeRobot's format, and checks."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from critter.robot.datasets.run import Run


def open_run(path: str | Path, include: Collection[str] = ()) -> "Run":
    """A run folder, one .mcap file, a folder of runs, or a LeRobot dataset. Opening it reads little and runs nothing.

    Episodes that were "discarded" or "cut-short" are left out, unless `include` names them.
    """
    from critter.robot.datasets import lerobot

    if lerobot.is_dataset(Path(path)):
        lerobot.need_extra()
        from critter.robot.datasets.lerobot.reader import LeRobotRun

        return LeRobotRun(Path(path))
    from critter.robot.datasets.recorded import RecordedRun

    return RecordedRun(Path(path), include)
