"""The policies of the neural methods. They run on numpy alone."""

import math
from collections import deque
from typing import Any, cast

import numpy as np

from critter.control.learning.action_values import epsilon_greedy
from critter.control.learning.method import Choice, Discrete, Gaussian, Policy
from critter.control.learning.neural.networks import NUMPY, Array, Bound, Encoder, Head, MoveValues, initial
from critter.control.learning.neural.settings import NeuralSettings
from critter.control.learning.problem import Problem, State
from critter.robot.errors import CritterError
from critter.robot.node import Context

DEVIATIONS = 0.05, 1.0
"""The least and the most, of a continuous action."""
_LEAST_SPREAD = 0.1
"""Of a reading that runs from -1 to 1. One that seldom changes is magnified no further."""


class NeuralPolicy(Policy):
    """Its weights are the readings' means and variances, and then the encoder's and the head's."""

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        self.task = cast(NeuralSettings, problem.task)
        task, spec, channels = self.task, problem.spec, len(problem.channels)
        self.pictures = not channels if task.pixels is None else task.pixels
        if not channels and not (self.pictures and spec.camera):
            raise CritterError(
                "The policy would see nothing. Name some learn.channels, or use a camera's learn.pixels."
            )
        if self.pictures and not spec.camera:
            hint = "Add --set sim.pixels=true, or leave" if spec.turns else "Leave"
            raise CritterError(f"'{spec.name}' has no camera. {hint} out learn.pixels.")
        self.side = task.picture * self.pictures
        self.encoder = Encoder(channels, self.side, task.frames, task.memory)
        self.discrete, self.head = self._make_head()
        self.layers = self.encoder.layers | self.head.layers
        rng = np.random.default_rng(context.seed)  # the actor starts with the same as the learner
        means = channels + 3 * self.side**2
        statistics = np.repeat(np.array([0, 1], np.float32), [means, channels + 1])
        self.weights = np.concatenate([statistics, initial(self.layers, rng)])
        parts = np.split(self.weights, [channels, means, means + channels, len(statistics)])
        self._mean, self._backdrop, self._variance, self._contrast, self.trained = parts
        self._net = Bound(self.layers, self.trained, NUMPY)
        self._frames: deque[np.ndarray] = deque(maxlen=task.frames)
        self._memory = np.zeros((1, self.encoder.memory), np.float32)

    def choose(self, state: State) -> Choice:
        channels, picture = self.sense(state)
        if picture is not None:
            self._frames.extend([picture] * (1 if self._frames else self.task.frames))
        frames = np.array([self._frames]) if self.pictures else None
        features = self.encoder.see(self._net, *self.standardised(channels[None], frames))
        if self.encoder.memory:
            self._memory = self.encoder.remember(self._net, features, self._memory)
            features = np.hstack([features, self._memory])
        return self._choice(state, self.head(self._net, features)[0].astype(float))

    def reset(self) -> None:
        self._frames.clear()
        self._memory[:] = 0

    def fingerprint(self) -> dict[str, Any]:
        task, problem = self.task, self.problem
        acts = (
            {"moves": problem.moves.table.astype(float).round(4).tolist()} if self.discrete else {"effort": task.effort}
        )
        sees = {"picture": self.side, "frames": task.frames * self.pictures}
        return acts | sees | {"memory": task.memory, "width": task.width}

    def sense(self, state: State) -> tuple[np.ndarray, np.ndarray | None]:
        """The channels from -1 to 1, and the picture at our size, in bytes."""
        channels = self.problem.observe(state.values)
        if not self.pictures:
            return channels, None
        if state.image is None:
            raise CritterError("This policy sees pixels, and these observations come with no pictures.")
        import cv2

        return channels, cv2.resize(state.image, (self.side, self.side), interpolation=cv2.INTER_AREA)

    def accustom(self, channels: np.ndarray, picture: np.ndarray | None, share: float) -> None:
        """Move the means and variances towards what was sensed. Taking out the mean picture leaves what moves."""
        change = channels - self._mean
        self._mean += share * change
        self._variance += share * ((1 - share) * change**2 - self._variance)
        if picture is not None:
            change = picture.ravel() - self._backdrop
            self._backdrop += share * change
            self._contrast += share * ((1 - share) * np.mean(change**2) / 127.5**2 - self._contrast)

    def standardised(self, channels: np.ndarray, frames: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """As the encoder takes them. Each has a row for each state, and a row of `frames` has the oldest first."""
        channels = (channels - self._mean) / np.sqrt(self._variance.clip(_LEAST_SPREAD**2))
        if frames is None:
            return channels, None
        pictures = frames - self._backdrop.reshape(self.side, self.side, 3)
        pictures *= 1 / (127.5 * np.sqrt(self._contrast.clip(_LEAST_SPREAD**2)))
        return channels, pictures

    def _make_head(self) -> tuple[bool, Head]:
        """Whether it chooses among moves, and the head."""
        raise NotImplementedError

    def _choice(self, state: State, output: np.ndarray) -> Choice:
        raise NotImplementedError


class DeepValuePolicy(NeuralPolicy):
    """Mostly the move of the highest value."""

    def _make_head(self) -> tuple[bool, Head]:
        return True, MoveValues("values", self.encoder.size, self.task.width, len(self.problem.moves))

    def _choice(self, state: State, output: np.ndarray) -> Choice:
        return Discrete(self.problem, state, epsilon_greedy(output, self.epsilon))


class SoftPolicy(NeuralPolicy):
    """A normal distribution over a continuous action. Given `moves` or a whole action, a chance for each move."""

    def _make_head(self) -> tuple[bool, Head]:
        actions = self.problem.spec.actions
        discrete = self.task.moves is not None or any(action.whole for action in actions)
        outputs = len(self.problem.moves) if discrete else 2 * len(actions)
        return discrete, Head("policy", self.encoder.size, self.task.width, outputs)

    def _choice(self, state: State, output: np.ndarray) -> Choice:
        if self.discrete:
            odds = np.exp(output - output.max())
            return Discrete(self.problem, state, odds / odds.sum())
        mean, log_deviation = self.normal(self._net, output)
        return Gaussian(self.problem, mean, np.exp(log_deviation))

    @staticmethod
    def normal(net: Bound, output: Array) -> tuple[Array, Array]:
        """The means and the log deviations that the head's output stands for."""
        parts, (least, most) = output.shape[-1] // 2, map(math.log, DEVIATIONS)
        return net.ops.tanh(output[..., :parts]), least + (most - least) * net.ops.sigmoid(output[..., parts:] + 1.5)
