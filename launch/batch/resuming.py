"""A folder of long work, with which the same command goes on after a kill."""

import fcntl
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from critter.robot.errors import CritterError
from critter.robot.storage.files import check_unused


@contextmanager
def resuming(marker: Path, job: dict[str, Any], what: str, begun: Callable[[], bool]) -> Iterator[None]:
    """The marker's folder is locked, and it says what the job is, until the block succeeds.

    Another job may take the folder over, unless this one has `begun` to leave results.
    """
    out, text = marker.parent, json.dumps(job, indent=2, default=str)
    if not marker.is_file():
        check_unused(out)
    out.mkdir(parents=True, exist_ok=True)
    with marker.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CritterError(f"Another process is {what} {out}. Wait for it, or choose another --out.") from None
        file.seek(0)
        if file.read() != text:
            if begun():
                raise CritterError(
                    f"{out} holds unfinished {what} on other data or settings, which {marker.name} there lists. "
                    "Give those to go on, or choose another --out."
                )
            file.truncate(0)
            file.write(text)
            file.flush()
        yield
        marker.unlink()
