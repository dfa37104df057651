"""Scores an arm on true state, which no learner sees."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from critter.robot.messages import Goal, Layout, Metrics, Push
from critter.robot.node import EVERY, Context, Inbox, Observer
from critter.robot.runtime.hosts import ROBOT
from critter.robot.settings import Settings
from critter.sim.table.tasks import RULES, Task

_MOVED = (0.001, 0.03)
"""Metres or radians that count as a contact."""


class TableScore(Observer):
    """Scores pushes, and any task that the simulator set. Every launch of a simulated arm has it."""

    inputs = {Layout: EVERY, Push: EVERY, Goal: EVERY}
    outputs = (Metrics,)
    period = 1.0

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._task = msgspec.convert(context.scene.get("task"), Task | None)
        self._own_goal = False
        """The user gave a goal, so the task is not what the arm was about."""
        self._layouts: dict[int, Layout] = {}
        self._waiting: list[Push] = []
        self._last: Layout | None = None
        self._pushes = self._contacts = 0

    def step(self, now: float, inbox: Inbox) -> Iterator[Metrics]:
        self._own_goal |= any(goal.sender != ROBOT for goal in inbox.envelopes(Goal))
        for layout in inbox[Layout]:
            self._last = self._layouts[layout.seq] = layout
        self._waiting += inbox[Push]
        while self._waiting and self._last and self._waiting[0].after <= self._last.seq:
            push = self._waiting.pop(0)
            before, after = self._layouts.get(push.before), self._layouts.get(push.after)
            self._layouts = {seq: layout for seq, layout in self._layouts.items() if seq >= push.after}
            self._pushes += 1
            if before and after and before.deal == after.deal:
                moves = np.abs(after.poses - before.poses).reshape(-1, 3)
                self._contacts += bool((moves > (_MOVED[0], *_MOVED)).any())
            yield Metrics(now, {"pushes": self._pushes, "contact_rate": self._contacts / self._pushes})

    def summary(self) -> dict[str, Any]:
        if not self._last:
            return {}
        scores: dict[str, Any] = {"pushes": self._pushes, "landings": self._last.landings}
        if self._pushes:
            scores["contact_rate"] = self._contacts / self._pushes
        if (task := self._task) and not self._own_goal:
            poses = self._last.poses.reshape(-1, 3).tolist()
            metres, degrees = task.errors(poses)
            others = np.array(poses)[len(task.goals) :, :2] - np.array(task.starts)[len(task.goals) :, :2]
            scores |= {
                "task": task.name,
                "success": task.solved(poses) and self._pushes <= RULES[task.name].pushes,
                "error_metres": metres,
                "error_degrees": degrees,
                "disturbed_metres": float(np.linalg.norm(others, axis=1).max(initial=0)),
                "start": task.places(task.starts),
                "goal": task.places(task.goals),
                "final": task.places(poses),
            }
        return scores
