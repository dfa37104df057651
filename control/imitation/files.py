"""A policy on disk: a folder with one safetensors file, whose metadata says what it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.storage.tensors import read_tensors, write_tensors

VERSION = 1
POLICY = "policy.safetensors"
_HOW_TO_MAKE = "Make one with `critter imitate RUN --out POLICY`."
_LAUNCHES = {"clone": "imitate", "push": "push-fast"}


def holds_policy(folder: str | Path | None) -> bool:
    return folder is not None and (Path(folder) / POLICY).is_file()


def write_policy(folder: Path, kind: str, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> None:
    whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_tensors(folder / POLICY, whole, {"version": VERSION, "kind": kind, **header}, "policy")


@contextmanager
def reading_policy(folder: str | Path | None, kind: str) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """Yields its arrays and header. If the block cannot make sense of them, the file is called damaged."""
    if folder is None:
        raise CritterError(f"This needs a policy: add --model POLICY. {_HOW_TO_MAKE}")
    if not (path := Path(folder) / POLICY).is_file():
        raise CritterError(f"There is no policy at {folder}. {_HOW_TO_MAKE}")
    if path.stat().st_size > limits.WEIGHT_BYTES:
        raise CritterError(f"The policy {path} is over the limit of {limits.WEIGHT_BYTES >> 30} GB.")
    arrays, header = read_tensors(path, VERSION, "policy")
    if (found := str(header.get("kind"))) != kind and found in _LAUNCHES:
        raise CritterError(f"{folder} is a {found} policy. Use it with `critter run {_LAUNCHES[found]}`.")
    try:
        yield arrays, header
    except (KeyError, IndexError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise CritterError(f"The policy {path} is damaged ({error!s:.100}).") from None
