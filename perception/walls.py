"""A short memory of the walls nearby, from odometry and whatever senses walls: rays, brightness, bumpers, cliffs.

A handful of rays misses a corner that lies between two of them. Their hits of the last few seconds do not.
"""

import math
from collections.abc import Sequence

import numpy as np

from critter.perception.brightness import Brightness
from critter.perception.touch import Touch
from critter.robot.errors import CritterError
from critter.robot.kernels import kernel
from critter.robot.kinematics import odometry_matrix
from critter.robot.messages import Observation
from critter.robot.spec import Channel, Spec

_MEMORY_SECONDS = 5.0
_TOUCH_SECONDS = 8.0
_SURE = 0.006
"""Metres of noise up to which a hit is remembered in full. A less certain one is forgotten sooner."""
_REPEAT_SECONDS = 0.06
"""A reading that has not changed is the sensor holding its last one, until this long has passed."""
_BLEND = 0.01
"""Metres within which hits count as equally near."""
_LEVELS = 1024
_BEARING, _OFFSET, _LAST_READING, _LAST_TIME = range(4)


class Surroundings:
    """Built from any spec with "wheel" channels, and "range", "brightness" or "bump" channels. A cliff is a wall."""

    def __init__(self, spec: Spec) -> None:
        if not self.fits(spec):
            raise CritterError(
                f"The robot '{spec.name}' cannot sense walls. It needs a radius, channels of kind 'wheel', and "
                "channels of kind 'range', 'brightness' or 'bump', each with a bearing."
            )
        self._period, self._radius = spec.period, spec.radius
        self.short_sighted = not spec.of_kind("range")
        """It meets walls before it sees much of them, and some it only feels."""
        bumpers = spec.of_kind("bump")
        self._columns = [] if self.short_sighted else spec.of_kind("range") + bumpers
        switches = spec.of_kind("cliff") + (bumpers if self.short_sighted else [])
        self._touch = Touch(spec, switches) if switches else None
        self._brightness = Brightness(spec) if spec.of_kind("brightness") else None
        sensors = [spec.channels[i] for i in self._columns]
        self._odometry = odometry_matrix(spec).T
        self._sensors = np.array([(s.bearing or 0, s.offset, np.nan, -np.inf) for s in sensors]).reshape(-1, 4)
        self._readings = np.array([(s.low, s.high) for s in sensors], float).reshape(-1, 2)
        self._tables = np.array([_table(sensor) for sensor in sensors]).reshape(-1, 2, _LEVELS)
        farthest = np.where(np.isfinite(self._tables[:, 0]), self._tables[:, 0], 0).max(1)
        self.reach = float((farthest + self._sensors[:, _OFFSET]).max(initial=spec.radius)) - spec.radius
        """The widest gap that the sensors can see."""
        if self._brightness:
            self.reach = max(self.reach, self._brightness.reach)
        self._velocities = np.zeros((3, 3))
        self._pose = np.zeros(3)
        senses = len(sensors) + len(switches) + len(spec.of_kind("brightness"))
        slots = round(senses * _MEMORY_SECONDS / max(spec.period, 0.03))
        self._hits = np.full((3, slots + Touch.most_presumed), -np.inf)  # x, y, expiry
        self._ring, self._presumed = np.split(self._hits, [slots], axis=1)
        self._next = 0
        self._seq = -1
        self._update(np.empty((0, len(spec.channels))))
        self.probe(np.zeros((1, 3)))  # the kernels are now compiled

    @staticmethod
    def fits(spec: Spec) -> bool:
        return bool(spec.radius and spec.of_kind("wheel") and any(map(spec.of_kind, ("range", "brightness", "bump"))))

    @property
    def touching(self) -> bool:
        """Whether it feels a wall or a cliff now."""
        return bool(self._touch and self._touch.touching)

    @property
    def turned(self) -> float:
        """Net radians anticlockwise since the start."""
        return float(self._pose[2])

    @property
    def velocity(self) -> np.ndarray:
        """Forward, leftward and turning speed, over the last few observations."""
        return self._velocities.sum(0) / len(self._velocities)

    def update(self, observations: Sequence[Observation]) -> None:
        """Take in observations. After a gap, where the robot went is unknown, so older hits are forgotten."""
        if not observations:
            return
        first = len(observations) - 1
        while first and observations[first - 1].seq == observations[first].seq - 1:
            first -= 1
        if observations[first].seq != self._seq + 1:
            self._hits[2] = -np.inf
            for sense in (self._touch, self._brightness):
                if sense:
                    sense.forget()
        self._seq = observations[-1].seq
        self._update(np.array([observation.values for observation in observations[first:]], float))

    def probe(self, poses: np.ndarray) -> np.ndarray:
        """For each (x, y, yaw) in the body's frame: the gap that the body would have there, and the wall's bearing.

        With no wall in sight, every pose gets the same answer: a gap of `reach`, straight ahead.
        """
        return _probe(self._hits, self._seq * self._period, self._pose, poses, self._radius, self.reach)

    def overlook(self, side: float) -> None:
        """Forget the hits to the left (1) or the right (-1) of the body's way."""
        live = np.flatnonzero(self._hits[2] > self._seq * self._period)
        x, y, yaw = self._pose
        left = math.cos(yaw) * (self._hits[1, live] - y) - math.sin(yaw) * (self._hits[0, live] - x)
        self._hits[2, live[side * left > self._radius]] = -np.inf

    def _update(self, values: np.ndarray) -> None:
        velocities = np.where(np.isfinite(values), values, 0) @ self._odometry
        self._velocities = np.vstack([self._velocities, velocities])[-len(self._velocities) :]
        poses = _reckon(self._pose, velocities * self._period)
        times = (self._seq + np.arange(1 - len(values), 1)) * self._period
        readings = np.ascontiguousarray(values[:, self._columns])
        self._next = _remember(
            self._ring, self._next, poses, times, readings, self._sensors, self._readings, self._tables
        )
        if self._brightness:
            self._add(*self._brightness.see(poses, values))
        for felt in self._touch.feel(poses, values) if self._touch else ():
            self._add(felt.places, _TOUCH_SECONDS)
            self._presumed[:] = self._rows(felt.presumed, _TOUCH_SECONDS)
            if self._brightness and felt.normal:
                self._brightness.learn(felt.normal, poses[felt.row, 2], values[felt.row])

    def _add(self, places: np.ndarray, seconds: np.ndarray | float) -> None:
        slots = (self._next + np.arange(len(places) + 1)) % self._ring.shape[1]
        self._ring[:, slots[:-1]], self._next = self._rows(places, seconds), int(slots[-1])

    def _rows(self, places: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
        return np.array([places.real, places.imag, np.full(len(places), self._seq * self._period) + seconds])


def _table(sensor: Channel) -> np.ndarray:
    """Over a sensor's range of readings: how far the hit is, infinite if out of sight, and how long to remember it."""
    levels = np.linspace(sensor.low, sensor.high, _LEVELS)
    if sensor.kind == "bump":
        return np.array([np.where(levels > levels.mean(), 0, np.inf), np.full_like(levels, _MEMORY_SECONDS)])
    readings, metres = np.array(sorted(sensor.curve or [(sensor.low,) * 2, (sensor.high,) * 2])).T
    distance = np.interp(levels, readings, metres)
    noise = np.interp(levels, readings, np.abs(np.gradient(metres, readings))) * sensor.noise
    lifetime = _MEMORY_SECONDS * (_SURE / np.maximum(noise, _SURE))
    return np.array([np.where(distance < metres.max(), distance, np.inf), lifetime])


@kernel
def _reckon(pose: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Move the pose by each row of (forward, leftward, turn). Returns where it was after each."""
    poses = np.empty((len(motion), 3))
    for t in range(len(motion)):
        forward, left, turn = motion[t]
        cos, sin = math.cos(pose[2] + turn / 2), math.sin(pose[2] + turn / 2)
        pose[0] += cos * forward - sin * left
        pose[1] += sin * forward + cos * left
        pose[2] += turn
        for axis in range(3):
            poses[t, axis] = pose[axis]
    return poses


@kernel
def _remember(
    hits: np.ndarray,
    slot: int,
    poses: np.ndarray,
    times: np.ndarray,
    readings: np.ndarray,
    sensors: np.ndarray,
    ranges: np.ndarray,
    tables: np.ndarray,
) -> int:
    """Put each fresh hit of the rows in the ring. Returns the ring's next slot."""
    for t, pose in enumerate(poses):
        for i, sensor in enumerate(sensors):
            reading = readings[t, i]
            held = reading == sensor[_LAST_READING] and times[t] - sensor[_LAST_TIME] < _REPEAT_SECONDS
            if held or not np.isfinite(reading):
                continue
            sensor[_LAST_READING], sensor[_LAST_TIME] = reading, times[t]
            level = min(max((reading - ranges[i, 0]) / (ranges[i, 1] - ranges[i, 0]), 0.0), 1.0)
            metres, lifetime = tables[i, :, round(level * (tables.shape[2] - 1))]
            distance = sensor[_OFFSET] + metres
            if np.isfinite(distance):
                hits[0, slot] = pose[0] + distance * math.cos(pose[2] + sensor[_BEARING])
                hits[1, slot] = pose[1] + distance * math.sin(pose[2] + sensor[_BEARING])
                hits[2, slot] = times[t] + lifetime
                slot = (slot + 1) % hits.shape[1]
    return slot


@kernel
def _probe(
    hits: np.ndarray, now: float, pose: np.ndarray, poses: np.ndarray, radius: float, reach: float
) -> np.ndarray:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    xs, ys, squares = np.empty(hits.shape[1]), np.empty(hits.shape[1]), np.empty(hits.shape[1])
    count = 0
    for k in range(hits.shape[1]):
        dx, dy = hits[0, k] - pose[0], hits[1, k] - pose[1]
        if hits[2, k] > now and dx * dx + dy * dy < (reach + radius) ** 2:
            xs[count], ys[count] = cos * dx + sin * dy, cos * dy - sin * dx
            count += 1
    walls = np.zeros((len(poses), 2))
    if count == 0:
        walls[:, 0] = reach
        return walls

    for p in range(len(poses)):
        x, y, yaw = poses[p]
        least = 1e9
        for k in range(count):
            squares[k] = (xs[k] - x) ** 2 + (ys[k] - y) ** 2
        for k in range(count):
            least = min(least, squares[k])
        nearest = math.sqrt(least)
        cutoff = (nearest + 3 * _BLEND) ** 2
        total = distance = toward_x = toward_y = 0.0
        for k in range(count):
            if squares[k] <= cutoff:
                length = math.sqrt(squares[k])
                weight = math.exp((nearest - length) / _BLEND)
                total, distance = total + weight, distance + weight * length
                toward_x, toward_y = toward_x + weight * (xs[k] - x), toward_y + weight * (ys[k] - y)
        walls[p, 0] = distance / total - radius
        walls[p, 1] = (math.atan2(toward_y, toward_x) - yaw + math.pi) % math.tau - math.pi
    return walls
