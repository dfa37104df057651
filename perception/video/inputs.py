"""What `train` can be given, and the clips in each."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from critter.perception.table.flat import blade_of
from critter.perception.video import footage
from critter.perception.video.clips import LONGEST, Clip, push_clips
from critter.robot.datasets import lerobot, open_run
from critter.robot.datasets.recorded import RecordedRun
from critter.robot.datasets.run import Run, Sampling
from critter.robot.errors import CritterError
from critter.robot.messages import Frame, Palette, Push
from critter.robot.storage.episodes import runs_in

_PICTURES_A_SECOND = 10
"""From a stream. Little moves between faster ones, and a model would learn to copy."""


@dataclass(frozen=True)
class Input:
    clips: Callable[[], Iterator[Clip]]
    files: list[Path]
    origins: set[str] = field(default_factory=lambda: {"unknown"})
    blade: tuple[float, float] | None = None
    """Of the tool, if its clips are an arm's pushes."""
    notes: list[list[str]] = field(default_factory=list)
    """Lists that may grow as its clips are read."""
    palette: np.ndarray | None = None
    """Of a puck's table."""


def open_input(
    path: Path,
    camera: str | None = None,
    fps: float | None = None,
    include: Collection[str] = (),
    columns: list[str] | None = None,
) -> Input:
    """It reads little. Inputs that are given the same list as `columns` have their action tables in one order."""
    if footage.is_footage(path) and not path.is_file():
        raise CritterError(f"There is no file at {path}. Check the path.")
    foreign = path.is_dir() and not lerobot.is_dataset(path) and not any(runs_in(path)[0].glob("*.mcap"))
    if files := [path] if footage.is_footage(path) else footage.footage_in(path) if foreign else []:
        tables, notes = footage.tables_for(files), list[str]()
        read = partial(_footage, files, tables, [] if columns is None else columns, notes)
        return Input(read, files + list(tables.values()) * foreign, notes=[notes])
    if foreign:
        raise CritterError(f"{path} holds no .mcap file, LeRobot dataset, video or .npz file.")
    run = open_run(path, include)
    if isinstance(run, RecordedRun):
        recordings = list(run.recordings.values())
        files, origins = [file for r in recordings for file in r.files], {r.origin for r in recordings}
        pushed = [r for r in recordings if r.holds(Push)]
        blade = blade_of(run.spec)
        if blade and run.spec.camera and (pushed or not (run.marked or any(r.holds(Frame) for r in recordings))):
            others = [f"{r.path} has no pushes, and is left out." for r in recordings if pushed and r not in pushed]
            clips = lambda: chain.from_iterable(map(push_clips, pushed or recordings))  # noqa: E731
            palette = next((m.colours for r in pushed if run.spec.puck for _, m in r.read(Palette)), None)
            return Input(clips, files, origins, blade, [others], palette)
    else:
        files, origins = sorted(path.glob("data/*/*.parquet")), {"unknown"}
    if not run.cameras:
        raise CritterError(
            f"{path} has no pictures of pushes, and no episodes with video. "
            "Make some with `critter run play` or `critter run teleop`."
        )
    if not run.action_names:
        raise CritterError(f"{path} has no feature named action, and a video model learns what actions do.")
    sampling = run.sampling(None, [camera or run.cameras[0]], "split")
    stride = max(1, round(run.fps / run.sampling(fps or _PICTURES_A_SECOND).fps))
    taken = f"From {path}: the camera '{sampling.cameras[0]}', at {run.fps / stride:.3g} pictures a second."
    return Input(partial(_streamed, run, sampling, stride), files, origins, None, [[taken], run.notes, sampling.notes])


def _footage(files: list[Path], tables: dict[Path, Path], columns: list[str], notes: list[str]) -> Iterator[Clip]:
    for file in files:
        pictures, actions = footage.read_footage(file, tables.get(file), columns, notes)
        yield from _cut(iter(pictures), actions)


def _streamed(run: Run, sampling: Sampling, stride: int) -> Iterator[Clip]:
    """The action between two pictures is the mean of those applied in between."""
    (camera,), given = sampling.cameras, False
    for rows in run.rows(sampling):
        if steps := (len(rows.t) - 1) // stride:
            given, actions = True, rows.action[: steps * stride].reshape(steps, stride, -1).mean(axis=1)
            pictures = run.pictures_at(rows.span, camera, rows.captured[camera][::stride])
            yield from _cut(map(footage.small, pictures), actions)
    if not given:
        raise CritterError(f"No episode of {run.path} is long enough for two pictures. Raise --fps.")


def _cut(pictures: Iterator[np.ndarray], actions: np.ndarray) -> Iterator[Clip]:
    part = [next(pictures)]
    for start in range(0, len(actions), LONGEST):
        some = actions[start : start + LONGEST]
        part = [part[-1], *islice(pictures, len(some))]
        yield Clip(part, some)
