"""From a person's keys or sticks to any robot's action."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from critter.robot.arm.chain import FLEX, JAW, LIFT, ROLL, Chain
from critter.robot.messages import Observation
from critter.robot.spec import Spec, bounds

Mode = Literal["tool", "joints"]
KEYS = "ws", "ad", "qe", "ik", "jl", "uo"
"""For each axis, the key that raises it and the key that lowers it."""

_ROVER = "forward", "turn", "left"
_TOOL = "in / out", "left / right", "up / down", "tip up / down", "roll", "open / close"
_TOOL_SPEEDS = np.array([-0.15, -0.15, 0.15, -1.2, 1.5, 1.5])
"""m/s and rad/s. The signs are as a camera in front of the arm sees it."""
_JOINTS, _JOINT_SPEEDS = [1, 0, 2, 3, 4, 5], np.array([-1, 1, -1, -1, 1.5, 1.5])
_FASTEST = 1.5
_LEAD = 0.12
"""Radians by which a goal may be ahead of what the gate has allowed."""
_TILT_METRES = 0.05
"""What a radian of tilt weighs, against the tool's place."""


class Steering:
    """An axis runs from -1 to 1. It is a speed: a rover's own, or that of an arm's tool, or of joints."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._low, self._high = bounds(spec.actions)
        self._chain = Chain(spec.arm) if spec.arm else None
        names = [action.name for action in spec.actions]
        known = [name for name in _ROVER if name in names]
        self._order = [names.index(name) for name in (*known, *(n for n in names if n not in known))][: len(KEYS)]
        self._goal: np.ndarray | None = None

    def labels(self, mode: Mode) -> list[str]:
        """Of each axis that this robot has."""
        if self._chain and mode == "tool":
            return list(_TOOL)
        return [self._spec.actions[i].name for i in (_JOINTS if self._chain else self._order)]

    def action(self, observation: Observation, axes: Sequence[float], mode: Mode, seconds: float) -> np.ndarray:
        """`seconds` have passed since the last action."""
        pushed = np.zeros(len(KEYS))
        pushed[: len(axes)] = np.clip(axes, -1, 1)
        if self._chain:
            return self._reach(self._chain, observation.action.astype(float), pushed, mode, seconds)
        share = np.zeros(len(self._low))
        share[self._order] = pushed[: len(self._order)]
        if self._spec.joint_speed:
            return self._nudge(observation, share * self._spec.joint_speed / 2 * seconds)
        still = np.clip(0, self._low, self._high)
        return still + share * np.where(share > 0, self._high - still, still - self._low)

    def release(self, observation: Observation) -> np.ndarray:
        """The action that stops it."""
        self._goal = None
        return observation.action if self._spec.holds else np.clip(0, self._low, self._high)

    def _nudge(self, observation: Observation, change: np.ndarray) -> np.ndarray:
        self._goal = np.clip((observation.action if self._goal is None else self._goal) + change, self._low, self._high)
        return self._goal

    def _reach(self, chain: Chain, allowed: np.ndarray, axes: np.ndarray, mode: Mode, seconds: float) -> np.ndarray:
        if self._goal is None or np.abs(self._goal - allowed).max() > _LEAD:
            self._goal = allowed
        speeds = np.zeros(len(allowed))
        if mode == "joints":
            speeds[_JOINTS] = axes * _JOINT_SPEEDS
        else:
            wanted = axes * _TOOL_SPEEDS
            speeds[:ROLL], speeds[ROLL:] = self._resolve(chain, self._goal, wanted[:ROLL]), wanted[ROLL : JAW + 1]
        speeds *= min(1.0, _FASTEST / max(np.abs(speeds).max(), 1e-9))
        self._goal = np.clip(self._goal + speeds * seconds, self._low, self._high)
        return self._goal

    def _resolve(self, chain: Chain, joints: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Speeds of the first four joints for the tool's x, y, z and tilt, by damped least squares.

        A joint that is at its limit is left out, and the tilt gives way first.
        """
        here = chain.tool(chain.frames(joints))
        slopes = np.zeros((4, ROLL))
        for joint, nudge in enumerate(1e-4 * np.eye(len(joints))[:ROLL]):
            slopes[:3, joint] = (chain.tool(chain.frames(joints + nudge)) - here) / 1e-4
        slopes[3, LIFT : FLEX + 1] = _TILT_METRES
        wanted = wanted * (1, 1, 1, _TILT_METRES)
        for _ in range(3):
            speeds = np.linalg.solve(slopes.T @ slopes + 1e-5 * np.eye(ROLL), slopes.T @ wanted)
            stuck = np.where(speeds > 0, joints[:ROLL] >= self._high[:ROLL], joints[:ROLL] <= self._low[:ROLL])
            if not (stuck := stuck & (speeds != 0)).any():
                break
            slopes[:, stuck] = 0
        return speeds
