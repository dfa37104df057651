"""Checkpoints: one safetensors file for each node that learns, written atomically beside the loop."""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from critter.robot.errors import CritterError, check_version
from critter.robot.node import Node
from critter.robot.storage.files import write_atomically

VERSION = 1
_BYTES_A_SECOND = 2e6
"""Large checkpoints are spaced out to this mean rate, to spare a robot's memory card."""


def checkpoint_path(run: Path, node: str) -> Path:
    return run / "checkpoint" / f"{node}.safetensors"


def restore(node: Node, path: Path) -> None:
    """Give a node what it saved, if that fits it."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["critter"])
            check_version(f"The checkpoint {path}", header["version"], VERSION)
            for key, ours in _header(node)["fits"].items():
                if (theirs := header["fits"].get(key)) != ours:
                    raise CritterError(
                        f"The checkpoint {path} does not fit '{node.context.name}': it has {key} = {theirs!s:.60}, "
                        f"and this run {ours!s:.60}. Use the robot and settings that made it."
                    )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CritterError(f"The checkpoint {path} is damaged or is not Critter's ({error}).") from None
    if not _finite(arrays):
        raise CritterError(f"The checkpoint {path} is damaged: it holds values that are not finite.")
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
        if not _finite(arrays):
            raise CritterError(
                f"'{self._node.context.name}' has diverged: its weights are not finite, so its last checkpoint was "
                "kept. Lower its step size."
            )
        try:
            write_atomically(self._path, save(arrays, {"critter": json.dumps(_header(self._node))}))
        except (OSError, SafetensorError) as error:
            raise CritterError(f"Cannot write the checkpoint {self._path}: {error}.") from None


def _header(node: Node) -> dict[str, Any]:
    fits = json.loads(json.dumps({"node": type(node).__name__, **node.fingerprint()}))
    return {"version": VERSION, "robot": node.context.spec.name, "fits": fits}


def _finite(arrays: dict[str, np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())
