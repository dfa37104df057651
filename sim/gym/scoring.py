"""The returns of an environment's episodes."""

from collections import deque
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from critter.robot import limits
from critter.robot.messages import Metrics, Observation
from critter.robot.node import EVERY, Context, Inbox, Observer
from critter.robot.settings import Settings

_FINAL_EPISODES = 20


class ReturnScore(Observer):
    """Sums each episode's rewards, undiscounted. An episode that the run's end cuts short does not count."""

    inputs = {Observation: EVERY}
    outputs = (Metrics,)
    period = 1.0

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._columns = [context.spec.of_kind(kind)[0] for kind in ("reward", "terminal", "truncated")]
        self._returns: deque[float] = deque(maxlen=limits.EPISODES)
        self._lengths: deque[int] = deque(maxlen=limits.EPISODES)
        self._steps = self._episodes = self._length = 0
        self._total = self._return = 0.0

    def step(self, now: float, inbox: Inbox) -> Iterator[Metrics]:
        for observation in inbox[Observation]:
            if observation.cause < 0:
                continue
            reward, terminal, truncated = observation.values[self._columns].tolist()
            self._return, self._length, self._steps = self._return + reward, self._length + 1, self._steps + 1
            if terminal or truncated:
                yield Metrics(observation.t, {"return": self._return})
                self._returns.append(self._return)
                self._lengths.append(self._length)
                self._episodes, self._total = self._episodes + 1, self._total + self._return
                self._return, self._length = 0.0, 0

    def summary(self) -> dict[str, Any]:
        counts = {"steps": self._steps, "episodes": self._episodes}
        if not (returns := list(self._returns)):
            return counts
        means = {"mean_return": self._total / self._episodes, "final_return": fmean(returns[-_FINAL_EPISODES:])}
        return counts | means | {"returns": returns, "lengths": list(self._lengths)}
