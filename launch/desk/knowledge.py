"""What there is to see of a robot's mind at one moment: its answers, its alarms, and what it is curious about."""

from collections import defaultdict, deque
from typing import Any

import numpy as np

from critter.perception.returns import answer_history
from critter.robot.messages import Alarm, Answers, Curiosity

KINDS = Answers, Alarm, Curiosity
_ALARMS = 6


class Knowledge:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._answers: dict[str, deque[Answers]] = defaultdict(deque)
        self._alarms: dict[str, dict[str, Any]] = {}
        self._curiosity: Curiosity | None = None

    def feed(self, sender: str, message: Answers | Alarm | Curiosity) -> None:
        match message:
            case Answers():
                (kept := self._answers[sender]).append(message)
                while kept[0].t < message.t - self._seconds:
                    kept.popleft()
            case Alarm(t, name, on):
                began = self._alarms.pop(name, {}).get("t", t)
                self._alarms[name] = {"name": name, "t": t if on else began, "on": on}
            case Curiosity():
                self._curiosity = message

    def alarms(self) -> list[dict[str, Any]]:
        """Those that are on, and then the newest."""
        return sorted(self._alarms.values(), key=lambda alarm: (not alarm["on"], -alarm["t"]))[:_ALARMS]

    def curiosity(self) -> dict[str, Any] | None:
        if not (newest := self._curiosity):
            return None
        rows = zip(newest.names, newest.probabilities.tolist(), newest.rewards.tolist(), strict=True)
        return {"chosen": newest.chosen, "behaviours": list(rows)}

    def question(self, wanted: str) -> tuple[list[str], str, np.ndarray] | None:
        """Every question's name, one of them, and its rows of `answer_history`."""
        places = {name: (kept, i) for kept in self._answers.values() for i, name in enumerate(kept[-1].names)}
        if not places:
            return None
        names = sorted(places, key=lambda name: len(places[name][0][-1].names) == 1)  # a reflex's own comes last
        kept, i = places[name := wanted if wanted in places else names[0]]
        return names, name, answer_history(kept, i)
