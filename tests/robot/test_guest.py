import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq
from parts import Witness, motor_log

from critter.launch import run
from critter.robot import CritterError

EXAMPLE = Path(__file__).parents[2] / "examples/outside_policy.py"


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        yield short


def test_the_example_drives_from_an_environment_with_no_critter(folder):
    Path("site").mkdir()
    for package in (zmq, msgspec):
        for path in Path(package.__file__).parents[1].glob(f"*{package.__name__}*"):
            Path("site", path.name).symlink_to(path)
    bare = {"env": {"PYTHONPATH": "site"}, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    assert "No module named 'critter'" in subprocess.run([sys.executable, "-S", "-c", "import critter"], **bare).stdout
    with subprocess.Popen([sys.executable, "-S", EXAMPLE, f"ipc://{folder}/socket"], **bare) as guest:
        try:
            summary = run("guest", robot="crawler", seconds=10, set={"guest.folder": folder}).summary
            assert guest.communicate(timeout=60)[0] == "The run has ended.\n"
        finally:
            guest.kill()
    assert summary["speed"] > 0.02
    assert summary["nodes"]["guest"] == {"joined": 1, "commands": 99, "errors": 0}


def test_bad_requests_are_answered_and_move_nothing(folder):
    def guest():
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.rcvtimeo, socket.linger = 30_000, 0
            socket.connect(f"ipc://{folder}/socket")

            def ask(request, *message):
                socket.send(request + (b"\0" + msgspec.msgpack.encode([[0, "operator", 0, message]])) * bool(message))
                return msgspec.msgpack.decode(socket.recv().partition(b"\0")[2])

            said = [ask(b"")]
            ask(b"hello")
            seq, *_, session = ask(b"")[-1][3]
            full, nan = (np.float32([value]).tobytes() for value in (7, np.nan))
            said += [ask(b"witness/command\0\xc1"), ask(b"witness/takeover", True), ask(b"witness/stop", "", True)]
            commands = [(nan, seq, session), (full * 2, seq, session), (full, seq, 1), (full, seq, session, "teleop")]
            said += [ask(b"witness/command", *command) for command in commands]
            assert motor_log() == []
            applied = ask(b"witness/command", full, seq, session)[-1][3][3]
            ask(b"witness/stop", "enough")
            socket.send(b"witness/end\0" + msgspec.msgpack.encode([[0, "", 0, []]]))
            while not socket.recv().startswith(b"witness/end"):
                pass
            return said, np.frombuffer(applied, np.float32)

    with ThreadPoolExecutor() as pool:
        asked = pool.submit(guest)
        summary = run("guest", robot=Witness, set={"guest.folder": folder, "guest.patience": 20}).summary
    said, applied = asked.result()
    words = "hello", "malformed", "must begin", "Only a person", "finite", "finite", "session", "policy"
    assert all(word in error for word, error in zip(words, said, strict=True))
    assert (applied.tolist(), motor_log()) == ([1], [1, 0])
    assert summary["nodes"]["robot"]["latched"] == "enough"
    assert not any(Path(folder).iterdir())


def test_it_wants_a_private_folder_and_does_not_wait_for_ever(folder):
    changes = {"guest.folder": folder, "guest.patience": 0.05}
    with pytest.raises(CritterError, match="No guest has joined"):
        run("guest", robot=Witness, set=changes)
    Path(folder).chmod(0o755)
    with pytest.raises(CritterError, match="Others have access"):
        run("guest", robot=Witness, set=changes)
