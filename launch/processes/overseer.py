"""On hardware a robot moves only while the supervisor keeps telling it that every process of the run is well."""

from collections.abc import Mapping
from contextlib import suppress

import psutil

from critter.launch.processes.link import Link, Objection


class Overseer:
    def __init__(self) -> None:
        self._processes: dict[int, psutil.Process] = {}
        self._said: str | None = None

    def frozen(self, pids: Mapping[str, int]) -> str:
        """Words about the first that is suspended. One that is merely slow costs only its own work."""
        for name, pid in pids.items():
            with suppress(psutil.Error):
                if pid not in self._processes:
                    self._processes[pid] = psutil.Process(pid)
                if self._processes[pid].status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                    return f"the process '{name}' is frozen"
        return ""

    def vouch(self, robot: Link, objection: str) -> None:
        """It never waits, since the robot's process may be frozen itself."""
        if objection != self._said and robot.offer(Objection(objection)):
            self._said = objection
        if objection == self._said:
            robot.beat()
