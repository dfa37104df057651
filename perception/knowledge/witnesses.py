"""Predicting each channel from others, so that one that goes wrong cannot vouch for itself."""

import numpy as np

from critter.robot.spec import Spec, bounds

DRIVEN, OUTWARD = ("wheel", "joint"), ("range", "brightness", "light", "thermal")
"""Kinds that are predicted from the actions alone, and from their own kind alone. The rest use all but the outward."""
_UNWATCHED = "battery", "temperature", "odometer", "floor", "bump", "cliff", "reward", "terminal", "truncated"
"""These drift or switch to readings that have never been seen, and nothing is wrong."""
_KNOTS = np.array([0.2, 0.45])
"""Shares of its range past which an outward sensor's reading gets a new slope."""
_LAGS = np.array([1.0, 0.6, 0.3])
_RIDGE = 1e-5
_REFIT_STEPS, _MEMORY_STEPS = 50, 18_000


class Witnesses:
    """Least-squares TD with no discount, on the readings and on the action and its recent means."""

    def __init__(self, spec: Spec) -> None:
        self.columns = [i for i, channel in enumerate(spec.channels) if channel.kind not in _UNWATCHED]
        self.channels = [spec.channels[i] for i in self.columns]
        self._low, high = bounds([*self.channels, *spec.actions])
        self._span = high - self._low
        n, kinds = len(self.channels), np.array([*(channel.kind for channel in self.channels), "action", "bias"])
        self._bent = np.flatnonzero(np.isin(kinds, OUTWARD))
        owners = np.concatenate(
            [range(n), np.repeat(self._bent, len(_KNOTS)), [n] * len(_LAGS) * len(spec.actions), [n + 1]]
        )
        sources = kinds[owners.astype(int)]
        self._witnesses = []
        for i, kind in enumerate(kinds[:n]):
            heard = (
                sources == "action"
                if kind in DRIVEN
                else sources == kind
                if kind in OUTWARD
                else ~np.isin(sources, OUTWARD)
            )
            self._witnesses.append(np.flatnonzero((heard | (sources == "bias")) & (owners != i)))
        self._lagged = np.full((len(_LAGS), len(spec.actions)), np.nan)
        self._moments, self._weights = np.zeros((len(owners), len(owners))), np.zeros((n, len(owners)))
        self._fresh: list[np.ndarray] = []
        self._inputs = np.zeros(len(owners))
        self._variances = np.full(n, np.inf)
        self._acting = slice(len(owners) - 1 - self._lagged.size, None)
        self._untried = np.zeros((self._lagged.size + 1,) * 2)

    @property
    def steps(self) -> float:
        """How many it remembers."""
        return float(self._moments[-1, -1])

    def errors(self, values: np.ndarray, action: np.ndarray) -> np.ndarray:
        """Each reading less its prediction. A missing one has no error, and its last reading stands in."""
        n, units = len(self.channels), (np.append(values[self.columns], action) - self._low) / self._span
        known = np.isfinite(units[:n])
        readings = np.where(known, units[:n], self._inputs[:n])
        lagged = np.where(np.isnan(self._lagged), units[n:], self._lagged)
        self._lagged = lagged + _LAGS[:, None] * (units[n:] - lagged)
        bends = np.maximum(readings[self._bent, None] - _KNOTS, 0)
        self._inputs = np.concatenate([readings, bends.ravel(), self._lagged.ravel(), [1]])
        return np.where(known, (readings - self._weights @ self._inputs) * self._span[:n], 0)

    @property
    def spreads(self) -> np.ndarray:
        """The error to expect of each channel on the last step. It is larger for an action unlike any so far."""
        acting = self._inputs[self._acting]
        return np.sqrt(self._variances + acting @ self._untried @ acting) * self._span[: len(self.channels)]

    def learn(self) -> None:
        """From the last step."""
        self._fresh.append(self._inputs)
        if len(self._fresh) == _REFIT_STEPS:
            rows, self._fresh = np.array(self._fresh), []
            self._moments = (1 - _REFIT_STEPS / _MEMORY_STEPS) * self._moments + rows.T @ rows
            self._refit()

    def save(self) -> dict[str, np.ndarray]:
        return {"moments": self._moments.copy()}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._moments[:] = arrays["moments"]
        if self.steps:
            self._refit()

    def _refit(self) -> None:
        moments = self._moments / self.steps
        acting = moments[self._acting, self._acting]
        unknown = _RIDGE * np.linalg.inv(acting + _RIDGE * np.eye(len(acting)))
        self._untried = unknown @ unknown
        moments += np.diag(np.append(1e-3 * (np.diag(moments) - moments[-1] ** 2)[:-1] + _RIDGE, 0))
        for i, heard in enumerate(self._witnesses):
            self._weights[i, heard] = weights = np.linalg.solve(moments[np.ix_(heard, heard)], moments[heard, i])
            self._variances[i] = max(moments[i, i] - weights @ moments[heard, i], _RIDGE)
