"""60 s of `wall-follow` in real time. The learner is frozen at 15 s, thawed at 23, frozen at 30 and killed at 38."""

import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import CRITTER

from critter.robot import Observation
from critter.robot.storage.recording import Recording

FAULTS = ((15, signal.SIGSTOP), (23, signal.SIGCONT), (30, signal.SIGSTOP), (38, signal.SIGKILL))

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        command = [*CRITTER, "run", "wall-follow", "--seconds", "60", "--seed", "11", "--out", str(out)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
            assert launcher.stdout
            next(line for line in launcher.stdout if b" of 60 s" in line)  # the first line of progress comes at 1 s
            began = time.monotonic() - 1
            learner = next(
                child for child in psutil.Process(launcher.pid).children() if child.cmdline()[-1] == "learner"
            )
            for at, number in FAULTS:
                time.sleep(began + at - time.monotonic())
                learner.send_signal(number)
            launcher.communicate()
        timing = json.loads((out / "summary.json").read_text())["timing"]
        driven = np.array([o.source != "stopped" for _, o in Recording(out).read(Observation)])[:-1]
    print(f"Exit status {launcher.returncode}; restarts: {timing['restarts']}")
    for name, ticks in (("robot", 6000), ("actor", 600)):
        print(
            f"{name}: {1 - timing['nodes'][name]['late'] / ticks:.2%} of steps began within 5 ms of when they were due"
        )
    print(f"A command was in force on {driven[driven.argmax() :].mean():.2%} of ticks after the first")
