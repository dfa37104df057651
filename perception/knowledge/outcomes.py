"""Following answers up: what really came of them, how far off they were, and the bands that hold their outcomes."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from critter.perception.td.bands import Bands, Kind
from critter.perception.td.horde import Features

_CASES_A_HORIZON = 8
_MOST_CASES = 400
_HALF, _SETTLED = 0.5, 0.02
"""Discounts at which a case teaches the band, and at which its outcome is taken as known."""
_REMEMBERED = 2000
"""Cases, over which errors and coverage are averaged."""
_BAND_STEP, _STRETCH_STEP = 0.25, 0.04


@dataclass
class _Case:
    features: Features | None
    """Until it has taught the band."""
    answers: np.ndarray
    band: np.ndarray
    gathered: np.ndarray
    discount: float = 1.0
    age: int = 0


class Outcomes:
    """For some answers with one policy and discount. A few times a horizon it opens a case, and follows it up.

    A band is learnt about the answer, by quantile or expectile TD over half a horizon at a time. Features never tell
    all, which makes such a band too narrow or too wide. So if `calibrated`, each edge also moves by the outcomes that
    pass it. That needs every case to be seen through, so it is for questions about whatever the robot does.
    """

    def __init__(
        self, n: int, gamma: float, levels: Sequence[float], kind: Kind, n_features: int, size: float, calibrated: bool
    ) -> None:
        """`size` is the squared length of a feature vector."""
        self._every = max(1, round(1 / (1 - gamma) / _CASES_A_HORIZON)) if gamma < 1 else 3
        self._levels, self._calibrated = np.reshape(levels, (-1, 1)), calibrated and kind == "quantile"
        self._bands = Bands(n_features, n, levels, kind, alpha=_BAND_STEP / size) if levels else None
        self._cases: deque[_Case] = deque(maxlen=_MOST_CASES)
        self._steps = 0
        self._last = Features.binary([]), np.zeros(n)
        self._scale, self._stretch = np.zeros((2, n)), np.zeros((len(levels), n))
        self._sums = np.zeros((5, n))
        """Of recent cases: their number, mean outcome, squared deviations and errors, and those in the band."""

    def band(self, features: Features, answers: np.ndarray) -> np.ndarray:
        """The lows and the highs."""
        if not self._bands:
            return np.full((2, len(answers)), np.nan)
        offsets = self._bands.value(features)
        width = np.abs(offsets[1] - offsets[0]) + 0.1 * self._scale[1]
        return answers + np.sort(offsets + self._stretch * width, axis=0)

    def step(
        self, gains: np.ndarray | None, discount: float, features: Features, answers: np.ndarray, learn: bool
    ) -> np.ndarray:
        """Returns the band. `gains` is None if the step that ended here did not follow the policy."""
        band = self.band(features, answers)
        while gains is None and self._cases:  # what was gathered up to the last step still teaches the band
            if (case := self._cases.popleft()).features and case.age:
                self._teach(case, case.features, *self._last, learn)
        self._last = features, answers
        for case in self._cases:
            assert gains is not None
            case.gathered += case.discount * gains
            case.discount, case.age = case.discount * discount, case.age + 1
            if case.features and case.discount < _HALF:
                self._teach(case, case.features, features, answers, learn)
        while self._cases and self._cases[0].discount < _SETTLED:
            case = self._cases.popleft()
            self._score(case, case.gathered + case.discount * answers, learn)
        self._steps += 1
        if self._steps % self._every == 0:
            self._cases.append(_Case(features if self._bands else None, answers, band, np.zeros(len(answers))))
        return band

    def record(self) -> dict[str, np.ndarray]:
        """Of recent cases. The error is over the outcomes' variance."""
        cases, _, spread, error, inside = self._sums
        with np.errstate(all="ignore"):
            return {
                "cases": cases,
                "error": error / spread,
                "coverage": inside / cases + (0 if self._bands else np.nan),
            }

    def save(self) -> dict[str, np.ndarray]:
        if not self._bands:
            return {}
        return {"band": self._bands.weights.copy(), "scale": self._scale.copy(), "stretch": self._stretch.copy()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        if self._bands:
            self._bands.weights[:], self._scale[:], self._stretch[:] = (arrays[k] for k in ("band", "scale", "stretch"))

    def _teach(self, case: _Case, then: Features, features: Features, answers: np.ndarray, learn: bool) -> None:
        case.features = None
        if learn and self._bands:
            errors = case.gathered + case.discount * answers - case.answers
            known = np.isfinite(errors)
            self._scale[0] += known
            rate = 1 / np.clip(self._scale[0], 1, 200)
            self._scale[1] += np.where(known, rate * (np.abs(errors) - self._scale[1]), 0)
            self._bands.learn(then, errors, case.discount, features, self._scale[1])

    def _score(self, case: _Case, outcomes: np.ndarray, learn: bool) -> None:
        known = np.isfinite(outcomes + case.answers)
        cases, mean, spread, error, inside = self._sums
        self._sums[[0, 2, 3, 4]] *= 1 - known / _REMEMBERED
        cases += known
        offsets = np.where(known, outcomes - mean, 0)
        mean += offsets / np.maximum(cases, 1)
        spread += offsets**2 * (1 - 1 / np.maximum(cases, 1))
        error += np.where(known, (outcomes - case.answers) ** 2, 0)
        inside += (case.band[0] <= outcomes) & (outcomes <= case.band[1])
        if learn and self._bands and self._calibrated:
            self._stretch += _STRETCH_STEP * known * (self._levels - (outcomes < case.band))
