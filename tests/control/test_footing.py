import numpy as np
import pytest

from critter.firmware_bridge.create2 import SPEC
from critter.robot.footing import Footing


def drive(footing, ticks, forward, turn=0.0, cliff=False, moves=True):
    """The actions allowed, with wheels that do as they are told or not at all."""
    values, actions = np.zeros(len(SPEC.channels)), []
    values[SPEC.index("cliff_1")] = cliff
    for _ in range(ticks):
        footing.observe(values)
        actions.append(footing.allow(SPEC.action(forward=forward, turn=turn))[0])
        values[SPEC.of_kind("wheel")] = actions[-1][0] * moves
    return np.array(actions)


def metres(actions):
    return actions[:, 0].sum() * SPEC.period


def test_reversing_is_rationed_and_only_real_travel_earns_it_back():
    footing = Footing(SPEC)
    actions = drive(footing, 200, -0.1, turn=1)
    assert metres(actions) == pytest.approx(-SPEC.reverse, abs=0.002)
    assert actions[-1].tolist() == [0, 1]
    drive(footing, 100, 0.2, moves=False)
    assert metres(drive(footing, 100, -0.1)) == 0
    drive(footing, 11, 0.2)
    assert metres(drive(footing, 100, -0.1)) == pytest.approx(-0.03, abs=0.002)


def test_it_backs_straight_from_a_cliff_and_may_then_only_turn():
    footing = Footing(SPEC)
    actions = drive(footing, 200, 0.3, turn=1, cliff=True)
    assert actions[0, 0] < 0 == actions[0, 1]
    assert metres(actions) == pytest.approx(-SPEC.reverse, abs=0.002)
    assert actions[-1].tolist() == [0, 1]
    after = drive(footing, 20, 0.3)[:, 0]
    assert after[0] == 0 < after[-1]
