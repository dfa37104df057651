"""`doctor` and `calibrate`, as a person would use them."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import serial
from parts import CRITTER, critter, started, wait_for
from rigs import driven, emulated

from critter.firmware_bridge import port as ports
from critter.firmware_bridge.rigs import read_rig
from critter.firmware_bridge.so101 import NAMES
from critter.firmware_bridge.so101.driver import So101
from critter.robot import CritterError

RISING = ("turn clockwise", "lean forward", "sink", "tip down", "roll anticlockwise", "open")


def calibrate(robot, *options, lie=""):
    """Plays the person, who sees the emulator's true joints. Returns all that was said, and the exit status."""
    command = [*CRITTER, "calibrate", "--port", robot.port, *map(str, options)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    said, question, asked = "", "", 0

    def by_hand(order):
        robot.order(order)
        robot.during(0.1)
        wait_for(lambda: not robot.now()["in_hand"])
        return np.array(robot.now()["joints"])

    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        while letter := process.stdout.read(1).decode(errors="replace"):
            said, question = said + letter, question + letter
            if not question.endswith(("press Enter.\n", "]: ")):
                continue
            answer = "y" * question.endswith("]: ")
            if "from one end" in question:
                by_hand("sweep")
            elif "Fold the arm" in question:
                by_hand("fold")
            elif "Lift the arm" in question or "Raise the arm" in question:
                raised = by_hand("raise")
            elif "Make the" in question:
                moved = [0.3 * (words in question) for words in RISING]
                by_hand("pose " + " ".join(map(str, np.add(robot.now()["joints"], moved))))
            elif found := re.search(r"servo of (\w+) alone|Chain all", question):
                for servo, name in enumerate(NAMES, 1):
                    robot.order(f"{'attach' if found[1] in (name, None) else 'remove'} {servo}")
                robot.during(0.1)
            elif "Did the" in question:
                rose = robot.now()["joints"][asked] > raised[asked]
                answer = "y" if (rose == (RISING[asked] in question)) != (NAMES[asked] == lie) else "n"
                asked += 1
            process.stdin.write(f"{answer}\n".encode())
            question = ""
    return said, process.returncode


@pytest.mark.parametrize("device", ["create2", "critterbot", "so101"])
def test_doctor_identifies_each_robot_without_moving_it_and_a_run_for_another_is_refused(device):
    other = {"create2": "so101", "critterbot": "create2", "so101": "critterbot"}[device]
    with emulated(device) as robot:
        found = critter("doctor", "--port", robot.port)
        wrong = critter("run", "nexting", "--robot", other, "--port", robot.port, "--out", "out")
        entries = robot.log()
    assert found.returncode == 0, found.stdout
    assert f"--robot {device}" in found.stdout
    assert re.search(r"\d+ readings a second; it answers in [\d.]+ ms", found.stdout)
    assert (wrong.returncode, len(wrong.stderr.splitlines())) == (1, 1)
    assert f"Use --robot {device}" in wrong.stderr
    assert not Path("out").exists()
    assert not any(entry.get("goals_written", any(entry["motors"])) for entry in entries)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["so101", "--at", "0:remove 4"], "No reply from wrist_flex (servo 4)"),
        (["so101", "--set", "baud=115200"], "set to 115200 baud"),
        (["create2", "--set", "baud=19200", "--at", "0:battery 0.05"], "battery is low"),
    ],
)
def test_doctor_explains(options, words):
    with emulated(*options) as robot:
        done = critter("doctor", "--port", robot.port)
    assert done.returncode == 1
    assert words in done.stdout


