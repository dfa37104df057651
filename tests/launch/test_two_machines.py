"""Two machines, each with its own folder and keys, over the loopback interface."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import zmq
from browsing import Client, address
from parts import CRITTER, critter, wait_for
from rigs import emulated, fuzz
from safetensors.numpy import load_file

from critter.launch.remote import keys, protocol
from critter.launch.remote.protocol import Beat, Frames, Hello, note_frames
from critter.launch.schema import launch_digest
from critter.robot import CritterError, Observation, Stop, Weights
from critter.robot.messages import TOPICS
from critter.robot.node import Envelope
from critter.robot.storage.recording import Recording


class Machine:
    def __init__(self, name, stack, monkeypatch):
        self.folder, self.stack = Path(name).resolve(), stack
        self.folder.mkdir()
        self.environment = os.environ | {"XDG_CONFIG_HOME": str(self.folder), "XDG_STATE_HOME": str(self.folder)}
        self.monkeypatch = monkeypatch
        with self.as_it():
            self.key, self.keys = keys.make_key(), keys.Keys()

    @contextmanager
    def as_it(self):
        with self.monkeypatch.context() as patch:
            patch.setenv("XDG_CONFIG_HOME", str(self.folder))
            yield

    def allow(self, *others):
        with self.as_it():
            for other in others:
                keys.allow(other.key.upper())

    def run(self, *arguments, out="out"):
        output = self.stack.enter_context((self.folder / "output.txt").open("w"))
        command = [*CRITTER, "run", *map(str, arguments), "--out", out, "--set", "checkpoint_seconds=0.3"]
        command += ["--no-report"] * (out != "back")
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        self.process = subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams)
        self.stack.enter_context(self.process)
        self.stack.callback(self.process.kill)

    def said(self):
        return (self.folder / "output.txt").read_text()

    def summary(self, out="out"):
        return json.loads((self.folder / out / "summary.json").read_text())

    def steps(self, node, out="out"):
        path = self.folder / out / "checkpoint" / f"{node}.safetensors"
        return int(load_file(path)["steps"]) if path.exists() else 0


@pytest.fixture
def machines(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        where = f"127.0.0.1:{free.getsockname()[1]}"
    with ExitStack() as stack:
        pi, laptop, stranger = (Machine(name, stack, monkeypatch) for name in ("pi", "laptop", "stranger"))
        pi.allow(laptop)
        laptop.allow(stranger, pi)
        stranger.allow(pi)
        yield pi, laptop, stranger, where


def test_the_laptop_learns_and_the_robot_stops_while_it_is_away_and_either_may_return(machines):
    pi, laptop, _, where = machines
    with emulated("create2") as robot:
        on_robot = ["wall-follow", "--robot", "create2", "--port", robot.port, "--listen", where]
        laptop.run("wall-follow", "--connect", where)
        wait_for(lambda: "Waiting for the robot" in laptop.said())
        pi.run(*on_robot, "--set", "wall.side=left")
        wait_for(lambda: pi.steps("actor") > 5 and robot.moving())

        laptop.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: "operator's machine is silent" in pi.said() and not robot.during(0.3))
        laptop.process.kill()
        laptop.process.wait()
        wait_for(lambda: "has dropped out" in pi.said())
        assert not robot.during(0.2)
        learnt = laptop.steps("learner")
        laptop.run("wall-follow", "--connect", where, out="back")
        assert wait_for(lambda: laptop.steps("learner", "back")) >= learnt
        wait_for(lambda: pi.steps("actor") > learnt and robot.moving())

        pi.process.kill()
        wait_for(lambda: "The robot has dropped out" in laptop.said())
        wait_for(lambda: critter("doctor", "--port", robot.port).returncode == 0)
        pi.run(*on_robot, "--seconds", 3, out="second")
        assert (pi.process.wait(120), laptop.process.wait(120)) == (0, 0), laptop.said()
    seqs = [o.seq for _, o in Recording(pi.folder / "out").read(Observation)]
    assert seqs == list(range(len(seqs))), "the robot's own recording has no gap"
    assert 'side = "left"' in (laptop.folder / "back/launch.toml").read_text()
    assert pi.summary("second")["nodes"]["actor"]["steps"] > learnt
    assert laptop.summary("back-2")["origin"] == "emulator: create2"
    assert (laptop.folder / "back-2/report.html").exists()
    assert not (pi.folder / "second/checkpoint/learner.safetensors").exists()


def test_unattended_it_drives_alone_and_only_a_listed_key_can_read_or_command(machines):
    pi, laptop, stranger, where = machines
    pi.run("nexting", "--listen", where, "--unattended")
    wait_for(lambda: " of 300 s" in pi.said())

    def ask(machine, words):
        """Whether anything came back."""
        with zmq.Context() as context, context.socket(zmq.DEALER) as client:
            client.linger = 0
            if machine:
                client.curve_secretkey, client.curve_publickey = machine.keys.secret, machine.keys.public
                client.curve_serverkey = pi.keys.public
            client.connect(f"tcp://{where}")
            client.send_multipart(note_frames(Hello(protocol.VERSION, "test", launch_digest("nexting"))))
            client.send(b"garbage")
            client.send_multipart(note_frames(Beat(1, True, False, [(1, Stop(words))])))
            heard = client.poll(60_000 if machine is laptop else 700)
            if heard:
                wait_for(lambda: words in pi.said())
            return bool(heard)

    assert not ask(None, "by nobody")
    assert not ask(stranger, "by a stranger")
    stranger.run("nexting", "--connect", where)
    wait_for(lambda: f"keygen --allow {stranger.key}" in stranger.said())
    assert ask(laptop, "by the laptop")
    for arguments, words in ((["wall-follow"], "another launch file"), (["nexting", "--seed", 9], "robot's to set")):
        laptop.run(*arguments, "--connect", where)
        assert laptop.process.wait(60) == 1
        assert words in laptop.said()
    pi.process.terminate()
    pi.process.wait(60)
    assert f"not listed: {stranger.key}" in pi.said()
    assert [stop.reason for _, stop in Recording(pi.folder / "out").read(Stop)] == ["by the laptop"]
    assert pi.summary()["distance"] > 0
    assert pi.summary()["network"]["malformed"] == 1


def test_the_laptops_dashboard_drives_and_the_robot_keeps_the_episode(machines):
    pi, laptop, _, where = machines
    pi.run("teleop", "--listen", where, "--episodes", 1)
    laptop.run("teleop", "--connect", where, "--task", "Go on")
    client = Client(address(laptop.folder / "output.txt"))
    client.until(lambda state: state["t"] > 0.2)
    client.do("record", what="toggle")
    client.until(lambda state: client.do("drive", axes=[0, 0.4]) or (state["action"][2] == 1 and state["episode"]))
    assert client.until(lambda state: state["free"] and len((state["prediction"] or {}).get("names", ())) == 42)
    client.do("record", what="stop", outcome="success")
    assert (pi.process.wait(60), laptop.process.wait(60)) == (0, 0)
    assert [(e.task, e.outcome) for e in Recording(pi.folder / "out").episodes()] == [("Go on", "success")]
    assert Recording(laptop.folder / "out").episodes() == []


def test_keygen_keeps_its_key_private_and_never_replaces_it():
    assert "critter keygen" in critter("run", "nexting", "--listen", "127.0.0.1:1").stderr
    key = critter("keygen").stdout.split()[0]
    assert keys.make_key() == key
    assert Path("config/critter/keys/secret").stat().st_mode & 0o077 == 0
    with pytest.raises(CritterError, match="No other machine"):
        keys.Keys().check()
    with pytest.raises(CritterError, match="64 hex digits"):
        keys.allow(key[:-1])
    keys.allow_list().write_text(f"\ufeff# the lab\r\n\r\n  {key.upper()} my laptop\r\n")
    assert keys.Keys().allowed() == [keys.Keys().public]


def test_malformed_messages_and_pulses_do_no_harm():
    frames, secret = Frames(TOPICS), bytes(32)
    messages = [Weights("wall", 1, np.zeros((2, 3))), Observation(1, 0.5, *np.ones((2, 3), np.float32)), Stop()]
    good = [parts[0] for parts in frames.pack([Envelope(1, "learner", 0, message) for message in messages])]
    fuzz(lambda data: frames.unpack([data]), [*good, *note_frames(Beat(1, True, False, [(1, Stop())]))])
    assert frames.unpack(good[:1])[0].message.array.shape == (2, 3)
    assert Frames([Weights]).unpack(good[2:]) is None

    signed, counts = protocol.pulse(secret, 7), set()
    fuzz(lambda data: counts.add(protocol.pulse_count(secret, data) if data != signed else -1), [signed])
    assert (counts, protocol.pulse_count(secret, signed)) == ({-1}, 7)
