"""Faults in real processes. The witness robot has no watchdog, so only Critter can stop its motor."""

import fcntl
import json
import os
import pty
import signal
import termios
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from parts import critter, motor_log, started, survivors, wait_for, worker, write_launch
from safetensors.numpy import load_file

from critter.robot import Health, Observation
from critter.robot.storage.recording import Recording

LEARNER = '[nodes.learner]\nuse = "predictor"\npredictions = 0'


def summary():
    return json.loads(Path("out/summary.json").read_text())


def output():
    return Path("output.txt").read_text()


def observations():
    return [observation for _, observation in Recording("out").read(Observation)]


def moving():
    return motor_log()[-1:] == [0.25]


def stopped():
    return motor_log()[-1:] == [0]


def saved_steps():
    path = Path("out/checkpoint/learner.safetensors")
    return int(load_file(path)["steps"]) if path.exists() else 0


@pytest.mark.parametrize(
    ("number", "target"),
    [
        (signal.SIGINT, "group"),
        (signal.SIGTERM, "everyone"),
        (signal.SIGHUP, "robot"),
        (signal.SIGTERM, "learner"),
        (signal.SIGTSTP, "group"),
    ],
)
def test_a_signal_stops_the_motors_and_then_saves(number, target):
    with started(write_launch(more=LEARNER), report=(report := target == "everyone")) as launcher:
        wait_for(moving)
        if target == "group":
            os.killpg(launcher.pid, number)
        for process in survivors() if target == "everyone" else filter(None, [worker(target)]):
            process.send_signal(number)
    assert stopped()
    assert launcher.returncode > 128
    assert summary()["ended"] == "interrupted"
    assert not observations()[-1].action.any()
    assert Path("motor.log").stat().st_mtime_ns <= Path("out/checkpoint/learner.safetensors").stat().st_mtime_ns
    assert Path("out/report.html").exists() == report


@pytest.mark.parametrize("host", ["--lockstep", "--inline"])
def test_ctrl_c_ends_simulated_time_in_order_too(host):
    with started(write_launch(more=LEARNER), host) as launcher:
        wait_for(moving)
        launcher.send_signal(signal.SIGINT)
    assert stopped()
    assert (launcher.returncode, summary()["ended"]) == (130, "interrupted")
    assert len(observations()) == summary()["nodes"]["robot"]["observations"]


def test_ctrl_c_during_start_up_leaves_nothing():
    with started("wall-follow") as launcher:
        wait_for(lambda: worker("recorder"))
        launcher.send_signal(signal.SIGINT)
    assert launcher.returncode == 130
    assert "Traceback" not in output()


def test_keys_stop_and_clear_and_closing_the_terminal_ends_the_run():
    ours, theirs = pty.openpty()
    screen, closing = bytearray(), threading.Event()

    def watch():
        os.set_blocking(ours, False)
        while not closing.wait(0.01):
            with suppress(OSError):
                screen.extend(os.read(ours, 1 << 16))
        os.close(ours)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with started(
        write_launch(), report=True, env=environment, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **streams
    ):
        os.close(theirs)
        threading.Thread(target=watch, daemon=True).start()
        wait_for(lambda: moving() and b"space: emergency stop" in screen)
        os.write(ours, b" ")
        wait_for(lambda: stopped() and b"STOPPED: emergency stop" in screen)
        os.write(ours, b"c")
        wait_for(moving)
        closing.set()
    assert stopped()
    assert summary()["ended"] == "interrupted"
    assert Path("out/report.html").exists()


@pytest.mark.parametrize("host", [[], ["--lockstep"]])
def test_killing_the_launcher_leaves_no_orphan_even_a_stuck_one(host):
    with started(write_launch(more=LEARNER), *host) as launcher:
        wait_for(moving)
        bus = Path(next(p for p in survivors() if "janitor" in " ".join(p.info["cmdline"])).info["cmdline"][-1])
        assert bus.stat().st_mode & 0o077 == 0
        worker("learner").suspend()
        launcher.kill()
    assert stopped()
    assert not bus.exists()
    recording = Recording("out")
    assert not list(recording.read(Observation))[-1][1].action.any()
    assert recording.finished


