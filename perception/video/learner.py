"""The node that goes on training a video model from the arm's own pushes."""

from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from critter.perception.table.practice import practice_scene
from critter.perception.video.clips import Clip, PushReader
from critter.perception.video.files import find_model
from critter.robot.messages import Message, Metrics, Palette, Picture, Push, Rig, Weights
from critter.robot.node import EVERY, Context, Inbox, Node
from critter.robot.settings import Positive, Settings

NAME = "video"
_REMEMBERED = 2000


class VideoLearnerSettings(Settings, frozen=True):
    model: str | None = None
    step_size: Positive = 3e-4
    updates: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 12
    """After each push."""
    anchor: Positive = 30.0
    """Holds the weights near the model's. Its pull falls as pushes add up, so that a few cannot undo its training."""

    def __post_init__(self) -> None:
        find_model(self.model)


class VideoLearner(Node):
    """Trains the video model further on each push, and sends the planner its weights."""

    Settings = VideoLearnerSettings
    inputs = dict.fromkeys((Rig, Palette, Picture, Push), EVERY)
    optional_inputs = (Palette,)
    outputs = (Weights, Metrics)
    period = 0.5
    latency = 0.2
    backlog = 30.0

    def __init__(self, settings: VideoLearnerSettings, context: Context) -> None:
        import torch  # only in the process that runs it

        from critter.perception.video.models import load_model

        super().__init__(settings, context)
        self._model = load_model(settings.model, context.spec)
        self._anchors = [weights.detach().clone() for weights in self._model.parameters()]
        self._optimiser = torch.optim.Adam(self._model.parameters(), settings.step_size)
        self._reader, self._rng = PushReader(context.spec), context.rng()
        self._examples: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
        self._pushes = self._sent = 0
        scene = practice_scene(context.spec)
        self._model.examples(Clip.of(scene, scene, actions=[np.array([0.2, 0, 0.3, 0])]))

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        if not self.context.frozen:
            messages: list[Rig | Palette | Picture | Push] = [
                *inbox[Rig],
                *inbox[Palette],
                *inbox[Picture],
                *inbox[Push],
            ]
            for message in messages:
                if (scenes := self._reader.feed(message)) and isinstance(message, Push):
                    yield from self._learn(now, self._model.examples(Clip.of(*scenes, actions=[message.line])))
        if self._sent != self._pushes:
            self._sent = self._pushes
            yield Weights(NAME, self._pushes, self._model.flat())

    def summary(self) -> dict[str, Any]:
        return {"pushes": self._pushes, "dropped": self._reader.dropped}

    def save(self) -> dict[str, np.ndarray]:
        return {"weights": self._model.flat(), "pushes": np.array(self._pushes)}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self._model.take_flat(arrays["weights"])
        self._anchors = [weights.detach().clone() for weights in self._model.parameters()]
        self._pushes = int(arrays["pushes"])

    def fingerprint(self) -> dict[str, Any]:
        return {"model": type(self._model).__name__, "weights": len(self._model.flat())}

    def _learn(self, now: float, new: np.ndarray) -> Iterator[Metrics]:
        from critter.perception.video.training import descend

        if not len(new):
            return
        self._examples.append(new)
        self._pushes += 1
        model, examples = self._model, np.concatenate(self._examples)
        with model.alone():
            yield Metrics(now, {"surprise": model.loss(new, self._rng, 10**9).item()})
            for _ in range(self.settings.updates):
                strayed = sum(
                    ((w - anchor) ** 2).sum() for w, anchor in zip(model.parameters(), self._anchors, strict=True)
                )
                loss = model.loss(examples, self._rng, 10**9) + self.settings.anchor / len(self._examples) * strayed
                descend(model, self._optimiser, loss)
