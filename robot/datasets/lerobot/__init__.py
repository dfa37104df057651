"""LeRobotDataset v3, out and in, with pyarrow and av alone."""

import importlib.util
from pathlib import Path

from critter.robot.errors import CritterError

INFO, TASKS, OURS = "meta/info.json", "meta/tasks.parquet", "meta/critter.json"
VERSION = 1
"""Of our own file, which holds what LeRobot has no place for."""
STATE, IMAGES = "observation.state", "observation.images."
# LeRobot feeds a policy every feature whose name begins with "observation" or "action". These must not.
SENSORS, SOURCE, TRUE_TIME = "sensors", "source", "true_time."
SOURCES = ("stopped", "policy", "reflex", "teleop", "paused", "latched")
"""Who acted, by the number in the column."""


def is_dataset(path: Path) -> bool:
    return (path / INFO).is_file() or ((path / "data").is_dir() and any(path.glob("data/chunk-*/*.parquet")))


def need_extra() -> None:
    if not all(map(importlib.util.find_spec, ("av", "pyarrow"))):
        raise CritterError('LeRobot datasets need av and pyarrow. In the checkout, run: pip install ".[data]"')
