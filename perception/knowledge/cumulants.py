"""What each period of readings adds to the outcomes that a Horde's heads predict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from critter.perception.formulas import Formulas
from critter.perception.knowledge.question import Head
from critter.perception.td.forecaster import present_share
from critter.robot.kernels import kernel
from critter.robot.spec import Spec


class Gathered(NamedTuple):
    """For each head, from one period."""

    gains: np.ndarray
    discounts: np.ndarray
    baselines: np.ndarray
    """A value is learnt as its difference from this share of the present reading, so that offsets do no harm.
    It is NaN until there has been a reading."""
    least: np.ndarray
    most: np.ndarray
    """That the answer could be, if no cumulant went beyond what has been seen of it."""
    latest: np.ndarray
    fresh: np.ndarray
    """1 if the latest was read at the end of this period."""


class Cumulants:
    def __init__(self, heads: Sequence[Head], spec: Spec, tick: float, ticks: int) -> None:
        """A period is `ticks` observations, `tick` seconds apart."""
        texts = {text: i for i, text in enumerate(dict.fromkeys(t for h in heads for t in (h.cumulant, h.until)))}
        self._formulas, self._tick, self._ticks = Formulas(list(texts), spec), tick, ticks
        gammas = np.array([head.gamma for head in heads])
        columns = np.array([(texts[head.cumulant], texts[head.until]) for head in heads])
        self._heads = columns, gammas, present_share(gammas), np.array([head.totals for head in heads])
        self._seen = np.full((len(texts), 4), np.nan)
        """Of each formula: the first, the least, the most and the latest."""
        _gather(np.zeros((1, len(texts))), self._seen.copy(), *self._heads, 1.0, 1.0, 0)  # compiles the kernel

    def gather(self, values: np.ndarray, actions: np.ndarray, earlier: np.ndarray | None, steps: int) -> Gathered:
        """A stop at any tick of the period counts. No total can be longer than the `steps` that have been learnt."""
        rows = np.ascontiguousarray(self._formulas(values, actions, earlier, self._tick))
        return Gathered(*_gather(rows, self._seen, *self._heads, self._tick, self._tick * self._ticks, steps))

    def save(self) -> dict[str, np.ndarray]:
        return {"seen": np.nan_to_num(self._seen), "known": ~np.isnan(self._seen)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._seen[:] = np.where(arrays["known"], arrays["seen"], np.nan)


@kernel
def _gather(
    rows: np.ndarray,
    seen: np.ndarray,
    columns: np.ndarray,
    gammas: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
    tick: float,
    period: float,
    steps: int,
) -> np.ndarray:
    last, stops = len(rows) - 1, np.empty(rows.shape[1], np.int64)
    for f in range(rows.shape[1]):
        stops[f] = len(rows)
        for t in range(len(rows)):
            x = rows[t, f]
            if not np.isnan(x):
                if np.isnan(seen[f, 0]):
                    seen[f] = x
                seen[f, 1], seen[f, 2], seen[f, 3] = min(seen[f, 1], x), max(seen[f, 2], x), x
                stops[f] = min(stops[f], t) if x != 0 else stops[f]
    out = np.zeros((7, len(gammas)))
    for h, gamma in enumerate(gammas):
        f, stop = columns[h, 0], stops[columns[h, 1]]
        first, least, most, latest = np.nan, 0.0, 0.0, 0.0
        if not np.isnan(seen[f, 0]):
            first, least, most, latest = seen[f, 0], seen[f, 1], seen[f, 2], seen[f, 3]
        discount = gamma if stop > last else 0.0
        if totals[h]:
            gain, baseline, seconds = 0.0, 0.0, period / max(1 - gamma, 1 / (steps + 1))
            for t in range(min(stop, last) + 1):
                gain += rows[t, f] * tick
            least, most = min(least, 0.0) * seconds, max(most, 0.0) * seconds
        else:
            gain, baseline = (1 - discount) * rows[min(stop, last), f], first + shares[h] * (latest - first)
        out[0, h], out[1, h], out[2, h], out[3, h], out[4, h] = gain, discount, baseline, least, most
        out[5, h], out[6, h] = latest, not np.isnan(rows[last, f])
    return out
