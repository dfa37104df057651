import numpy as np

from critter.firmware_bridge.so101 import SPEC
from critter.robot.arm.detour import find_way
from critter.robot.arm.guard import Guard

REST = np.array(SPEC.arm.rest)


def arrives(guard, target):
    for _ in range(400):
        guard.observe(goal := guard.towards(target))
        if np.abs(goal - target).max() < 1e-3:
            return True
    return False


def test_a_folded_arm_whose_straight_way_is_barred_finds_one_that_the_guard_allows():
    rng, barred = np.random.default_rng(7), 0
    for _ in range(30):
        guard = Guard(SPEC)
        guard.observe(rng.uniform((-0.3, -1.8, 1.45, 0.6, -2.7, -0.17), (0.3, -1.6, 1.65, 1.2, 2.7, 0.5)))
        if not arrives(guard, REST):
            barred += 1
            assert all(arrives(guard, pose) for pose in find_way(guard, REST))
    assert barred > 3


def test_there_is_no_way_under_the_table():
    guard = Guard(SPEC)
    guard.observe(REST)
    assert find_way(guard, np.array([0, 1.5, 0.3, 0, 0, 0])) is None
