"""Checkpoints: one safetensors file for each node that learns, written atomically beside the loop."""

import json
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.node import Node
from critter.robot.storage.tensors import finite, read_tensors, write_tensors

VERSION = 1
_BYTES_A_SECOND = 2e6
"""Large checkpoints are spaced out to this mean rate, to spare a robot's memory card."""
_SETTLED_SECONDS = 60.0
"""Of learning in a new place, after which loaded weights count as made there."""


class MisfitError(CritterError):
    """A checkpoint is of another robot or other settings."""


def checkpoint_path(run: Path, node: str) -> Path:
    return run / "checkpoint" / f"{node}.safetensors"


def restore(node: Node, path: Path) -> None:
    """Give a node what it saved, if that fits it."""
    arrays, header = read_tensors(path, VERSION, "checkpoint")
    if not isinstance(fits := header.get("fits"), dict):
        raise CritterError(f"The checkpoint {path} is damaged or is not Critter's.")
    for key, ours in _header(node)["fits"].items():
        if (theirs := fits.get(key)) != ours:
            raise MisfitError(
                f"The checkpoint {path} does not fit '{node.context.name}': it has {key} = {theirs!s:.60}, "
                f"and this run {ours!s:.60}. Use the robot and settings that made it."
            )
    node.load(arrays)


class Checkpointer:
    """Saves a node every `seconds` of wall time. The loop pays for the copy, and a thread for the disk."""

    def __init__(self, node: Node, path: Path, seconds: float, loaded: list[str] | None = None) -> None:
        """`loaded` has the origins of the weights that the node started with, if it did."""
        self._node, self._path, self._seconds = node, path, seconds
        self._loaded, self._began = loaded, math.inf
        self._due = time.perf_counter() + seconds
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def save_if_due(self, clock: float, now: float) -> None:
        """`clock` is `time.perf_counter`'s, and `now` the robot's."""
        if self._loaded is not None and not self._node.context.frozen:
            self._began = min(self._began, now)
            if now - self._began >= _SETTLED_SECONDS:
                self._loaded = None
        if clock < self._due or (self._writing and not self._writing.done()):
            return
        if self._writing:
            self._writing.result()
        arrays = self._node.save()
        self._writing = self._writer.submit(self._write, arrays)
        self._due = clock + max(self._seconds, sum(np.asarray(a).nbytes for a in arrays.values()) / _BYTES_A_SECOND)

    def close(self, final: bool) -> None:
        self._writer.shutdown()
        if final:
            self._write(self._node.save())

    def _write(self, arrays: dict[str, np.ndarray]) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        if not finite(arrays):
            raise CritterError(
                f"'{self._node.context.name}' has diverged: its weights are not finite, so its last checkpoint was "
                "kept. Lower its step size."
            )
        origins = [self._node.context.origin] if self._loaded is None else self._loaded
        write_tensors(self._path, arrays, _header(self._node) | {"origins": origins}, "checkpoint")


def _header(node: Node) -> dict[str, Any]:
    fits = json.loads(json.dumps({"node": type(node).__name__, **node.fingerprint()}))
    return {"version": VERSION, "robot": node.context.spec.name, "fits": fits}
