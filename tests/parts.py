"""Robots, nodes and helpers that tests share."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from critter.robot import (
    EVERY,
    NEWEST,
    Channel,
    Command,
    Node,
    Observation,
    Observer,
    Robot,
    Settings,
    Spec,
    Trip,
    Truth,
    Weights,
)

SPEC = Spec(
    "witness",
    channels=(Channel("speed", "m/s", -1, 1), Channel("heat", "degC", 0, 100)),
    actions=(Channel("forward", "m/s", -1, 1),),
    trips=(Trip("overheated", "heat", high=70, seconds=0.05),),
)


class WitnessSettings(Settings):
    port: str = "motor.log"


class Witness(Robot):
    """Like a robot with no watchdog: its motor keeps its last speed. Each change is written to the file `port`."""

    Settings = WitnessSettings
    spec = SPEC
    speed = 0.0

    def write(self, action):
        if action[0] != self.speed:
            self.speed = float(action[0])
            with Path(self.settings.port).open("a") as log:
                log.write(f"{self.speed}\n")

    def read(self):
        return [self.speed, 90 if Path("hot").exists() else 20]


def motor_log():
    path = Path("motor.log")
    return [float(line) for line in path.read_text().split()] if path.exists() else []


class DriveSettings(Settings):
    fault: str = ""
    at: float = 0.5
    speed: float = 0.25


class Drive(Node):
    """Drives straight on, until a fault."""

    Settings = DriveSettings
    inputs = {Observation: NEWEST}
    outputs = (Command,)
    period = 0.05

    def step(self, now, inbox):
        fault = self.settings.fault if now >= self.settings.at else ""
        if fault == "raise":
            raise ZeroDivisionError("a bug of the user's")
        if fault == "hang":
            time.sleep(1000)
        if fault == "segfault":
            os.kill(os.getpid(), 11)
        for observation in inbox[Observation] if fault != "silence" else ():
            speed = float("nan") if fault == "nan" else self.settings.speed
            yield observation.command(self.context.spec.action(forward=speed))


class Spin(Node):
    """Turns on the spot, which a rover can do for ever."""

    inputs = {Observation: NEWEST}
    outputs = (Command,)

    def step(self, now, inbox):
        return [observation.command(self.context.spec.action(turn=1)) for observation in inbox[Observation]]


class SlowThinker(Node):
    """Stands for a planner: its answers take a quarter of a second of robot time."""

    inputs = {Observation: NEWEST}
    outputs = (Weights,)
    period = 0.37
    latency = 0.25

    def step(self, now, inbox):
        for observation in inbox[Observation]:
            yield Weights("plan", observation.seq, observation.values[:3] / 1000)


class Follower(Node):
    inputs = {Observation: NEWEST, Weights: EVERY}
    outputs = (Command,)
    period = 0.03

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.plan, self.delays = [0, 0, 0], []

    def step(self, now, inbox):
        for weights in inbox[Weights]:
            self.plan = weights.array
            self.delays.append(round(now * 100) - weights.steps)
        return [observation.command(self.plan) for observation in inbox[Observation]]

    def summary(self):
        return {"delays": self.delays}


def spy():
    """An inline observer, and the list of (observation, truth) that it fills."""
    seen = []

    class Spy(Observer):
        inputs = {Observation: EVERY, Truth: EVERY}

        def step(self, now, inbox):
            observations = inbox[Observation]
            seen.extend(zip(observations, inbox[Truth] or [None] * len(observations), strict=True))

    return Spy, seen


def write_room(text, name="room.toml"):
    Path(name).write_text(text)
    return name


def write_launch(actor="", more=""):
    """The witness robot, driven straight on."""
    Path("drive.toml").write_text(f'robot = "parts:Witness"\n[nodes.actor]\nuse = "parts:Drive"\n{actor}\n{more}\n')
    return "drive.toml"


_OURS = re.compile(r"critter\.launch|janitor\.py|deadman\.py|^--multiprocessing-fork")
CRITTER = [sys.executable, "-m", "critter.launch"]


def critter(*arguments):
    return subprocess.run([*CRITTER, *map(str, arguments)], capture_output=True, text=True, timeout=300, check=False)


def wait_for(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def survivors():
    """Critter's live processes that work in this test's folder."""
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if process.info["cwd"] == str(Path.cwd()) and any(_OURS.search(w) for w in process.info["cmdline"] or ())
        if process.pid != os.getpid()
    ]


def worker(name):
    return next((process for process in survivors() if process.info["cmdline"][-1] == name), None)


@contextmanager
def started(*arguments, report=False, **options):
    """`critter run` in the background, writing to the folder `out`. It must leave no process behind."""
    with Path("output.txt").open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
        out = [] if "--dataset" in arguments else ["--out", "out"]
        out += ["--no-report"] * (not report)
        command = [*CRITTER, "run", *out, *map(str, arguments), "--seed", "1"]
        process = subprocess.Popen(command, start_new_session=True, **streams)
    try:
        yield process
        process.wait(120)
        wait_for(lambda: not survivors(), 20)
    finally:
        for left in survivors():
            left.kill()
        process.wait()
