"""Learn from nothing, then drive frozen in unseen rooms, beside the classical controller.

The default seeds were not used in tuning, nor were those from 200.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from critter.launch import run

NO_PREDICTOR = {"predictor": None}  # it has no say in driving
SCORES = ("in_band", "wall_speed", "laps", "contacts")


def trial(options: argparse.Namespace, seed: int) -> dict[str, list[dict[str, Any]]]:
    changes = {"sim.room": options.room, "sim.reflectance": options.reflectance, "wall.side": options.side}
    given = {key: value for key, value in changes.items() if value is not None}
    go = partial(run, robot=options.robot, nodes=NO_PREDICTOR, set=given)
    rooms = [1000 * seed + room for room in range(1, options.rooms + 1)]
    results = {}
    if not options.no_pd:
        results["PD"] = [go("wall-follow-pd", seconds=options.seconds, seed=room).summary for room in rooms]
    if options.learn:
        go = partial(go, set=given | ({"learner.planning": options.planning} if options.planning else {}))
        with tempfile.TemporaryDirectory() as scratch:
            learnt = go("wall-follow", seconds=options.learn, seed=seed, out=Path(scratch, "run"))
            frozen = partial(go, "wall-follow", seconds=options.seconds, load=learnt.folder, frozen=True)
            results["first 30 s"] = [go("wall-follow", seconds=30, seed=seed).summary]
            results["last minute"] = [learnt.summary | learnt.summary["last_minute"]]
            results["frozen"] = [frozen(seed=room).summary for room in rooms]
    return results


def show(seed: object, results: dict[str, list[dict[str, Any]]]) -> None:
    for name, runs in results.items():
        band, speed, laps, contacts = np.array([[r[score] for score in SCORES] for r in runs]).T
        stops = sum(bool(r["nodes"]["robot"]["latched"]) for r in runs)
        print(
            f"{seed!s:<6}{name:<13}{band.mean():6.1%} ({band.min():6.1%})  {speed.mean():6.3f} ({speed.min():6.3f})  "
            f"{laps.mean():5.2f} ({laps.min():5.2f})  {contacts.mean():8.1f}  "
            f"{sum(r.get('falls', 0) for r in runs):5}  {stops:5}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int, nargs="?", default=41)
    parser.add_argument("seeds", type=int, nargs="?", default=5)
    parser.add_argument("--robot", default="critterbot")
    parser.add_argument("--learn", type=float, default=600, help="robot-seconds of learning; 0 runs only PD")
    parser.add_argument("--rooms", type=int, default=6, help="for each seed")
    parser.add_argument("--seconds", type=float, default=120, help="in each room")
    parser.add_argument("--room", help="a room file, in place of generated rooms")
    parser.add_argument("--side")
    parser.add_argument("--planning", help="the learner's, such as none")
    parser.add_argument("--no-pd", action="store_true")
    parser.add_argument("--reflectance", type=float, help="of every wall, for create2")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("Mean (worst run). Laps, contacts, falls and stops are of whole runs.")
    print("seed  run          in band          m/s along wall   laps           contacts  falls  stops")
    everything: dict[str, list[dict[str, Any]]] = {}
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, results in zip(seeds, pool.map(partial(trial, options), seeds), strict=True):
            show(seed, results)
            for name, runs in results.items():
                everything.setdefault(name, []).extend(runs)
    show("all", everything)
