"""`critter replay`: a recording stands in for the robot, and nodes run on it again."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from critter.control.learning.method import METHODS
from critter.launch.catalogue import NODES
from critter.launch.origins import is_real
from critter.launch.runner import Session, prepare
from critter.launch.schema import read_launch
from critter.robot.errors import CritterError
from critter.robot.messages import Layout, Message, Observation, Picture, Truth
from critter.robot.node import Context, Inbox, Node
from critter.robot.settings import read_toml
from critter.robot.spec import Robot
from critter.robot.storage.recording import Recording

_WITH_OBSERVATIONS = (Truth, Picture, Layout)
_READ_AHEAD = 1000
"""Observations, so that the poses recorded after them are at hand too."""


class Playback(Node):
    """Publishes what the robot did, when it did. Commands reach nothing."""

    outputs = (Observation, *_WITH_OBSERVATIONS)

    def __init__(self, settings: tuple[Recording, Callable[[], None]], context: Context) -> None:
        super().__init__(settings, context)
        recording, self._on_end = settings
        self._messages = recording.read(*self.outputs)
        self._observations: deque[Observation] = deque()
        self._extras: dict[int, list[Message]] = {}

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        while len(self._observations) < _READ_AHEAD and (entry := next(self._messages, None)):
            if type(message := entry[1]) is not Observation:
                self._extras.setdefault(message.seq, []).append(message)
            else:
                message.values.flags.writeable = message.action.flags.writeable = False
                self._observations.append(message)
        while len(self._observations) > 1 and self._observations[0].t < now + 0.99 * self.context.period:
            yield from self._next()
        if len(self._observations) <= 1:
            self._on_end()

    def close(self, now: float) -> Iterator[Message]:
        """The last observation comes after the last step, as it did from the driver."""
        if len(self._observations) == 1:
            yield from self._next()

    def _next(self) -> Iterator[Message]:
        observation = self._observations.popleft()
        yield observation
        yield from self._extras.pop(observation.seq, ())


def replay_session(run: Path, launch: str | None, changes: Mapping[str, Any], out: Path) -> Session:
    """An inline session over a recording, with the nodes that made it or those of `launch`."""
    recording = Recording(run)
    table = read_launch(launch) if launch else _own_launch(recording.folder)
    for key in ("port", "sim", "device", "seconds"):
        table.pop(key, None)
    for name, node in list(table.get("nodes", {}).items()):
        if isinstance(node, dict) and node.get("use") in ("leader", "guest"):  # they open what the run names
            del table["nodes"][name]
    table["robot"] = recording.spec.name

    class Recorded(Robot):
        spec = recording.spec
        scorer = _scorer(recording)

        def stop(self) -> None:
            """It has no motors."""

        def scene(self) -> dict[str, Any]:
            return recording.scene

    # Weights that a replay learns have never driven the robot.
    origin = f"replay of {recording.origin}" if is_real(recording.origin) else recording.origin
    plan = prepare(table, changes, record=True, classes={recording.spec.name: Recorded}, origin=origin)
    playback = dataclasses.replace(plan.parts[0], kind=Playback, settings=(recording, lambda: session.complete()))
    session: Session = Session(dataclasses.replace(plan, parts=[playback, *plan.parts[1:]]), "replay", "inline", out)
    session.facts = {"replay_of": str(run), "simulated": bool(recording.scene)}
    return session


def _scorer(recording: Recording) -> str:
    spec = recording.spec
    fits = {"table-score": "table" in recording.scene, "return-score": spec.turns, "crawl-score": spec.joint_speed}
    return next((name for name, fitting in fits.items() if fitting), "score")


def _own_launch(folder: Path) -> dict[str, Any]:
    """A run folder may come from anyone, so code that it names is imported only if the user names it too."""
    path = folder / "launch.toml"
    table = read_toml(path, "launch file")
    nodes, learn = table.get("nodes"), table.get("learn")
    tables = nodes.values() if isinstance(nodes, dict) else ()
    named = [("node", str(node.get("use")), NODES) for node in tables if isinstance(node, dict)]
    if isinstance(learn, dict) and "method" in learn:
        named.append(("method", str(learn["method"]), METHODS))
    for what, name, known in named:
        if name not in known:
            raise CritterError(
                f"This run used the {what} '{name}', and a run folder is never trusted to import code. "
                f"If you trust it, add --launch {path}"
            )
    return table
