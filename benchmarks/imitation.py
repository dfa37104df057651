"""Five minutes of scripted teleop, cloned, in unseen rooms; then corrected by takeovers.

The part `intent` infers what a crawler's driver wanted, and pursues it. The default seeds were not used in tuning.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from common import scratch
from people import Paddler, WallDriver, drive, record

from critter.launch import distil, imitate, run

WALL = {"wall.side": "right"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["walls", "intent"])
parser.add_argument("--seed", type=int, default=41)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--rooms", type=int, default=6, help="for each seed, 60 s in each")
parser.add_argument("--robot", default="critterbot")
options = parser.parse_args()


def walls(seed: int) -> None:
    runs = [drive(WallDriver, "driven", robot=options.robot, seconds=300, seed=seed, set=WALL)]
    for name in ("cloned", "corrected"):
        began = time.process_time()
        summary = imitate(runs, name, report=False)
        took, rooms = time.process_time() - began, range(1000 * seed, 1000 * seed + options.rooms)
        how = {"robot": options.robot, "model": name}
        found = [run("imitate", seconds=60, seed=room, set=WALL, **how).summary for room in rooms]
        band, speed, contacts = np.array([[s[key] for key in ("in_band", "wall_speed", "contacts")] for s in found]).T
        print(
            f"{seed} {name:10} in band {band.mean():.1%} (worst {band.min():.1%}), {speed.mean():.3f} m/s, "
            f"{contacts.sum():.0f} contacts; {summary['correction_seconds']:.0f} s of corrections; "
            f"{took:.1f} CPU-s to train",
            flush=True,
        )
        how |= {"nodes": {"person": WallDriver}, "set": WALL | {"person.supervises": True}, "seconds": 30}
        runs += [
            record("imitate", f"fix-{i}", seed=1000 * seed + 500 + i, **how) for i in range(6 * (name == "cloned"))
        ]


def intent(seed: int) -> None:
    def speed(launch: str | Path, **how: object) -> str:
        return f"{run(launch, robot='crawler', seconds=30, seed=seed + 1, **how).summary['speed']:+.3f} m/s"

    task = {"learn.step": 0.2, "learn.effort": 0.55, "learn.gamma": 0.9}
    shown = drive(Paddler, "shown", robot="crawler", seconds=60, seed=seed)
    explored = record("crawl", "explored", seconds=300, seed=seed, nodes={"learner": None}, set=task)
    goals = ["rate(distance)", "-rate(distance)", "shoulder", "-shoulder", "elbow", "-elbow"]
    print("The person:", speed("teleop", nodes={"predictor": None, "person": Paddler}))
    print("Goal:", imitate([shown, explored], "goal", goals=goals, set=task, report=False)["reward"])
    print("Reward:", imitate([shown, explored], "reward", terms=(), set=task, report=False)["reward"])
    for mode in ("copy", "emulate", "arbitrate"):
        print(f"{mode}:", speed("imitate", model="reward", set={"actor.mode": mode}))
    learnt = record("reward/learn.toml", "learnt", seconds=300, seed=seed)
    print("A learner of that reward:", speed("reward/learn.toml", load=learnt, frozen=True))
    distil(explored, "uct", labels=1500, report=False)
    print("Distilled from UCT, to go forward:", speed("imitate", model="uct"))


for part in options.parts:
    for seed in range(options.seed, options.seed + options.seeds):
        with scratch():
            {"walls": walls, "intent": intent}[part](seed)
