"""PyBullet, without what its C code prints."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from critter.robot.errors import CritterError


@contextmanager
def quiet() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    kept, nowhere = {number: os.dup(number) for number in (1, 2)}, os.open(os.devnull, os.O_WRONLY)
    for number in kept:
        os.dup2(nowhere, number)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for number, copy in kept.items():
            os.dup2(copy, number)
            os.close(copy)
        os.close(nowhere)


class Bullet:
    """A world of its own. It has PyBullet's functions and constants."""

    def __init__(self) -> None:
        try:
            with quiet():
                import pybullet
        except ImportError:
            raise CritterError('Simulation needs PyBullet. In the checkout, run: pip install ".[sim]"') from None
        self._module = pybullet
        self._client = pybullet.connect(pybullet.DIRECT)

    def close(self) -> None:
        self.disconnect()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        if callable(found) and not isinstance(found, type):
            found = partial(found, physicsClientId=self._client)
        setattr(self, name, found)
        return found
