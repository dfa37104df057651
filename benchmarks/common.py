"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

CRITTER = [str(Path(sys.executable).with_name("critter"))]


def timed(*arguments: object) -> float:
    """Seconds that a `critter` command takes, from launch to exit."""
    began = time.perf_counter()
    subprocess.run([*CRITTER, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def use_one_core() -> None:
    """For this process and those that it starts. Linux only."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
