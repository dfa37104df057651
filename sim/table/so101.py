"""The SO-101 in PyBullet."""

import copy
import math
import tempfile
from collections import deque
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from critter.firmware_bridge.so101 import SPEC, STEP
from critter.robot import pictures
from critter.robot.arm.chain import PAN, ROLL, Chain
from critter.robot.driver import GLANCE_SHRINK
from critter.robot.messages import Goal, Layout, Status
from critter.robot.settings import Fraction, Settings
from critter.robot.spec import Camera, Robot
from critter.sim.bullet import Bullet
from critter.sim.table import servos, urdf
from critter.sim.table.objects import check_all, load, urdf_files
from critter.sim.table.renderer import Renderer
from critter.sim.table.shapes import SHAPES
from critter.sim.table.table import Table
from critter.sim.table.tasks import RULES, TaskName
from critter.sim.table.webcam import SIZE, Placed, Webcam

_SUBSTEPS = 4
"""With fewer, objects rock as they slide."""
_JOINTS = list(range(6))
_ZERO_ERROR = math.radians(3)
_MOST_LAG = 0.12
_HAND_SECONDS = 4.0


class So101Settings(Settings, frozen=True):
    objects: str = "play"
    """A folder of URDF files, or one of the generator's sets: "play" or "unseen"."""
    count: Annotated[int, msgspec.Meta(ge=1, le=6)] = 3
    """Objects on the table, unless a task says."""
    deal: bool = True
    """Put out new objects between episodes, and when asked for help. Nobody does that at a real table."""
    task: TaskName | Literal["none"] | None = None
    """What to ask for when a planner needs a goal."""
    hands: tuple[float, ...] = ()
    """Robot times at which a hand reaches in, for four seconds."""
    post: tuple[float, float] | None = None
    """Where a fixed post stands, which the gate does not know of."""
    colour: tuple[Fraction, Fraction, Fraction] | None = None
    """Of the arm. By default it is the seed's."""


