"""`assess` on 20 policies, from one log, against what they earn when they are really run.

Each policy learnt for a short or a long time, to go forward or backward, and is frozen or takes some random moves.
Last, a learner trains on the log alone. What FOLDER already holds is not done again.
The default seed was not used in tuning.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import timed
from scipy.stats import spearmanr

from critter.launch import assess, run
from critter.robot import CritterError

REWARD, SECONDS = "rate(distance)", 240
LEARNT = [(5, 1), (35, 1), (40, 1), (60, 1), (90, 1), (150, 1), (35, -1), (45, -1), (70, -1), (120, -1)]
"""Seconds, and the sign of the reward."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--seed", type=int, default=800)
parser.add_argument("--robot", default="crawler")
parser.add_argument("--log", type=float, default=600, help="robot-seconds of a learner that explores")
options = parser.parse_args()


def made(name: str, seconds: float, seed: int, changes: dict) -> Path:
    if not (out := options.folder / name).exists():
        with patch("critter.launch.report.run.write_run_report"):
            run("crawl", robot=options.robot, seconds=seconds, seed=seed, set=changes, out=out)
    return out


def true_value(policy: Path, epsilon: float, changes: dict) -> float:
    """On the body that made the log: another seed has other errors in its servos."""
    if not (path := policy / f"speed-{epsilon}.json").exists():
        how = {"load": policy, "frozen": not epsilon, "nodes": {"learner": None}, "set": changes}
        path.write_text(str(run(policy / "launch.toml", seconds=SECONDS, seed=options.seed, **how).summary["speed"]))
    return float(path.read_text())


log = made(f"log-{options.log:g}", options.log, options.seed, {"learn.epsilon": 1.0, "learn.final_epsilon": 0.5})
truths, found = [], []
print("policy   random moves  true m/s  estimate  90% interval          effective steps")
for i, (seconds, sign) in enumerate(LEARNT):
    policy = made(f"policy-{i}", seconds, options.seed + 1 + i, {"learn.reward": f"{sign} * {REWARD}"})
    for epsilon in (0, (0.1, 0.25, 0.5)[i % 3]):
        changes = {"learn.epsilon": epsilon, "learn.final_epsilon": epsilon}
        truth = true_value(policy, epsilon, changes)
        try:
            summary = assess(policy, log, reward=REWARD, seconds=SECONDS, exploring=bool(epsilon), set=changes)
        except CritterError as error:
            print(f"{i:6} {epsilon:14.0%} {truth:9.4f}  refused: {error}")
            continue
        truths.append(truth)
        found.append(summary)
        low, high = summary["interval"]
        print(
            f"{i:6} {epsilon:14.0%} {truth:9.4f} {summary['value']:9.4f}  {low:7.4f} to {high:7.4f} "
            f"{' ' if low <= truth <= high else '!'} {summary['effective_sample_size']:8.0f}",
            flush=True,
        )
lows, highs = np.array([summary["interval"] for summary in found]).T
covered = int(((lows <= truths) & (truths <= highs)).sum())
width = np.median(highs - lows) / np.ptp(truths)
print(f"{len(found)} answered. {covered} intervals cover. Their median width is {width:.0%} of the values' range.")
for name in found[0]["estimates"]:
    values = np.array([summary["estimates"][name] for summary in found], float)
    error = np.sqrt(np.mean((values - truths) ** 2))
    print(f"{name:22} rank correlation {spearmanr(values, truths).statistic:5.2f}, RMS error {error:.4f} m/s")

for name, sign in (("forward", 1), ("backward", -1)):
    if not (offline := options.folder / f"offline-{name}").exists():
        timed("replay", log, "--set", f"learn.reward={sign} * {REWARD}", "--out", offline)
    print(f"Learnt from the log alone, to go {name}: {true_value(offline, 0, {}):.4f} m/s")
