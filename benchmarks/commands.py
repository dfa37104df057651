"""Whole commands, timed from launch to exit: help, a warm start, lockstep, and what reads a run."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import CRITTER, timed

from critter.robot import CritterError, Observation
from critter.robot.storage.recording import Recording


def to_first_motion(out: Path) -> float:
    """Until the recording shows a moving wheel, which is up to 0.15 s after it moved."""
    began = time.perf_counter()
    with subprocess.Popen([*CRITTER, "run", "wall-follow", "--out", str(out)], stdout=subprocess.DEVNULL) as launcher:
        try:
            while launcher.poll() is None:
                time.sleep(0.03)
                try:
                    recording = Recording(out)
                except CritterError:
                    continue
                wheels = recording.spec.of_kind("wheel")
                if any(observation.values[wheels].any() for _, observation in recording.read(Observation)):
                    return time.perf_counter() - began
        finally:
            launcher.terminate()
    raise RuntimeError("The robot never moved.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        timed("run", "wall-follow", "--lockstep", "--seconds", 10, "--out", scratch / "warm")
        print(f"--help: {statistics.median(timed('--help') for _ in range(9)):.2f} s")
        print(f"First motion: {statistics.median(to_first_motion(scratch / f'start{i}') for i in range(3)):.2f} s")
        for seconds in (60, 600):
            run = scratch / f"run{seconds}"
            took = timed("run", "wall-follow", "--lockstep", "--seconds", seconds, "--seed", 11, "--out", run)
            print(f"{seconds} robot-seconds in lockstep: {took:.1f} s, {seconds / took:.1f} times real time")
            for command in (
                ["report", run],
                ["export", run, run / "run.csv"],
                ["replay", run, "--out", run / "replay"],
                ["predict", run, "--out", run / "predict"],
            ):
                print(f"  {command[0]}: {timed(*command):.1f} s")
