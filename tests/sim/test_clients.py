"""Clients that others wrote, unmodified, drive our emulators."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from parts import critter, wait_for
from rigs import emulated

LEROBOT = Path(__file__).parents[2] / ".lerobot" / "bin" / "python"
CALIBRATES_AND_MOVES = """
import dataclasses, json, sys
from lerobot.motors import Motor, MotorCalibration, MotorNormMode, SerialMotorsBus

names = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
bus = SerialMotorsBus(sys.argv[1], {n: Motor(i, "sts3215", MotorNormMode.DEGREES) for i, n in enumerate(names, 1)})
bus.default_timeout = 1000  # for a busy machine
bus.connect()
bus.disable_torque()
offsets = bus.set_half_turn_homings()
bus.write_calibration({n: MotorCalibration(i, 0, offsets[n], 900, 3194) for i, n in enumerate(names, 1)})
assert bus.is_calibrated
print(json.dumps({name: dataclasses.asdict(entry) for name, entry in bus.read_calibration().items()}))
bus.configure_motors()
bus.sync_write("Goal_Position", bus.sync_read("Present_Position") | {"shoulder_pan": 30})
bus.enable_torque()
while abs(bus.read("Present_Position", "shoulder_pan") - 30) > 1.5:
    pass
bus.disconnect(disable_torque=False)
"""


def test_pycreate2():
    pycreate2 = pytest.importorskip("pycreate2", reason="needs the dev group")
    with emulated("create2") as robot:
        bot = pycreate2.Create2(robot.port)
        bot.sleep_timer = 0.02
        bot.start()
        bot.safe()
        before = bot.get_sensors()
        bot.drive_direct(100, -100)
        wait_for(lambda: robot.now()["motors"] == [-0.1, 0.1])
        robot.during(0.3)
        after = bot.get_sensors()
        del bot
        wait_for(lambda: robot.now()["mode"] == "off")
        assert not robot.moving()
    assert (after.open_interface_mode, after.battery_capacity, after.velocity_right) == (2, 2696, 100)
    assert 14_000 < after.voltage < 17_000
    assert after.encoder_counts_right > before.encoder_counts_right
    assert after.encoder_counts_left < before.encoder_counts_left
    assert after.angle > 0


def test_feetechs_sdk():
    sdk = pytest.importorskip("scservo_sdk", reason="needs the dev group")
    with emulated("so101") as robot:
        port, handler = sdk.PortHandler(robot.port), sdk.PacketHandler(0)
        assert port.openPort()
        for servo in range(1, 7):  # it gives up after 34 ms, which a busy machine can take
            wait_for(lambda: handler.ping(port, servo) == (777, sdk.COMM_SUCCESS, 0))  # noqa: B023
        assert handler.ping(port, 7)[1] == sdk.COMM_RX_TIMEOUT
        writer, reader = sdk.GroupSyncWrite(port, handler, 42, 2), sdk.GroupSyncRead(port, handler, 56, 2)
        for servo in (1, 5):
            writer.addParam(servo, list((2400).to_bytes(2, "little")))
            reader.addParam(servo)
        assert writer.txPacket() == sdk.COMM_SUCCESS
        wait_for(lambda: reader.txRxPacket() == 0 and all(abs(reader.getData(s, 56, 2) - 2400) < 15 for s in (1, 5)))
        port.closePort()
        assert np.array(robot.now()["joints"])[[0, 4]] == pytest.approx(353 * np.pi / 2048, abs=0.03)


@pytest.mark.skipif(not LEROBOT.exists(), reason="needs LeRobot: run .ci/lerobot")
def test_lerobots_motor_bus_and_then_the_file_that_it_made():
    with emulated("so101", "--set", "calibrated=false") as robot:
        done = subprocess.run([LEROBOT, "-c", CALIBRATES_AND_MOVES, robot.port], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        assert robot.now()["joints"][0] == pytest.approx(np.radians(30), abs=0.05)
        path = Path("lerobot/robots/so_follower/mine.json")
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(json.loads(done.stdout)))
        assert f"calibrated by {path.resolve()}" in critter("doctor", "--port", robot.port).stdout
