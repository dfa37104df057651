"""The Critterbot's driver against its emulator, which is served by a thread."""

import os
import pty
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from critterbot_inputs import malformed
from parts import wait_for

from critter.firmware_bridge.critterbot import SPEC, link, protocol
from critter.firmware_bridge.critterbot.driver import Critterbot
from critter.firmware_bridge.critterbot.protocol import BAUD, Decoder, Frame, Kind, encode
from critter.firmware_bridge.device import DeviceSettings
from critter.firmware_bridge.port import Port
from critter.robot import CritterError
from critter.robot.kinematics import odometry_matrix
from critter.sim.emulators.critterbot import CritterbotEmulator
from critter.sim.emulators.serving import Server
from critter.sim.emulators.wire import Faults, Wire


@pytest.fixture
def board():
    body = CritterbotEmulator.Body(CritterbotEmulator.Body.Settings(), 1)
    body.open()
    with closing(body):
        yield CritterbotEmulator(body, CritterbotEmulator.Settings(boot_seconds=0.2))


class Bench:
    def __init__(self, server):
        self.server, self.board, self.path = server, server.emulator, str(server.wire.path)
        self.orders, self.ended = [], False

    def serve(self):
        while not self.ended:
            while self.orders:
                self.orders.pop(0)()
            self.server.step()

    def order(self, line):
        self.orders.append(self.server.order(line))

    @contextmanager
    def driven(self, **settings):
        self.robot = Critterbot(DeviceSettings(port=self.path, **settings), 0)
        self.robot.open()
        with closing(self.robot):
            yield self.robot

    def until(self, condition, **action):
        """Drive as the robot's process would. Returns each period's values."""
        rows, start = [], time.monotonic()
        while not rows or not condition():
            assert len(rows) < 6000, "gave up waiting"
            time.sleep(max(0, start + len(rows) * SPEC.period - time.monotonic()))
            self.robot.write(SPEC.action(**action))
            self.values = self.robot.read()
            rows.append(self.values)
        return np.array(rows)

    def until_trouble(self, words):
        self.until(lambda: words in (self.robot.trouble() or ("", ""))[1])
        return self.robot.trouble().calls_for

    def until_moving(self):
        self.until(lambda: any(self.board.motors()), turn=1)


@contextmanager
def served(board, **faults):
    wire = Wire(Path("port").absolute(), board.baud, Faults(**faults), np.random.default_rng(1))
    bench = Bench(Server(board, wire))
    thread = threading.Thread(target=bench.serve)
    thread.start()
    try:
        yield bench
    finally:
        bench.ended = True
        thread.join()
        wire.unplug()


def examined(path):
    with closing(Port(path, BAUD)) as port:
        return Critterbot.examine(port)


def test_it_reports_the_simulators_spec_and_drives_through_corruption_and_chatter(board):
    with served(board, corrupt=0.01, chatter=0.2) as bench, bench.driven() as robot:
        assert robot.spec == SPEC and robot.spec is not SPEC
        x, y, yaw, _ = board.body.truth()
        rows = bench.until(lambda: robot.counts["frames"] > 60, turn=0.8)
        rows = rows[np.isfinite(rows).all(1)]
        assert np.median(rows @ odometry_matrix(SPEC)[2]) == pytest.approx(0.8, abs=0.15)
        assert np.abs(rows[:, SPEC.index("battery")] - 16.6).max() < 0.5
        assert board.body.truth()[:2] == pytest.approx((x, y), abs=0.03)
        assert abs(board.body.truth()[2] - yaw) > 0.3
        assert all(robot.counts[name] for name in ("lost", "corrupt", "skipped_bytes", "corrupt_commands"))


def test_too_fast_a_wheel_slows_them_all_alike(board):
    with served(board) as bench, bench.driven():
        bench.until(lambda: any(board.motors()), forward=-0.4, left=0.4, turn=2.5)
        wanted = np.array([0.4 * 0.866 + 0.2 + 0.25, -0.4 + 0.25, -0.4 * 0.866 + 0.2 + 0.25])
        np.testing.assert_allclose(board.motors(), 20 * wanted / wanted[0], atol=0.01)


def test_it_rides_out_a_reset_and_a_pulled_cable(board):
    with served(board) as bench, bench.driven() as robot:
        bench.until_moving()
        bench.order("reset")
        bench.until(lambda: robot.counts["resets"])
        bench.until_moving()
        bench.order("unplug")
        assert bench.until_trouble("has gone") == "pause"
        assert np.isnan(robot.read()).all()
        wait_for(lambda: not any(board.motors()))
        bench.order("plug")
        bench.until_moving()
        assert robot.counts["resets"] == 1


