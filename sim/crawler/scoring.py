"""How far and how fast a crawling body has really gone."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from critter.robot.messages import Metrics, Truth
from critter.robot.node import EVERY, Context, Inbox, Observer
from critter.robot.settings import Settings

_RECENT_SECONDS = 60


class CrawlScore(Observer):
    """Scores a crawling body's distance and speed along +x, on true state. Backward is negative."""

    inputs = {Truth: EVERY}
    outputs = (Metrics,)
    period = 1.0

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._first: Truth | None = None
        self._marks: deque[Truth] = deque(maxlen=1 + max(1, round(_RECENT_SECONDS / context.period)))

    def step(self, now: float, inbox: Inbox) -> Iterator[Metrics]:
        if not (truths := inbox[Truth]):
            return
        if self._first is None:
            self._first = truths[0]
            self._marks.append(truths[0])
        self._marks.append(last := truths[-1])
        yield Metrics(now, {"speed": _speed(self._marks[-2], last), "distance": last.x - self._first.x})

    def summary(self) -> dict[str, Any]:
        if self._first is None:
            return {}
        first, last = self._first, self._marks[-1]
        recent = {"speed": _speed(self._marks[0], last)}
        return {"speed": _speed(first, last), "distance": last.x - first.x, "last_minute": recent}


def _speed(start: Truth, end: Truth) -> float:
    return (end.x - start.x) / (end.t - start.t) if end.t > start.t else 0.0
