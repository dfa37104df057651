"""Writing files so that a kill or a power cut leaves the old one or the new one, never half."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from critter.robot.errors import CritterError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It becomes `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_summary(folder: Path, summary: object) -> None:
    write_atomically(folder / "summary.json", json.dumps(summary, indent=2).encode() + b"\n")


def new_folder(name: str) -> Path:
    """Where results go when the user names no folder."""
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


def check_unused(folder: Path) -> None:
    """Results never overwrite anything. An empty folder will do."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CritterError(f"{folder} already exists, and results are never overwritten. Choose another --out.")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