def test_a_node_stuck_in_its_step_dies_with_the_launcher():
    with started(write_launch('fault = "hang"')) as launcher:
        wait_for(stopped)
        launcher.kill()
    assert stopped()


def test_the_motors_stop_while_the_actor_is_stalled_and_go_on_after():
    with started(write_launch()) as launcher:
        wait_for(moving)
        worker("actor").suspend()
        wait_for(stopped)
        worker("actor").resume()
        wait_for(moving)
        launcher.terminate()
    assert summary()["ended"] == "interrupted"


def test_the_motors_stop_when_the_actor_sends_nan():
    with started(write_launch('fault = "nan"'), "--seconds", 2) as launcher:
        pass
    assert launcher.returncode == 0
    assert summary()["nodes"]["robot"]["refused"]["non-finite"] > 0
    assert {o.action[0] for o in observations()} == {0, 0.25}
    assert not any(o.action.any() for o in observations() if o.t > 1)


@pytest.mark.parametrize("host", [[], ["--lockstep"]])
def test_a_crash_ends_the_run_with_its_traceback(host):
    with started(write_launch('fault = "raise"', LEARNER), *host) as launcher:
        pass
    assert stopped()
    assert launcher.returncode == 1
    assert 'raise ZeroDivisionError("a bug of the user\'s")' in output()
    assert "The node 'actor' crashed" in output().splitlines()[-1]
    assert summary()["ended"] == "failed"


@pytest.mark.parametrize(("fault", "message"), [("hang", "'actor' stalled"), ("segfault", "killed by SIGSEGV")])
def test_an_actor_that_hangs_or_faults_ends_the_run(fault, message):
    with started(write_launch(f'fault = "{fault}"'), "--set", "patience=3") as launcher:
        pass
    assert stopped()
    assert launcher.returncode == 1
    assert message in output()


@pytest.mark.parametrize("name", ["actor", "recorder", "robot"])
def test_a_dead_process_ends_the_run_and_is_named(name):
    with started(write_launch(more=LEARNER), report=True) as launcher:
        wait_for(lambda: moving() and len(observations()) > 10)
        worker(name).kill()
    assert stopped() or name == "robot"
    assert launcher.returncode == 1
    assert f"'{name}' was killed by SIGKILL" in output()
    assert Path("out/report.html").exists()
    assert saved_steps() > 0


def test_a_stalled_and_then_dead_learner_costs_no_control_and_restarts_from_its_checkpoint():
    with started(write_launch(more=LEARNER), "--set", "checkpoint_seconds=0.2") as launcher:
        wait_for(lambda: saved_steps() > 20)
        first = worker("learner")
        first.suspend()
        stalled_at = observations()[-1].t
        wait_for(lambda: observations()[-1].t > stalled_at + 1)
        before = saved_steps()
        first.kill()
        after = wait_for(lambda: saved_steps() != before and saved_steps())
        launcher.terminate()
    assert after > before
    assert summary()["timing"]["restarts"] == {"learner": 1}
    assert "Restarting it" in output()
    since = [o.action.any() for o in observations() if o.t > stalled_at]
    assert sum(since) > 0.9 * len(since)


def test_killing_everything_loses_only_the_last_moments():
    with started(write_launch()) as launcher:
        wait_for(lambda: moving() and any(Recording("out").read(Health)))
        seen = len(observations())
        launcher.send_signal(signal.SIGSTOP)
        for name in ("recorder", "actor", "robot"):
            worker(name).kill()
        launcher.kill()
    assert [o.seq for o in observations()][:seen] == list(range(seen))
    for command in (["report", "out"], ["export", "out", "run.csv"], ["replay", "out", "--launch", "nexting"]):
        assert critter(*command).returncode == 0
    assert "unfinished" in Path("out/report.html").read_text()


def test_on_hardware_a_stop_holds_through_a_restart_until_it_is_cleared():
    command = ["run", write_launch(), "--port", "motor.log", "--seconds", 1, "--no-report"]
    Path("hot").touch()
    assert "Stopped: overheated" in critter(*command).stdout
    Path("hot").unlink()
    Path("motor.log").unlink(missing_ok=True)
    assert "--clear-stop" in critter(*command).stdout
    assert motor_log() == []
    critter(*command, "--clear-stop")
    assert 0.25 in motor_log()
    assert "Stopped" not in critter(*command).stdout
