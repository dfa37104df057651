"""20,000 predictions at 100 Hz in real time, with every process of the run on one core."""

import tempfile
from pathlib import Path

import numpy as np
from common import use_one_core

from critter.launch import run
from critter.robot import Health
from critter.robot.storage.recording import Recording

if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        changes = {"predictor.predictions": 20_000, "predictor.period": 0.01}
        summary = run("nexting", seconds=60, seed=11, set=changes, host="realtime", out=Path(scratch, "run")).summary
        reports = [health for sender, health in Recording(Path(scratch, "run")).read(Health) if sender == "predictor"]
    predictor, loop = summary["nodes"]["predictor"], summary["timing"]["nodes"]["predictor"]
    steps = np.diff([health.steps for health in reports], prepend=0)
    busy = steps @ [health.mean_ms for health in reports] / 1e3 / reports[-1].t
    print(f"{predictor['predictions']:,} predictions from {predictor['features']:,} features")
    observations = summary["nodes"]["robot"]["observations"]
    print(f"Learnt from {predictor['steps']:,} of {observations:,} observations; {loop['lost']} lost")
    print(f"{busy * 10:.1f} ms of each 10 ms, features and checking included")
