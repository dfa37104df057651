"""Whether the light comes from where the robot's own motion says that it should."""

import math
from collections import deque

import numpy as np

from critter.robot.kinematics import odometry_matrix
from critter.robot.spec import Spec

_STEPS = 4
"""How far ahead the bearing is predicted."""
_NOISE = 0.004
"""Of the sensors' range: how well the light's direction is known, whatever its strength."""
_SLACK, _TURN_SLACK = 0.06, 0.1
"""Radians, and the share of its own turn, that may be put down to the sensors."""
_MISMATCH = 1.06
_NEAREST = 0.5
"""Metres. A lamp that is nearer sweeps past too fast to follow, so the brightest light is not judged."""
_BRIGHT = 0.3
"""Of the sensors' range. Dimmer light is judged, even if it is the brightest so far."""


class LampBearing:
    """The error of a prediction of the light's bearing, over what it may be. A shadow dims, but does not turn it."""

    def __init__(self, spec: Spec, period: float) -> None:
        self.columns = spec.of_kind("light")
        sensors = [spec.channels[i] for i in self.columns]
        self._directions = np.exp(1j * np.array([sensor.bearing for sensor in sensors])) * 4 / len(sensors)
        self._noise, self._bright = (share * (sensors[0].high - sensors[0].low) for share in (_NOISE, _BRIGHT))
        self._odometry, self._period = odometry_matrix(spec), period
        self._past: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_STEPS + 1)
        self._pose = np.zeros(2)
        """The distance gone, and the heading."""
        self._brightest = 0.0

    @staticmethod
    def fits(spec: Spec) -> bool:
        bearings = [spec.channels[i].bearing for i in spec.of_kind("light")]
        return len(bearings) >= 3 and None not in bearings and bool(spec.of_kind("wheel"))

    def surprise(self, values: np.ndarray, darkest: np.ndarray, learn: bool) -> float:
        """Above 1, the light has turned further than it could. `darkest` has each sensor's least reading so far."""
        forward, left, turn = self._odometry @ np.nan_to_num(values) * self._period
        move, readings = np.array([math.hypot(forward, left), turn]), values[self.columns]
        self._past.append((readings, self._pose + move / 2))  # the readings are means over the step
        self._pose += move
        (earlier, then), (_, now) = self._past[0], self._past[-1]
        ambient = np.minimum(darkest, darkest.min() * _MISMATCH)  # one may always have faced the lamp
        before, after = (complex((each - ambient) @ self._directions) for each in (earlier, readings))
        if learn and abs(after) > self._brightest:
            self._brightest = abs(after)
        dimmer, (gone, turned) = min(abs(before), abs(after)), now - then
        near = dimmer > max(self._bright, 0.75 * self._brightest, 0.8 * abs(before), 0.8 * abs(after))
        if near or not self._noise < dimmer:
            return 0.0
        error = abs(np.angle(after / before * np.exp(1j * turned)))
        return float(error / (_SLACK + _TURN_SLACK * abs(turned) + gone / _NEAREST + self._noise / dimmer))

    def clear(self) -> None:
        self._past.clear()

    def save(self) -> dict[str, np.ndarray]:
        return {"brightest": np.array(self._brightest)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._brightest = float(arrays["brightest"])
