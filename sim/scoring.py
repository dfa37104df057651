"""Scores on true state, which no learner sees."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from critter.robot.messages import Metrics, Truth
from critter.robot.node import EVERY, Context, Inbox, Observer
from critter.robot.settings import Settings, WallTask
from critter.sim.geometry import edges_of, nearest
from critter.sim.rooms import Room, places

BAND = 0.05
"""Metres from the wanted gap that count as following the wall."""
_RELEASE = 0.25
"""Seconds without touching that end a contact."""
_RECENT_SECONDS = 60
_NEAR = 0.15
"""Metres beyond the gap within which a body is going round the room."""


def laps(points: np.ndarray, room: Room, near: float = 0.4) -> float:
    """Net progress round the room of a path of (x, y) rows, in lengths of its walls. Anticlockwise is positive.

    Points within `near` metres of the walls mark a place on them, and each mark follows the last by the shorter way
    round. So going back takes progress away, and circling an obstacle or the open floor makes none.
    """
    return _progress(_marks(points, room, near))


def _marks(points: np.ndarray, room: Room, near: float) -> np.ndarray:
    edges = edges_of([room.walls])
    x0, y0, x1, y1 = edges.T
    ends = np.append(0, np.hypot(x1 - x0, y1 - y0).cumsum())
    vectors, where = nearest(points, edges)
    marks = np.interp(where[np.linalg.norm(vectors, axis=1) <= near], np.arange(len(ends)), ends / ends[-1])
    return marks * np.sign((x0 * y1 - x1 * y0).sum())


def _progress(marks: np.ndarray) -> float:
    return float(((np.diff(marks) + 0.5) % 1 - 0.5).sum())


class ScoreSettings(Settings, frozen=True):
    wall: WallTask | None = None


class Score(Observer):
    """Scores contacts, falls, distance and wall following on true state. Every simulated launch has it.

    A tick is in the band when the nearest wall, obstacle or cliff is on the wanted side and within 5 cm of the gap.
    Every tick of the run counts, the search for the first wall included.
    """

    Settings = ScoreSettings
    inputs = {Truth: EVERY}
    outputs = (Metrics,)
    period = 1.0

    def __init__(self, settings: ScoreSettings, context: Context) -> None:
        super().__init__(settings, context)
        room = context.scene.get("room")
        self._room = msgspec.convert(room, Room) if room else None
        self._edges = self._room.borders() if self._room and settings.wall else None
        self._feet = np.append(0, places([context.spec.channels[i] for i in context.spec.of_kind("wheel")]))
        self._falls, self._fallen = 0, False
        self._laps, self._mark = 0.0, np.empty(0)
        self._last: Truth | None = None
        self._touched = -np.inf
        self._contacts = 0
        self._distance = 0.0
        self._wall_totals = np.zeros(3)  # ticks, ticks in the band, metres along the wall
        self._recent: deque[np.ndarray] = deque(maxlen=max(1, round(_RECENT_SECONDS / context.period)))

    def step(self, now: float, inbox: Inbox) -> Iterator[Metrics]:
        truths = inbox[Truth]
        if not truths:
            return
        for truth in truths:
            if truth.contact:
                self._contacts += truth.t - self._touched > _RELEASE
                self._touched = truth.t
        poses = np.array([(truth.x, truth.y, truth.yaw) for truth in (self._last or truths[0], *truths)])
        self._last = truths[-1]
        moves = np.diff(poses[:, :2], axis=0)
        self._distance += float(np.linalg.norm(moves, axis=1).sum())
        figures = {"contacts": float(self._contacts), "distance": self._distance}
        if self._room:
            self._watch(poses[1:], self._room)
        if self._edges is not None:
            totals = self._follow(poses[1:], moves, self._edges)
            self._wall_totals += totals
            self._recent.append(totals)
            figures |= self._wall_scores(totals)
        yield Metrics(now, figures)

    def summary(self) -> dict[str, Any]:
        if self._last is None:
            return {}
        scores: dict[str, Any] = {"contacts": self._contacts, "distance": self._distance}
        if self._room and self._room.cliffs:
            scores["falls"] = self._falls
        if self._recent:
            scores |= self._wall_scores(self._wall_totals) | {"laps": self._laps}
            scores["last_minute"] = self._wall_scores(np.sum(self._recent, axis=0))
        return scores

    def _watch(self, poses: np.ndarray, room: Room) -> None:
        """Count falls, which begin when a wheel or the centre is over a drop, and laps."""
        fallen = np.append(self._fallen, room.over_drop(self._feet, poses).any(1))
        self._falls, self._fallen = self._falls + int((fallen[1:] & ~fallen[:-1]).sum()), fallen[-1]
        if wall := self.settings.wall:
            marks = np.append(self._mark, _marks(poses[:, :2], room, self.context.spec.radius + wall.gap + _NEAR))
            self._laps, self._mark = self._laps + wall.sign * _progress(marks), marks[-1:]

    def _follow(self, poses: np.ndarray, moves: np.ndarray, edges: np.ndarray) -> np.ndarray:
        wall = self.settings.wall
        to_wall = nearest(poses[:, :2], edges)[0]
        distance = np.linalg.norm(to_wall, axis=1)
        along = wall.sign * np.column_stack([-to_wall[:, 1], to_wall[:, 0]]) / distance[:, None]
        facing = along[:, 0] * np.cos(poses[:, 2]) + along[:, 1] * np.sin(poses[:, 2]) > 0
        in_band = facing & (np.abs(distance - self.context.spec.radius - wall.gap) <= BAND)
        return np.array([len(poses), in_band.sum(), (moves * along).sum()])

    def _wall_scores(self, totals: np.ndarray) -> dict[str, float]:
        ticks, in_band, metres = totals.tolist()
        return {"in_band": in_band / ticks, "wall_speed": metres / (ticks * self.context.spec.period)}
