"""Where `curious` spends its last quarter with each reward, and how well it then predicts the sources.

The default seeds were not used in tuning.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from critter.launch import run


def trial(options: argparse.Namespace, case: tuple[int, str]) -> str:
    seed, reward = case
    changes = {"curious.reward": reward, "curious.predictor": options.predictor, "sim.room": options.room}
    summary = run("curious", robot=options.robot, seconds=options.seconds, seed=seed, set=changes).summary
    shares = "".join(f"{share:12.3f}" for share in summary["behaviour_share"].values())
    return (
        f"{seed:<6}{reward:<28}{shares}{summary['time_share']['drifter']:12.3f}{summary['prediction_error']:8.2f}"
        f"{summary['contacts']:10}{summary['nodes']['curious']['given_up']:10}{summary['distance']:8.0f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int, nargs="?", default=101)
    parser.add_argument("seeds", type=int, nargs="?", default=3)
    parser.add_argument("--rewards", default="weight-change,absolute-error,uniform")
    parser.add_argument("--predictor", default="autostep")
    parser.add_argument("--robot", default="critterbot")
    parser.add_argument("--room", help="a room file, in place of generated rooms")
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    cases = product(range(options.first_seed, options.first_seed + options.seeds), options.rewards.split(","))
    print(f"{'seed  reward':34}    constant  distractor     drifter  at drifter   error  contacts  given up  metres")
    with ProcessPoolExecutor(options.jobs) as pool:
        for line in pool.map(partial(trial, options), cases):
            print(line, flush=True)
