"""The video models' speed, memory and fit.

python benchmarks/video_models.py plan FOLDER        # FOLDER is the one that pushing.py filled
python benchmarks/video_models.py memory FOLDER
python benchmarks/video_models.py hinged
python benchmarks/video_models.py video FILE...
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from common import CRITTER

from critter.launch import run, train
from critter.perception.video.clips import read_clips
from critter.perception.video.errors import prediction_errors
from critter.perception.video.models import load_model
from critter.perception.video.training import HELD_OUT_EVERY

PUBLISHED = {"search": "cem", "samples": 200, "rounds": 3, "elites": 10, "horizon": 5, "hold": 3}


def plan(folder: str) -> None:
    """The same planner node, on the same scene and one thread. sna's weights do not change its speed."""
    train(Path(folder, "play-2"), scratch / "sna", arch="sna", preset="published", set={"steps": 0})

    def plan_ms(model: Path, seconds: float, settings: dict[str, object]) -> list[float]:
        changes = {"sim.objects": "unseen", "sim.task": "push-point"} | {f"planner.{k}": v for k, v in settings.items()}
        summary = run("push", model=model, seed=6000, seconds=seconds, nodes={"learner": None}, set=changes).summary
        return summary["nodes"]["planner"]["plan_ms"]

    calibrated = run("play", seed=6000, seconds=60, set={"sim.objects": "unseen", "sim.task": "push-point"}).summary
    flow = statistics.median(plan_ms(Path(folder, "model-40"), 120, {}))
    sna = plan_ms(scratch / "sna", calibrated["nodes"]["calibrator"]["seconds"] + 2, PUBLISHED)[0]
    print(f"flow {flow:.0f} ms, sna {sna / 1000:.0f} s: {sna / flow:,.0f} times as fast")


def memory(folder: str) -> None:
    for copies in (1, 10):
        command = [*CRITTER, "train", *[f"{folder}/play-40"] * copies, "--out", str(scratch / str(copies))]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(f"{40 * copies} minutes of play: at most {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def shares(errors: dict) -> str:
    return (
        ", ".join(f"{name} {both['model'] / both['copy']:.2f}" for name, both in errors["1"].items()) + " of copying's"
    )


def hinged() -> None:
    objects = {"sim.objects": Path(__file__).parents[1] / "examples/objects", "sim.count": 1}
    play = run("play", seconds=1200, seed=9, set=objects, out=scratch / "play").folder
    train(play, scratch / "model")
    model, held_out = load_model(scratch / "model"), list(read_clips(play))[1::HELD_OUT_EVERY]
    print("flow:", shares(prediction_errors(model, held_out)))
    with torch.no_grad():
        model.field[-1].weight[:] = model.field[-1].bias[:] = 0
    print("its rigid part alone:", shares(prediction_errors(model, held_out)))


def video(*files: str) -> None:
    for number, file in enumerate(files):
        print(f"{Path(file).name}:", shares(train(file, scratch / str(number), arch="sna")["errors"]), flush=True)


with tempfile.TemporaryDirectory() as temporary:
    scratch = Path(temporary)
    {"plan": plan, "memory": memory, "hinged": hinged, "video": video}[sys.argv[1]](*sys.argv[2:])
