"""PushT from play alone: python benchmarks/pusht.py FOLDER [CASE...] [--episodes N] [--seed N] [--workers N]

Each case plays for 300 robot-seconds and trains at the defaults, unless FOLDER already holds its model.
"""

import argparse
from pathlib import Path

import numpy as np

from critter.launch import evaluate, run, train

CASES = {
    "T": {},
    "random": {"sim.goal": "random"},
    "L": {"sim.block": "L"},
    "Z": {"sim.block": "Z"},
}


def model_for(case: str, folder: Path) -> Path:
    if not (folder / "model" / "summary.json").exists():
        if not (folder / "play").exists():
            run("play", robot="pusht", seconds=300, seed=1, set=CASES[case], out=folder / "play")
        trained = train(folder / "play", folder / "model")
        print(f"{case}: {trained['actions']} pushes; training took {trained['wall_seconds']:.0f} s")
    return folder / "model"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--seed", type=int, default=200_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    for case in options.cases:
        model, chosen = model_for(case, options.folder / case), {"episodes": options.episodes, "seed": options.seed}
        summary = evaluate("pusht", model, set=CASES[case], workers=options.workers, **chosen)
        episodes = summary["episodes"]
        failed, steps = [e["seed"] for e in episodes if not e["success"]], [e["steps"] for e in episodes]
        print(
            f"{case}: {len(episodes) - len(failed)} of {len(episodes)} solved, in a median of {np.median(steps):g}"
            f" steps (nine in ten within {np.quantile(steps, 0.9):.0f}); a plan takes {summary['plan_ms']:.0f} ms."
            f" Failed: {failed}"
        )
