"""Whether the light comes from where the robot's own motion says that it should."""

import math
from collections import deque

import numpy as np

from critter.robot.kinematics import odometry_matrix
from critter.robot.spec import Spec

_STEPS = 5
"""The first two are compared with the last two. The one between may have some of each."""
_NOISE, _UNMATCHED = 0.001, 0.012
"""Of the sensors' range: how well the light's direction is known, whatever its strength, once their gains are known and
before."""
_SLACK, _TURN_SLACK = 0.04, 0.1
"""Radians, and the share of its own turn, that may be put down to the sensors."""
_BRIGHT = 0.3
"""Of the sensors' range. Under such a light the lamp may be near enough to sweep past in a step."""
_NEAREST = 0.7
"""Metres, under any other."""
_JUMP = 0.3
"""A change in the log of its strength, with which its bearing is judged closely."""
_AWAY = -0.15
"""The cosine below which a sensor faces away from the light."""


class LampBearing:
    """The error of a prediction of the light's bearing, over what it may be. A shadow dims, but does not turn it.

    In dim light the bearing is lost in the sensors' unequal gains. Those are learnt by least squares, since sensors
    that face away from the light should read alike.
    """

    def __init__(self, spec: Spec, period: float) -> None:
        self.columns = spec.of_kind("light")
        sensors = [spec.channels[i] for i in self.columns]
        self._directions = np.exp(1j * np.array([sensor.bearing for sensor in sensors])) * 4 / len(sensors)
        self._low, self._span = sensors[0].low, sensors[0].high - sensors[0].low
        self._odometry, self._period = odometry_matrix(spec), period
        self._past: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_STEPS)
        self._pose = np.zeros(2)
        """The distance gone, and the heading."""
        self._brightest = 0.0
        self._sums = np.zeros((len(sensors), len(sensors) + 1))
        """The normal equations of the gains' logs."""

    @staticmethod
    def fits(spec: Spec) -> bool:
        bearings = [spec.channels[i].bearing for i in spec.of_kind("light")]
        return len(bearings) >= 3 and None not in bearings and bool(spec.of_kind("wheel"))

    def surprise(self, values: np.ndarray, learn: bool) -> float:
        """Above 1, the light has turned further than it could."""
        forward, left, turn = self._odometry @ np.nan_to_num(values) * self._period
        move, readings = np.array([math.hypot(forward, left), turn]), (values[self.columns] - self._low) / self._span
        self._past.append((readings, self._pose + move / 2))  # the readings are means over the step
        self._pose += move
        rows, poses = (np.array(part) for part in zip(*self._past, strict=True))
        if len(rows) < _STEPS or not (rows > 0).all():
            return 0.0
        gains, doubt = self._gains()
        lights = (rows / gains) @ self._directions
        if learn:
            self._brightest = max(self._brightest, abs(lights[-1]))
            self._compare(rows[0], lights[0], 3 * doubt)
        lights *= np.exp(1j * poses[:, 1])
        before, after, (gone, turned) = lights[:2].mean(), lights[-2:].mean(), poses[-2] - poses[0]
        dimmer, brighter = sorted((abs(before), abs(after)))
        if dimmer < doubt or min(abs(lights[1]), abs(lights[-2])) > max(_BRIGHT, 0.9 * self._brightest):
            return 0.0
        jumped = math.log(brighter / dimmer) > _JUMP and dimmer < _BRIGHT
        # A near lamp's sweep is gradual, so it shows within each pair of steps too.
        unsteady = max(abs(np.angle(lights[k + 1] / lights[k])) * abs(lights[k]) / brighter for k in (0, -2))
        slack = _SLACK + _TURN_SLACK * abs(turned) + gone / _NEAREST + doubt / dimmer
        return float(abs(np.angle(after / before)) / (slack * (1 if jumped else 2) + 6 * unsteady * (dimmer > _BRIGHT)))

    def clear(self) -> None:
        self._past.clear()

    def save(self) -> dict[str, np.ndarray]:
        return {"brightest": np.array(self._brightest), "gains": self._sums.copy()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._brightest, self._sums[:] = float(arrays["brightest"]), arrays["gains"]

    def _gains(self) -> tuple[np.ndarray, float]:
        """And the error that they may leave in the light's strength, which is small once every sensor is tied in."""
        matrix = self._sums[:, :-1] + 0.01 * np.eye(len(self._sums))
        ties = np.linalg.eigvalsh(matrix)[1]
        return np.exp(np.linalg.solve(matrix, self._sums[:, -1])), _NOISE + _UNMATCHED / (1 + 5 * ties)

    def _compare(self, readings: np.ndarray, light: complex, least: float) -> None:
        away = np.flatnonzero(np.cos(np.angle(self._directions / (light or 1))) < _AWAY)
        if abs(light) > least and len(away) > 1:
            logs = np.log(readings[away])
            self._sums[np.ix_(away, away)] += np.eye(len(away)) - 1 / len(away)
            self._sums[away, -1] += logs - logs.mean()