class So101(Robot):
    """An SO-101 arm at a table with objects on it, and a webcam, at 50 Hz."""

    Settings = So101Settings
    spec = msgspec.structs.replace(SPEC, camera=Camera(*SIZE, _MOST_LAG), cameras=("front",))
    scorer = "table-score"

    def __init__(self, settings: So101Settings, seed: int) -> None:
        super().__init__(settings, seed)
        self._source = settings.objects if settings.objects in SHAPES else urdf_files(Path(settings.objects))

    def open(self) -> None:
        assert SPEC.arm
        if not isinstance(self._source, str):
            check_all(self._source)
        rig, looks, things = np.random.default_rng([self.seed, 0xA53]).spawn(3)
        self._scratch = tempfile.TemporaryDirectory(prefix="critter-")
        folder = Path(self._scratch.name)
        self._bullet = bullet = Bullet()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=SPEC.period / _SUBSTEPS,
            numSolverIterations=25,
            deterministicOverlappingPairs=1,
            contactBreakingThreshold=0.1,
            enableFileCaching=0,
        )
        self._chain = Chain(SPEC.arm)
        self._zeros = rig.uniform(-_ZERO_ERROR, _ZERO_ERROR, 6)
        self._lag = round(rig.uniform(0.04, _MOST_LAG) / SPEC.period)
        height = rig.uniform(-0.01, 0.01)
        self.camera_recipe = np.array([0.2, 0, height]), looks
        """The arguments of a `Webcam` like its own."""
        self._webcam = Webcam(*copy.deepcopy(self.camera_recipe))
        self._renderer: Renderer | None = None
        self.brakes: dict[int, float] = {}
        """Joints that resist with this torque, whatever their servos want."""
        self._hand = urdf.write_hand(folder), rig.uniform(-1.4, 1.4)
        self._arm_file = urdf.write_arm(folder, SPEC, self.settings.colour or self._paint(rig))
        self._arm = load(bullet, self._arm_file, bullet.URDF_USE_INERTIA_FROM_FILE, fixed=True)
        self._base = SPEC.arm.links[0].centre, (0, 0, 0, 1)
        bullet.resetBasePositionAndOrientation(self._arm, *self._base)
        self._angles, self._speeds = np.array(SPEC.arm.rest), np.zeros(6)
        for joint, angle in enumerate(SPEC.arm.rest):
            bullet.resetJointState(self._arm, joint, angle)
            inertia = np.add(SPEC.arm.links[joint + 1].inertia, (0, 0, servos.ROTOR_INERTIA)).tolist()
            bullet.changeDynamics(self._arm, joint, lateralFriction=0.5, localInertiaDiagonal=inertia)
        self._goals = self._angles.copy()

        axis = self._chain.frames(self._angles)[PAN + 1, :2, 3]
        self._table = Table(bullet, height, self._webcam.table_colour, axis, self._source, folder, things)
        self._fixtures = []
        if post := self.settings.post:
            self._fixtures = [Placed(urdf.write_post(folder), (*post, height), (0, 0, 0, 1))]
            bullet.resetBasePositionAndOrientation(
                load(bullet, self._fixtures[0][0], fixed=True), *self._fixtures[0][1:3]
            )
        name = None if self.settings.task == "none" else self.settings.task
        self.task = name and self._table.set_task(name, self._webcam.lens)
        if not self.task:
            self._table.deal(self.settings.count)
        self._ticks = self._landings = 0
        self._contacts: list[Any] = []
        self._landed = False
        self._past: deque[tuple[np.ndarray, list[Placed]]] = deque(maxlen=self._lag + 1)
        for _ in range(10):  # it takes up its own weight, and kernels compile, before the clock starts
            self.read()
        self._ticks = -1
        for shrink in (1, GLANCE_SHRINK):
            self.picture(shrink)

    def write(self, action: np.ndarray) -> None:
        self._goals = np.round(action / STEP) * STEP + self._zeros

    def read(self) -> np.ndarray:
        bullet, arm = self._bullet, self._arm
        for _ in range(_SUBSTEPS):
            duty, speeds, torques = servos.drive(self._goals, self._angles, self._speeds).tolist()
            for joint, torque in self.brakes.items():
                speeds[joint], torques[joint] = 0, torque
            bullet.setJointMotorControlArray(
                arm, _JOINTS, bullet.VELOCITY_CONTROL, targetVelocities=speeds, forces=torques
            )
            bullet.stepSimulation()
            states = bullet.getJointStates(arm, _JOINTS)
            self._angles, self._speeds = np.array([s[0] for s in states]), np.array([s[1] for s in states])
        self._ticks += 1
        self._past.append((self._angles, self._table.placed()))
        self._contacts = [c for c in bullet.getContactPoints(arm) if c[9] > 0 and c[2] != self._table.body]
        landed = any(contact[7][2] > 0.9 and contact[9] > 0.5 for contact in self._contacts)
        self._landings += landed and not self._landed
        self._landed = landed or (self._landed and bool(self._contacts))
        return np.concatenate([np.round((self._angles - self._zeros) / STEP) * STEP, duty])

    def picture(self, shrink: int) -> np.ndarray:
        return self._webcam.picture(*self._scene(*self._past[0]), shrink)

    def frames(self) -> list[tuple[str, int, float, bytes]]:
        self._renderer = self._renderer or Renderer(self.camera_recipe)
        drawn = self._renderer.next(self.snapshot)
        return [(self.spec.cameras[0], *drawn)] if drawn else []

    def snapshot(self) -> tuple[list[Placed], float]:
        """What a camera with no lag would be drawing, and when."""
        return self._scene(self._angles, self._table.placed())

    def place(self, readings: np.ndarray) -> None:
        """Move the arm by hand."""
        self._angles, self._speeds = readings + self._zeros, np.zeros(6)
        for joint, angle in enumerate(self._angles):
            self._bullet.resetJointState(self._arm, joint, angle)

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
        self._webcam.close()
        self._bullet.close()
        self._scratch.cleanup()

    def truth(self) -> tuple[float, float, float, bool]:
        """Of the tool, and whether the arm touches an object."""
        frames = self._chain.frames(self._angles)
        x, y, _ = self._chain.tool(frames).tolist()
        return x, y, math.atan2(frames[ROLL + 1, 1, 1], frames[ROLL + 1, 0, 1]), bool(self._contacts)

    def layout(self, seq: int, now: float) -> Layout:
        poses = np.array([thing.pose(self._bullet) for thing in self._table.things], np.float32)
        return Layout(seq, now, self._table.deals, poses.ravel(), self._landings)

    def attend(self, status: Status) -> Goal | None:
        table, task = self._table, self.task
        if status.state in ("new episode", "needs help") and self.settings.deal and not task:
            table.deal(self.settings.count)
        if status.state != "needs a goal" or not task:
            return None
        table.put(task.starts)
        rules, pixels, picture = RULES[task.name], np.zeros(0), b""
        if task.name == "push-point":
            ends = [
                (x, y, table.height + task.point[2]) for x, y, _ in task.places(task.starts) + task.places(task.goals)
            ]
            pixels = self._webcam.lens.project(np.array(ends)).round().ravel()
        else:
            picture = pictures.encode(self._webcam.picture(*self._scene(self._angles, table.placed_at(task.goals)), 1))
        return Goal(pixels.astype(np.float32), picture, rules.metres, rules.degrees, rules.pushes)

    def scene(self) -> dict[str, Any]:
        return {"table": self._table.height, "task": msgspec.to_builtins(self.task)}

    def _paint(self, rng: np.random.Generator) -> np.ndarray:
        """Any colour that the camera can tell from the table's."""
        while np.linalg.norm((colour := rng.uniform(0.05, 0.95, 3)) - self._webcam.table_colour) < 0.2:
            pass
        return colour

    def _scene(self, angles: np.ndarray, things: list[Placed]) -> tuple[list[Placed], float]:
        now = (self._ticks - self._lag) * SPEC.period
        scene = [Placed(self._arm_file, *self._base, angles.tolist()), *things, *self._fixtures]
        if self.settings.hands:
            path, bearing = self._hand
            inside = max(min(now - began, began + _HAND_SECONDS - now) for began in self.settings.hands)
            out = 0.06 + 0.7 * float(np.clip(1 - inside / 0.8, 0, 1))
            place = (0.25 + out * math.cos(bearing), out * math.sin(bearing), self._table.height + 0.06)
            scene.append(Placed(path, place, self._bullet.getQuaternionFromEuler((0, 0, bearing + math.pi))))
        return scene, now
