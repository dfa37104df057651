"""A report's sections on a robot's mind: its answers, its alarms, and what it was curious about."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from critter.launch.report import plots
from critter.launch.report.page import Page
from critter.perception.returns import answer_history
from critter.robot.messages import Alarm, Answers, Curiosity

KINDS = Answers, Alarm, Curiosity
_ANSWERS, _PANELS, _CHOICES, _ALARMS = 1000, 8, 2000, 200


class Knowledge:
    """Gathers them in one pass. A long run's choices are thinned as they grow."""

    def __init__(self) -> None:
        self._answers: dict[str, deque[Answers]] = defaultdict(lambda: deque(maxlen=_ANSWERS))
        self._alarms: list[list[Any]] = []
        self._open: dict[str, list[Any]] = {}
        self._choices: list[Curiosity] = []
        self._seen, self._stride = 0, 1

    def feed(self, sender: str, message: Answers | Alarm | Curiosity) -> None:
        match message:
            case Answers():
                self._answers[sender].append(message)
            case Alarm(t, name, True):
                self._open[name] = [name, t, None]
                self._alarms.append(self._open[name])
            case Alarm(t, name, False) if name in self._open:
                self._open.pop(name)[2] = t
            case Curiosity():
                self._choices += [message] * (self._seen % self._stride == 0)
                self._seen += 1
                if len(self._choices) > _CHOICES:
                    self._choices, self._stride = self._choices[::2], 2 * self._stride

    def add_to(self, page: Page, summary: Mapping[str, Any]) -> None:
        nodes = summary.get("nodes", {})
        watching = [node for node in nodes.values() if "alarms" in node]
        if self._alarms:
            page.warning(f"Alarms were raised: {', '.join(dict.fromkeys(row[0] for row in self._alarms))}.")
            page.section("Alarms", "Each was raised when a prediction went on failing.")
            page.table(["Fault", "From (s)", "Until (s)"], self._alarms[:_ALARMS])
        elif watching:
            page.section("Alarms", "None." if watching[0]["ready"] else "It needs 45 s of driving to learn first.")
        for sender, messages in self._answers.items():
            page.section(
                f"Questions ({sender})",
                "What came of an answer is known only where the robot went on to follow that question's policy.",
            )
            page.figure(_answers_figure(messages), "Answers, their bands, and what came of them")
            keys = "answer", "error", "coverage", "followed"
            rows = [(name, *map(own.get, keys)) for name, own in nodes.get(sender, {}).get("answers", {}).items()]
            page.table(["Question", "Last answer", "Normalised error", "In the band", "Policy followed"], rows)
        if len(self._choices) > 1:
            page.section("Curiosity", "Any kinds in brackets are the simulator's. The robot is not told them.")
            page.figure(plots.curves_figure(self._curves(summary.get("sources", {}))), "What it was curious about")

    def _curves(self, kinds: Mapping[str, str]) -> dict[str, dict[str, plots.Curve]]:
        names = self._choices[-1].names
        choices = [choice for choice in self._choices if choice.names == names]
        t, labels = np.array([c.t for c in choices]), [f"{n} ({kinds[n]})" if n in kinds else n for n in names]
        panels = {
            "Chance of choosing each": np.array([choice.probabilities for choice in choices]),
            "Intrinsic reward": np.array([choice.rewards for choice in choices]),
        }
        return {
            title: {label: (t, column) for label, column in zip(labels[:_PANELS], rows.T, strict=False)}
            for title, rows in panels.items()
        }


def _answers_figure(messages: deque[Answers]) -> Figure:
    names = messages[-1].names[:_PANELS]
    columns = 1 if len(names) < 4 else 2
    figure, grid = plots.grid(-(-len(names) // columns), columns, 1.9)
    for axes in grid.flat[len(names) :]:
        axes.remove()
    for i, (name, axes) in enumerate(zip(names, grid.flat, strict=False)):
        t, answers, lows, highs, outcomes = answer_history(messages, i)
        axes.fill_between(t, lows, highs, color=plots.BLUE, alpha=0.18, linewidth=0, label="band")
        axes.plot(t, outcomes, color=plots.ORANGE, label="what came of it")
        axes.plot(t, answers, color=plots.BLUE, linewidth=1, label="answer")
        axes.set_title(name[:60])
    grid.flat[len(names) - 1].set_xlabel("robot time (s)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), ncols=3, loc="upper center")
    return figure
