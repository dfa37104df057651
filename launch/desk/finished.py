"""`critter view`: the dashboard on a finished run or a dataset, at any time in it."""

import asyncio
import math
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from critter.launch.desk import knowledge
from critter.launch.desk.greeting import greeting
from critter.launch.desk.orders import Order, Show
from critter.launch.desk.server import Server
from critter.launch.desk.sight import PREDICTIONS_SECONDS, Sight, tally
from critter.launch.signals import on_ending
from critter.robot.messages import (
    Alarm,
    Frame,
    Goal,
    Health,
    Imagined,
    Metrics,
    Observation,
    Picture,
    Predictions,
    Rig,
    Status,
    Truth,
)
from critter.robot.storage.episodes import runs_in
from critter.robot.storage.recording import Recording

_FLOWING = Observation, Truth, Predictions, Health, Status, Picture, Imagined, Goal, Rig, *knowledge.KINDS
_STEP_SECONDS = 3.0
"""A longer step forward, or any step back, starts the view afresh."""


class Shelf:
    """What every browser shares."""

    def __init__(self, path: Path) -> None:
        self.title = path.resolve().name
        self.recordings = [Recording(run) for run in runs_in(path)]
        self.episodes = [(run, e) for run, recording in enumerate(self.recordings) for e in recording.episodes()]
        self.whole = cache(self._whole)

    def _whole(self, run: int) -> Sight:
        """The curves of all of a run."""
        recording = self.recordings[run]
        sight = Sight(recording.spec)
        for sender, message in recording.between(0, math.inf, Metrics):
            sight.feed(sender, message)
        return sight


class Seat:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._sight = Sight(shelf.recordings[0].spec)
        self._at = -1, 0.0

    def hello(self) -> dict[str, Any]:
        shelf, first = self._shelf, self._shelf.recordings[0]
        runs = [{"name": r.folder.name, "seconds": r.seconds, "room": r.scene.get("room")} for r in shelf.recordings]
        episodes = [msgspec.structs.asdict(episode) | {"run": run} for run, episode in shelf.episodes]
        listed = {"runs": runs, "episodes": episodes, "tally": tally(episode for _, episode in shelf.episodes)}
        return greeting(shelf.title, first.spec, first.scene, first.origin) | listed

    def state(self, show: Show, slow: bool) -> dict[str, Any]:
        run = min(show.run, len(self._shelf.recordings) - 1)
        recording, (was, since) = self._shelf.recordings[run], self._at
        t = max(show.t, 5 * recording.spec.period)
        if run != was or not 0 <= t - since < _STEP_SECONDS:
            self._sight, since, slow = Sight(recording.spec), t - PREDICTIONS_SECONDS, True
            self._sight.curves = self._shelf.whole(run).curves
            self._feed(recording, 0, since, Rig, Goal, Alarm)
        self._feed(recording, since, t, *_FLOWING)
        self._feed(recording, max(since, t - 1), t, Frame)
        self._at = run, t
        return self._sight.state(show, slow)

    def pictures(self) -> dict[str, tuple[float, bytes]]:
        """A camera that has no picture of this moment gets an empty one, so that an old one is not taken for it."""
        sight, now = self._sight, self._at[1]
        shown = dict.fromkeys((*sight.spec.cameras, sight.main_camera, "imagined", "goal"), (-1.0, b""))
        streamed = sight.rates().keys()
        return shown | {n: p for n, p in sight.pictures.items() if n not in streamed or now - p[0] < 1}

    def obey(self, order: Order) -> str:
        return "This run is over."

    def leave(self) -> None:
        pass

    def _feed(self, recording: Recording, since: float, until: float, *kinds: Any) -> None:
        for sender, message in recording.between(since + 1e-6, until, *kinds) if until > since else ():
            self._sight.feed(sender, message)


def view(path: Path, port: int, tell: Callable[[str], None]) -> None:
    """Until it is interrupted."""
    shelf, ending = Shelf(path), list[int]()

    async def serve(server: Server) -> None:
        await server.start(lambda: Seat(shelf))
        tell(f"Dashboard: {server.url}\nCtrl-C ends it.")
        while not ending:
            await asyncio.sleep(0.1)
        await server.stop()

    with closing(Server(port)) as server, on_ending(ending.append):
        asyncio.run(serve(server))
