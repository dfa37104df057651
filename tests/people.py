"""Scripted people. They send teleop commands through the same steering as a gamepad's, late and imprecisely."""

import math
from collections import deque
from unittest.mock import patch

import msgspec
import numpy as np

from critter.control.teleop import Steering
from critter.control.walls import follow_error, surroundings_for
from critter.launch import run
from critter.robot import EVERY, Camera, Channel, Command, Node, Observation, Robot, Settings, Spec
from critter.robot.messages import Look
from critter.robot.settings import WallTask
from critter.robot.spec import bounds


def record(launch, out, **options):
    """A run's folder, without the report, which takes longer than the run."""
    with patch("critter.launch.report.run.write_run_report"):
        return run(launch, out=out, **options).folder


def drive(person, out, **options):
    return record("teleop", out, nodes={"predictor": None, "person": person}, **options)


class WallDriverSettings(Settings):
    wall: WallTask = WallTask()
    supervises: bool = False
    """Take over only while the robot is off course."""
    keys: bool = False
    """Each axis is pressed or not."""
    reaction: float = 0.25


class WallDriver(Node):
    """Follows walls on a view that is `reaction` old, with a drifting sense of the gap, a shaky thumb, and rests."""

    Settings = WallDriverSettings
    inputs = {Observation: EVERY}
    outputs = (Command,)
    period = 0.05

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.walls = surroundings_for(context.spec, settings.wall)
        self.steering, self.rng = Steering(context.spec), context.rng()
        self.top = {action.name: action.high for action in context.spec.actions}
        self.views = deque(maxlen=1 + round(settings.reaction / context.period))
        self.axes, self.bias = [0, 0], 0.0
        self.moves_at = self.rests_until = self.holds_until = 0.0

    def step(self, now, inbox):
        if not (observations := inbox[Observation]):
            return
        wall, rng = self.settings.wall, self.rng
        self.walls.update(observations)
        forward, _, turn = 0.3 * self.walls.velocity  # a person sees where it is going
        poses = np.array([[0, 0, 0], [forward + 0.06, forward * turn / 2, turn]])
        self.views.append(follow_error(self.walls.probe(poses), wall).T)
        (off, askew), (error, heading) = self.views[0]
        self.bias += -0.02 * self.bias + rng.normal(0, 0.003)
        if now >= self.moves_at:
            self.moves_at = now + rng.uniform(0.1, 0.25)
            off_course = math.remainder(heading + np.clip(7 * (error + self.bias), -1.4, 1.4), math.tau)
            speed = wall.speed * max(0.15, math.cos(min(abs(off_course), 2)))
            axes = np.array([speed / self.top["forward"], -wall.sign * 2 * off_course / self.top["turn"]])
            self.axes = np.clip(axes * rng.normal(1, 0.15, 2) + rng.normal(0, 0.04, 2), -0.8, 0.8)
            if self.settings.keys:
                self.axes = [abs(off_course) < 0.6, np.sign(self.axes[1]) * (abs(self.axes[1]) > 0.25)]
        if self.settings.supervises:
            if abs(off) > 0.045 or abs(askew) > 0.9:
                self.holds_until = now + 1
            if now >= self.holds_until:
                return
        elif rng.random() < self.context.period / 60:
            self.rests_until = now + rng.uniform(1, 4)
        axes = [0, 0] if now < self.rests_until else self.axes
        yield observations[-1].command(self.steering.action(observations[-1], axes, "tool", 0.05), "teleop", hold=0.1)


class Reacher(Node):
    """Rests, swings an arm's tool out to one side and opens the jaw, and rests again."""

    inputs = {Observation: EVERY}
    outputs = (Command,)
    period = 0.04

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.steering, self.rng = Steering(context.spec), context.rng()
        self.start = self.rng.uniform(0.5, 1.0)

    def step(self, now, inbox):
        for observation in inbox[Observation][-1:]:
            leg = int((now - self.start) // 1.2)
            axes = np.array({0: [0, -0.6, 0, 0, 0, 0], 1: [0, 0, 0.4, 0, 0, 0.5]}.get(leg, [0] * 6))
            action = self.steering.action(observation, axes * self.rng.normal(1, 0.15, 6), "joints", 0.04)
            yield observation.command(action, "teleop", hold=0.1)


class Rail(Robot):
    """A cart that goes at the speed that it is told, between two stops. Its lamp is of no use to anyone."""

    spec = Spec(
        "rail",
        period=0.05,
        channels=(Channel("position", "m", -1, 1), Channel("lamp", "lux", 0, 1, kind="light")),
        actions=(Channel("speed", "m/s", -1, 1),),
    )

    def open(self):
        self.position, self.speed, self.rng = -0.5, 0.0, np.random.default_rng(self.seed)

    def write(self, action):
        self.speed = float(action[0])

    def read(self):
        self.position = min(max(self.position + 0.05 * self.speed + self.rng.normal(0, 0.02), -1), 1)
        return [self.position, self.rng.random()]


def mark(t):
    """Where the green mark beside a `FilmedRail` is. It jumps every 4 s."""
    return 0.7 * math.sin(2.4 * (t // 4))


class FilmedRail(Rail):
    """Only its camera shows the mark, and a red one that means nothing. How bright it is depends on the seed."""

    spec = msgspec.structs.replace(Rail.spec, name="filmed-rail", camera=Camera(256, 192, 0.0))

    def read(self):
        self.t = getattr(self, "t", -0.05) + 0.05
        return super().read()

    def picture(self, shrink):
        image = self.rng.normal(120, 4, (48, 64, 3))
        things = (mark(self.t), (40, 200, 60)), (math.cos(self.t), (200, 40, 40)), (self.position, (20, 20, 20))
        for row, (place, colour) in enumerate(things):
            image[10 + 12 * row :][:5, round(29 + 28 * place) :][:, :5] = colour
        return (image * 0.7**self.seed).astype(np.uint8).repeat(4 // shrink, 0).repeat(4 // shrink, 1)


class ParkerSettings(Settings):
    place: float = 0.5
    since: float = 0.0
    until: float = math.inf


class Parker(Node):
    """Keeps a `Rail` near one place, or its mark, by the keys, and often presses the wrong one."""

    Settings = ParkerSettings
    inputs = {Observation: EVERY}
    outputs = (Command, Look)

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.rng = context.rng()

    def step(self, now, inbox):
        if filmed := self.context.spec.camera:
            yield Look()
        for observation in inbox[Observation][-1:] if self.settings.since <= now < self.settings.until else ():
            key = np.sign((mark(now) if filmed else self.settings.place) - observation.values[0])
            yield observation.command([self.rng.integers(-1, 2) if self.rng.random() < 0.4 else key], "teleop")


class Paddler(Node):
    """Rows a crawler backward, stroke after stroke, none quite like the last."""

    inputs = {Observation: EVERY}
    outputs = (Command,)

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.rng, self.phase, self.until, self.goal = context.rng(), 0, 0.0, None

    def step(self, now, inbox):
        if now >= self.until:
            self.phase, self.until = self.phase + 1, now + self.rng.uniform(0.25, 0.45)
            shares = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)][self.phase % 4]) * self.rng.normal(0.55, 0.06, 2)
            low, high = bounds(self.context.spec.actions)
            self.goal = (low + high + shares * (high - low)) / 2
        return [observation.command(self.goal, "teleop") for observation in inbox[Observation][-1:]]
