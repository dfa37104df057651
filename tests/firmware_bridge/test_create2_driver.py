"""The real driver, on a pty, against the emulator."""

import math
import time
from pathlib import Path

import numpy as np
import pytest
import serial
from parts import wait_for, write_room
from rigs import driven, emulated

from critter.firmware_bridge.create2 import protocol as oi
from critter.firmware_bridge.create2.driver import Create2
from critter.robot import CritterError

TURN = (0.0, 1.0)


def hall():
    return Path(write_room("walls = [[-9, -9], [9, -9], [9, 9], [-9, 9]]\nstart = [0, 0, 0]")).resolve()


@pytest.mark.parametrize("quirk", ["burst=5", "mode_plus_one=true", "baud=19200"])
def test_it_drives_and_measures_its_speed_as_the_encoders_wrap_both_ways(quirk):
    with emulated("create2", "--set", quirk, "--set", f"sim.room={hall()}", "--chatter", 0.02) as robot:
        with driven(Create2, robot.port) as create:
            create.until(lambda: create.values["wheel_speed_right"] < -0.3, (0, -3))
            start = robot.now()["yaw"]
            speeds = np.array([[*create.step((0, -3)).values()][16:18] for _ in range(90)])
            assert robot.now()["yaw"] != start
        wait_for(lambda: robot.now()["mode"] == "passive")
        assert not robot.moving()
        assert not robot.now()["ever_full"]
    assert np.nanmedian(speeds, axis=0) == pytest.approx([0.35, -0.35], abs=0.03)
    assert np.nanmax(np.abs(speeds)) < 0.66


def test_it_stops_a_robot_that_a_dead_host_left_driving_in_the_middle_of_a_command():
    with emulated("create2") as robot:
        with serial.Serial(robot.port, 115200) as dead:
            dead.write(bytes([128, 131]) + oi.drive_direct(30, -30) + bytes([148, 1, 100, 145, 0]))
            wait_for(robot.moving)
        assert robot.during(0.4)[-1] > time.monotonic() - 0.3, "it has no watchdog"
        with driven(Create2, robot.port):
            assert not robot.moving()


def test_its_button_a_lift_its_charger_and_its_battery_each_call_for_the_right_thing():
    with emulated("create2") as robot, driven(Create2, robot.port) as create:
        for order, undo, calls_for, words in (
            ("press", "", "stop", "Clean"),
            ("lift", "lower", "stop", "picked up"),
            ("dock", "undock", "pause", "charger"),
            ("battery 0.05", "battery 0.9", "end", "battery is low"),
        ):
            create.until(lambda: create.readable() and create.values["wheel_speed_right"] > 0.05, TURN)
            robot.order(order)
            assert create.until(lambda: create.trouble and words in create.trouble.reason, TURN)  # noqa: B023
            assert create.trouble.calls_for == calls_for
            robot.order(undo)


def test_it_comes_back_from_a_reset_and_a_pulled_cable_stopped():
    with emulated("create2") as robot, driven(Create2, robot.port) as create:
        for order in ("reset", "unplug 0.5"):
            create.until(lambda: create.values["wheel_speed_right"] > 0.05, TURN)
            robot.order(order)
            create.until(lambda: create.trouble, TURN)
            assert create.trouble.calls_for == "pause"
            assert math.isnan(create.values["battery"])
            create.until(create.readable)
            assert not robot.moving()
        assert create.robot.counts["outages"] >= 2


def test_a_link_that_stays_lost_fails_by_name():
    with emulated("create2") as robot, driven(Create2, robot.port, reconnect_seconds=0.3) as create:
        robot.order("unplug")
        with pytest.raises(CritterError, match=r"lost for over 0\.3 s: the port .* has gone"):
            create.until(lambda: False)


def test_an_action_chosen_before_a_freeze_never_moves_it():
    with emulated("create2") as robot, driven(Create2, robot.port) as create:
        create.until(lambda: create.values["wheel_speed_right"] > 0.05, TURN)
        wait_for(lambda: robot.now()["mode"] == "passive")  # the watchdog's doing
        create.robot.write(np.array(TURN))
        assert not robot.during(0.2)


def test_a_noisy_line_costs_only_counted_frames():
    with emulated("create2", "--chatter", 0.1, "--set", f"sim.room={hall()}") as robot:
        with driven(Create2, robot.port) as create:
            robot.order("corrupt 0.01")
            create.until(lambda: create.robot.counts["corrupt"] > 60, TURN)
            robot.order("corrupt 0")
            create.until(lambda: create.readable() and 0.08 < create.values["wheel_speed_right"] < 0.15, TURN)
        assert create.robot.counts["skipped_bytes"] > 60 * 72


def test_in_passive_it_is_kept_awake_by_one_slow_pulse_a_minute(monkeypatch):
    with emulated("create2") as robot, driven(Create2, robot.port) as create:
        edges = []
        create.robot._mode, create.robot._waking = oi.Mode.PASSIVE, False
        for now in np.arange(30, 200, 0.25):
            monkeypatch.setattr(create.robot.port, "set_rts", lambda on, now=now: edges.append((now, on)))
            create.robot._keep_awake(now)
    assert edges == [(60, True), (61, False), (120, True), (121, False), (180, True), (181, False)]
