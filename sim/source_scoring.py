"""Scores a curious rover. Only this knows which source is which."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from critter.robot.errors import CritterError
from critter.robot.messages import Curiosity, Metrics, Predictions, Truth
from critter.robot.node import EVERY, Context, Inbox
from critter.sim.scoring import Score, ScoreSettings
from critter.sim.sources import KINDS, REACH, Signals

_PLACES = (*KINDS, "travelling")
_CHOSEN, _SPENT, _ERRORS = slice(0, 3), slice(3, 7), slice(7, 9)


class SourceScore(Score):
    """Scores where a rover's curiosity takes it, and how well it predicts the sources, in the last quarter of a run.

    A behaviour or a prediction counts if it has the name of a source's channel, as they do by default.
    """

    inputs = {Truth: EVERY, Curiosity: EVERY, Predictions: EVERY}

    def __init__(self, settings: ScoreSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not (self._room and (sources := context.scene.get("sources"))):
            raise CritterError(f"'{context.name}' needs a room with sources. Set sim.sources.")
        self._signals = Signals(sources["kinds"], sources["seed"])
        self._kinds = np.array([KINDS.index(kind) for kind in sources["kinds"]])
        self._spots = np.array(self._room.sources)
        self._names = [context.spec.channels[i].name for i in context.spec.of_kind("source")]
        self._choice: Curiosity | None = None
        self._quarter: deque[np.ndarray] = deque()
        self._totals = np.zeros(_ERRORS.stop)
        self._steps = 0

    def step(self, now: float, inbox: Inbox) -> Iterator[Metrics]:
        row = np.zeros_like(self._totals)
        for choice in inbox[Curiosity]:
            if (last := self._choice) and last.chosen in self._names:
                row[_CHOSEN][self._kinds[self._names.index(last.chosen)]] += choice.t - last.t
            self._choice = choice
        if truths := inbox[Truth]:
            metres = np.linalg.norm(np.array([(truth.x, truth.y) for truth in truths])[:, None] - self._spots, axis=2)
            places = np.where(metres.min(1) <= REACH, self._kinds[metres.argmin(1)], len(KINDS))
            row[_SPENT] = np.bincount(places, minlength=len(_PLACES))
        for predictions in inbox[Predictions]:
            if predictions.names == self._names and predictions.gammas == [0]:
                self._signals.advance(predictions.t)
                row[_ERRORS] += np.mean((predictions.values - self._signals.means) ** 2), 1
        self._steps += 1
        self._quarter.append(row)
        self._totals += row - (self._quarter.popleft() if 4 * (len(self._quarter) - 1) >= self._steps else 0)
        scores = self._scores(self._totals)
        figures = {"drifter_share": scores["behaviour_share"]["drifter"]} if "behaviour_share" in scores else {}
        for metrics in super().step(now, inbox):
            yield Metrics(now, metrics.values | figures)

    def summary(self) -> dict[str, Any]:
        scores = self._scores(np.sum(self._quarter, axis=0)) if self._quarter else {}
        return (
            super().summary()
            | scores
            | {"sources": dict(zip(self._names, (KINDS[k] for k in self._kinds), strict=True))}
        )

    @staticmethod
    def _scores(totals: np.ndarray) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for name, keys, part in (("behaviour_share", KINDS, totals[_CHOSEN]), ("time_share", _PLACES, totals[_SPENT])):
            if part.sum() > 1e-6:
                scores[name] = dict(zip(keys, (part / part.sum()).tolist(), strict=True))
        squares, count = totals[_ERRORS].tolist()
        return scores | ({"prediction_error": abs(squares / count) ** 0.5} if count else {})
