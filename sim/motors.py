"""Geared motors with speed control, driving omni wheels that grip along their rims and roll freely sideways."""

import math

import numpy as np
from numba import njit

RIM_SPEED, CURRENT, TEMPERATURE, GRIP = range(4)
"""Rows of a motor state, which has a column for each wheel."""

AMBIENT = 21.0
_LAG = 0.06  # s
_STIFFNESS = 70.0  # N for each m/s of slip
_TRACTION = 7.0  # N, past which a wheel spins
_DROOP = 0.004  # m/s lost for each N of load
_HEATING, _COOLING = 0.45, 1 / 90  # degC/s for each A^2; 1/s


def resting_motors(wheels: int) -> np.ndarray:
    motors = np.zeros((4, wheels))
    motors[TEMPERATURE] = AMBIENT
    return motors


@njit(cache=True)
def drive(
    motors: np.ndarray, command: np.ndarray, wheels: np.ndarray, sizes: np.ndarray, state: np.ndarray, dt: float
) -> tuple[float, float, float]:
    """Advance the motors, and return the force and torque that they put on the body, in the room's frame.

    `wheels` is the wheel matrix, and `sizes` each wheel's true radius over its nominal one.
    """
    cos, sin = math.cos(state[2]), math.sin(state[2])
    forward, left, turn = cos * state[3] + sin * state[4], cos * state[4] - sin * state[3], state[5]
    push_forward = push_left = torque = 0.0
    for i in range(len(wheels)):
        a, b, c = wheels[i]
        target = a * command[0] + b * command[1] + c * command[2] - _DROOP * motors[GRIP, i]
        speed = motors[RIM_SPEED, i] + (target - motors[RIM_SPEED, i]) * dt / _LAG
        slip = speed * sizes[i] - (a * forward + b * left + c * turn)
        grip = min(max(_STIFFNESS * slip, -_TRACTION), _TRACTION)
        motors[RIM_SPEED, i], motors[GRIP, i] = speed, grip
        motors[CURRENT, i] += (abs(0.2 * grip + 0.8 * speed) - motors[CURRENT, i]) * dt / 0.05
        heat = _HEATING * motors[CURRENT, i] ** 2 - _COOLING * (motors[TEMPERATURE, i] - AMBIENT)
        motors[TEMPERATURE, i] += heat * dt
        push_forward, push_left, torque = push_forward + a * grip, push_left + b * grip, torque + c * grip
    return cos * push_forward - sin * push_left, sin * push_forward + cos * push_left, torque
