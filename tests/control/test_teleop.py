import numpy as np
import pytest

from critter.control.teleop import Steering
from critter.firmware_bridge import create2, so101
from critter.robot import Observation
from critter.robot.arm.chain import Chain


def steered(axes, mode, steps=25):
    steering, joints = Steering(so101.SPEC), np.array([0.3, -0.4, 0.3, 1.2, 0, 0.5])
    start = joints
    for _ in range(steps):
        joints = steering.action(Observation(0, 0, joints, joints), axes, mode, 0.02)
    return start, joints


def test_a_rover_gets_each_actions_own_range_either_way():
    steering, observation = Steering(create2.SPEC), Observation(0, 0, np.zeros(1), np.zeros(2))
    forward, turn = create2.SPEC.actions
    assert steering.labels("tool") == ["forward", "turn"]
    assert steering.action(observation, [1, -0.5, 1], "tool", 0.02).tolist() == [forward.high, turn.low / 2]
    assert steering.action(observation, [-1], "tool", 0.02).tolist() == [forward.low, 0]


@pytest.mark.parametrize(("axis", "way"), [(0, (-1, 0, 0)), (1, (0, -1, 0)), (2, (0, 0, 1)), (3, (0, 0, 0))])
def test_the_tool_moves_straight_along_one_axis(axis, way):
    chain = Chain(so101.SPEC.arm)
    start, end = steered(0.6 * np.eye(6)[axis], "tool")
    assert chain.tool(chain.frames(end)) - chain.tool(chain.frames(start)) == pytest.approx(
        0.045 * np.array(way), abs=0.002
    )
    assert (end - start)[1:4].sum() == pytest.approx(-0.36 * (axis == 3), abs=0.02)


def test_joints_move_one_at_a_time_and_stop_at_their_limits():
    start, end = steered([0, 1], "joints", 500)
    assert (end - start)[1:].tolist() == [0] * 5
    assert end[0] == so101.SPEC.actions[0].high
