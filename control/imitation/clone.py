"""A cloned policy: a network from a robot's recent readings to its action."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from critter.control.imitation.demonstrations import UNKNOWN
from critter.control.imitation.eye import Eye
from critter.control.imitation.files import reading_policy, write_policy
from critter.control.imitation.network import Network, softmax
from critter.control.imitation.senses import Senses
from critter.robot.errors import CritterError
from critter.robot.spec import Spec

KIND = "clone"
_FINEST = 0.02
"""The share of a channel's range below which its differences are not magnified. They may be of one robot or day."""
Seconds = Annotated[float, msgspec.Meta(gt=0, le=3600)]


class Outline(msgspec.Struct, frozen=True):
    """All of a clone but its numbers."""

    robot: str
    channels: list[str]
    actions: list[str]
    period: Seconds
    """Between its decisions."""
    memory: list[Seconds] = []
    relative: bool = False
    """Its actions are places for joints to go, and the network gives them from where the joints are."""
    blends: bool = False
    """Where it has choices, it takes their mean by probability, and not the likeliest."""
    origins: list[str] = []
    colours: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    """How many it follows in the camera's pictures."""


class Clone:
    """With `choices`, a row for each action that was shown, the network gives their odds. Without, it gives an action.

    `shown` has rows for the least and the greatest action that was shown, and the mean and the spread of the targets.
    """

    def __init__(self, outline: Outline, network: Network, shown: np.ndarray, choices: np.ndarray | None) -> None:
        self.outline, self.network, self.shown, self.choices = outline, network, shown, choices
        self.eye: Eye | None = None
        self._joints = [outline.channels.index(name) for name in outline.actions] if outline.relative else []

    def base(self, inputs: np.ndarray) -> np.ndarray | float:
        """What the network's actions are counted from. `inputs` are flattened from those of `Senses`."""
        return inputs[..., self._joints] if self._joints else 0.0

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Of each of its choices."""
        return softmax(self.network(inputs))

    def act(self, inputs: np.ndarray) -> np.ndarray:
        """Never beyond what it was shown."""
        low, high, mean, spread = self.shown
        if self.choices is None:
            action = mean + spread * self.network(inputs)
        elif self.outline.blends:
            action = self.probabilities(inputs) @ self.choices
        else:
            action = self.choices[self.network(inputs).argmax(axis=-1)]
        return np.clip(action + self.base(inputs), low, high)

    def fitted_to(self, spec: Spec, name: object, period: float) -> tuple[Senses, list[int]]:
        """Its senses on a robot, and where its actions stand in that one's. Another robot than its own is refused."""
        outline = self.outline
        if outline.robot not in (UNKNOWN, spec.name):
            raise CritterError(
                f"The policy {name} is for the robot '{outline.robot}', and this is '{spec.name}'. "
                "Give the right --robot, or teach this one."
            )
        if self.eye and not spec.camera:
            raise CritterError(f"The policy {name} needs a camera, and '{spec.name}' has none.")
        try:
            columns = [spec.action_index(action) for action in outline.actions]
            return Senses(
                self.eye.added_to(spec) if self.eye else spec, outline.channels, outline.memory, period
            ), columns
        except CritterError as error:
            raise CritterError(f"The policy {name} does not fit. {error}") from None

    def save(self, folder: Path, more: dict[str, np.ndarray] | None = None, **facts: Any) -> None:
        arrays = self.network.arrays() | {"shown": self.shown} | (more or {})
        arrays |= {} if self.choices is None else {"choices": self.choices}
        arrays |= {"palette": self.eye.palette} if self.eye else {}
        write_policy(folder, KIND, arrays, msgspec.to_builtins(self.outline) | facts)

    @classmethod
    def load(cls, folder: str | Path | None) -> "Clone":
        with reading_policy(folder, KIND) as (arrays, header):
            outline = msgspec.convert(header, Outline)
            clone = cls(outline, Network(arrays), arrays["shown"], arrays.get("choices"))
            clone.eye = Eye(arrays["palette"].reshape(-1, 3), outline.colours) if outline.colours else None
            clone.act(np.zeros(len(outline.channels) * (1 + len(outline.memory)))).reshape(len(outline.actions))
        return clone


def train(
    spec: Spec,
    outline: Outline,
    inputs: np.ndarray,
    actions: np.ndarray,
    choices: np.ndarray | None,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> Clone:
    """By cross-entropy where there are choices, and otherwise by squared error."""
    ranges, (count, width) = {c.name: c.high - c.low for c in spec.channels}, inputs.shape
    finest = np.resize([_FINEST * ranges.get(name, 0) for name in outline.channels], width)
    # Recent changes give away the last action. So each step is also shown without them, lest it only repeat that.
    present = np.arange(width) < len(outline.channels)
    inputs = np.vstack([inputs, inputs * present])
    if outline.relative and choices is None:  # and from beside the path, so that it learns to come back to it
        inputs = np.vstack([inputs, *(inputs + present * rng.normal(0, finest / 2, inputs.shape) for _ in range(3))])
    network = Network.fresh(inputs, (64, 64, actions.shape[1] if choices is None else len(choices)), rng, finest)
    clone, copies = Clone(outline, network, np.zeros(0), choices), (len(inputs) // count, 1)
    targets = np.tile(actions, copies) - clone.base(inputs)
    weight = np.tile((np.ones(count) if weights is None else weights / weights.mean())[:, None], copies)
    mean, spread = targets.mean(axis=0), targets.std(axis=0)
    clone.shown = np.array([actions.min(axis=0), actions.max(axis=0), mean, spread], np.float32)
    if choices is None:
        wanted = (targets - mean) / np.maximum(spread, 1e-9)
    else:
        wanted = np.eye(len(choices))[np.abs(targets[:, None] - choices).sum(axis=2).argmin(axis=1)]

    def slope(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return weight[rows] * ((outputs if choices is None else softmax(outputs)) - wanted[rows])

    steps = int(np.clip(len(inputs) // 5, 1500 if choices is None else 400, 8000))
    network.fit(inputs, slope, steps, 128, rng, noise=0.0 if outline.relative else 0.1)
    return clone
