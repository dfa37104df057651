"""The crawler and the caterpillar in PyBullet: chains of boxes on a floor, which move in the x-z plane."""

import math
import time
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import msgspec
import numpy as np

from critter.firmware_bridge.crawler import CATERPILLAR, CRAWLER, WHEEL_DIAMETER, wrapped
from critter.firmware_bridge.so101 import STEP
from critter.robot.settings import Settings
from critter.robot.spec import Camera, Robot, Spec
from critter.sim.bullet import Bullet
from critter.sim.crawler import view
from critter.sim.table import servos

_SUBSTEPS = 2
_FREE = 3
"""The joints that carry the first link: along x, along z, and in pitch."""
_WIDTH = 0.05
_ZERO_ERROR, _WHEEL_ERROR, _LOAD_NOISE = math.radians(1), 0.01, 0.01
_FRAME_SECONDS = 1 / 15
_PLASTIC, _FOAM, _RUBBER = 0.3, 0.6, 0.9
"""Friction on a wooden floor. They are guesses from handbooks' ranges."""


class Link(NamedTuple):
    """A box, as it lies with every joint at zero. Pairs are x and z, in metres."""

    joint: tuple[float, float]
    """From the joint before. Of the first link, where it starts."""
    centre: tuple[float, float]
    """From its own joint."""
    size: tuple[float, float]
    mass: float
    friction: float


class CrawlingSettings(Settings, frozen=True):
    friction: Annotated[float, msgspec.Meta(ge=0, le=3)] = 1.0
    """Of the floor, against that of wood."""
    payload: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.0
    """Kilograms added to the first link."""


def _filmed(spec: Spec) -> Spec:
    return msgspec.structs.replace(spec, camera=Camera(*view.SIZE, 0.0), cameras=("side",))


