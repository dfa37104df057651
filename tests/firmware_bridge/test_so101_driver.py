"""The real driver, on a pty, against the emulator."""

import numpy as np
import pytest
from parts import wait_for
from rigs import driven, emulated

from critter.firmware_bridge.so101 import SPEC
from critter.firmware_bridge.so101.driver import Leader, So101
from critter.robot import CritterError
from critter.robot.arm.guard import Guard
from critter.sim.emulators.so101 import FOLDED

REST = np.array(SPEC.arm.rest)


def joints(arm):
    return np.array([*arm.values.values()][:6])


def rise(arm):
    for goal in np.linspace(joints(arm), REST, 25):
        arm.step(goal)
    arm.until(lambda: np.abs(joints(arm) - REST).max() < 0.05, REST)


def test_it_ramps_in_from_where_it_is_on_a_noisy_line_and_counts_losses_by_name():
    with emulated("so101", "--set", "reversed=[2, 5]") as robot, driven(So101, robot.port) as arm:
        assert joints(arm) == pytest.approx(FOLDED, abs=0.03)
        assert not any(robot.now()["torque"]), "reading arms nothing"
        since = robot.order("corrupt 0.01")
        robot.order("chatter 0.1")
        goal = np.add(FOLDED, (0.3, 0.3, -0.3, 0, 0.3, 0.3))
        arm.until(lambda: np.abs(joints(arm) - goal).max() < 0.04, goal)
        path = np.array([entry["joints"] for entry in robot.log(since)])
        assert path[-1] == pytest.approx(goal, abs=0.08)
        assert np.percentile(np.abs(np.diff(path, axis=0)).max(axis=1), 95) < 0.03
        assert arm.robot.counts["corrupt"] > 0
        assert arm.robot.counts["lost by elbow_flex (servo 3)"] > 0


def test_each_fault_is_named_and_the_arm_goes_on_holding():
    with emulated("so101") as robot:
        with driven(So101, robot.port) as arm:
            rise(arm)
            for order, undo, goal, expected in (
                ("heat 3 66", "heat 3 40", REST, ("stop", "elbow_flex (servo 3) has overheated, at 66 degrees")),
                ("volts 3", "volts 7.4", REST, ("stop", "shoulder_pan (servo 1) reports a wrong voltage")),
                ("jam 1", "free", REST + 0.3 * np.eye(6)[0], ("stop", "shoulder_pan (servo 1) is stalled")),
                ("remove 4", "attach 4", REST, ("pause", "no reply from wrist_flex (servo 4)")),
                ("unplug", "plug", REST, ("pause", f"the port {robot.port} has gone")),
            ):
                robot.order(order)
                robot.during(0.05)
                arm.until(lambda: arm.trouble == expected, goal)  # noqa: B023
                robot.order(undo)
                arm.until(arm.readable, REST)
        assert all(robot.now()["torque"])
        assert robot.now()["joints"] == pytest.approx(REST, abs=0.1)


def test_after_its_servos_lose_power_it_starts_again_from_where_it_fell():
    with emulated("so101") as robot, driven(So101, robot.port) as arm:
        rise(arm)
        robot.order("reset")
        arm.until(lambda: arm.trouble and "lost power" in arm.trouble.reason)
        robot.order("fold")
        wait_for(lambda: np.allclose(robot.now()["joints"], FOLDED))
        arm.until(arm.readable)
        for _ in range(10):
            arm.step(REST)
        assert all(robot.now()["torque"])
        assert robot.now()["joints"] == pytest.approx(FOLDED, abs=0.15)


def test_it_parks_before_it_lets_go_unless_something_objects():
    with emulated("so101") as robot:
        with driven(So101, robot.port) as arm:
            rise(arm)
            assert "left holding, not parked: a hand" in arm.robot.park(Guard(SPEC), lambda: "a hand")
            assert arm.robot.park(Guard(SPEC), lambda: "") == ""
            assert all(robot.now()["torque"])
        wait_for(lambda: not any(robot.now()["torque"]))
        assert robot.now()["joints"] == pytest.approx(FOLDED, abs=0.08)


def test_a_leader_is_read_and_never_sent_a_goal_and_is_no_follower():
    with emulated("so101", "--set", "leader=true") as robot:
        with driven(Leader, robot.port) as arm:
            robot.order("pose 0.5 -0.4 0.3 0.2 -1 1")
            arm.until(lambda: np.allclose(joints(arm), (0.5, -0.4, 0.3, 0.2, -1, 1), atol=0.01))
        with pytest.raises(CritterError, match="critter calibrate"), driven(So101, robot.port):
            pass
        assert robot.now()["goals_written"] == 0
