"""Nexting: predicting the near future of every sensor at several time scales."""

import math
from collections.abc import Sequence

import numpy as np

from critter.perception.features import SenseCoder
from critter.perception.td.bank import GAMMAS
from critter.perception.td.forecaster import LAM, STEP_SIZE, Forecaster, OnPolicy
from critter.robot.spec import Channel, bounds

_CONJUNCTION_WEIGHTS = 1 << 22


class Nexting:
    """A `Forecaster` of some channels, on a `SenseCoder`'s features of them.

    `context` channels are features but are not predicted. To reach `predictions` in all, randomly chosen feature
    bits are predicted too, as in Modayil, White and Sutton's experiment.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        context: Sequence[Channel] = (),
        gammas: Sequence[float] = GAMMAS,
        lam: float = LAM,
        step_size: float = STEP_SIZE,
        predictions: int = 0,
        method: OnPolicy = "td",
    ) -> None:
        bits = max(0, math.ceil(predictions / len(gammas)) - len(channels))
        self.n_predictions = len(gammas) * (len(channels) + bits)
        self.coder = coder = SenseCoder(channels, context, _CONJUNCTION_WEIGHTS // self.n_predictions)
        self.forecaster = Forecaster(
            coder.n_features, coder.n_active, len(channels), gammas, lam, step_size, method, bits
        )
        low, high = bounds(channels)
        self._span, self._middle = high - low, (low + high) / 2
        self._bits = np.resize(np.random.default_rng(0).permutation(coder.tiles.n_features), bits)

    def step(self, readings: np.ndarray, context: np.ndarray | None = None, learn: bool = True) -> np.ndarray:
        """Takes a row of readings, and of context, for each of some steps. Returns (rows, discounts, channels).

        A missing reading is NaN: the last one stands in, and is not learnt from.
        """
        readings = np.asarray(readings, float)
        active = self.coder(readings if context is None else np.hstack([readings, context]), learn)
        on = np.zeros((len(readings), self.coder.n_features if len(self._bits) else 0), bool)
        if len(self._bits):
            on[np.arange(len(readings))[:, None], active] = True
        steps = zip(active, readings / self._span, on[:, self._bits], strict=True)
        values = np.array([self.forecaster.step(*step, learn=learn) for step in steps]) * self._span
        return np.where(np.isnan(values), self._middle, values)

    def break_stream(self) -> None:
        """The next step does not follow on from the last."""
        self.forecaster.break_stream()
        self.coder.break_stream()

    def save(self) -> dict[str, np.ndarray]:
        arrays = self.forecaster.save() | self.coder.save()
        return arrays | {"centre": arrays["centre"] * self._span}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.forecaster.load(arrays | {"centre": arrays["centre"] / self._span})
        self.coder.load(arrays)
