"""Unsupervised play: pushing whatever is in sight, for a video model to learn from."""

from typing import Annotated, Any

import msgspec
import numpy as np

from critter.control.pushing.pusher import Pusher
from critter.control.pushing.pushes import LONGEST
from critter.control.pushing.routine import Script
from critter.perception.table.contact import headings
from critter.perception.table.scene import Scene, parse
from critter.robot import limits
from critter.robot.messages import End, Look, Move, Palette, Push, Status
from critter.robot.node import Context
from critter.robot.pictures import decode
from critter.robot.settings import Settings

_TRIES = 200
_HELP_SECONDS = 2.0
_FUTILE = 6
"""Pushes in a row that move nothing, after which what is in sight is taken to be a stain or fixed down."""


class PlayerSettings(Settings, frozen=True):
    episodes: Annotated[int, msgspec.Meta(ge=1, le=limits.EPISODES)] | None = None
    """End the run after this many."""
    pushes: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 20
    """In an episode."""


class Player(Pusher):
    """Pushes whatever it sees, keeps things within reach, and asks for help when nothing is."""

    Settings = PlayerSettings
    outputs = (Move, Look, Palette, Push, Status, End)

    def __init__(self, settings: PlayerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._counts = {"episodes": 0, "pushes": 0, "spoilt": 0, "asked_for_help": 0}

    def script(self) -> Script[None]:
        yield from self.calibrated()
        while True:
            yield from self._episode(self._counts["episodes"])
            self._counts["episodes"] += 1
            if self._counts["episodes"] == self.settings.episodes:
                yield from self.reported()
                yield End()
                return
            yield Status(self.now, "new episode", f"Episode {self._counts['episodes'] + 1}.")
            yield from self.tool.renewed()

    def summary(self) -> dict[str, Any]:
        return self._counts

    def _episode(self, number: int) -> Script[None]:
        picture = yield from self.see()
        scene, pushes, futile = parse(self.view, decode(picture.data)), 0, 0
        while pushes < self.settings.pushes:
            if futile >= _FUTILE or (line := self._choose(scene)) is None:
                yield from self._ask_for_help(scene)
                picture = yield from self.see()
                scene, futile = parse(self.view, decode(picture.data)), 0
                continue
            picture, spoilt = yield from self.push(line, picture, number)
            before, scene = scene, parse(self.view, decode(picture.data), scene.pieces)
            futile = 0 if _changed(before, scene) else futile + 1
            pushes += 1
            self._counts["pushes"] += 1
            self._counts["spoilt"] += bool(spoilt)

    def _ask_for_help(self, scene: Scene) -> Script[None]:
        """Returns when the table has changed."""
        self._counts["asked_for_help"] += 1
        yield Status(
            self.now, "needs help", "Nothing that moves is left within reach. Put objects in front of the arm."
        )
        while True:
            yield from self.wait(_HELP_SECONDS)
            if _changed(scene, parse(self.view, decode((yield from self.see()).data), scene.pieces)):
                return

    def _choose(self, scene: Scene) -> np.ndarray | None:
        """A random safe push, unless something has strayed: then one that brings it back."""
        rng, reach, clearance = self.rng, self.reach, scene.clearance()
        centres = np.array([piece.centre for piece in scene.pieces], complex)
        sizes = np.array([piece.radius for piece in scene.pieces])
        astray = reach.astray(centres, sizes)
        for i in np.argsort(-astray - rng.uniform(0, 0.02, len(centres))):
            piece = scene.pieces[i]
            travels = reach.shortest + (LONGEST - reach.shortest) * rng.random(_TRIES) ** 1.7
            lines = reach.aim(piece, np.exp(2j * np.pi * rng.random(_TRIES)), rng.uniform(-1, 1, _TRIES), travels)
            # Whatever is in the way may be shoved as far as this piece is.
            ways = headings(lines)[:, None]
            ahead = (centres - piece.centre) * np.conj(ways)
            shoved = (np.abs(ahead.imag) < 0.04) & (ahead.real >= 0) & (ahead.real < travels[:, None] + 0.06)
            worse = shoved * (reach.astray(centres + ways * travels[:, None], sizes) - astray)
            safe = reach.allows(lines, clearance) & (worse.max(axis=1) <= 0)
            if astray[i] > 0.005:
                safe &= worse[:, i] < -0.002
            if safe.any():
                return lines[safe.argmax()]
        return None


def _changed(before: Scene, after: Scene) -> bool:
    then, now = (np.array([piece.centre for piece in scene.pieces]) for scene in (before, after))
    return len(then) != len(now) or bool(len(now) and np.abs(now[:, None] - then).min(axis=1).max() > 0.002)
