"""Handing out independent jobs, and redoing those whose worker is lost."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import closing, suppress
from typing import Any, Protocol, TypeVar

from critter.launch.processes.supervisor import ONE_THREAD
from critter.robot import limits
from critter.robot.errors import CritterError

T = TypeVar("T")
R = TypeVar("R")
_TRIES = 4


class Workers(Protocol):
    count: int

    def submit(self, job: Callable[[Any], Any], item: Any) -> Future[Any]: ...

    def failure(self, error: BaseException) -> BaseException | None:
        """What the job itself raised, or None if its worker was lost."""

    def close(self) -> None: ...


def each(
    job: Callable[[T], R], items: Sequence[T], workers: int | None, ray: str | None = None
) -> Generator[tuple[T, R], None, None]:
    """Each item with its result, once, as they finish. With no count of `workers`, there is one for each core."""
    if workers is not None and not 1 <= workers <= limits.WORKERS:
        raise CritterError(f"Give from 1 to {limits.WORKERS:,} workers.")
    if ray:
        from critter.launch.batch.cluster import Cluster

        pool: Workers = Cluster(ray, workers)
    elif (count := min(workers or min(os.cpu_count() or 1, 8), len(items))) > 1:
        pool = _Processes(count)
    else:
        yield from ((item, job(item)) for item in items)
        return
    waiting, running, tries = deque(range(len(items))), dict[Future[R], int](), Counter[int]()
    with closing(pool):
        while waiting or running:
            while waiting and len(running) < pool.count:
                tries[i := waiting.popleft()] += 1
                running[pool.submit(job, items[i])] = i
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                i = running.pop(future)
                if (error := future.exception()) is None:
                    yield items[i], future.result()
                elif raised := pool.failure(error):
                    raise raised
                elif tries[i] == _TRIES:
                    raise CritterError(f"The same job lost its worker {_TRIES} times. It may need more memory.")
                else:
                    waiting.appendleft(i)


class _Processes:
    """Each has an executor of its own, since one that loses a process fails all of its work."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._workers: dict[ProcessPoolExecutor, tuple[Future[int], Future[Any]]] = {}
        """With each, its process's id and its latest job."""

    def submit(self, job: Callable[[Any], Any], item: Any) -> Future[Any]:
        for worker, (pid, last) in list(self._workers.items()):
            if last.done():
                with suppress(BrokenExecutor):
                    self._workers[worker] = pid, (future := worker.submit(job, item))
                    return future
                del self._workers[worker]
        worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)
        added = {name: value for name, value in ONE_THREAD.items() if name not in os.environ}
        os.environ.update(added)  # the process starts with its first job
        try:
            self._workers[worker] = worker.submit(os.getpid), (future := worker.submit(job, item))
        finally:
            for name in added:
                del os.environ[name]
        return future

    def failure(self, error: BaseException) -> BaseException | None:
        return None if isinstance(error, BrokenExecutor | KeyboardInterrupt) else error

    def close(self) -> None:
        for pid, last in self._workers.values():
            if not last.done():
                with suppress(BrokenExecutor, ProcessLookupError):
                    os.kill(pid.result(), signal.SIGKILL)
        for worker in self._workers:
            worker.shutdown()


def _follow_parent() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=exit_with_parent, daemon=True).start()
