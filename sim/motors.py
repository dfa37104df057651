"""Geared motors with speed control, driving omni wheels, which roll freely sideways, or two ordinary ones."""

import math

import numpy as np

from critter.robot.kernels import kernel

RIM_SPEED, CURRENT, TEMPERATURE, GRIP, AIM, EFFORT = range(6)
"""Rows of a motor state, which has a column for each wheel. The last two are a regulator's."""

AMBIENT = 21.0
_LAG = 0.06  # s
_STIFFNESS = 70.0  # N for each m/s of slip
_TRACTION = 7.0  # N, past which a wheel spins
_DROOP = 0.004  # m/s lost for each N of load
_LOCKED = 8.0  # A for each m/s that a jammed wheel is asked for
_HEATING, _COOLING = 0.45, 1 / 90  # degC/s for each A^2; 1/s

_GAIN, _WIND_UP = 90.0, 400.0  # a regulator's N for each m/s of error, and for each metre that it has fallen behind
_STALL = 9.0  # N, which is less than an ordinary tyre's grip
_SKID = 18.0  # N sideways, past which two tyres slide


def resting_motors(wheels: int) -> np.ndarray:
    motors = np.zeros((6, wheels))
    motors[TEMPERATURE] = AMBIENT
    return motors


@kernel
def drive(
    motors: np.ndarray,
    command: np.ndarray,
    wheels: np.ndarray,
    sizes: np.ndarray,
    jammed: np.ndarray,
    state: np.ndarray,
    dt: float,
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
        speed = 0.0 if jammed[i] else motors[RIM_SPEED, i] + (target - motors[RIM_SPEED, i]) * dt / _LAG
        slip = speed * sizes[i] - (a * forward + b * left + c * turn)
        grip = min(max(_STIFFNESS * slip, -_TRACTION), _TRACTION)
        motors[RIM_SPEED, i], motors[GRIP, i] = speed, grip
        drawn = min(_LOCKED * abs(target), 3.0) if jammed[i] else abs(0.2 * grip + 0.8 * speed)
        motors[CURRENT, i] += (drawn - motors[CURRENT, i]) * dt / 0.05
        heat = _HEATING * motors[CURRENT, i] ** 2 - _COOLING * (motors[TEMPERATURE, i] - AMBIENT)
        motors[TEMPERATURE, i] += heat * dt
        push_forward, push_left, torque = push_forward + a * grip, push_left + b * grip, torque + c * grip
    return cos * push_forward - sin * push_left, sin * push_forward + cos * push_left, torque


@kernel
def roll(
    motors: np.ndarray,
    speeds: np.ndarray,
    sizes: np.ndarray,
    hanging: np.ndarray,
    state: np.ndarray,
    track: float,
    mass: float,
    dt: float,
) -> tuple[float, float, float]:
    """As `drive`, for a left and a right wheel that are regulated to `speeds`. One that hangs grounds the body."""
    cos, sin = math.cos(state[2]), math.sin(state[2])
    forward, left, turn = cos * state[3] + sin * state[4], cos * state[4] - sin * state[3], state[5]
    push = torque = 0.0
    for i, arm in enumerate((-track / 2, track / 2)):
        motors[AIM, i] += (speeds[i] - motors[AIM, i]) * dt / _LAG
        ground = forward + arm * turn
        speed = motors[AIM, i] if hanging[i] else ground / sizes[i]
        error = motors[AIM, i] - speed
        held = motors[EFFORT, i] if motors[EFFORT, i] * speeds[i] > 0 else 0.0  # it lets go on stopping or reversing
        motors[EFFORT, i] = min(max(held + _WIND_UP * error * dt, -_STALL), _STALL)
        force = min(max(_GAIN * error + motors[EFFORT, i], -_STALL), _STALL)
        grip = -_GAIN * ground if hanging[i] else force
        motors[RIM_SPEED, i], motors[GRIP, i] = speed, grip
        motors[CURRENT, i] += (0.125 * abs(force) + 0.35 * abs(speed) - motors[CURRENT, i]) * dt / 0.05
        push, torque = push + grip, torque + arm * grip
    sideways = min(max(mass * (forward * turn - left / dt), -_SKID), _SKID)
    return cos * push - sin * sideways, sin * push + cos * sideways, torque
