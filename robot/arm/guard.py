"""What the safety gate holds an arm to, whoever commands it: a speed, a floor, a workspace and no self-collision."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from critter.robot.arm.calibration import Calibration
from critter.robot.arm.chain import Chain
from critter.robot.messages import Rig
from critter.robot.spec import Spec, bounds

CRAWL = 0.04
"""The tool's top speed, in m/s, at heights where a table that has not been measured may lie."""
FLOOR = 0.001
"""Metres above a measured table."""
_PRESS = 0.004
"""Metres by which a goal may lie below the arm. Further down, it would be pressing on something."""
_LEAD = 0.05
"""Radians by which a goal may lead its joint when the arm is held. It carries the arm's weight, and little more."""
_UNREAD_SECONDS = 0.1
"""After this long without readings the arm may be anywhere, so it starts again from where it is."""
_SAME = 1e-7
_RULES = "floor", "workspace", "self-collision"


class _Pose(NamedTuple):
    goal: np.ndarray
    tool: np.ndarray
    height: float
    faults: tuple[float, float, float]
    """Metres below the floor, outside the workspace, and into itself."""


class Guard:
    """Moves the servos' goal towards each command, as far as is safe in one period.

    An arm that starts in a forbidden pose may move out of it, but no further in than it was.
    """

    def __init__(self, spec: Spec) -> None:
        assert spec.arm
        self.held: Counter[str] = Counter()
        """Periods in which each rule changed a command."""
        self.barred = ""
        """The rule, other than speed, that held back the last command."""
        self._arm, self._period = spec.arm, spec.period
        self._chain = Chain(spec.arm)
        self.limits = bounds(spec.actions)
        self._calibration: Calibration | None = None
        self._readings = np.zeros(len(spec.actions))
        self._now: _Pose | None = None
        self._excused = [0.0] * len(_RULES)
        """The worst of each fault, since it was last clear of that."""
        self._holding = True
        self._unread = 0.0
        self._pose(self._readings)  # compiles the kernels before any motor is armed

    @property
    def trespass(self) -> float:
        """Metres by which its goal breaks the rules, as a starting pose may."""
        return sum(self._now.faults) if self._now else 0.0

    def observe(self, values: np.ndarray) -> None:
        readings = values[: len(self._readings)].astype(float)
        if not np.isfinite(readings).all():
            self._unread += self._period
            return
        if not self._now or self._unread > _UNREAD_SECONDS:
            self._now = self._pose(np.clip(readings, *self.limits))
        self._readings, self._unread = readings, 0.0

    def calibrate(self, rig: Rig) -> None:
        """Take a measured table as the floor, if it is one that the spec allows."""
        sizes = [np.shape(part) for part in (rig.zeros, rig.plane, rig.sag)] == [(6,), (3,), (2,)]
        if sizes and np.abs([*rig.zeros, *rig.plane[1:], *rig.sag]).max() < 0.25:
            calibration = Calibration(rig, self._chain)
            if calibration.table_z(np.array([0.2, 0])) >= self._arm.table[0]:
                self._calibration = calibration
                self._now = self._now and self._pose(self._now.goal)
                return
        self.held["implausible rig"] += 1

    def hold(self) -> np.ndarray | None:
        """Stay put, and stop straining against anything. None until the joints have been read."""
        self.barred = ""
        if self._now and not self._holding:
            self._holding = True
            eased = np.clip(self._now.goal, self._readings - _LEAD, self._readings + _LEAD)
            self._now = self._pose(np.clip(eased, *self.limits))
        return self._now and self._now.goal

    def towards(self, command: np.ndarray, pace: float = 1.0, slide: bool = False) -> np.ndarray | None:
        """`pace` is the share of its top speeds that it may use.

        A planned path stops where it is barred. With `slide`, for a person, the joints that can move still do.
        """
        self.barred = ""
        if not (now := self._now):
            return None
        self._holding = False
        self._excused = [fault and max(fault, worst) for fault, worst in zip(now.faults, self._excused, strict=True)]
        step = command - now.goal
        longest, most = np.abs(step).max(), pace * self._arm.speed * self._period
        if longest < _SAME:
            return now.goal
        if longest > most:
            step *= most / longest
        pose = self._pose(now.goal + step)
        moved, rise = float(np.linalg.norm(pose.tool - now.tool)), pose.height - now.height
        near_unknown_table = not self._calibration and pose.height < self._arm.table[1] and rise < moved / 2
        allowed = (CRAWL if near_unknown_table else pace * self._arm.tool_speed) * self._period
        if (moved := max(moved, -rise)) > allowed:
            step *= allowed / moved
            pose = self._pose(now.goal + step)
        if longest > most or moved > allowed:
            self.held["speed"] += 1
        if broken := self._broken(now, pose):
            self.held[broken] += 1
            shorter = (self._pose(now.goal + step / parts) for parts in (2, 4, 8))
            pose, self.barred = next((pose for pose in shorter if not self._broken(now, pose)), now), broken
        if slide and (broken or moved > allowed):
            for wanted in (now.goal + np.clip(command - now.goal, -most, most), now.goal + step):
                pose = self._slide(now, pose, wanted, allowed)
        self._now = pose
        return pose.goal

    def _slide(self, now: _Pose, pose: _Pose, wanted: np.ndarray, allowed: float) -> _Pose:
        """Take each joint on to `wanted`, if that is further, and keeps the rules and the tool's speed."""
        for joint in np.flatnonzero(np.abs(wanted - now.goal) > np.abs(pose.goal - now.goal)):
            further = self._pose(np.where(np.arange(len(wanted)) == joint, wanted, pose.goal))
            moved = max(float(np.linalg.norm(further.tool - now.tool)), now.height - further.height)
            if moved <= 1.01 * allowed and not self._broken(now, further):
                pose = further
        return pose

    def _broken(self, now: _Pose, pose: _Pose) -> str:
        for rule, excused, fault in zip(_RULES, self._excused, pose.faults, strict=True):
            if fault > excused:
                return rule
        if pose.height < now.height - _SAME and pose.height < 2 * self._arm.table[1]:
            goal, arm = (self._chain.height(self._chain.frames(q)) for q in (pose.goal, self._readings))
            if goal < arm - _PRESS - 3 * (now.height - pose.height):  # a moving arm is some periods behind
                return "pressing"
        return ""

    def _pose(self, goal: np.ndarray) -> _Pose:
        chain, calibration = self._chain, self._calibration
        frames = chain.frames(calibration.settled(goal) if calibration else goal)
        tool, height = (
            chain.tool(frames),
            chain.height(frames, calibration.plane) if calibration else chain.height(frames),
        )
        outside = max(
            max(low - at, at - high) for at, low, high in zip(tool.tolist(), *self._arm.workspace, strict=True)
        )
        below = (FLOOR if calibration else self._arm.table[0]) - height
        return _Pose(goal, tool, height, (max(0.0, below), max(0.0, outside), chain.overlap(frames)))
