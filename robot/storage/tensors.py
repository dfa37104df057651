"""Named arrays as safetensors, with a JSON header under the metadata key `critter`. Nothing in them can run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from critter.robot.errors import CritterError, check_version
from critter.robot.storage.files import write_atomically


def finite(arrays: Mapping[str, np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def write_tensors(path: Path, arrays: dict[str, np.ndarray], header: Mapping[str, Any], what: str) -> None:
    try:
        write_atomically(path, save(arrays, {"critter": json.dumps(header)}))
    except (OSError, SafetensorError) as error:
        raise CritterError(f"Cannot write the {what} {path}: {error}.") from None


def origins_of(path: Path) -> list[str]:
    """Where its weights were made, as far as it says."""
    with suppress(OSError, SafetensorError, KeyError, TypeError, ValueError), safe_open(path, "numpy") as file:
        return [str(origin) for origin in json.loads((file.metadata() or {})["critter"])["origins"]]
    return []


def read_tensors(path: Path, version: int, what: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the header. `what` names the kind of file in errors."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["critter"])
            check_version(f"The {what} {path}", header["version"], version)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CritterError(f"The {what} {path} is damaged or is not Critter's ({error}).") from None
    if not finite(arrays):
        raise CritterError(f"The {what} {path} is damaged: it holds values that are not finite.")
    return arrays, header
