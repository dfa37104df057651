"""Whole runs on emulated hardware. The Create 2 has no watchdog, so only Critter can stop its wheels."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from parts import critter, started, wait_for
from rigs import emulated, process_of

from critter.launch import run
from critter.robot import Observation
from critter.robot.storage.recording import Recording
from critter.robot.storage.tensors import origins_of

SPIN = """
[nodes.actor]
use = "parts:Spin"
[nodes.learner]
use = "predictor"
predictions = 0
"""


def spinning(robot):
    Path("spin.toml").write_text(SPIN)
    return "spin.toml", "--robot", Path(robot.port).name, "--port", robot.port


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def output():
    return Path("output.txt").read_text()


def still(robot):
    return wait_for(lambda: not robot.during(0.25))


def test_freezing_any_process_stops_the_wheels_until_it_thaws():
    with emulated("create2") as robot, started(*spinning(robot)) as launcher:
        for name in ("actor", "learner", "recorder", "robot", "janitor", "deadman", "launcher"):
            wait_for(robot.moving)
            process = process_of(launcher, name)
            process.suspend()
            assert still(robot), name
            process.resume()
        wait_for(robot.moving)

        frozen = [process_of(launcher, name) for name in ("robot", "actor")]
        for process in frozen:
            process.suspend()
        still(robot)
        frozen[0].resume()
        assert not robot.during(0.5), "the commands that waited for the driver are old"
        frozen[1].resume()
        wait_for(robot.moving)
        launcher.terminate()
        launcher.wait()
        assert (robot.now()["mode"], robot.now()["ever_full"]) == ("passive", False)
    assert "Paused: the process 'recorder' is frozen." in output()
    assert summary()["nodes"]["robot"]["pauses"]["the launcher is not answering"] >= 1


@pytest.mark.parametrize("name", ["robot", "launcher", "deadman", "janitor", "group"])
def test_killing_any_process_stops_the_wheels_and_lets_it_charge(name):
    with emulated("create2") as robot:
        with started(*spinning(robot)) as launcher:
            wait_for(robot.moving)
            if name == "group":
                os.killpg(process_of(launcher, "janitor").pid, signal.SIGKILL)
                launcher.kill()
            else:
                process_of(launcher, name).kill()
            assert still(robot)
        assert robot.now()["mode"] == "passive"
    assert name in ("launcher", "group") or "was killed" in output()


def test_its_button_latches_through_a_restart_and_a_low_battery_ends_the_run():
    with emulated("create2") as robot:
        with started(*spinning(robot)) as launcher:
            wait_for(robot.moving)
            busy = critter("doctor", "--port", robot.port)
            robot.order("press")
            wait_for(lambda: "Clean button" in output())
            still(robot)
            launcher.terminate()
        assert f"is busy: process {launcher.pid} (" in busy.stdout
        assert "--clear-stop" in critter("doctor", "--port", robot.port).stdout
        robot.order("battery 0.05")
        done = critter("run", *spinning(robot), "--clear-stop", "--out", "flat")
        assert robot.now()["mode"] == "passive"
    assert "Ending the run: the battery is low" in done.stdout
    assert "battery is low" in Path("flat/report.html").read_text()


def test_weights_from_simulation_start_at_half_speed_and_keep_their_origin_for_a_while():
    run("wall-follow", robot="create2", seconds=3, out="simulated")
    with emulated("create2") as robot:
        loaded = {"robot": "create2", "port": robot.port, "seconds": 1.5}
        slow = run("wall-follow", load="simulated", out="slow", frozen=True, **loaded)
        run("wall-follow", out="fresh", **loaded)
        same = run("wall-follow", load="fresh", **loaded)
    assert slow.summary["nodes"]["robot"]["reduced_speed"]
    assert "reduced_speed" not in same.summary["nodes"]["robot"]
    fastest = {name: max(o.action[0] for _, o in Recording(name).read(Observation)) for name in ("slow", "fresh")}
    firsts = [next(Recording(name).read(Observation))[1] for name in fastest]
    assert any(np.isfinite(first.values).all() for first in firsts), "one may be late, on a busy machine"
    assert fastest["slow"] <= fastest["fresh"] / 2 + 1e-6
    assert [Recording(name).origin for name in ("simulated", "slow")] == ["simulation", "emulator: create2"]
    assert origins_of(Path("slow/checkpoint/actor.safetensors")) == ["simulation"]
    assert origins_of(Path("fresh/checkpoint/actor.safetensors")) == ["emulator: create2"]


def test_a_folded_arm_gets_up_waits_for_its_camera_holds_when_a_process_dies_and_parks_when_asked():
    with emulated("so101", camera=True) as robot:
        robot.order("pose 0.26 -1.61 1.45 1.08 2.6 0.47")  # the straight way up would take its jaw through its base
        with started("play", "--port", robot.port) as launcher:
            wait_for(lambda: robot.now()["joints"][0] > 0.5)
            robot.order("camera 0")
            wait_for(lambda: "gives no fresh picture" in output())
            still(robot)
            robot.order("camera 1")
            wait_for(robot.moving)
            process_of(launcher, "actor").kill()
        assert "left holding" in output()
        assert all(robot.now()["torque"])
        assert critter("run", "park", "--port", robot.port, "--no-report").returncode == 0
        assert not any(robot.now()["torque"])
        assert robot.now()["joints"][1] < -1.6


def test_a_follower_meets_its_leader_slowly_and_ctrl_c_parks_it():
    pose = (0.6, -1.0, 0.8, 0.9, 0.3, 0.5)
    with emulated("so101") as robot, emulated("so101", "--set", "leader=true", "--seed", 5) as leader:
        leader.order("pose " + " ".join(map(str, pose)))
        with started("teleop", "--robot", "so101", "--port", robot.port, "--leader", leader.port) as launcher:
            wait_for(lambda: np.allclose(robot.now()["joints"], pose, atol=0.06))
            launcher.send_signal(signal.SIGINT)
        assert not any(robot.now()["torque"])
        assert leader.now()["goals_written"] == 0
    actions = np.array([o.action for _, o in Recording("out").read(Observation)])
    assert np.abs(np.diff(actions[5:], axis=0)).max() < 0.05
    assert critter("replay", "out", "--out", "again").returncode == 0, "it opens no leader"
