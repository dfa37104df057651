"""Learn to crawl from nothing, then go on frozen. Only the robot and the reward's sign change.

The default seeds were not used in tuning.
"""

import argparse
from functools import partial

import common

from critter.launch import run

WAYS = {"forward": (1, "rate(distance)"), "backward": (-1, "-rate(distance)")}


def speed(robot: str, way: str, seed: int) -> float:
    sign, reward = WAYS[way]
    go = partial(run, "crawl", robot=robot, seed=seed, set={"learn.reward": reward})
    with common.scratch():
        return sign * go(load=go(out="learnt").folder, frozen=True, seconds=30).summary["speed"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int, nargs="?", default=401)
    parser.add_argument("seeds", type=int, nargs="?", default=8)
    options = parser.parse_args()
    for robot in ("crawler", "caterpillar"):
        for way in WAYS:
            speeds = [speed(robot, way, options.first_seed + i) for i in range(options.seeds)]
            each = " ".join(f"{value:.3f}" for value in speeds)
            print(f"{robot}, {way}: {each} m/s; the worst is {min(speeds) / max(speeds):.0%} of the best", flush=True)
