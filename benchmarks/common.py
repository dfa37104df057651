"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

CRITTER = [str(Path(sys.executable).with_name("critter"))]
sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for their helpers


def timed(*arguments: object) -> float:
    """Seconds that a `critter` command takes, from launch to exit."""
    began = time.perf_counter()
    subprocess.run([*CRITTER, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


@contextmanager
def scratch() -> Iterator[None]:
    """Work in a new folder, which also holds any rigs, keys and latched stops."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ |= {"XDG_STATE_HOME": f"{folder}/state", "XDG_CONFIG_HOME": f"{folder}/config"}
        yield


def use_one_core() -> None:
    """For this process and those that it starts. Linux only."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
