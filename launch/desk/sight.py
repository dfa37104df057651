"""What there is to see of a run at one moment, from its messages. Its memory does not grow with the run."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from critter.launch.console.scores import describe
from critter.launch.desk import knowledge
from critter.launch.desk.orders import Show
from critter.perception.returns import discounted_returns, horizon
from critter.robot.arm.calibration import lens_of
from critter.robot.kinematics import moved, odometry_matrix
from critter.robot.messages import (
    Alarm,
    AllPredictions,
    Answers,
    Curiosity,
    Episode,
    Frame,
    Goal,
    Health,
    Imagined,
    Message,
    Metrics,
    Observation,
    Picture,
    Predictions,
    Rig,
    Status,
    Truth,
)
from critter.robot.spec import Spec

SENSES_SECONDS, PREDICTIONS_SECONDS = 10.0, 30.0
KINDS = Observation, Truth, Predictions, AllPredictions, Metrics, Health, Status, Episode, *knowledge.KINDS
PICTURED = Frame, Picture, Imagined, Goal, Rig
_POINTS = 250
_TRAIL, _TRAIL_SECONDS = 400, 0.15
_CURVES = 24


class Curve:
    """A long one is thinned, by averaging neighbours."""

    def __init__(self) -> None:
        self.points: list[tuple[float, float]] = []
        self._pending: list[tuple[float, float]] = []
        self._stride = 1

    def add(self, t: float, value: float) -> None:
        self._pending.append((t, value))
        if len(self._pending) >= self._stride:
            self.points.append((t, sum(value for _, value in self._pending) / len(self._pending)))
            self._pending = []
        if len(self.points) >= _POINTS:
            pairs = zip(self.points[::2], self.points[1::2], strict=True)
            self.points, self._stride = [(b[0], (a[1] + b[1]) / 2) for a, b in pairs], 2 * self._stride


class Sight:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.main_camera = next(iter(spec.cameras), "front")
        self.pictures: dict[str, tuple[float, bytes]] = {}
        """The newest of each camera, "imagined" and "goal", with its time."""
        self.episodes: dict[int, Episode] = {}
        self.curves: dict[tuple[str, str], Curve] = defaultdict(Curve)
        self._knowledge = knowledge.Knowledge(PREDICTIONS_SECONDS)
        self._observations: deque[Observation] = deque(maxlen=round(SENSES_SECONDS / spec.period))
        self._predictions: deque[Predictions] = deque(maxlen=4000)
        self._frames: dict[str, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=60))
        self._health: dict[str, Health] = {}
        self._status: Status | None = None
        self._rig: Rig | None = None
        self._pushes = self._goal = np.zeros(0)
        self._odometry = odometry_matrix(spec) if spec.of_kind("wheel") else None
        self._pose, self._true = np.zeros(3), False
        self._trail: deque[tuple[float, float, float]] = deque(maxlen=_TRAIL)
        self._names = {c.name: i for i, c in enumerate(spec.channels)}
        self._names |= {f"action.{a.name}": len(spec.channels) + i for i, a in enumerate(spec.actions)}
        self._table: tuple[int, np.ndarray] = -1, np.zeros(0)

    @property
    def newest(self) -> Observation | None:
        return self._observations[-1] if self._observations else None

    @property
    def recording(self) -> bool:
        return bool(self.episodes) and self.episodes[max(self.episodes)].state == "open"

    def feed(self, sender: str, message: Message) -> None:
        match message:
            case Observation():
                self._observe(message)
            case Truth(_, t, x, y, yaw):
                if not self._true:
                    self._trail.clear()
                self._true = True
                self._move_to(t, np.array([x, y, yaw]))
            case Predictions():
                self._predict(message)
            case Answers() | Alarm() | Curiosity():
                self._knowledge.feed(sender, message)
            case Metrics(t, values):
                for name, value in values.items():
                    if (sender, name) in self.curves or len(self.curves) < _CURVES:
                        self.curves[sender, name].add(t, value)
            case Health():
                self._health[sender] = message
            case Status():
                self._status = message
            case Episode():
                self.episodes[message.number] = message
            case Frame(t, camera, number, data):
                self._frames[camera].append((t, number))
                self.pictures[camera] = t, data
            case Picture(_, t, data) if t > self.pictures.get(self.main_camera, (-math.inf,))[0] + 0.5:
                self.pictures[self.main_camera] = t, data
            case Imagined(_, t, lines, data):
                self.pictures["imagined"], self._pushes = (t, data), lines
            case Goal(pixels, picture):
                self._goal = pixels
                if picture:
                    self.pictures["goal"] = len(picture), picture
            case Rig():
                self._rig = message

    def rates(self) -> dict[str, float]:
        """As really achieved, over the last few seconds."""
        now, rates = self.newest.t if self.newest else 0.0, {}
        if len(self._observations) > 1 and (span := now - self._observations[0].t) > 0:
            rates["readings"] = (len(self._observations) - 1) / span
        for camera, frames in self._frames.items():
            (first, low), (last, high) = frames[0], frames[-1]
            rates[camera] = (high - low) / (last - first) if last > max(first, now - 1) else 0.0
        return rates

    def state(self, show: Show, slow: bool) -> dict[str, Any]:
        """Plain data for a browser. What changes little is there only if `slow`."""
        if not (newest := self.newest):
            return {}
        status = self._status
        state = {
            "t": newest.t,
            "source": newest.source,
            "values": _short(newest.values),
            "action": _short(newest.action),
            "pose": _short(self._pose),
            "senses": self._senses(show.channels, newest.seq),
            "marks": self._marks(),
            "alarms": self._knowledge.alarms(),
            "curiosity": self._knowledge.curiosity(),
            "status": status.text if status and (status.state != "working" or newest.t - status.t < 10) else "",
        }
        if slow:
            asked = self._knowledge.question(show.question)
            state |= {
                "question": asked and {"names": asked[0], "name": asked[1], "series": _short(asked[2])},
                "trail": _short([point[1:] for point in self._trail]),
                "prediction": self._prediction(show.prediction, show.gamma),
                "curves": {
                    f"{describe(name, 0)[0]} ({sender})": _short(list(zip(*curve.points, strict=True)))
                    for (sender, name), curve in self.curves.items()
                },
                "health": {name: msgspec.structs.asdict(health) for name, health in self._health.items()},
                "rates": self.rates(),
            }
        return state

    def _observe(self, observation: Observation) -> None:
        self._observations.append(observation)
        if self._odometry is not None and not self._true:
            motion = self._odometry @ np.nan_to_num(observation.values) * self.spec.period
            self._move_to(observation.t, np.append(moved(motion[:2], self._pose), self._pose[2] + motion[2]))

    def _move_to(self, t: float, pose: np.ndarray) -> None:
        self._pose = pose
        if not self._trail or t - self._trail[-1][0] >= _TRAIL_SECONDS:
            self._trail.append((t, pose[0], pose[1]))

    def _predict(self, message: Predictions) -> None:
        """Of two about one observation, the one with every channel is kept."""
        kept = self._predictions
        if kept and kept[-1].seq == message.seq and len(kept[-1].names) < len(message.names):
            kept.pop()
        if not kept or kept[-1].seq < message.seq:
            kept.append(message)
        while kept[0].t < message.t - PREDICTIONS_SECONDS:
            kept.popleft()

    def _senses(self, channels: list[str], seq: int) -> dict[str, Any]:
        if self._table[0] != seq:  # every browser shares it
            stride = math.ceil((self._observations.maxlen or 1) / _POINTS)
            rows = [o for o in self._observations if o.seq % stride == 0] or [self._observations[-1]]
            self._table = (
                seq,
                np.column_stack([[o.values for o in rows], [o.action for o in rows], [o.t for o in rows]]),
            )
        names = [name for name in channels if name in self._names]
        return {"names": names, "series": _short(self._table[1][:, [-1, *map(self._names.__getitem__, names)]].T)}

    def _prediction(self, name: str, scale: int) -> dict[str, Any] | None:
        """The return is given only as far as it is known: the later readings are still to come."""
        if len(self._predictions) < 2:
            return None
        last = self._predictions[-1]
        name, scale = name if name in last.names else last.names[0], min(scale, len(last.gammas) - 1)
        rows = [(p, p.names.index(name)) for p in self._predictions if name in p.names and p.gammas == last.gammas]
        t, signal, value = np.array([(p.t, p.signals[i], p.values[scale * len(p.names) + i]) for p, i in rows]).T
        came_true = discounted_returns.py_func(signal[:, None], last.gammas[scale])[:, 0]  # numba would load mid-run
        came_true[-math.ceil(horizon(last.gammas[scale]) / 2) :] = np.nan
        period = (last.t - self._predictions[0].t) / (len(self._predictions) - 1)
        scales = [f"{period / (1 - gamma):.2g} s ahead" for gamma in last.gammas]
        return {"names": last.names, "scales": scales, "name": name, "series": _short([t, signal, came_true, value])}

    def _marks(self) -> dict[str, Any]:
        """In the main camera's pixels: the goal, and the pushes that the planner chose."""
        pushes = np.zeros(0)
        if (rig := self._rig) and len(self._pushes):
            places = self._pushes.reshape(-1, 2).astype(float)
            on_table = np.column_stack([places, rig.plane[0] + places @ rig.plane[1:]])
            pushes = lens_of(rig.camera.astype(float), rig.width, rig.height).project(on_table)
        elif self.spec.puck and len(self._pushes):
            from critter.perception.table.flat import pixels_of  # only a puck's desk need load OpenCV

            pushes = pixels_of(self.spec, self._pushes.reshape(-1, 2))
        return {"goal": _short(self._goal.reshape(-1, 4)), "pushes": _short(pushes.reshape(-1, 4))}


def tally(episodes: Iterable[Episode]) -> dict[str, int]:
    saved = [episode for episode in episodes if episode.state == "saved"]
    kept = [episode for episode in saved if not episode.discarded]
    successes = sum(episode.outcome == "success" for episode in kept)
    return {"saved": len(kept), "successes": successes, "discarded": len(saved) - len(kept)}


def _short(numbers: Any) -> Any:
    return np.round(np.asarray(numbers, float), 4).tolist()
