"""Nexting: predicting the near future of every sensor at several time scales, from tile-coded readings."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from critter.perception.td.bank import GAMMAS, TDBank
from critter.perception.tiles import TileCoder, Tiling
from critter.robot.kernels import kernel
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
        self._before = np.zeros((1, 1, len(channels)))
        bits = max(0, math.ceil(predictions / len(gammas)) - len(channels))
        alpha = step_size / self.coder.n_active
        self.bank = TDBank(self.coder.n_features, len(channels) + bits, gammas, lam, alpha=alpha)
        self._bits = np.resize(np.random.default_rng(0).permutation(self.coder.n_features), bits)
        self.n_predictions = len(gammas) * (len(channels) + bits)
        self.step(np.full((1, len(channels)), np.nan), np.zeros((1, len(context))), learn=False)  # compiles the kernels
        self.break_stream()

    def step(self, readings: np.ndarray, context: np.ndarray | None = None, learn: bool = True) -> np.ndarray:
        """Takes a row of readings, and of context, for each of some steps. Returns (rows, discounts, channels).

        A missing reading is NaN: the last one stands in, and is not learnt from.
        """
        readings, n = np.array(readings, float, order="C"), len(self._span)
        inputs = _follow(readings, self._centre, self._latest, self._recent)
        active = self.coder(inputs if context is None else np.hstack([inputs, context]))
        # Signals are learnt about their first reading and in units of their range, so offsets and scales do no harm.
        scaled = (inputs[:, None, :n] - self._centre) / self._span
        unseen = np.isnan(scaled)
        scaled[unseen] = 0
        before, self._before = np.concatenate([self._before, scaled[:-1]]), scaled[-1:]

        # The discounted sum of these is the return, less the fixed share of the reading that it starts from.
        cumulants = np.empty((len(readings), *self.bank.shape[::2]))
        cumulants[..., :n] = (1 - self._gammas + self._share * self._gammas) * scaled - self._share * before
        np.copyto(cumulants[..., :n], np.nan, where=np.isnan(readings)[:, None])
        if len(self._bits):
            on = np.zeros((len(readings), self.coder.n_features), bool)
            on[np.arange(len(readings))[:, None], active] = True
            cumulants[..., n:] = on[:, None, self._bits]
        learnt = np.array([self.bank.step(*step, learn=learn)[:, :n] for step in zip(active, cumulants, strict=True)])
        return np.where(unseen, self._middle, (learnt + self._share * scaled) * self._span + self._centre)

    def break_stream(self) -> None:
        """The next step does not follow on from the last."""
        self.bank.clear_traces()
        self._recent[:] = np.nan

    def save(self) -> dict[str, np.ndarray]:
        return {"weights": self.bank.weights, "centre": np.nan_to_num(self._centre), "seen": ~np.isnan(self._centre)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.bank.weights = arrays["weights"]
        self._centre = np.where(arrays["seen"], arrays["centre"], np.nan)


@kernel
def _follow(readings: np.ndarray, first: np.ndarray, latest: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """Keep each channel's first reading, its latest and its recent mean. Returns the last two side by side, by row."""
    n = len(latest)
    inputs = np.empty((len(readings), 2 * n))
    for t in range(len(readings)):
        for i in range(n):
            if not np.isnan(readings[t, i]):
                latest[i] = readings[t, i]
            if np.isnan(first[i]):
                first[i] = latest[i]
            recent[i] = latest[i] if np.isnan(recent[i]) else _MEMORY * recent[i] + (1 - _MEMORY) * latest[i]
            inputs[t, i], inputs[t, n + i] = latest[i], recent[i]
    return inputs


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