class Crawling(Robot):
    """Its servos' zeros and its wheel's size are a little off, by the seed."""

    Settings = CrawlingSettings
    scorer = "crawl-score"
    links: ClassVar[tuple[Link, ...]]
    start: ClassVar[tuple[float, ...]]

    def open(self) -> None:
        self._rng = rng = np.random.default_rng([self.seed, 0xC4A])
        count = len(self.spec.actions)
        self._zeros = rng.uniform(-_ZERO_ERROR, _ZERO_ERROR, count)
        self._wheel = 1 + rng.uniform(-_WHEEL_ERROR, _WHEEL_ERROR)
        self._count = STEP * WHEEL_DIAMETER / 2
        self._noise = np.array([STEP / 2] * count + [_LOAD_NOISE] * count + [self._count / 2])
        self._steps = np.array([STEP] * count + [0.001] * count + [self._count])
        self._bullet = bullet = Bullet()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=self.spec.period / _SUBSTEPS, numSolverIterations=30, deterministicOverlappingPairs=1
        )
        floor = bullet.createMultiBody(0, bullet.createCollisionShape(bullet.GEOM_PLANE), useMaximalCoordinates=True)
        bullet.changeDynamics(floor, -1, lateralFriction=self.settings.friction)
        self._body = self._build()
        self._joints, self._all = list(range(_FREE, _FREE + count)), list(range(_FREE + count))
        self.brakes: dict[int, float] = {}
        """Joints that resist with this torque, whatever their servos want."""
        self._origin, self._filmed, self._frames = 0.0, 0.0, 0
        self._goals = np.array(self.start, float)
        self._state = np.array([[0, 0, 0, *self.start], [0] * len(self._all)], float)
        for joint, angle in zip(self._joints, self.start, strict=True):
            bullet.resetJointState(self._body, joint, angle)
        for _ in range(15):  # it settles, and the kernel compiles, before the clock starts
            self.read()
        self._origin = self._state[0, 0]

    def write(self, action: np.ndarray) -> None:
        self._goals = np.round(action / STEP) * STEP + self._zeros

    def read(self) -> np.ndarray:
        bullet, body = self._bullet, self._body
        for _ in range(_SUBSTEPS):
            angles, turning = self._state[0, _FREE:], self._state[1, _FREE:]
            duty, speeds, torques = servos.drive(self._goals, angles, turning).tolist()
            for i, speed in enumerate(turning.tolist()):
                # The motor's inertia slows the joint. Put on a link, as the arm's is, it would throw so light a body.
                most = torques[i] / servos.ROTOR_INERTIA * self.spec.period / _SUBSTEPS
                speeds[i] = min(max(speeds[i], speed - most), speed + most)
            for joint, torque in self.brakes.items():
                speeds[joint], torques[joint] = 0, torque
            bullet.setJointMotorControlArray(
                body, self._joints, bullet.VELOCITY_CONTROL, targetVelocities=speeds, forces=torques
            )
            bullet.stepSimulation()
            positions, speeds, *_ = zip(*bullet.getJointStates(body, self._all), strict=True)
            self._state = np.array([positions, speeds])
        values = np.concatenate([self._state[0, _FREE:] - self._zeros, duty, [self._wheel * self._x]])
        values += self._noise * self._rng.standard_normal(len(values))
        values = np.round(values / self._steps) * self._steps
        loads = values[len(duty) : -1]
        np.minimum(np.maximum(loads, -1), 1, out=loads)
        values[-1] = wrapped(values[-1])
        return values

    def truth(self) -> tuple[float, float, float, bool]:
        return self._x, 0.0, 0.0, False

    def picture(self, shrink: int) -> np.ndarray:
        """From the side, by a camera that keeps level with it."""
        return view.draw(self.outlines(), shrink)

    def frames(self) -> list[tuple[str, int, float, bytes]]:
        from critter.robot.pictures import encode

        if (now := time.monotonic()) - self._filmed < _FRAME_SECONDS - self.spec.period / 2:
            return []
        self._filmed, self._frames = now, self._frames + 1
        return [(self.spec.cameras[0], self._frames, 0.0, encode(self.picture(1)))]

    def outlines(self) -> np.ndarray:
        """The corners of each link, as x + iz."""
        _, z, pitch, *angles = self._state[0]
        at, turn, corners = complex(self._x, z), 1 + 0j, []
        for link, angle in zip(self.links, (pitch, *angles), strict=True):
            at += turn * complex(*link.joint)
            turn *= np.exp(1j * angle)
            box = np.array([-1, 1, 1, -1]) * link.size[0] / 2 + 1j * np.array([-1, -1, 1, 1]) * link.size[1] / 2
            corners.append(at + turn * (complex(*link.centre) + box))
        return np.array(corners)

    def place(self, angles: Sequence[float], metres: float = 0.0) -> None:
        """By hand: bend its joints, and slide it along."""
        self._state[0, 0] += metres
        self._state[0, _FREE:], self._state[1] = self._zeros + angles, 0
        self._state[0, 1] -= self.outlines().imag.min()
        for joint, position in enumerate(self._state[0]):
            self._bullet.resetJointState(self._body, joint, position)

    def close(self) -> None:
        self._bullet.close()

    @property
    def _x(self) -> float:
        return float(self._state[0, 0] - self._origin)

    def _build(self) -> int:
        bullet, links = self._bullet, self.links
        boxes = [
            bullet.createCollisionShape(
                bullet.GEOM_BOX, halfExtents=(x / 2, _WIDTH / 2, z / 2), collisionFramePosition=at
            )
            for link in links
            for (x, z), at in [(link.size, _in_space(link.centre))]
        ]
        masses = [link.mass + self.settings.payload * (i == 0) for i, link in enumerate(links)]
        count, origins = 2 + len(links), [(0, 0, 0)] * 2
        body = bullet.createMultiBody(
            linkMasses=[0, 0, *masses],
            linkCollisionShapeIndices=[-1, -1, *boxes],
            linkVisualShapeIndices=[-1] * count,
            linkPositions=origins + [_in_space(link.joint) for link in links],
            linkOrientations=[(0, 0, 0, 1)] * count,
            linkInertialFramePositions=origins + [_in_space(link.centre) for link in links],
            linkInertialFrameOrientations=[(0, 0, 0, 1)] * count,
            linkParentIndices=list(range(count)),
            linkJointTypes=[bullet.JOINT_PRISMATIC] * 2 + [bullet.JOINT_REVOLUTE] * len(links),
            linkJointAxis=[(1, 0, 0), (0, 0, 1)] + [(0, -1, 0)] * len(links),
        )
        bullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0)
        bullet.setJointMotorControlArray(body, range(_FREE), bullet.VELOCITY_CONTROL, forces=[0] * _FREE)
        for i, (link, mass) in enumerate(zip(links, masses, strict=True)):
            inertia = mass * (link.size[0] ** 2 + link.size[1] ** 2) / 12
            bullet.changeDynamics(body, 2 + i, lateralFriction=link.friction, localInertiaDiagonal=[inertia] * 3)
        return body


def _in_space(point: tuple[float, float]) -> tuple[float, float, float]:
    return point[0], 0.0, point[1]


class Crawler(Crawling):
    """A sled that drags itself along with a two-joint arm, at 50 Hz."""

    spec = _filmed(CRAWLER)
    links = (
        Link((0, 0.03), (0, 0), (0.18, 0.06), 0.5, _PLASTIC),
        Link((0.09, 0.03), (0.05, 0), (0.1, 0.025), 0.08, _PLASTIC),
        Link((0.1, 0), (0, -0.045), (0.012, 0.09), 0.03, _RUBBER),
    )
    start = (0.6, 0.0)


class Caterpillar(Crawling):
    """Four segments and three joints, which get along by arching, at 50 Hz."""

    spec = _filmed(CATERPILLAR)
    links = (
        Link((0, 0.02), (0, 0), (0.12, 0.04), 0.1, _FOAM),
        Link((0.06, 0), (0.06, 0), (0.12, 0.04), 0.1, _FOAM),
        *[Link((0.12, 0), (0.06, 0), (0.12, 0.04), 0.1, _FOAM)] * 2,
    )
    start = (0.0, 0.0, 0.0)