def test_a_board_that_comes_back_with_other_channels_is_refused(board):
    with served(board) as bench, bench.driven(reconnect_seconds=0.5):
        board.description = board.description.replace(b"ir_0", b"ir_x")
        bench.order("reset")
        with pytest.raises(CritterError, match="channels have changed"):
            bench.until(lambda: False, turn=1)
        assert not any(board.motors())


def test_each_complaint_calls_for_its_own_answer(board):
    with served(board) as bench, bench.driven() as robot:
        bench.until_moving()
        bench.order("bump 3")
        bench.until(lambda: bench.values[SPEC.index("bump_3")] == 1)
        bench.order("block 1")
        assert bench.until_trouble("motor_speed_1") == "stop"
        bench.until(lambda: not robot.trouble())
        bench.order("delay 0.15")
        assert bench.until_trouble("too late") == "pause"
        assert robot.counts["stale_commands"]
        bench.order("delay 0")
        bench.order("battery 12.5")
        ticks = bench.server.ticks
        assert bench.until_trouble("battery is low") == "end"
        assert bench.server.ticks - ticks >= 300


def test_the_doctor_measures_it_without_moving_it(board):
    with served(board, delay=0.02) as bench:
        bench.order("battery 12.5")
        start = board.body.truth()
        exam = examined(bench.path)
    assert (exam.robot, exam.rate) == ("critterbot", 100)
    assert exam.latency >= 0.04
    assert exam.problems == ["The battery is low: 12.5 V, where 13.2 is empty. Charge it, or switch it on."]
    assert board.body.truth()[:3] == pytest.approx(start[:3], abs=1e-3)


def test_the_doctor_names_another_baud_rate_version_or_a_wrong_table(board, monkeypatch):
    with served(board) as bench:
        board.description = b"channels=["
        assert "table is wrong" in examined(bench.path).problems[0]
        board.description = bytes(40_000)
        assert "over the limit" in examined(bench.path).problems[0]
        board.hear = lambda _: encode(Frame(Kind.HELLO, 1, 1, 1, b"\2 and more"))
        assert "protocol version 2" in examined(bench.path).problems[0]
        monkeypatch.setattr(link, "_BOOT_SECONDS", 0.5)
        board.hear = lambda _: b""
        assert "does not answer" in examined(bench.path).problems[0]
        board.baud = 115_200
        wait_for(lambda: (exam := examined(bench.path)) and "talks at 115200 baud" in exam.problems[0])


def test_another_device_or_a_bootloader_is_sent_nothing(monkeypatch):
    monkeypatch.setattr(link, "_BOOT_SECONDS", 0.2)
    master, slave = pty.openpty()
    os.set_blocking(master, False)
    with closing(Port(os.ttyname(slave), BAUD)) as port:
        os.write(master, encode(Frame(Kind.READING, 1, 1, 1)))  # from before the port was opened
        threading.Timer(0.15, os.write, (master, b"bl-start\r\n\0\xff\xff")).start()
        assert Critterbot.examine(port) is None
        assert port.baud == BAUD
        with pytest.raises(BlockingIOError):
            os.read(master, 1)
    os.close(master)
    os.close(slave)


def command(board):
    (frame,) = Decoder(Counter()).feed(board.tick())
    return encode(frame._replace(kind=Kind.DRIVE, payload=struct.pack("<3h", 100, 100, 100)))


def test_the_emulator_keeps_the_sketchs_rules(board):
    old = command(board)
    board.hear(old)
    powered = 0
    inputs = malformed(np.random.default_rng(0), command(board))
    for _ in range(100):
        assert board.hear(b"".join(islice(inputs, 1000))) == b""
        powered += any(board.motors())
        board.tick()
    assert powered == protocol.TIMEOUT_MS // protocol.TICK_MS - 1
    board.hear(old)
    assert not any(board.motors())

    assert Decoder(Counter()).feed(board.reset()) == []
    assert not any(board.hear(encode(Frame(Kind.GREET, 0, 0, 0))) + board.tick() for _ in range(20))
    new = command(board)
    board.hear(old)  # its clock is right, by chance
    assert not any(board.motors())
    board.hear(new)
    assert board.motors() == [1, 1, 1]


def test_the_driver_loads_nothing_heavy():
    code = "import sys, critter.firmware_bridge.critterbot.driver; print({'numba', 'cv2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
