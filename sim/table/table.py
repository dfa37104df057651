"""The table and what lies on it, and the person who puts things out and sets a task."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.kinematics import moved
from critter.robot.lens import Lens
from critter.sim.bullet import Bullet
from critter.sim.table import shapes
from critter.sim.table.objects import Thing, arrange
from critter.sim.table.tasks import RULES, Task, TaskName, deal_task
from critter.sim.table.webcam import Placed

_PARKED = (0, 0, -1.0)


class Table:
    """`source` is one of the generator's sets, or URDF files. Generated objects are written into `folder`."""

    def __init__(
        self,
        bullet: Bullet,
        height: float,
        colour: np.ndarray,
        axis: np.ndarray,
        source: str | Sequence[Path],
        folder: Path,
        rng: np.random.Generator,
    ) -> None:
        self.height = height
        self.things: list[Thing] = []
        self.deals = 0
        self._bullet, self._colour, self._axis = bullet, colour, axis
        self._source, self._folder, self._rng = source, folder, rng
        top = bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=(0.6, 0.6, 0.05))
        self.body = bullet.createMultiBody(0, top, basePosition=(0.2, 0, height - 0.05), useMaximalCoordinates=True)
        bullet.changeDynamics(self.body, -1, lateralFriction=rng.uniform(0.4, 0.9))

    def deal(self, count: int) -> None:
        """Put out new objects at random."""
        self._fetch(count)
        self.put(arrange(self.things, self._axis, self._rng))

    def set_task(self, name: TaskName, lens: Lens) -> Task:
        rules = RULES[name]
        for _ in range(20):  # a turn means nothing to a round object, so prefer another
            self._fetch(rules.objects)
            if not rules.least_degrees or 0 < self.things[0].symmetry <= 180 / rules.least_degrees:
                break
        task = deal_task(name, self.things, self._axis, self._rng)
        self.put(task.starts)
        if name == "push-point":
            task.point = self._visible_point(lens, np.array(task.starts[0]))
        return task

    def put(self, poses: Sequence[Sequence[float] | np.ndarray]) -> None:
        for thing, placed in zip(self.things, self.placed_at(poses), strict=True):
            self._bullet.resetBasePositionAndOrientation(thing.body, placed.position, placed.orientation)

    def placed_at(self, poses: Sequence[Sequence[float] | np.ndarray]) -> list[Placed]:
        return [
            Placed(thing.path, (x, y, self.height + thing.lift), thing.orientation(self._bullet, yaw))
            for thing, (x, y, yaw) in zip(self.things, poses, strict=True)
        ]

    def placed(self) -> list[Placed]:
        bullet, placed = self._bullet, []
        for thing in self.things:
            position, orientation = bullet.getBasePositionAndOrientation(thing.body)
            joints = [bullet.getJointState(thing.body, joint)[0] for joint in range(bullet.getNumJoints(thing.body))]
            placed.append(Placed(thing.path, position, orientation, joints))
        return placed

    def _fetch(self, count: int) -> None:
        bullet, rng, source = self._bullet, self._rng, self._source
        for thing in self.things:
            bullet.removeBody(thing.body)
        self.deals += 1
        if isinstance(source, str):
            paths = [
                shapes.generate(self._folder / f"{self.deals}-{i}", source, self._colour, rng) for i in range(count)
            ]
        else:
            paths = [source[i] for i in rng.choice(len(source), count, replace=count > len(source))]
        self.things = []
        for path in paths:
            thing = Thing.measure(bullet, path)
            bullet.resetBasePositionAndOrientation(thing.body, _PARKED, thing.upright)
            friction = rng.uniform(0.5, 1.0)
            for link in range(-1, bullet.getNumJoints(thing.body)):
                bullet.changeDynamics(thing.body, link, lateralFriction=friction)
                if link >= 0:  # its own joints swing freely
                    bullet.setJointMotorControl2(thing.body, link, bullet.VELOCITY_CONTROL, force=1e-5)
            self.things.append(thing)

    def _visible_point(self, lens: Lens, pose: np.ndarray) -> tuple[float, float, float]:
        """Any point of the first object, top or side, whose pixel is clear of its edge in the picture."""
        thing = self.things[0]
        middle = lens.project(np.array([*pose[:2], self.height + thing.lift]))
        around = np.array([(0, 0), (3, 0), (-3, 0), (0, 3), (0, -3)])
        for _ in range(20_000):
            ends = lens.position + 2 * lens.rays(np.round(middle + self._rng.uniform(-60, 60, 2)) + around)
            hits = self._bullet.rayTestBatch([lens.position.tolist()] * len(ends), ends.tolist())
            if all(hit[0] == thing.body for hit in hits):
                x, y, z = hits[0][3]
                x, y = moved(np.array([x, y]) - pose[:2], np.array([0, 0, -pose[2]])).tolist()
                return x, y, z - self.height
        raise CritterError(f"The camera cannot see enough of {thing.path} to point at it. Use a larger object.")
