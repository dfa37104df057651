"""Nexting: predicting the near future of every sensor at several time scales, from tile-coded readings."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from critter.perception.td.bank import GAMMAS, TDBank
from critter.perception.tiles import TileCoder, Tiling
from critter.robot.spec import Channel, bounds

LAM, STEP_SIZE = 0.9, 0.15
_GRID_BUDGET = 256
"""About how many grids lie over single readings, however many channels share them."""
_MEMORY = 0.9
"""Each step's share of the recent mean that is kept."""


class Nexting:
    """Learns `(1 - g) * sum_k g^k * reading[t + 1 + k]` for each channel and discount g, in the channel's units.

    Features are tiles over each reading and its recent mean. A prediction is a fixed share of the present reading,
    larger for a nearer future, plus what TD(lambda) learns; so it is of use from the first steps.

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
    ) -> None:
        self.coder = TileCoder(*bounds([*channels, *channels, *context]), _tilings(channels, len(context)))
        low, high = bounds(channels)
        self._span, self._middle = high - low, (low + high) / 2
        self._gammas = np.array(gammas, float)[:, None]
        self._share = 0.85 * (1 - self._gammas) ** 0.4
        self._centre, self._latest, self._recent = np.full((3, len(channels)), np.nan)
        self._before = np.zeros(len(channels))
        bits = max(0, math.ceil(predictions / len(gammas)) - len(channels))
        alpha = step_size / self.coder.n_active
        self.bank = TDBank(self.coder.n_features, len(channels) + bits, gammas, lam, alpha=alpha)
        self._bits = np.resize(np.random.default_rng(0).permutation(self.coder.n_features), bits)
        self._cumulants = np.zeros(self.bank.shape[::2])
        self.n_predictions = self._cumulants.size
        self.step(np.full(len(channels), np.nan), np.zeros(len(context)), learn=False)  # compiles the kernels
        self.break_stream()

    def step(self, readings: np.ndarray, context: Sequence[float] | np.ndarray = (), learn: bool = True) -> np.ndarray:
        """Returns (discounts, channels). A missing reading is NaN: the last one stands in, and is not learnt from."""
        n, seen = len(readings), ~np.isnan(readings)
        np.copyto(self._latest, readings, where=seen)
        # Signals are learnt about their first reading and in units of their range, so offsets and scales do no harm.
        for first in (self._centre, self._recent):
            np.copyto(first, readings, where=np.isnan(first))
        self._recent += (1 - _MEMORY) * (self._latest - self._recent)
        unseen = np.isnan(self._latest)
        now = np.where(unseen, 0, (self._latest - self._centre) / self._span)
        active = self.coder(np.concatenate([self._latest, self._recent, context]))

        # The discounted sum of these is the return, less the fixed share of the reading that it starts from.
        cumulants = (1 - self._gammas + self._share * self._gammas) * now - self._share * self._before
        self._cumulants[:, :n] = np.where(seen, cumulants, np.nan)
        self._before = now
        if len(self._bits):
            on = np.zeros(self.coder.n_features, bool)
            on[active] = True
            self._cumulants[:, n:] = on[self._bits]
        values = self.bank.step(active, self._cumulants, learn=learn)[:, :n] + self._share * now
        return np.where(unseen, self._middle, values * self._span + self._centre)

    def break_stream(self) -> None:
        """The next step does not follow on from the last."""
        self.bank.clear_traces()
        self._recent[:] = np.nan

    def save(self) -> dict[str, np.ndarray]:
        return {"weights": self.bank.weights, "centre": np.nan_to_num(self._centre), "seen": ~np.isnan(self._centre)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.bank.weights = arrays["weights"]
        self._centre = np.where(arrays["seen"], arrays["centre"], np.nan)


def _tilings(channels: Sequence[Channel], n_context: int) -> list[Tiling]:
    """A bias; grids over each reading, its recent mean and the context; coarser ones over neighbours of one kind."""
    n = len(channels)
    copies = min(max(_GRID_BUDGET // n, 1), 8)
    tilings = [Tiling(())]
    for i, channel in enumerate(channels):
        switch = channel.kind == "bump"
        tilings += [Tiling((i,), 1, 1)] if switch else [Tiling((i,), 8, copies), Tiling((n + i,), 8, copies // 2)]
    for (i, one), (j, other) in itertools.pairwise(enumerate(channels)):
        if one.kind == other.kind and one.kind in ("", "range", "light"):
            tilings.append(Tiling((i, j), 4, copies // 2))
    return tilings + [Tiling((2 * n + i,), 8, copies) for i in range(n_context)]
