"""Other people's video: a file of pictures, with a table of actions."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from critter.robot import limits
from critter.robot.errors import CritterError

VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm")
_TABLES = (".json", ".csv", ".tsv", ".txt")
_SIDE = 64


def small(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def is_footage(path: Path) -> bool:
    return path.suffix.lower() in (".npz", *VIDEOS) and not path.is_dir()


def footage_in(folder: Path) -> list[Path]:
    """In it, or in the folders in it."""
    found = sorted((*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")))
    return [path for path in found if is_footage(path)]


def tables_for(files: Sequence[Path]) -> dict[Path, Path]:
    """Beside each video, with its name, perhaps followed by "actions". One alone in its folder may have actions.csv."""
    videos, tables = [file for file in files if file.suffix.lower() in VIDEOS], {}
    near = {folder: {path.name.lower(): path for path in folder.iterdir()} for folder in {v.parent for v in videos}}
    counts = {folder: sum(name.endswith(VIDEOS) and name[0] != "." for name in near[folder]) for folder in near}
    for video in videos:
        stems = [f"{video.stem.lower()}{ending}" for ending in ("_actions", "-actions", ".actions", "")]
        names = (stem + suffix for stem in stems + ["actions"] * (counts[video.parent] == 1) for suffix in _TABLES)
        if not (table := next(filter(None, map(near[video.parent].get, names)), None)):
            raise CritterError(
                f'{video} needs its actions in {video.with_suffix(".json")}, as {{"actions": [[...], ...]}}, '
                f"or in {video.with_suffix('.csv')}, a row for each frame."
            )
        tables[video] = table
    return tables


def read_footage(
    path: Path, beside: Path | None, columns: list[str], notes: list[str]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Small pictures, and a row of actions between each two. They come from `beside`, or from an .npz file itself.

    The first table with a header fills `columns`. Later ones are put in that order. `notes` gets what was taken.
    """
    if beside is None:
        pictures, actions = _arrays(path)
    else:
        actions = _json(beside) if beside.suffix.lower() == ".json" else _table(beside, columns, notes)
        pictures = _video(path)
    try:
        table = np.array(actions, np.float32).reshape(len(actions), -1)
    except (TypeError, ValueError):
        raise CritterError(f"The actions of {path} must be rows of numbers, all of one length.") from None
    if len(pictures) < 2 or len(pictures) - len(table) not in (0, 1):
        raise CritterError(
            f"{path} has {len(pictures)} frames and {len(table)} actions. Give one between each two frames."
        )
    table = table[: len(pictures) - 1]
    if not np.isfinite(table).all() or not 0 < table.shape[1] <= limits.TABLE_COLUMNS:
        raise CritterError(f"The actions of {path} must be from 1 to {limits.TABLE_COLUMNS:,} finite numbers a row.")
    return pictures, table


def _table(path: Path, columns: list[str], notes: list[str]) -> np.ndarray:
    """Its numbers, but for times and row numbers. If some columns are named action-something, only those."""
    from critter.robot.storage.tables import read_table  # a robot's learner need not load pandas

    table = read_table(path)
    names = [name.strip().casefold() for name in table.names]
    chosen = [name for name in names if name.startswith("action")] or names
    if (note := f"Actions are the columns {', '.join(sorted(chosen)):.300}.") not in notes:
        notes.append(note)
    if all(name.startswith("column_") for name in names):  # it has no header
        return table.values
    columns[:] = columns or chosen
    if sorted(chosen) != sorted(columns):
        raise CritterError(
            f"{path} has the columns {', '.join(chosen):.150}, but an earlier table has {', '.join(columns):.150}."
        )
    return table.values[:, [names.index(name) for name in columns]]


def _json(path: Path) -> Any:
    try:
        if path.stat().st_size > limits.RECORD_BYTES:
            raise CritterError(f"{path} is over the limit of {limits.RECORD_BYTES >> 20} MB.")
        actions = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise CritterError(f'{path} must hold {{"actions": [[...], ...]}} ({error}).') from None
    return actions[_named(list(actions), ("action", "actions"), path)] if isinstance(actions, dict) else actions


def _video(path: Path) -> list[np.ndarray]:
    capture, pictures = cv2.VideoCapture(str(path.resolve())), []
    while (frame := capture.read()[1]) is not None:
        pictures.append(cv2.cvtColor(small(frame), cv2.COLOR_BGR2RGB))
        if len(pictures) > limits.VIDEO_FRAMES:
            raise CritterError(f"{path} is over the limit of {limits.VIDEO_FRAMES:,} frames. Split it.")
    if not pictures:
        raise CritterError(f"{path} is damaged, or is not a video that OpenCV can read.")
    return pictures


def _named(names: Sequence[str], choices: tuple[str, ...], path: Path) -> str:
    found = [name for name in names if name.lower() in choices]
    if len(found) != 1:
        raise CritterError(f"{path} needs one entry named {' or '.join(choices)}. It has: {', '.join(names)[:200]}.")
    return found[0]


def _arrays(path: Path) -> tuple[list[np.ndarray], Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > limits.TABLE_BYTES:
                raise CritterError(f"{path} unpacks to over the limit of {limits.TABLE_BYTES >> 30} GB. Split it.")
        with np.load(path, allow_pickle=False) as file:
            images = file[_named(file.files, ("image", "images", "frames"), path)]
            actions = file[_named(file.files, ("action", "actions"), path)]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise CritterError(f"{path} is not an .npz file of plain arrays ({error}).") from None
    if images.ndim != 4 or images.shape[3] != 3 or images.dtype.kind not in "iuf" or not images.size:
        raise CritterError(f"The images of {path} must be (frames, height, width, 3), not {images.shape}.")
    if not 0 <= images.min() <= images.max() <= 255:
        raise CritterError(f"The images of {path} must run from 0 to 255, or from 0 to 1.")
    scale = 255 if images.dtype.kind == "f" and images.max() <= 1 else 1
    return [small(np.rint(image * np.float32(scale)).astype(np.uint8)) for image in images], np.atleast_1d(actions)
