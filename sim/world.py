"""A round body in a room, in PyBullet: its motion, its collisions and its rays."""

import math
from collections.abc import Sequence

import numpy as np

from critter.sim.bullet import Bullet
from critter.sim.rooms import Room

_YAW_LINK = 2
_JOINTS = (0, 1, 2)


class World:
    """The body slides and turns on three joints, so there is no floor to solve for: its wheels push it by forces.

    Against upright walls a sphere at a fixed height is a disc, and PyBullet collides it exactly.
    """

    def __init__(self, room: Room, radius: float, mass: float, period: float) -> None:
        assert room.start
        self._bullet = bullet = Bullet()
        bullet.setPhysicsEngineParameter(fixedTimeStep=period, deterministicOverlappingPairs=1)

        edges = room.edges().tolist()
        corners = [(x, y, z) for x0, y0, x1, y1 in edges for x, y in ((x0, y0), (x1, y1)) for z in (-0.3, 1.0)]
        faces = [4 * i + corner for i in range(len(edges)) for corner in (0, 2, 3, 0, 3, 1)]
        mesh = bullet.createCollisionShape(bullet.GEOM_MESH, vertices=corners, indices=faces)
        walls = bullet.createMultiBody(0, mesh, useMaximalCoordinates=True)
        bullet.changeDynamics(walls, -1, lateralFriction=0.5, collisionMargin=0)

        sphere = bullet.createCollisionShape(bullet.GEOM_SPHERE, radius=radius)
        origins, upright = [(0, 0, 0)] * 3, [(0, 0, 0, 1)] * 3
        self._body = body = bullet.createMultiBody(
            linkMasses=[0, 0, mass],
            linkCollisionShapeIndices=[-1, -1, sphere],
            linkVisualShapeIndices=[-1] * 3,
            linkPositions=origins,
            linkOrientations=upright,
            linkInertialFramePositions=origins,
            linkInertialFrameOrientations=upright,
            linkParentIndices=[0, 1, 2],
            linkJointTypes=[bullet.JOINT_PRISMATIC, bullet.JOINT_PRISMATIC, bullet.JOINT_REVOLUTE],
            linkJointAxis=[(1, 0, 0), (0, 1, 0), (0, 0, 1)],
        )
        bullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0)
        inertia = [mass * radius**2 / 2] * 3
        bullet.changeDynamics(body, _YAW_LINK, localInertiaDiagonal=inertia)
        bullet.setJointMotorControlArray(body, _JOINTS, bullet.VELOCITY_CONTROL, forces=[0] * 3)
        for joint, position in zip(_JOINTS, room.start, strict=True):
            bullet.resetJointState(body, joint, position)
        self.state = np.array([*room.start, 0, 0, 0], float)
        """x, y, yaw and their rates."""

    def step(self, wrench: Sequence[float]) -> list[float]:
        """Push with (x force, y force, torque) for one period. Returns the bearing of each contact."""
        bullet, body = self._bullet, self._body
        bullet.setJointMotorControlArray(body, _JOINTS, bullet.TORQUE_CONTROL, forces=wrench)
        bullet.stepSimulation()
        x, y, yaw = bullet.getJointStates(body, _JOINTS)
        self.state[:] = x[0], y[0], yaw[0], x[1], y[1], yaw[1]
        contacts = bullet.getContactPoints(body)
        return [math.atan2(-c[7][1], -c[7][0]) - yaw[0] for c in contacts if c[9] > 0 or c[8] <= 0]

    def cast(self, starts: np.ndarray, ends: np.ndarray) -> list[float]:
        """How far along each ray the first wall is, as a fraction. Rays that start inside the body pass out of it."""
        hits = self._bullet.rayTestBatch(starts.tolist(), ends.tolist())
        return [hit[2] for hit in hits]

    def close(self) -> None:
        self._bullet.close()
