"""Emulated devices for tests: each is `critter emulate` in a process of its own."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from parts import CRITTER, wait_for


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
        return any(self.now()["motors"])


@contextmanager
def emulated(device, *options):
    log = Path(f"{device}-{time.monotonic_ns()}.jsonl").resolve()
    command = [*CRITTER, "emulate", device, "--log", log, *map(str, options)]
    # Elsewhere, so that `survivors` does not take it for a part of a run.
    with subprocess.Popen(command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Emulated(process, log)
        finally:
            process.terminate()