def test_ports_that_cannot_be_used_are_explained(monkeypatch):
    Path("notes.txt").touch()
    for path, words in (("gone", "There is no port"), ("notes.txt", "is not a serial port")):
        with pytest.raises(CritterError, match=words):
            ports.Port(path, 115200)
    with emulated("create2") as robot, serial.Serial(robot.port):
        assert f"is busy: process {os.getpid()} (" in critter("doctor", "--port", robot.port).stdout

    def refuse(_):
        raise serial.SerialException(13, "Permission denied")

    ours, theirs = pty.openpty()
    monkeypatch.setattr(os, "access", lambda *_: False)  # tests may run as root, who is refused nothing
    monkeypatch.setattr(serial.Serial, "open", refuse)
    with pytest.raises(CritterError, match=r"sudo usermod -aG \w+ \$USER"):
        ports.Port(os.ttyname(theirs), 115200)
    os.close(ours), os.close(theirs)


def test_a_new_arm_is_calibrated_across_the_wrap_and_with_joints_reversed():
    with emulated("so101", "--set", "calibrated=false", "--set", "reversed=[2, 6]", "--seed", 3) as robot:
        assert "critter calibrate" in critter("run", "park", "--port", robot.port).stderr
        said, status = calibrate(robot, "--rig", "desk")
        assert status == 0, said
        assert not any(robot.now()["torque"])
        rig = read_rig("desk")
        robot.order("pose 1.5 -0.5 -1.2 0.7 -2 1.2")
        with driven(So101, robot.port) as arm:
            arm.until(lambda: np.allclose([*arm.values.values()][:6], (1.5, -0.5, -1.2, 0.7, -2, 1.2), atol=0.02))
    assert [rig.joints[name].sign for name in NAMES] == [1, -1, 1, 1, 1, -1]
    ends = [
        (joint.range_min + joint.homing_offset, joint.range_max + joint.homing_offset) for joint in rig.joints.values()
    ]
    assert sum(low // 4096 != high // 4096 for low, high in ends[:4]) >= 1, "a sweep crossed from 4095 to 0"


def test_a_new_leader_is_numbered_and_calibrated_without_ever_being_driven():
    new = "--set", "calibrated=false", "--set", "leader=true", "--set", "reversed=[3]"
    with emulated("so101", *new) as robot:
        said, status = calibrate(robot, "--leader", "--number-servos")
        assert robot.now()["goals_written"] == 0
    assert status == 0, said
    rig = read_rig("so101-leader")
    assert rig.leader
    assert [joint.sign for joint in rig.joints.values()] == [1, 1, -1, 1, 1, 1]


def test_a_lerobot_file_is_found_and_never_rewritten_and_the_arm_moves_only_once_confirmed():
    with emulated("so101") as robot:
        joints = read_rig(f"{robot.port}.toml").joints
        Path(f"{robot.port}.toml").unlink()
        path = Path("lerobot/robots/so101_follower/mine.json")
        path.parent.mkdir(parents=True)
        keys = "homing_offset", "range_min", "range_max"
        entries = {
            n: {"id": i, "drive_mode": 0} | {k: getattr(joints[n], k) for k in keys} for i, n in enumerate(NAMES, 1)
        }
        path.write_text(json.dumps(entries))
        before = path.read_bytes(), path.stat().st_mtime_ns

        refused = critter("run", "nexting", "--robot", "so100", "--port", robot.port, "--no-report")
        assert "confirmed which way each joint turns" in refused.stderr
        assert np.ptp([entry["joints"] for entry in robot.log()], axis=0).max() < 0.06
        assert not any(robot.now()["torque"])
        said, status = calibrate(robot, lie="shoulder_lift")
    assert "from one end" not in said
    assert status == 1
    assert "an answer or the pose was wrong" in said
    assert not list(Path().glob("config/**/*.toml"))
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before


def test_the_view_is_saved_with_the_rig_and_checked_at_each_start():
    with emulated("so101", "--seed", 4, camera=True) as robot:
        said, status = calibrate(robot, "--rig", "desk", "--camera", robot.said("camera"))
        assert status == 0, said
        assert read_rig("desk").view.error < 1.5
        with started("play", "--rig", "desk") as launcher:
            wait_for(lambda: "Calibrated" in Path("output.txt").read_text())
            launcher.terminate()
    checked = json.loads(Path("out/summary.json").read_text())["nodes"]["calibrator"]
    assert (checked["saved_rig_holds"], checked["touches"]) == (True, 0)
