import json
import math
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from parts import CRITTER, critter, wait_for
from PIL import Image
from tables import listener, write_box

from critter.launch import evaluate, run, train
from critter.robot import CritterError, Goal, Push
from critter.robot.storage.recording import Recording

pytest.importorskip("torch", reason="needs the foresight extra")


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_training_beats_both_baselines_on_held_out_play_and_reports_it(model):
    summary = summary_of(model)
    errors = summary["errors"]["1"]["squared"]
    assert summary["held_out"] and errors["model"] < 0.6 * min(errors["copy"], errors["shuffled"])
    assert {path.name for path in model.iterdir()} == {"model.safetensors", "summary.json", "report.html"}
    assert "data:image/gif" in (model / "report.html").read_text()


def test_training_that_is_killed_goes_on_to_the_same_weights(played):
    arguments = ["train", str(played), "--preset", "tiny", "--set", "steps=600", "--set", "batch=16", "--out"]
    Path("sitecustomize.py").write_text("import critter.perception.video.training as t\nt._CHECKPOINT_SECONDS = 0.2\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", ".")
        with subprocess.Popen([*CRITTER, *arguments, "cut"], stdout=subprocess.DEVNULL) as process:
            wait_for(Path("cut/checkpoint.safetensors").exists)
            process.send_signal(signal.SIGKILL)
    assert "has not finished" in critter("run", "push", "--model", "cut").stderr
    with pytest.raises(CritterError, match="other data or settings"):
        train(played, "cut")
    assert critter(*arguments, "cut").returncode == 0
    train(played, "whole", preset="tiny", set={"steps": 600, "batch": 16})
    assert summary_of("cut")["resumed"] and summary_of("cut")["curve"] == summary_of("whole")["curve"]
    assert Path("cut/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    assert "never overwritten" in critter(*arguments, "cut").stderr


def test_sna_learns_other_peoples_video_and_needs_its_actions():
    rng, frames, moves = np.random.default_rng(0), np.zeros((80, 16, 16, 3), np.uint8), []
    for t in range(80):
        at = 6 + sum(moves)
        frames[t, 5:11, at : at + 4] = 255
        moves.append(int(rng.choice([move for move in (-1, 1) if 2 <= at + move <= 10])))
    np.savez("block.npz", image=frames, action=moves)
    with pytest.raises(CritterError, match="--arch sna"):
        train("block.npz", "model", arch="flow")
    summary = train("block.npz", "model", set={"size": 16, "steps": 250, "frames": 4})
    errors = summary["errors"]["1"]["squared"]
    assert summary["held_out"] and errors["model"] < 0.5 * min(errors["copy"], errors["shuffled"])
    with pytest.raises(CritterError, match="did not learn from pushes"):
        run("push", model="model")


def test_sna_trains_on_play_and_the_same_planner_and_learner_use_it(played):
    train(played, "sna", arch="sna", set={"steps": 10})
    few = {"planner.search": "cem", "planner.samples": 16, "planner.rounds": 1, "learner.updates": 1}
    nodes = run("push", model="sna", seconds=56, set=few).summary["nodes"]
    assert nodes["planner"]["pushes"] >= 2 and nodes["planner"]["weights_taken"] >= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "push"], "critter train runs/play --out model"),
        (["run", "push", "--model", "nowhere"], "There is no model at nowhere"),
        (["run", "wall-follow", "--episodes", "2"], "has a use for --episodes"),
        (["run", "play", "--robot", "critterbot", "--inline"], "needs an arm with a camera"),
        (["run", "push", "--goal", "1,2,3"], "pairs of pixels"),
        (["eval", "push-pont"], "Did you mean 'push-point'"),
        (["eval", "push-point"], "add --model"),
        (["train", "nowhere", "--out", "model"], "There is no run at nowhere"),
    ],
)
def test_mistakes_get_a_line_and_leave_nothing(arguments, message):
    result = critter(*arguments)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_a_rovers_run_is_not_video(recorded):
    with pytest.raises(CritterError, match="no pictures of pushes"):
        train(recorded, "model")


@pytest.mark.parametrize("task", ["push-point", "push-pose", "push-scene"])
def test_eval_succeeds_on_unseen_objects_and_its_summary_bears_that_out(model, task):
    if task == "push-point":
        assert critter("eval", task, "--model", model, "--episodes", 2, "--seed", 20, "--out", "out").returncode == 0
    else:
        evaluate(task, model, episodes=2, seed=20, out="out")
    summary = summary_of("out")
    assert [episode["seed"] for episode in summary["episodes"]] == [20, 21]
    assert summary["success_interval"][0] < summary["success_rate"] >= 0.5 and summary["plan_ms"] > 0
    for episode in summary["episodes"]:
        assert len(episode["final"]) == (3 if task == "push-scene" else 1) and episode["landings"] == 0
        for start, goal, final in zip(episode["start"], episode["goal"], episode["final"], strict=True):
            assert math.dist(start[:2], goal[:2]) >= 0.05
            assert math.dist(final[:2], goal[:2]) <= 0.02 or not episode["success"]
    with Image.open("out/episode-20.gif") as animation:
        assert animation.n_frames >= summary["episodes"][0]["pushes"]


def test_an_untrained_model_fails_and_says_why(played):
    train(played, "untrained", set={"steps": 0})
    summary = evaluate("push-pose", "untrained", episodes=1, seed=20)
    assert summary["success_rate"] == 0 and summary["episodes"][0]["outcome"] == "gave up"


def test_a_user_can_take_a_goal_picture_or_pixels_from_an_earlier_run(model):
    write_box("mine/box.urdf")
    own = {"sim.objects": "mine", "sim.task": "push-pose"}
    first = run("push", model=model, seed=6, set=own, out="first", frozen=True).summary
    assert first["success"] and first["nodes"]["planner"]["weights_taken"] == 0
    again = run("push", model=model, seed=6, set=own, goal="first/end.png", out="again").summary
    assert again["nodes"]["planner"]["outcome"] == "finished" and "success" not in again

    def box(name):
        picture = np.asarray(Image.open(name)).astype(int)[170:]
        magenta = picture[..., 0] + picture[..., 2] - 2 * picture[..., 1]
        return np.argwhere(magenta > 0.85 * magenta.max()).mean(axis=0)[::-1] + np.array([0, 170])

    assert math.dist(box("again/end.png"), box("first/end.png")) < 10
    start, end = box("first/start.png"), box("first/end.png")
    settings = [word for key, value in own.items() for word in ("--set", f"{key}={value}")]
    command = ["run", "push", "--model", model, "--inline", "--seed", 6, *settings, "--goal"]
    assert critter(*command, "{:.0f},{:.0f}:{:.0f},{:.0f}".format(*start, *end), "--out", "pixels").returncode == 0
    assert math.dist(box("pixels/end.png"), end) < 10
    missed = critter(*command, "20,400:300,300")
    assert missed.returncode == 3 and "No object is to be seen at the pixel 20,400" in missed.stdout


def test_the_learner_trains_as_the_arm_works_alike_on_each_host_and_its_weights_can_be_loaded(model):
    def pushes(host):
        summary = run("push", model=model, seed=7, host=host, out=host).summary
        assert summary["success"] and summary["nodes"]["planner"]["weights_taken"] >= 3
        return [push.line.tolist() for _, push in Recording(host).read(Push)]

    assert pushes("inline") == pushes("lockstep")
    spy, heard = listener(Goal)
    later = run("push", model=model, seed=8, load="inline", frozen=True, seconds=50, nodes=[spy]).summary
    assert later["nodes"]["planner"]["weights_taken"] == 1 and len(heard) == 1
