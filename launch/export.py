"""`critter export`: recordings as CSV, or as a LeRobot dataset."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from critter.robot.datasets import lerobot
from critter.robot.datasets.recorded import RecordedRun
from critter.robot.datasets.run import Dropouts, Span
from critter.robot.datasets.timeline import ROUNDING
from critter.robot.errors import CritterError
from critter.robot.messages import Observation, Truth
from critter.robot.storage.files import replacing
from critter.robot.storage.recording import Recording

_BLOCK = 2000
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-+=@\uff0d\uff0b\uff1d\uff20])")
"""Where a spreadsheet could begin a cell, and would take what follows for a formula."""


def open_recordings(path: str | Path, include: Collection[str] = ()) -> RecordedRun:
    if lerobot.is_dataset(Path(path)):
        raise CritterError(f"{path} is a LeRobot dataset. Give a run, or a folder of runs, that `critter run` made.")
    return RecordedRun(Path(path), include)


def export_lerobot(
    run: str | Path,
    out: str | Path,
    *,
    include: Collection[str] = (),
    fps: int | None = None,
    codec: str = "h264",
    cameras: Sequence[str] | None = None,
    dropouts: Dropouts = "refuse",
    max_gap: float = 0.0,
    task: str = "",
    progress: Callable[[str, int, int | None, str], None] = lambda *_: None,
) -> dict[str, Any]:
    """Write a LeRobotDataset v3. Gives what its info.json holds, and `notes` on what was left out."""
    lerobot.need_extra()
    from critter.robot.datasets.lerobot.writer import write_dataset

    opened = open_recordings(run, include)
    sampling = opened.sampling(fps, cameras, dropouts, max_gap)
    info = write_dataset(opened, Path(out), sampling, codec, task, progress)
    return info | {"notes": opened.notes + sampling.notes}


def export_csv(run: Path, out: Path, include: Collection[str] = (), say: Callable[[str], None] = lambda _: None) -> int:
    """Write a row for each observation, and return how many. Numbers read back to the same bits."""
    opened = open_recordings(run, include)
    if out.exists():
        raise CritterError(f"{out} already exists, and results are never overwritten. Choose another name.")
    recordings, rows = opened.recordings, 0
    opened.same_robot(recordings)
    simulated = any(recording.scene or recording.holds(Truth) for recording in recordings.values())
    several = opened.path not in recordings
    header = ["seq", "t", *opened.names, *(f"action.{name}" for name in opened.action_names)]
    header += ["truth.x", "truth.y", "truth.yaw"] * simulated + ["episode", "source", "task"] * opened.marked
    with replacing(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(header + ["run"] * several) + "\n")
        for path, recording in recordings.items():
            label = _labeller([span for span in opened.episodes if span.run == path])
            ending, no_pose = f",{_text(path.name)}" * several + "\n", ",,," * simulated
            for block, poses in _blocks(recording):
                for o, cells in zip(block, _spell(block), strict=True):
                    more = poses.pop(o.seq, no_pose) + (label(o) if opened.marked else "")
                    file.write(f"{o.seq},{round(o.t, 6)},{','.join(cells)}{more}{ending}")
                rows += len(block)
    for note in opened.notes:
        say(note)
    return rows


def _blocks(recording: Recording) -> Iterator[tuple[list[Observation], dict[int, str]]]:
    """Observations, and the cells of the poses that have been read, by `seq`."""
    observations: list[Observation] = []
    poses: dict[int, str] = {}
    for _, message in recording.read(Observation, Truth):
        if type(message) is Truth:
            poses[message.seq] = f",{message.x},{message.y},{message.yaw}"
        else:
            observations.append(message)
            if len(observations) == 4 * _BLOCK:  # a pose is recorded a little after its observation
                yield observations[:_BLOCK], poses
                del observations[:_BLOCK]
    yield observations, poses


def _labeller(spans: list[Span]) -> Callable[[Observation], str]:
    """Outside the episodes that are kept, a row has no episode and no task."""
    starts = [span.start - ROUNDING for span in spans]

    def label(o: Observation) -> str:
        at = bisect_right(starts, o.t) - 1
        if at < 0 or o.t >= spans[at].end - ROUNDING:
            return f",,{_text(o.source)},"
        return f",{spans[at].number},{_text(o.source)},{_text(spans[at].task)}"

    return label


@lru_cache(64)
def _text(text: str) -> str:
    """A cell that a spreadsheet takes neither for a formula, nor for a number or a date."""
    safe = _FORMULA.sub(r"\1'", text)
    if re.fullmatch(r"[^\w']*\d[\W\deE]*", safe):
        safe = f"'{safe}"
    return '"' + safe.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', safe) else safe


def _spell(observations: list[Observation]) -> list[list[str]]:
    """The shortest text of each float32. Sensors repeat their values, so each different one is spelt once."""
    if not observations:
        return []
    numbers = np.hstack([[o.values for o in observations], [o.action for o in observations]])
    different, where = np.unique(numbers, return_inverse=True)
    return different.astype(str).astype(object)[where.reshape(numbers.shape)].tolist()
