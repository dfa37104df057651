"""The pushing tasks: dealing one at random, and judging it on true state."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from critter.robot.errors import CritterError
from critter.robot.kinematics import moved
from critter.sim.table.objects import Thing, apart, arrange, random_pose

TaskName = Literal["push-point", "push-pose", "push-scene"]


class Rules(NamedTuple):
    objects: int
    least_metres: float
    least_degrees: float
    """How far a start is from its goal."""
    metres: float
    degrees: float
    """How near counts as success."""
    pushes: int


RULES: dict[str, Rules] = {
    "push-point": Rules(3, 0.08, 0, 0.015, 180, 10),
    "push-pose": Rules(1, 0.06, 45, 0.01, 10, 20),
    "push-scene": Rules(3, 0.05, 0, 0.02, 180, 30),
}


class Task(msgspec.Struct):
    """The objects to move are the first ones."""

    name: TaskName
    starts: list[list[float]]
    """Of every object."""
    goals: list[list[float]]
    symmetries: list[int]
    point: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """What must reach the goal: x and y from an object's centre in its own frame, and height above the table."""

    def places(self, poses: Sequence[Sequence[float]]) -> list[list[float]]:
        """x and y of that point, and the yaw, for the objects to move."""
        movers = np.array(poses[: len(self.goals)], float)
        return [[*moved(np.array(self.point[:2]), pose).tolist(), float(pose[2])] for pose in movers]

    def errors(self, poses: Sequence[Sequence[float]]) -> tuple[float, float]:
        """The worst of any object to move, in metres and in degrees."""
        now, goal = np.array(self.places(poses)), np.array(self.places(self.goals))
        turns = (turn_between(a, b, order) for a, b, order in zip(now[:, 2], goal[:, 2], self.symmetries, strict=False))
        return float(np.linalg.norm(now[:, :2] - goal[:, :2], axis=1).max()), max(turns)

    def solved(self, poses: Sequence[Sequence[float]]) -> bool:
        metres, degrees = self.errors(poses)
        return metres <= RULES[self.name].metres and degrees <= RULES[self.name].degrees


def turn_between(a: float, b: float, symmetry: int) -> float:
    """Degrees, up to symmetry."""
    return abs(math.degrees(math.remainder(a - b, math.tau / symmetry))) if symmetry else 0.0


def deal_task(name: TaskName, things: Sequence[Thing], axis: np.ndarray, rng: np.random.Generator) -> Task:
    rules = RULES[name]
    for _ in range(5000):
        starts = arrange(things, axis, rng)
        if name == "push-point":
            goals = [np.array([*random_pose(axis, rng)[:2], starts[0][2]])]
            if not apart(things, [*goals, *starts[1:]]):
                continue
        else:
            goals = arrange(things, axis, rng)
        if order := things[0].symmetry * bool(rules.least_degrees):
            # With more than four turns that match, it cannot be 45 degrees away, so it is as far as can be.
            least = min(math.radians(rules.least_degrees) + 1e-4, math.pi / order)
            turn = rng.uniform(least, math.tau / order - least) + rng.integers(order) * math.tau / order
            goals[0][2] = math.remainder(starts[0][2] + turn, math.tau)
        if all(math.dist(a[:2], b[:2]) >= rules.least_metres + 1e-3 for a, b in zip(starts, goals, strict=False)):
            lists = [[pose.tolist() for pose in poses] for poses in (starts, goals)]
            return Task(name, lists[0], lists[1], [thing.symmetry for thing in things])
    raise CritterError(f"These objects leave no room for {name}. Use smaller ones.")
