"""One sweep of eight runs of `wall-follow`, by one worker and by two, from launch to exit."""

import json
import time
from pathlib import Path

from common import scratch
from parts import critter

if __name__ == "__main__":
    seconds, cases = {}, {}
    with scratch():
        for workers in (1, 2):
            began = time.monotonic()
            critter("sweep", "wall-follow", "--seeds", 8, "--seconds", 300, "--workers", workers, "--out", workers)
            seconds[workers] = time.monotonic() - began
            cases[workers] = json.loads(Path(f"{workers}/summary.json").read_text())["cases"]
    same = "the same" if cases[1] == cases[2] else "DIFFERENT"
    print(
        f"{seconds[1]:.1f} s and {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f} times as fast, with {same} results"
    )
