"""The node that learns predictions on a running robot, and checks them against what followed."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from critter.perception.nexting import Nexting
from critter.perception.returns import ReturnChecker, median_error
from critter.perception.td.bank import GAMMAS
from critter.perception.td.forecaster import LAM, STEP_SIZE, OnPolicy
from critter.robot import limits
from critter.robot.messages import WATCH_SECONDS, AllPredictions, Message, Metrics, Observation, Predictions, Watch
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.settings import Count, Fraction, Settings

Gamma = Annotated[float, msgspec.Meta(ge=0, le=limits.LARGEST_GAMMA)]

_ERROR_SECONDS = 60.0
_METRICS_SECONDS = 1.0


class PredictorSettings(Settings, frozen=True):
    predictions: Count = 2160
    """At least this many: each channel at each discount, and then feature bits."""
    gammas: Annotated[tuple[Gamma, ...], msgspec.Meta(min_length=1, max_length=16)] = GAMMAS
    """Discounts for each of the node's periods."""
    lam: Fraction = LAM
    step_size: Fraction = STEP_SIZE
    """That of a feature that has been visited often, shared among the active ones."""
    method: OnPolicy = "td"
    channels: tuple[str, ...] = ()
    """The channels to use and predict. By default, all."""
    publish: tuple[str, ...] = ()
    """The channels whose predictions are sent and recorded. By default, the first of each of a few kinds."""


class Predictor(Node):
    """Learns thousands of TD predictions of the robot's senses."""

    Settings = PredictorSettings
    inputs = {Observation: EVERY, Watch: NEWEST}
    optional_inputs = (Watch,)
    outputs = (Predictions, AllPredictions, Metrics)

    def __init__(self, settings: PredictorSettings, context: Context) -> None:
        super().__init__(settings, context)
        spec = context.spec
        self._columns = np.array([spec.index(name) for name in settings.channels] or range(len(spec.channels)))
        self._channels = [spec.channels[i] for i in self._columns]
        self._names = [channel.name for channel in self._channels]
        learning = settings.gammas, settings.lam, settings.step_size, settings.predictions, settings.method
        self._nexting = Nexting(self._channels, spec.actions, *learning)
        self._checker = ReturnChecker(settings.gammas, len(self._names), _ERROR_SECONDS / context.period)
        self._published = list(settings.publish) or self._one_of_each_kind()
        used = msgspec.structs.replace(spec, name=context.name, channels=tuple(self._channels), trips=())
        self._chosen = np.array([used.index(name) for name in self._published])
        self._stride = round(context.period / spec.period)
        self._seq = -1
        self._steps = 0
        self._watched_until = 0.0
        self._metrics_due = _METRICS_SECONDS

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        if inbox[Watch]:
            self._watched_until = now + WATCH_SECONDS
        for observation in inbox[Observation]:
            if observation.seq != self._seq + 1:
                self._nexting.break_stream()
                self._checker.clear()
            self._seq = observation.seq
            if observation.seq % self._stride == 0:
                yield from self._predict(observation, now < self._watched_until)
        if now >= self._metrics_due:
            self._metrics_due = now // _METRICS_SECONDS * _METRICS_SECONDS + _METRICS_SECONDS
            medians = zip(self._scale_names(), map(median_error, self._checker.errors()), strict=True)
            yield Metrics(now, {f"error {scale}": error for scale, error in medians if error is not None})

    def summary(self) -> dict[str, Any]:
        errors = dict(zip(self._scale_names(), self._checker.errors(), strict=True))
        return {
            "predictions": self._nexting.n_predictions,
            "gammas": self.settings.gammas,
            "features": self._nexting.coder.n_features,
            "active_features": self._nexting.coder.n_active,
            "steps": self._steps,
            "diverged": self._nexting.forecaster.restarts,
            "error": {scale: median_error(row) for scale, row in errors.items()},
            "error_by_channel": {
                name: {scale: median_error(row[i : i + 1]) for scale, row in errors.items()}
                for i, name in enumerate(self._names)
            },
        }

    def save(self) -> dict[str, np.ndarray]:
        return self._nexting.save() | {"steps": np.array(self._steps)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._nexting.load(arrays)
        self._steps = int(arrays["steps"])

    def fingerprint(self) -> dict[str, Any]:
        return {
            "channels": [(c.name, c.low, c.high) for c in (*self._channels, *self.context.spec.actions)],
            "gammas": self.settings.gammas,
            "period": self.context.period,
            "predictions": self._nexting.n_predictions,
            "features": self._nexting.coder.tiles.n_features,
        }

    def _predict(self, observation: Observation, watched: bool) -> Iterator[Predictions]:
        readings = observation.values[self._columns].astype(float)
        readings[np.isinf(readings)] = np.nan
        values = self._nexting.step(readings[None], observation.action[None], learn=not self.context.frozen)[0]
        self._steps += not self.context.frozen
        self._checker.add(readings, values)
        some = Predictions, self._published, self._chosen
        every = AllPredictions, self._names, np.arange(len(self._names))
        for kind, names, chosen in (some, every) if watched else (some,):
            signals, predicted = readings[chosen].astype(np.float32), values[:, chosen].astype(np.float32).ravel()
            yield kind(observation.seq, observation.t, names, list(self.settings.gammas), signals, predicted)

    def _one_of_each_kind(self) -> list[str]:
        kinds = {c.kind or c.name: c.name for c in reversed(self._channels) if c.kind not in ("bump", "accel")}
        return [name for name in self._names if name in kinds.values() or not kinds][:5]

    def _scale_names(self) -> list[str]:
        return [f"{self.context.period / (1 - gamma):.3g} s" for gamma in self.settings.gammas]
