"""The dashboard's guards, the terminal's keys, and datasets, without a browser."""

import fcntl
import http.client
import os
import pty
import termios
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from browsing import Client, address
from parts import critter, motor_log, started, survivors, wait_for
from rigs import mutations
from websockets.exceptions import ConnectionClosed, InvalidStatus

from critter.robot import Observation
from critter.robot.storage import episodes
from critter.robot.storage.recording import Recording

WITNESS = "teleop", "--robot", "parts:Witness", "--set", "predictor.predictions=0"


def test_only_its_own_page_on_loopback_with_the_token_is_answered_and_a_stalled_one_costs_nothing():
    with started(*WITNESS) as launcher:
        url = urlsplit(address())
        first = Client(address(), origin=f"http://{url.netloc}")
        assert {c.laddr.ip for c in psutil.Process(launcher.pid).net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }

        def status(path, **headers):
            connection = http.client.HTTPConnection(url.netloc, timeout=60)
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

        assert [status(url.path), status(url.path + "main.js", Host="localhost:8080")] == [200, 200]
        assert [status("/"), status("/main.js"), status(url.path[:-2] + "/"), status("/%ff/")] == [403] * 4
        assert [status(url.path, Host="example.test"), status(url.path, Origin="http://localhost:1")] == [403] * 2
        assert status(url.path + "../server.py") in (403, 404)
        with pytest.raises(InvalidStatus, match="403"):
            Client(address(), origin="null")

        stalled = [Client(address()) for _ in range(10)]
        for client in stalled:
            client.do("show", channels=["speed"])
        first.until(lambda state: state["t"] > 1)
        for data in mutations([b'{"do": "drive", "axes": [0, 0], "seen": 1}', b'{"do": "show", "gamma": 1}'], 300):
            first.socket.send(data.decode(errors="replace"))
        first.do("drive", axes=[7])
        assert first.until(lambda state: "<= 1" in state.get("refusal", ""))
        first.do("drive", axes=[1], seen=0)
        assert first.until(lambda state: "too far behind" in state["refusal"])
        assert motor_log() == []

        wait_for(lambda: first.do("drive", axes=[0.5]) or motor_log())
        wait_for(lambda: motor_log()[-1] == 0)  # by silence alone
        first.socket.send("x" * 100_000)
        with pytest.raises(ConnectionClosed):
            first.until(lambda _: False)
        launcher.terminate()
    assert not any(url.path.strip("/").encode() in path.read_bytes() for path in Path("out").rglob("*.*"))
    seqs = [observation.seq for _, observation in Recording("out").read(Observation)]
    assert seqs == list(range(len(seqs)))


def test_a_terminal_drives_and_records():
    ours, theirs = pty.openpty()
    screen, closing = bytearray(), threading.Event()

    def watch():
        os.set_blocking(ours, False)
        while not closing.wait(0.01):
            with suppress(OSError):
                screen.extend(os.read(ours, 1 << 16))

    options = dict.fromkeys(("stdin", "stdout", "stderr"), theirs) | {"env": os.environ | {"TERM": "xterm"}}
    words = *WITNESS, "--no-dashboard", "--task", "[red]go[/]", "--episodes", 1
    with started(*words, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **options) as launcher:
        threading.Thread(target=watch, daemon=True).start()
        wait_for(lambda: b"w/s: forward" in screen and b"0 episodes saved" in screen)
        os.write(ours, b"\r")
        wait_for(lambda: b"RECORDING" in screen)
        wait_for(lambda: os.write(ours, b"\x1b[B") and motor_log())
        assert motor_log()[0] == pytest.approx(-0.6)
        wait_for(lambda: motor_log()[-1] == 0)
        os.write(ours, b"N")
    closing.set()
    assert launcher.returncode == 0
    assert b"Dashboard" not in screen
    assert [(e.task, e.outcome) for e in Recording("out").episodes()] == [("[red]go[/]", "failure")]


def test_a_killed_session_keeps_what_it_called_saved_and_the_next_adds_to_the_dataset_untouched():
    def record(number):
        client = Client(address())
        client.until(lambda state: state["t"] > 0.2)
        client.do("record", what="toggle")
        began = client.until(lambda state: state["episode"] and state["episode"]["number"] == number and state["t"])
        client.until(lambda state: state["t"] > began + 0.3)
        client.do("record", what="toggle")
        client.do("record", what="toggle")
        client.until(lambda state: [e["state"] for e in state["episodes"]] == ["saved", "open"])
        return client.state

    with started(*WITNESS, "--dataset", "data"):
        record(0)
        for process in survivors():
            process.suspend()
        for process in survivors():
            process.kill()
    before = {path: path.read_bytes() for path in Path("data").rglob("*.*")}
    with started(*WITNESS, "--dataset", "data") as launcher:
        assert record(2)["tally"]["saved"] == 2
        launcher.terminate()
    assert before == {path: path.read_bytes() for path in Path("data/run-0001").rglob("*.*")}
    found = [(run.name, e.number, e.state) for run in episodes.runs_in(Path("data")) for e in Recording(run).episodes()]
    assert found == [
        ("run-0001", 0, "saved"),
        ("run-0001", 1, "open"),
        ("run-0002", 2, "saved"),
        ("run-0002", 3, "saved"),
    ]
    other = critter("run", "teleop", "--dataset", "data")
    assert "made with the robot witness, not critterbot" in other.stderr
    assert not Path("data/run-0003").exists()
