"""What `dqn` and `sac` learn from channels, from pixels and with memory. About four minutes for each seed."""

import argparse
import time
from statistics import fmean
from typing import Any

import common  # noqa: F401
import torch  # noqa: F401  so that its import is not timed

from critter.launch import run

BLIND = {"learn.channels": ["cos_angle", "sin_angle"]}
LONG, CONTINUOUS, MEMORY = {"sim.make.length": 10}, {"sim.make.continuous": True}, {"learn.memory": True}
CASES: list[tuple[str, str, int, dict[str, Any]]] = [
    ("CartPole-v1", "dqn", 15_000, {}),
    ("Pendulum-v1", "sac", 4_000, {}),
    ("puzzles:Spot-v0", "dqn", 1_000, {}),
    ("puzzles:Spot-v0", "sac", 1_200, CONTINUOUS),
    ("puzzles:Catch-v0", "dqn", 10_000, {"learn.picture": 24}),
    ("puzzles:Cue-v0", "dqn", 2_500, LONG),
    ("puzzles:Cue-v0", "dqn", 2_500, LONG | MEMORY),
    ("Pendulum-v1", "sac", 6_000, BLIND),
    ("Pendulum-v1", "sac", 6_000, BLIND | MEMORY),
    ("crawl", "dqn", 1_500, {}),
    ("crawl", "sac", 1_500, {}),
]
"""The task, the method, its steps, and what is not at its default."""


def measure(task: str, method: str, steps: int, changes: dict[str, Any], seed: int) -> str:
    changes = changes | {"learn.method": method}
    if task == "crawl":
        return f"{run(task, seed=seed, set=changes).summary['last_minute']['speed']:.3f} m/s in the last minute"
    returns = run("learn", robot=f"gym:{task}", seconds=steps / 10, seed=seed, set=changes).summary["returns"]
    fifth = max(1, len(returns) // 5)
    return f"{fmean(returns[:fifth]):.2f} in the first fifth of the episodes, {fmean(returns[-fifth:]):.2f} in the last"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[101], help="tuning used 1 to 3")
    parser.add_argument("--only", default="", help="the tasks with this in their names")
    options = parser.parse_args()
    for case in (case for case in CASES if options.only in case[0]):
        for seed in options.seeds:
            began = time.process_time()
            result = measure(*case, seed)
            print(*case, f"seed {seed}: {result}. CPU {time.process_time() - began:.0f} s", flush=True)
