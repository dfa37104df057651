from pathlib import Path

import pytest
from parts import Drive, write_launch

from critter.launch import run
from critter.robot import EVERY, Command, CritterError, Metrics, Node, Observation, Observer, Truth, Weights


def node(base=Node, **attributes):
    return {"mine": type("Mine", (base,), attributes)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": node(inputs={Truth: EVERY})}, "may not read 'truth'"),
        ({"nodes": node(inputs={Metrics: EVERY})}, "may not read 'metrics'"),
        ({"nodes": node(Observer, outputs=(Command,))}, "may not send 'command'"),
        ({"nodes": node(outputs=(Observation,))}, "may not send 'observation'"),
        ({"nodes": node(inputs={Weights: EVERY})}, "no node sends it"),
        ({"nodes": node(inputs=[Observation])}, "must be a dict"),
        ({"nodes": node(outputs=Command)}, "must be a tuple"),
        ({"nodes": {"mine": "nowhere:Thing"}}, "no module 'nowhere'"),
        ({"nodes": {"mine": "parts:Nothing"}}, "has no 'Nothing'"),
        ({"nodes": {"mine": "parts:Witness"}}, "must be a subclass of critter.robot.Node"),
        ({"nodes": {"../up": Drive}}, "cannot name a node"),
        ({"nodes": {"actor": "wall-dp"}}, "Did you mean 'wall-pd'"),
        ({"robot": "crittrbot"}, "Did you mean 'critterbot'"),
        ({"set": {"gap": 0.3}}, r"Did you mean 'wall\.gap'"),
        ({"set": {"wall.gap": "wide"}}, r"'wall\.gap' = 'wide': expected `float`"),
        ({"set": {"wall.side": "up"}}, r"'wall\.side' = 'up'.*right, left"),
        ({"set": {"actor.kpp": 1}}, r"Did you mean 'actor\.kp'"),
        ({"set": {"actor.kp": float("inf")}}, "not a finite number"),
        ({"set": {"actor.period": 1}}, "motors stop between commands"),
        ({"set": {"actor.process": "robot"}}, "safety gate's alone"),
        ({"set": {"predictor.gammas": [1]}}, r"predictor\.gammas"),
        ({"set": {"predictor.predictions": 10**9}}, "over the limit"),
        ({"set": {"predictor.publish": ["ir_10"]}}, "no channel 'ir_10'"),
        ({"set": {"sim.room": "gone.toml"}}, "Cannot read the room"),
        ({"set": {"port": "a-port"}, "robot": "own_robot:Cart"}, "no hardware driver"),
        ({"seconds": -1}, "'seconds'"),
        ({"load": "nowhere"}, "has no checkpoint"),
    ],
)
def test_mistakes_are_named_before_anything_moves(options, message):
    with pytest.raises(CritterError, match=message):
        run("wall-follow-pd", **{"seconds": 1, "out": "out"} | options)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "message"), [("secconds = 1", "Did you mean 'seconds'"), ("version = 2", "version 2")]
)
def test_a_bad_launch_file_says_why(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(CritterError, match=message):
        run("mine.toml")


def test_hardware_runs_only_in_real_time():
    with pytest.raises(CritterError, match="real time only"):
        run(write_launch(), set={"port": "motor.log"})


def test_the_resolved_launch_file_runs_the_same_run_again(recorded):
    again = run(recorded / "launch.toml", out="again").folder
    for name in ("launch.toml", "checkpoint/learner.safetensors"):
        assert (again / name).read_bytes() == (recorded / name).read_bytes()
