"""`critter export`: a recording as CSV."""

from pathlib import Path
from typing import TextIO

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.messages import Observation, Truth
from critter.robot.storage.files import replacing
from critter.robot.storage.recording import Recording

_BLOCK = 2000


def export_csv(run: Path, out: Path) -> int:
    """Write a row for each observation, and return how many. Numbers read back to the same bits."""
    recording = Recording(run)
    if out.exists():
        raise CritterError(f"{out} already exists, and results are never overwritten. Choose another name.")
    spec = recording.spec
    header = ["seq", "t", *(c.name for c in spec.channels), *(f"action.{a.name}" for a in spec.actions)]
    observations: list[Observation] = []
    poses: dict[int, str] = {}
    simulated: bool | None = None
    rows = 0

    def write(file: TextIO, count: int) -> None:
        nonlocal simulated, rows
        if simulated is None:
            simulated = bool(poses or recording.scene)
            file.write(",".join(header + ["truth.x", "truth.y", "truth.yaw"] * simulated) + "\n")
        block, observations[:count] = observations[:count], []
        no_pose = ",,," * simulated
        for o, cells in zip(block, _spell(block), strict=True):
            file.write(f"{o.seq},{round(o.t, 6)},{','.join(cells)}{poses.pop(o.seq, no_pose)}\n")
        rows += len(block)

    with replacing(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for _, message in recording.read(Observation, Truth):
            if type(message) is Truth:
                poses[message.seq] = f",{message.x},{message.y},{message.yaw}"
            else:
                observations.append(message)
                if len(observations) == 4 * _BLOCK:  # a pose is recorded a little after its observation
                    write(file, _BLOCK)
        write(file, len(observations))
    return rows


def _spell(observations: list[Observation]) -> list[list[str]]:
    """The shortest text of each float32. Sensors repeat their values, so each different one is spelt once."""
    if not observations:
        return []
    numbers = np.hstack([[o.values for o in observations], [o.action for o in observations]])
    different, where = np.unique(numbers, return_inverse=True)
    return different.astype(str).astype(object)[where.reshape(numbers.shape)].tolist()
