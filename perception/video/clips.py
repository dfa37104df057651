"""What video models learn from: stretches of pictures, with the action between each and the next."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from critter.perception.table.flat import view_of
from critter.perception.table.scene import Scene, parse
from critter.perception.table.view import Overhead, places
from critter.robot.errors import CritterError
from critter.robot.messages import Palette, Picture, Push, Rig
from critter.robot.pictures import decode
from critter.robot.spec import Spec
from critter.robot.storage.recording import Recording

LONGEST = 40
"""Actions in a clip. A longer episode is cut into several, so that memory does not grow with it."""
_KEPT_PICTURES = 64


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
    """Turns a pusher's messages into scenes before and after each push. A spoilt push is left out."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._view: Overhead | None = None
        self._pictures: OrderedDict[int, bytes] = OrderedDict()
        self._last: tuple[int, Scene] | None = None
        self.dropped = 0

    def feed(self, message: Rig | Palette | Picture | Push) -> tuple[Scene, Scene] | None:
        if isinstance(message, Rig | Palette):
            self._view = view_of(self._spec, message)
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


def read_clips(path: Path) -> Iterator[Clip]:
    """From anything that `critter train` takes."""
    from critter.perception.video.inputs import open_input

    return open_input(path).clips()


def push_clips(recording: Recording) -> Iterator[Clip]:
    reader = PushReader(recording.spec)
    scenes: list[Scene] = []
    actions: list[np.ndarray] = []
    for _, message in recording.read(Rig, Palette, Picture, Push):
        if pair := reader.feed(message):
            if actions and (pair[0] is not scenes[-1] or len(actions) == LONGEST):
                yield Clip.of(*scenes, actions=actions)
                scenes, actions = [], []
            scenes += pair[1:] if scenes else pair
            actions.append(message.line)
    if not actions:
        raise CritterError(
            f"{recording.path} holds no whole push. Let the arm play for longer: it calibrates for 45 s first."
        )
    yield Clip.of(*scenes, actions=actions)
