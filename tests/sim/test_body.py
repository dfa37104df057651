from contextlib import contextmanager

import numpy as np
import pytest
from parts import Drive, spy, write_room

from critter.firmware_bridge.critterbot import SPEC
from critter.launch import run
from critter.launch.assembly import opened
from critter.sim.critterbot import Critterbot, CritterbotSettings

BOX = "walls = [[0, 0], [4, 0], [4, 4], [0, 4]]\n"


@contextmanager
def body(start, more="lamp = [3, 2]"):
    with opened(Critterbot(CritterbotSettings(write_room(f"{BOX}start = {start}\n{more}")), 0)) as robot:
        yield robot


def hold(robot, action, ticks):
    robot.write(np.array(action, float))
    return np.array([robot.read().copy() for _ in range(ticks)])


@pytest.mark.parametrize("action", [(0.3, 0, 0), (0, 0.3, 0), (-0.2, -0.2, 0), (0, 0, 1)])
def test_it_moves_as_commanded(action):
    with body([2, 2, 0]) as robot:
        hold(robot, action, 50)
        before = np.array(robot.truth()[:3])
        hold(robot, action, 100)
        np.testing.assert_allclose(robot.truth()[:3] - before, action, atol=0.02)


def test_motors_start_a_step_late_and_lag():
    with body([2, 2, 0]) as robot:
        speeds = hold(robot, (0, 0, 2), 60)[:, SPEC.index("motor_speed_0")] * 0.035 / 0.2
    assert speeds[0] == 0
    assert 0 < speeds[1] < speeds[4] < 0.7
    assert speeds[-20:].mean() == pytest.approx(1, abs=0.05)


def test_infrared_is_noisy_held_non_linear_and_limited_at_both_ends():
    counts = {}
    for gap in (0.001, 0.02, 0.1, 0.3, 0.5, 1.5):
        with body([3.87 - gap, 2, 0]) as robot:
            counts[gap] = hold(robot, (0, 0, 0), 400)[:, 0]
    level = {gap: np.median(readings) for gap, readings in counts.items()}
    assert level[0.001] < level[0.02] > 248
    assert level[0.1] - level[0.3] > 2 * (level[0.3] - level[0.5]) > 0
    assert level[1.5] < 6
    assert 1 < counts[0.3].std() < 4
    assert 0.7 < np.mean(np.diff(counts[0.3]) == 0) < 0.9
    readings, metres = np.array(SPEC.channels[0].curve).T
    assert np.interp(level[0.3], readings[::-1], metres[::-1]) + 0.07 - 0.13 == pytest.approx(0.3, abs=0.02)


def test_a_wall_stops_it_presses_the_bumper_and_loads_the_motors():
    with body([3.5, 2, 0]) as robot:
        values = hold(robot, (0.3, 0, 0), 300)
        x, _, _, contact = robot.truth()
    assert contact
    assert x == pytest.approx(3.87, abs=0.003)
    assert values[-1, SPEC.of_kind("bump")].tolist() == [1, 0, 0, 0, 0, 0]
    current = values[:, SPEC.index("motor_current_0")]
    assert current[-50:].mean() > 3 * current[60:100].mean()
    assert values[:, SPEC.index("accel_x")].min() < -10


def test_the_lamp_lights_and_warms_the_side_that_faces_it_unless_hidden():
    with body([2, 2, 0]) as robot:
        open_view = hold(robot, (0, 0, 0), 50)[-1]
    with body([2, 2, 0], "lamp = [3, 2]\nobstacles = [[[2.4, 1.8], [2.6, 1.8], [2.5, 2.3]]]") as robot:
        hidden = hold(robot, (0, 0, 0), 50)[-1]
    light, heat = SPEC.index("light_0"), SPEC.index("thermal_0")
    assert open_view[light] > 2 * max(open_view[light + 2], hidden[light])
    assert open_view[heat] > hidden[heat] + 1


def test_pushing_a_wall_overheats_a_motor_and_the_stop_holds_as_it_cools():
    observer, seen = spy()
    nodes = {"actor": Drive, "reflex": None, "predictor": None, "spy": observer}
    room = write_room(BOX + "start = [3.5, 2, 0]")
    summary = run("nexting", seconds=120, nodes=nodes, set={"sim.room": room, "actor.speed": 0.4}).summary
    assert summary["contacts"] == 1
    assert "overheated" in summary["nodes"]["robot"]["latched"]
    assert not seen[-2][0].action.any()
    assert seen[-2][0].values[SPEC.of_kind("temperature")].max() < 70
