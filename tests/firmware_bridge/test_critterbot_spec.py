import numpy as np
import pytest

from critter.firmware_bridge.critterbot import SPEC, WHEEL_RADIUS
from critter.robot import Channel, CritterError, Spec
from critter.robot.kinematics import odometry_matrix, wheel_matrix


def test_odometry_undoes_the_wheels():
    motion, values = np.array([0.2, -0.1, 0.7]), np.zeros(len(SPEC.channels))
    values[SPEC.of_kind("wheel")] = wheel_matrix(SPEC) @ motion / WHEEL_RADIUS
    values[SPEC.index("gyro")] = motion[2]
    np.testing.assert_allclose(odometry_matrix(SPEC) @ values, motion)


def test_an_unknown_channel_is_an_error_that_suggests_one():
    with pytest.raises(CritterError, match="Did you mean 'battery'"):
        SPEC.index("batery")


@pytest.mark.parametrize("channel", [Channel("=cmd()", "", 0, 1), Channel("gyro", "", 0, 1), Channel("x", "", 1, 1)])
def test_bad_channels_are_refused(channel):
    with pytest.raises(CritterError):
        Spec("bad", (*SPEC.channels, channel), SPEC.actions)
