"""What video models learn from: stretches of pictures, with the action between each and the next."""

import json
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from critter.perception.table.scene import Scene, parse
from critter.perception.table.view import View, places
from critter.robot import limits
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.chain import Chain
from critter.robot.errors import CritterError
from critter.robot.messages import Picture, Push, Rig
from critter.robot.pictures import decode
from critter.robot.spec import Spec
from critter.robot.storage.recording import Recording

VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm")
_LONGEST = 40
"""Actions in a clip. A longer episode is cut into several, so that memory does not grow with it."""
_KEPT_PICTURES = 64
_SIDE = 64


class Clip(NamedTuple):
    """For an arm's pushes the pictures are views from above, and an action is a `Push`'s line."""

    pictures: Sequence[np.ndarray]
    actions: np.ndarray
    """A row between each picture and the next."""
    scenes: Sequence[Scene] = ()
    """One for each picture, if they are of an arm's table."""

    @classmethod
    def of(cls, *scenes: Scene, actions: Sequence[np.ndarray] = ()) -> "Clip":
        return cls([scene.top for scene in scenes], np.array(actions, np.float32).reshape(-1, 4), scenes)

    def until(self, t: int) -> "Clip":
        """All that is known at picture t."""
        return Clip(self.pictures[: t + 1], self.actions[:t], self.scenes[: t + 1])


def lines_of(actions: np.ndarray) -> np.ndarray:
    return places(actions.reshape(*actions.shape[:-1], 2, 2).astype(float))


class PushReader:
    """Turns an arm's messages into scenes before and after each push. A spoilt push is left out."""

    def __init__(self, spec: Spec) -> None:
        self.chain = Chain(spec.arm_and_camera("training")[0])
        self._view: View | None = None
        self._pictures: OrderedDict[int, bytes] = OrderedDict()
        self._last: tuple[int, Scene] | None = None
        self.dropped = 0

    def feed(self, message: Rig | Picture | Push) -> tuple[Scene, Scene] | None:
        if isinstance(message, Rig):
            self._view = View(Calibration(message, self.chain))
        elif isinstance(message, Picture):
            self._pictures[message.seq] = message.data
            if len(self._pictures) > _KEPT_PICTURES:
                self._pictures.popitem(last=False)
        elif message.spoilt or not self._view or not self._pictures.keys() >= {message.before, message.after}:
            self.dropped += 1
        else:
            if self._last and self._last[0] == message.before:
                before = self._last[1]
            else:
                before = parse(self._view, decode(self._pictures[message.before]))
            after = parse(self._view, decode(self._pictures[message.after]), before.pieces)
            self._last = message.after, after
            return before, after
        return None


def open_input(path: Path) -> Recording | None:
    """The recording at this path, or None if it is a video or an .npz file. It reads little."""
    if path.suffix.lower() in (".npz", *VIDEOS) and not path.is_dir():
        if not path.is_file():
            raise CritterError(f"There is no file at {path}. Check the path.")
        return None
    recording = Recording(path)
    if not (recording.spec.arm and recording.spec.camera):
        raise CritterError(f"{path} has no pictures of pushes. Make some with `critter run play`.")
    return recording


def read_clips(path: Path) -> Iterator[Clip]:
    """From a run folder or recording, an .npz file, or a video with its actions in a .json file beside it."""
    if recording := open_input(path):
        yield from _pushes(recording)
        return
    pictures, actions = _arrays(path) if path.suffix.lower() == ".npz" else _video(path)
    try:
        table = np.array(actions, np.float32).reshape(len(actions), -1)
    except (TypeError, ValueError):
        raise CritterError(f"The actions of {path} must be rows of numbers, all of one length.") from None
    if len(pictures) < 2 or len(pictures) - len(table) not in (0, 1):
        raise CritterError(
            f"{path} has {len(pictures)} frames and {len(table)} actions. Give one between each two frames."
        )
    if not np.isfinite(table).all() or not 0 < table.shape[1] <= limits.TABLE_COLUMNS:
        raise CritterError(f"The actions of {path} must be from 1 to {limits.TABLE_COLUMNS:,} finite numbers a row.")
    for start in range(0, len(pictures) - 1, _LONGEST):
        part = pictures[start : start + _LONGEST + 1]
        yield Clip(part, table[start : start + len(part) - 1])


def _pushes(recording: Recording) -> Iterator[Clip]:
    reader = PushReader(recording.spec)
    scenes: list[Scene] = []
    actions: list[np.ndarray] = []
    for _, message in recording.read(Rig, Picture, Push):
        if pair := reader.feed(message):
            if actions and (pair[0] is not scenes[-1] or len(actions) == _LONGEST):
                yield Clip.of(*scenes, actions=actions)
                scenes, actions = [], []
            scenes += pair[1:] if scenes else pair
            actions.append(message.line)
    if not actions:
        raise CritterError(
            f"{recording.path} holds no whole push. Let the arm play for longer: it calibrates for 45 s first."
        )
    yield Clip.of(*scenes, actions=actions)


def _small(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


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
    return [_small(np.rint(image * np.float32(scale)).astype(np.uint8)) for image in images], np.atleast_1d(actions)


def _video(path: Path) -> tuple[list[np.ndarray], Any]:
    beside = path.with_suffix(".json")
    try:
        if beside.stat().st_size > limits.RECORD_BYTES:
            raise CritterError(f"{beside} is over the limit of {limits.RECORD_BYTES >> 20} MB.")
        actions = json.loads(beside.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise CritterError(f'{path} needs its actions in {beside}, as {{"actions": [[...], ...]}} ({error}).') from None
    if isinstance(actions, dict):
        actions = actions[_named(list(actions), ("action", "actions"), beside)]
    capture, pictures = cv2.VideoCapture(str(path.resolve())), []
    while (frame := capture.read()[1]) is not None:
        pictures.append(cv2.cvtColor(_small(frame), cv2.COLOR_BGR2RGB))
        if len(pictures) > limits.VIDEO_FRAMES:
            raise CritterError(f"{path} is over the limit of {limits.VIDEO_FRAMES:,} frames. Split it.")
    if not pictures:
        raise CritterError(f"{path} is damaged, or is not a video that OpenCV can read.")
    return pictures, actions
