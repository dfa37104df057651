"""The arm's main job, from play to success rates, beside its baselines.

    python benchmarks/pushing.py FOLDER [PART...]

The parts are main, scripted, untrained, minutes and cem; by default, all. What FOLDER already holds is not done again.
"""

import json
import sys
from pathlib import Path

import numpy as np
from common import timed

TASKS = ("push-point", "push-pose", "push-scene")
PLAY_SEED, FIRST_SEED = 7, 6000
folder = Path(sys.argv[1])


def made(name: str, *arguments: object) -> tuple[Path, dict]:
    """A command's folder and its summary, with the seconds that the whole command took."""
    out = folder / name
    if not (out / "seconds").exists():
        seconds = timed(*arguments, "--out", out)
        (out / "seconds").write_text(str(seconds))
    return out, json.loads((out / "summary.json").read_text()) | {"took": float((out / "seconds").read_text())}


def played(minutes: int) -> tuple[Path, dict]:
    return made(f"play-{minutes}", "run", "play", "--lockstep", "--seed", PLAY_SEED, "--seconds", 60 * minutes)


def trained(minutes: int) -> tuple[Path, dict]:
    return made(f"model-{minutes}", "train", played(minutes)[0])


def score(name: str, episodes: int, *arguments: object, tasks: tuple[str, ...] = TASKS) -> None:
    for task in tasks:
        summary = made(f"{name}-{task}", "eval", task, "--episodes", episodes, "--seed", FIRST_SEED, *arguments)[1]
        low, high = summary["success_interval"]
        landings = sum(episode["landings"] for episode in summary["episodes"])
        disturbed = np.mean([episode["disturbed_metres"] > 0.01 for episode in summary["episodes"]])
        print(
            f"{name:12}{task:12}{summary['success_rate']:5.0%} of {episodes} ({low:.0%} to {high:.0%}), "
            f"{summary['median_pushes']:g} pushes, {summary['plan_ms']:.0f} ms a plan, {landings} landings, "
            f"{disturbed:.0%} moved another object 1 cm",
            flush=True,
        )


parts = sys.argv[2:] or ["main", "scripted", "untrained", "minutes", "cem"]
if "main" in parts:
    play, (model, training) = played(40)[1], trained(40)
    print(
        f"play: {play['pushes']} pushes, {play['contact_rate']:.0%} in contact, {2400 / play['took']:.1f} x real time"
    )
    print(f"train: {training['took']:.0f} s")
    for ahead, measures in training["errors"].items():
        for measure, errors in measures.items():
            shares = (errors[method] / errors["copy"] for method in ("model", "shuffled"))
            print("  {} ahead, {}: {:.2f} of copying's; with shuffled actions, {:.2f}".format(ahead, measure, *shares))
    score("flow", 100, "--model", model)
if "scripted" in parts:
    score("scripted", 50, "--set", "planner.search=scripted")
if "untrained" in parts:
    score("untrained", 30, "--model", made("untrained", "train", played(2)[0], "--set", "steps=0")[0])
if "minutes" in parts:
    for minutes in (2, 8):
        print(f"{minutes} minutes: {played(minutes)[1]['pushes']} pushes")
        score(f"{minutes}-minutes", 20, "--model", trained(minutes)[0])
if "cem" in parts:
    settings = ("--set", "planner.search=cem", "--set", "planner.samples=300")
    score("cem", 20, "--model", trained(40)[0], *settings, tasks=("push-pose",))
