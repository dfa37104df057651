"""A node that tries the actions at which it is getting better fastest."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from critter.control.curiosity.actor import REMINDER, orders
from critter.control.curiosity.regions import Regions
from critter.control.curiosity.signals import Ranges, Signals, check_ranges
from critter.robot.messages import Curiosity, Message, Observation, Weights
from critter.robot.node import NEWEST, Context, Inbox, Node
from critter.robot.settings import Fraction, Positive, Settings
from critter.robot.spec import bounds

_CANDIDATES = 32
_RECENT = 100
"""The choices that the shown probabilities are a mean of."""


class IacSettings(Settings, frozen=True):
    signals: list[str] = []
    """Formulas to predict, at the end of each action. By default, every channel."""
    inputs: list[str] = []
    """Formulas to predict them from, besides the action."""
    ranges: Ranges = {}
    hold: Positive = 0.5
    """Seconds for which an action is kept."""
    effort: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.5
    """The share of each action's range that is used."""
    explore: Fraction = 0.35
    """The share of its actions that are random."""
    capacity: Annotated[int, msgspec.Meta(ge=10, le=2000)] = 250
    """Examples above which a region is split."""
    window: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 25
    """Errors that are averaged to measure progress. More are slower, and less often fooled by noise."""


class Iac(Node):
    """Cuts a robot's actions and senses into regions, and acts where its error falls fastest. `behave` carries it out.

    For display, an action is named after the part of it that is farthest from the middle, such as "turn high".
    """

    Settings = IacSettings
    inputs = {Observation: NEWEST}
    outputs = (Weights, Curiosity)

    def __init__(self, settings: IacSettings, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        self._texts = settings.signals or [channel.name for channel in spec.channels]
        check_ranges(settings.ranges, self._texts + settings.inputs)
        self._signals, self._inputs = (
            Signals(t, spec, settings.ranges, settings.hold) for t in (self._texts, settings.inputs)
        )
        self._regions = Regions(
            len(spec.actions) + len(settings.inputs), len(self._texts), settings.capacity, window=settings.window
        )
        low, high = bounds(spec.actions)
        self._whole = np.array([action.whole for action in spec.actions])
        self._middle, self._reach = (
            (low + high) / 2,
            np.where(self._whole, high - low + 0.999, settings.effort * (high - low)) / 2,
        )
        self._names = [f"{action.name} {end}" for action in spec.actions for end in ("low", "high")]
        self._shares, self._progress = np.full(len(self._names), 1 / len(self._names)), np.zeros(len(self._names))
        self._rng = context.rng()
        self._tried, self._actions, self._chosen, self._name = np.empty(0), np.empty(0), 0, ""
        self._ends = self._reminder = 0.0
        self._spoilt, self._choices, self._examples = True, 0, 0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for observation in inbox[Observation]:
            self._spoilt |= observation.source != "policy"
            reminding, ended = now >= self._reminder, now >= self._ends
            if ended:
                outcome = self._signals.read(observation)
                if not (self._spoilt or self.context.frozen):
                    self._regions.learn(self._tried, np.nan_to_num(outcome))
                    self._examples += 1
                self._choose(np.nan_to_num(self._inputs.read(observation)))
                self._ends, self._spoilt = now + self.settings.hold - 1e-6, False
            if ended or reminding:
                each = np.ones(_CANDIDATES)
                yield orders(
                    self._examples, self._chosen, each / _CANDIDATES, each * self.settings.hold, -each, self._actions
                )
            if reminding:
                self._reminder = now + REMINDER - 1e-6
                shown = (array.astype(np.float32) for array in (self._shares, self._progress))
                yield Curiosity(observation.t, self._names, self._name, *shown)

    def summary(self) -> dict[str, Any]:
        shares = dict(zip(self._names, self._shares.tolist(), strict=True))
        return {"regions": len(self._regions.boxes), "examples": self._examples, "shares": shares}

    def save(self) -> dict[str, np.ndarray]:
        return self._regions.save()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._regions.load(arrays)

    def fingerprint(self) -> dict[str, Any]:
        own = {key: getattr(self.settings, key) for key in ("inputs", "ranges", "effort")}
        return {"actions": [action.name for action in self.context.spec.actions], "signals": self._texts, **own}

    def _choose(self, situation: np.ndarray) -> None:
        actions = self._middle + self._reach * self._rng.uniform(-1, 1, (_CANDIDATES, len(self._middle)))
        self._actions = np.where(self._whole, np.rint(actions), actions)
        units = (self._actions - self._middle) / self._reach
        candidates = np.hstack([units, np.tile(situation, (_CANDIDATES, 1))])
        progress = self._regions.progress(candidates)
        exploring = not self.context.frozen and self._rng.random() < self.settings.explore
        self._chosen = 0 if exploring else int(progress.argmax())
        self._tried = candidates[self._chosen]

        sorts = np.stack([-units, units], axis=2).reshape(_CANDIDATES, -1).argmax(1)
        for sort in np.unique(sorts):
            self._progress[sort] = progress[sorts == sort].mean()
        self._choices, self._name = self._choices + 1, self._names[sorts[self._chosen]]
        chosen = np.arange(len(self._names)) == sorts[self._chosen]
        self._shares += (chosen - self._shares) / min(self._choices + len(self._names), _RECENT)
