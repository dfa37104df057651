"""Emulated devices for tests: each is `critter emulate` in a process of its own."""

import gc
import itertools
import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from parts import CRITTER, wait_for

from critter.firmware_bridge.device import DeviceSettings
from critter.launch.assembly import opened


class Emulated:
    def __init__(self, process, log):
        self.process, self._path, self._entries, self._read = process, log, [], 0
        self.port = process.stdout.readline().strip()
        assert self.port, "the emulator did not start"

    def order(self, line):
        """Returns when it was given, on the clock of the log."""
        when = time.monotonic()
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return when

    def log(self, since=0.0):
        with self._path.open("rb") as file:
            file.seek(self._read)
            whole = file.read().rpartition(b"\n")[0]
        self._read += len(whole) + bool(whole)
        self._entries += map(json.loads, whole.splitlines())
        return [entry for entry in self._entries if entry["clock"] >= since]

    def now(self):
        """The next entry."""
        since = time.monotonic()
        return wait_for(lambda: self.log(since))[-1]

    def moving(self):
        return bool(self.during(0.08))

    def during(self, seconds):
        """When it stirred, over the next while."""
        since = time.monotonic()
        wait_for(lambda: self.log(since + seconds))
        return stirred(self.log(since))

    def said(self, label):
        """The next line of its output, which has this label."""
        return self.process.stdout.readline().removeprefix(f"{label}: ").strip()


@contextmanager
def emulated(device, *options, camera=False):
    options += ("--set", "camera=false") * (device == "so101" and not camera)
    log = Path(f"{device}-{time.monotonic_ns()}.jsonl").resolve()
    command = [*CRITTER, "emulate", device, "--log", log, *map(str, options)]
    # Elsewhere, so that `survivors` does not take it for a part of a run.
    with subprocess.Popen(command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Emulated(process, log)
        finally:
            process.terminate()


def process_of(launcher, name):
    """One of a run's processes: "launcher", "janitor", "deadman", or a name from its launch file."""
    root = psutil.Process(launcher.pid)
    for process in root.children(recursive=True):
        with suppress(psutil.Error):
            words = process.cmdline()
            if words[-1:] == [name] or any(word.endswith(f"/{name}.py") for word in words):
                return process
    return root if name == "launcher" else None


def stirred(entries):
    """The clock of each entry in which the wheels are told to turn, or an arm is given a new goal."""
    if entries and "joints" not in entries[0]:
        return [entry["clock"] for entry in entries if any(entry["motors"])]
    pairs = itertools.pairwise(entries)
    return [new["clock"] for old, new in pairs if np.abs(np.subtract(new["motors"], old["motors"])).max() > 0.002]


class Driven:
    """A driver in the test's own process, stepped as the gate would step it."""

    def __init__(self, robot):
        self.robot = robot

    def step(self, action=None):
        self.robot.stop() if action is None else self.robot.write(np.array(action, float))
        time.sleep(self.robot.spec.period)
        self.values = dict(zip([channel.name for channel in self.robot.spec.channels], self.robot.read(), strict=True))
        self.trouble = self.robot.trouble()
        return self.values

    def until(self, condition, action=None):
        """The limit only keeps a broken test from hanging."""
        for _ in range(3000):
            self.step(action)
            if result := condition():
                return result
        raise AssertionError(f"gave up waiting: {self.trouble}, {self.values}")

    def readable(self):
        return self.trouble is None and np.isfinite(list(self.values.values())).all()


@contextmanager
def driven(kind, port, **settings):
    with opened(kind(DeviceSettings(port, camera="none", **settings), 0)) as robot:
        device = Driven(robot)
        device.until(device.readable)
        yield device


def mutations(seeds, count, seed=0):
    """Malformed inputs: noise, and these good ones cut, spliced, repeated and with bytes changed."""
    rng = random.Random(seed)
    for _ in range(count):
        data = bytearray(rng.choice(seeds))
        match rng.randrange(5):
            case 0:
                data = bytearray(rng.randbytes(rng.randrange(1, 100)))
            case 1:
                del data[rng.randrange(len(data)) :]
            case 2:
                at = rng.randrange(len(data))
                data[at:at] = rng.choice(seeds)[: rng.randrange(1, 30)]
            case 3:
                data = data[: rng.randrange(1, 5)] * rng.randrange(1, 30)
        for _ in range(rng.randrange(1, 4) if data else 0):
            data[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        yield bytes(data)


def fuzz(feed, seeds, count=100_000):
    """It must not raise or hang, and the second half of the inputs must leave the process no larger."""
    inputs, process = mutations(seeds, count), psutil.Process()
    for data in itertools.islice(inputs, count // 2):
        feed(data)
    blocks, resident = sys.getallocatedblocks(), process.memory_info().rss
    for data in inputs:
        feed(data)
    gc.collect()
    assert sys.getallocatedblocks() - blocks < 2000
    assert process.memory_info().rss - resident < 1 << 20
