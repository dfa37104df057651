"""The bundled launch files in real time, through driver, pty and emulator, scored on the emulator's true state.

python benchmarks/hardware_runs.py lap|learn ROBOT [SEED [OPTION...]]   # the options are the emulator's
python benchmarks/hardware_runs.py push MODEL [SEED [TASK]]
"""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common import scratch
from parts import started, wait_for
from rigs import emulated, stirred

from critter.launch.catalogue import ROBOTS, find_class
from critter.robot import Context, Inbox, Robot, Truth
from critter.robot.node import Envelope
from critter.robot.settings import WallTask
from critter.sim.scoring import Score, ScoreSettings

LEARNING_SECONDS, LONGEST_LAP = 240, 420


def scores(robot: str, seed: int, entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Of a stretch of an emulator's log, as a simulated run is scored."""
    kind = find_class(robot, ROBOTS, Robot)
    context = Context("score", kind.spec, 1.0, scene=kind(kind.Settings(), seed).scene())
    score = Score(ScoreSettings(kind.spec.wall or WallTask()), context)
    truths = [Truth(0, *(entry[key] for key in ("t", "x", "y", "yaw", "contact"))) for entry in entries]
    list(score.step(0, Inbox({Truth: [Envelope(0, "robot", 0, truth) for truth in truths]})))
    return score.summary()


def describe(scored: dict[str, Any]) -> str:
    return "{in_band:.0%} in the band, {wall_speed:.3f} m/s along the wall, {contacts} contacts".format(**scored)


def robot_summary() -> dict[str, Any]:
    return json.loads(Path("out/summary.json").read_text())["nodes"]["robot"]


def rover(what: str, robot: str, seed: str = "201", *options: str) -> None:
    launch, seconds = ("wall-follow-pd", LONGEST_LAP) if what == "lap" else ("wall-follow", LEARNING_SECONDS)
    with emulated(robot, "--seed", seed, *options) as device:
        with started(launch, "--robot", robot, "--port", device.port, "--seconds", seconds) as launcher:
            began = wait_for(lambda: stirred(device.log()))[0]
            while launcher.poll() is None:
                time.sleep(3)
                if what == "lap" and scores(robot, int(seed), device.log(began))["laps"] >= 1:
                    launcher.terminate()
        entries = device.log(began)
    entries = [entry for entry in entries if entry["clock"] <= stirred(entries)[-1]]
    if what == "lap":
        whole = scores(robot, int(seed), entries)
        print(f"{robot} {seed}: {whole['laps']:.2f} laps in {entries[-1]['clock'] - began:.0f} s; {describe(whole)}")
    else:
        quarter = len(entries) // 4
        for name, part in (("first", entries[:quarter]), ("last", entries[-quarter:])):
            print(f"{robot} {seed}, {name} minute: {describe(scores(robot, int(seed), part))}")
    print(" ", robot_summary())


def push(model: Path, seed: str = "6000", task: str = "push-point") -> None:
    with emulated(
        "so101", "--seed", seed, "--set", f"sim.task={task}", "--set", "sim.objects=unseen", camera=True
    ) as device:
        device.said("camera")
        with started("push", "--port", device.port, "--model", model, "--goal", device.said("goal")) as launcher:
            launcher.wait()
        last = device.now()
    summary = json.loads(Path("out/summary.json").read_text())
    pushes = summary["nodes"]["planner"]["pushes"]
    print(f"{task} {seed}: solved {last['solved']}, {pushes} pushes, {summary['seconds']:.0f} s in all")
    print(f"  parked {not any(last['torque'])}", robot_summary())


if __name__ == "__main__":
    what, subject, *rest = sys.argv[1:]
    model = Path(subject).resolve()
    with scratch():
        push(model, *rest) if what == "push" else rover(what, subject, *rest)
