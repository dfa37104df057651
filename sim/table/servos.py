"""STS3215 servos, the 7.4 V model, as DC motors under PD control.

The figures are the maker's stall torque, and one user's measurements of speed, backlash and sag. None has been checked
against a servo by this project.
"""

import math

import numpy as np

from critter.robot.kernels import kernel

STALL_TORQUE = 1.6
FREE_SPEED = 4.7
BACKLASH = math.radians(1)
ROTOR_INERTIA = 0.005
"""kg m2 that the geared motor adds about its joint. PyBullet has no such thing, so the link carries it."""
_FULL_DUTY = 0.07
"""Radians of error, past the backlash, at which the motor gets its whole voltage."""
_DAMPING = 1.5
"""The derivative gain, against the motor's own damping. It and the friction are guesses, which stop ringing."""
_FRICTION = 0.03


@kernel
def drive(goals: np.ndarray, angles: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """Rows of duty, the speed that each motor tends to, and the torque with which it does so.

    Given to PyBullet as a speed with a limit on force, the motor's own damping stays stable at long time steps.
    """
    out = np.empty((3, len(goals)))
    for i in range(len(goals)):
        error = goals[i] - angles[i]
        pull = math.copysign(max(0.0, abs(error) - BACKLASH / 2) / _FULL_DUTY, error)
        duty = min(1.0, max(-1.0, pull - _DAMPING * speeds[i] / FREE_SPEED))
        out[0, i], out[1, i] = duty, FREE_SPEED * min(1.0, max(-1.0, pull / (1 + _DAMPING)))
        out[2, i] = min(STALL_TORQUE, STALL_TORQUE * abs(duty - speeds[i] / FREE_SPEED) + _FRICTION)
    return out
