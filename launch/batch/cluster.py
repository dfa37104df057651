"""Workers on a Ray cluster that is already running. Critter never starts one."""

import importlib.util
import os
import re
import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from critter.robot.errors import CritterError

_CONNECT_SECONDS = 5.0


class Cluster:
    def __init__(self, address: str, count: int | None) -> None:
        if not importlib.util.find_spec("ray"):
            raise CritterError('A cluster needs Ray. In the checkout, run: pip install ".[cluster]"')
        if not (parts := re.fullmatch(r"([\w.-]+):(\d{1,5})", address, re.ASCII)):
            raise CritterError(f"'{address:.80}' is not the address of a Ray cluster's head. One is like lab-1:6379.")
        try:  # Ray would go on trying for many minutes
            with socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS) as connection:
                loopback = connection.getpeername()[0].startswith(("127.", "::1"))
        except (OSError, OverflowError) as error:
            raise CritterError(f"No Ray cluster answers at {address} ({error}). docs/sweeps.md starts one.") from None
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if loopback:  # or Ray takes the machine's outer address in its place, and listens there
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        self._joined = not ray.is_initialized()
        if self._joined:
            try:
                ray.init(address, logging_level="error", log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise CritterError(f"Cannot join the Ray cluster at {address}: {error!s:.300}") from None
        self._task = ray.remote(num_cpus=1, max_retries=0)(_work)
        self.count = count or max(1, int(ray.cluster_resources().get("CPU", 1)))

    def submit(self, job: Callable[[Any], Any], item: Any) -> Future[Any]:
        return self._task.remote(Path.cwd(), job, item).future()

    def failure(self, error: BaseException) -> BaseException | None:
        from ray.exceptions import RayError, RayTaskError

        if isinstance(error, RayTaskError):
            error = error.cause
        return None if isinstance(error, RayError | KeyboardInterrupt) else error

    def close(self) -> None:
        import ray

        if self._joined:
            ray.shutdown()


def _work(folder: Path, job: Callable[[Any], Any], item: Any) -> Any:
    """A machine without the caller's folder can still run what names no file."""
    with suppress(OSError):
        os.chdir(folder)
    return job(item)
