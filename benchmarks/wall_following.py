"""Learn for 600 robot-seconds from nothing, then drive frozen in unseen rooms, beside the classical controller.

python benchmarks/wall_following.py [FIRST_SEED [SEEDS]]. The defaults were not used in tuning.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from critter.launch import run

ROOMS, SECONDS = 6, 120
NO_PREDICTOR = {"predictor": None}  # it has no say in driving


def trial(seed: int) -> dict[str, list[dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as scratch:
        learnt = run("wall-follow", seconds=600, seed=seed, nodes=NO_PREDICTOR, out=Path(scratch, "run")).folder
        ways = {"wall-follow": {"load": learnt, "frozen": True}, "wall-follow-pd": {}}
        return {
            launch: [
                run(launch, seconds=SECONDS, seed=1000 * seed + room, nodes=NO_PREDICTOR, **options).summary
                for room in range(1, ROOMS + 1)
            ]
            for launch, options in ways.items()
        }


if __name__ == "__main__":
    first, count = (*map(int, sys.argv[1:]), *(41, 5)[len(sys.argv) - 1 :])
    seeds = range(first, first + count)
    print(f"{ROOMS} rooms a seed, {SECONDS} s each from a random start. Mean (worst room).")
    print("seed  launch          in band          m/s along wall  contacts")
    with ProcessPoolExecutor() as pool:
        for seed, results in zip(seeds, pool.map(trial, seeds), strict=True):
            for launch, runs in results.items():
                band, speed, contacts = np.array([[r["in_band"], r["wall_speed"], r["contacts"]] for r in runs]).T
                print(
                    f"{seed:<6}{launch:<16}{band.mean():.1%} ({band.min():.1%})    "
                    f"{speed.mean():.3f} ({speed.min():.3f})   {contacts.sum():.0f}"
                )
