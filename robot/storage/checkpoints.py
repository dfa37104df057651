"""Checkpoints: one safetensors file for each node that learns, written atomically beside the loop."""

import json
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


def checkpoint_path(run: Path, node: str) -> Path:
    return run / "checkpoint" / f"{node}.safetensors"


def restore(node: Node, path: Path) -> None:
    """Give a node what it saved, if that fits it."""
    arrays, header = read_tensors(path, VERSION, "checkpoint")
    if not isinstance(fits := header.get("fits"), dict):
        raise CritterError(f"The checkpoint {path} is damaged or is not Critter's.")
    for key, ours in _header(node)["fits"].items():
        if (theirs := fits.get(key)) != ours:
            raise CritterError(
                f"The checkpoint {path} does not fit '{node.context.name}': it has {key} = {theirs!s:.60}, "
                f"and this run {ours!s:.60}. Use the robot and settings that made it."
            )
    node.load(arrays)


class Checkpointer:
    """Saves a node every `seconds` of wall time. The loop pays for the copy, and a thread for the disk."""

    def __init__(self, node: Node, path: Path, seconds: float) -> None:
        self._node, self._path, self._seconds = node, path, seconds
        self._due = time.perf_counter() + seconds
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def save_if_due(self, clock: float) -> None:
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
        write_tensors(self._path, arrays, _header(self._node), "checkpoint")


def _header(node: Node) -> dict[str, Any]:
    fits = json.loads(json.dumps({"node": type(node).__name__, **node.fingerprint()}))
    return {"version": VERSION, "robot": node.context.spec.name, "fits": fits}
