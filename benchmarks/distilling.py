"""A distilled push policy beside the planner that taught it, on the same episodes.

Deciding is the one span that differs: from the tracked scene to the chosen push. Both are timed in CPU time.
A whole plan also decodes the picture and tracks the objects, and for the planner draws what it imagines.
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import timed

from critter.control.pushing.planner import Planner
from critter.launch import evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a flow model, such as the model-40 of pushing.py")
parser.add_argument("policy", type=Path, help="made at the defaults, unless it exists")
parser.add_argument("--task", default="push-point")
parser.add_argument("--episodes", type=int, default=50)
parser.add_argument("--seed", type=int, default=7300)
options = parser.parse_args()
choose = Planner._choose


def score(name: str, model: object) -> tuple[float, float]:
    times = []

    def timing(planner: Planner, *arguments: object) -> object:
        began, found = time.process_time(), choose(planner, *arguments)
        if arguments[-1] is planner.settings:  # not the rehearsal at its start
            times.append(1e3 * (time.process_time() - began))
        return found

    with patch.object(Planner, "_choose", timing):
        summary = evaluate(options.task, str(model), episodes=options.episodes, seed=options.seed)
    low, high = summary["success_interval"]
    disturbed = np.mean([episode["disturbed_metres"] > 0.01 for episode in summary["episodes"]])
    print(
        f"{name:8}{summary['success_rate']:5.0%} of {options.episodes} ({low:.0%} to {high:.0%}), "
        f"{summary['median_pushes']:g} pushes, {np.median(times):.2f} CPU-ms to decide, "
        f"{summary['plan_ms']:.0f} ms a whole plan, {sum(e['landings'] for e in summary['episodes'])} landings, "
        f"{disturbed:.0%} moved another object 1 cm",
        flush=True,
    )
    return summary["success_rate"], float(np.median(times))


if not options.policy.exists():
    print(f"distil: {timed('distil', options.model, '--out', options.policy):.0f} s", flush=True)
policy, planner = (
    score("policy", options.policy),
    score("planner", options.model),
)
print(f"{planner[1] / policy[1]:.1f} times as fast, with {policy[0] / planner[0]:.0%} of the success")
