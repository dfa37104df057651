"""Folding the arm to where it can rest without torque."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from critter.robot.arm.chain import FLEX, LIFT
from critter.robot.arm.detour import find_way
from critter.robot.arm.guard import Guard
from critter.robot.spec import Robot

_PACE = 0.3
_SPEED = 0.5
"""rad/s, on the last stretch."""
_STUCK_PERIODS = 10
_RESISTED = 0.15
"""Radians by which a joint may trail its goal there."""


def fold(arm: Robot, guard: Guard, park: np.ndarray, objection: Callable[[], str]) -> str:
    """Lean back clear of the table, go to rest, and sink. Returns why it stopped, if it did.

    The last stretch is without the guard, to which a folded arm is in collision with itself.
    """
    assert arm.spec.arm
    rest, period = np.array(arm.spec.arm.rest), arm.spec.period

    def step(goal: np.ndarray | None) -> tuple[np.ndarray, str]:
        if goal is not None:
            arm.write(goal)
        time.sleep(period)
        values = np.array(arm.read())
        guard.observe(values)
        trouble = arm.trouble()
        return values[: len(rest)], objection() or (trouble.reason if trouble and trouble.calls_for != "end" else "")

    angles, why = step(None)
    goal = guard.hold()
    if why or goal is None:
        return why or "its joints cannot be read"
    raised = goal.copy()
    raised[LIFT] = min(goal[LIFT], max(rest[LIFT], goal[LIFT] - 0.6))

    def way() -> Iterator[np.ndarray]:
        yield raised  # as far as it may, so as not to sweep the table
        yield from find_way(guard, rest) or ()

    for target in way():
        stuck = 0
        while stuck < _STUCK_PERIODS and np.abs(target - goal).max() > 1e-3:
            before, goal = goal, guard.towards(target, _PACE)
            assert goal is not None
            stuck = stuck + 1 if np.abs(goal - before).max() < 1e-4 else 0
            if why := step(goal)[1]:
                arm.write(np.array(guard.hold()))
                return why
    if np.abs(rest - goal).max() > 0.05:
        return "the gate found no safe way there"
    shares = np.linspace(0, 1, round(np.abs(park - goal).max() / _SPEED / period) + 2)
    for share in (*shares, *np.ones(10)):
        angles, why = step(target := goal + share * (park - goal))
        if why or np.abs(angles - target)[: FLEX + 1].max() > _RESISTED:
            arm.write(np.where(np.isfinite(angles), angles, target))
            return why or "something is in its way"
    return ""
