"""Updates of the networks, by torch. Every random number is numpy's and one thread works, so runs repeat exactly."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from critter.control.learning.neural.experience import Batch, Experience
from critter.control.learning.neural.networks import Bound, Head, Layer, MoveValues, Operations, initial
from critter.control.learning.neural.policies import DEVIATIONS, NeuralPolicy, SoftPolicy
from critter.robot.errors import CritterError

TORCH = Operations(
    functional.linear,
    lambda x: functional.layer_norm(x, x.shape[-1:]),
    torch.relu,
    torch.tanh,
    torch.sigmoid,
    torch.cat,
)
_FOLLOWING = 0.02
"""How far the target network moves towards the learning one in an update."""
_MOMENTS = 0.9, 0.999
_SETTLING_UPDATES = 5000
"""The step size is halved after this many, and goes on falling to a fifth."""
_TEMPERATURES = 1e-4, 0.05, 10.0
"""The least, the first and the most."""
_WARMING = 0.01
"""Of the log temperature in an update, for each unit of entropy that is lacking."""
_RESTRAINT = 1e-4
"""On the policy's outputs, so that none saturates for good."""


class Trainer:
    """Adam on one flat array: the policy's weights, and then those of any `critic`."""

    def __init__(
        self, policy: NeuralPolicy, experience: Experience, rng: np.random.Generator, critic: Mapping[str, Layer] = {}
    ) -> None:
        self._policy, self._experience, self._rng = policy, experience, rng
        layers = policy.layers | dict(critic)
        self._flat = torch.tensor(np.append(policy.trained, initial(critic, rng)) if critic else policy.trained)
        self._slow, self._moments = self._flat.clone(), torch.zeros(2, len(self._flat))
        self._net, self._fixed, self._target = (Bound(layers, w, TORCH) for w in (self._flat, self._flat, self._slow))
        self._leaves = [part.requires_grad_() for pair in self._net.weights.values() for part in pair]
        self._running = np.array([0, math.log(_TEMPERATURES[1])])
        """The count of updates, and the log temperature."""
        self._unit = math.sqrt(min(1 / (1 - policy.task.gamma + 1e-9), 100))
        """The value that a network's output of 1 stands for, in rewards."""
        self.weights = self._flat.numpy()[: len(policy.trained)]

    @property
    def updates(self) -> int:
        return int(self._running[0])

    def arrays(self) -> dict[str, np.ndarray]:
        """Views of all that a checkpoint needs, besides `weights`."""
        tensors = {"critic": self._flat[len(self.weights) :], "target": self._slow, "moments": self._moments}
        return {name: tensor.numpy() for name, tensor in tensors.items() if tensor.numel()} | {
            "training": self._running
        }

    def train(self, updates: int) -> None:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            for _ in range(updates):
                batch = self._experience.sample()
                self._descend(self._loss(batch, *self._features(batch)))
        finally:
            torch.set_num_threads(threads)

    def _loss(self, batch: Batch, here: Tensor, ahead: Tensor) -> Tensor:
        raise NotImplementedError

    def _error(self, batch: Batch, values: Tensor, later: Tensor) -> Tensor:
        """Of the values of what was done, given those of the states ahead."""
        return functional.mse_loss(values, _tensor(batch.rewards / self._unit) + _tensor(batch.discounts) * later)

    def _features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Of each transition's first state, and of the one ahead."""
        encoder, experience, rows = self._policy.encoder, self._experience, batch.rows
        seen = self._see(self._net, rows.ravel())
        if not encoder.memory:
            return seen, self._see(self._fixed, batch.ahead)
        memories = [_tensor(experience.memories[rows[0]])]
        for step, kept in zip(seen.split(rows.shape[1]), _tensor(experience.follows(rows))[..., None], strict=True):
            memories.append(encoder.remember(self._net, step, kept * memories[-1]))
        remembered = torch.cat(memories[1:])
        experience.memories[(rows.ravel() + 1) % experience.capacity] = remembered.detach().numpy()
        features = torch.cat([seen, remembered], -1)
        return features[batch.here], features.detach()[batch.ahead]

    def _see(self, net: Bound, rows: np.ndarray) -> Tensor:
        channels, pictures = self._experience.seen(rows)
        return self._policy.encoder.see(net, _tensor(channels), None if pictures is None else _tensor(pictures))

    def _descend(self, loss: Tensor) -> None:
        if not math.isfinite(loss.item()):
            raise CritterError(f"'{self._policy.context.name}' has diverged. Lower learn.step_size.")
        gradient = torch.cat([part.ravel() for part in torch.autograd.grad(loss, self._leaves)])
        self._running[0] += 1
        (mean, square), (first, second), count = self._moments, _MOMENTS, self.updates
        mean.lerp_(gradient + 1e-20, 1 - first)  # subnormal numbers are slow
        square.lerp_(gradient * gradient + 1e-20, 1 - second)
        step = self._policy.task.step_size * max(0.2, 1 / (1 + count / _SETTLING_UPDATES))
        self._flat.addcdiv_(mean, square.sqrt() + 1e-8, value=-step * math.sqrt(1 - second**count) / (1 - first**count))
        self._slow.lerp_(self._flat, _FOLLOWING)


class DoubleQ(Trainer):
    """One network picks the move ahead, and the target network values it (van Hasselt, Guez and Silver 2016)."""

    def _loss(self, batch: Batch, here: Tensor, ahead: Tensor) -> Tensor:
        values = self._policy.head
        later = values(self._target, ahead).gather(1, values(self._fixed, ahead).argmax(1, keepdim=True))[:, 0]
        return self._error(batch, _of_moves(values(self._net, here), batch), later)


class Soft(Trainer):
    """A soft actor-critic (Haarnoja et al. 2018) with one critic, which alone trains the encoder.

    The temperature holds the entropy to that of `epsilon` random moves, or of a variance of `epsilon`.
    """

    def __init__(self, policy: NeuralPolicy, experience: Experience, rng: np.random.Generator) -> None:
        problem, size, width = policy.problem, policy.encoder.size, policy.task.width
        self._critic = (
            MoveValues("critic", size, width, len(problem.moves))
            if policy.discrete
            else Head("critic", size + len(problem.spec.actions), width, 1)
        )
        self._emphasis = math.sqrt(max(1, size / len(problem.spec.actions)))
        """Makes an action weigh as much as all the features, or the critic is slow to notice it."""
        super().__init__(policy, experience, rng, self._critic.layers)

    def _loss(self, batch: Batch, here: Tensor, ahead: Tensor) -> Tensor:
        head, temperature = self._policy.head, math.exp(self._running[1]) / self._unit
        later, surplus = self._worth(self._target, ahead, head(self._fixed, ahead))
        later = later + temperature * surplus
        if self._policy.discrete:
            values = _of_moves(self._critic(self._net, here), batch)
        else:
            values = self._value(self._net, here, _tensor(batch.actions))
        worth, surplus = self._worth(self._fixed, here.detach(), output := head(self._net, here.detach()))
        warmer = self._running[1] - _WARMING * np.sign(surplus.mean().item())
        self._running[1] = min(max(warmer, math.log(_TEMPERATURES[0])), math.log(_TEMPERATURES[2]))
        gain = worth.mean() / temperature + surplus.mean() - _RESTRAINT * output.square().mean()
        return self._error(batch, values, later) - gain

    def _worth(self, critic: Bound, features: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        """The value of acting by the policy's output, and how much more entropy that has than is wanted."""
        epsilon = self._policy.epsilon
        if self._policy.discrete:
            chances, wanted = (logs := output.log_softmax(1)).exp(), _entropy(epsilon, output.shape[1])
            return (chances * self._critic(critic, features)).sum(1), -(chances * logs).sum(1) - wanted
        mean, log_deviation = SoftPolicy.normal(self._net, output)
        action = (mean + log_deviation.exp() * _tensor(self._rng.standard_normal(mean.shape))).clip(-1, 1)
        wanted = math.log(min(max(math.sqrt(epsilon), 1.5 * DEVIATIONS[0]), 0.7 * DEVIATIONS[1]))
        return self._value(critic, features, action), log_deviation.mean(1) - wanted

    def _value(self, critic: Bound, features: Tensor, action: Tensor) -> Tensor:
        return self._critic(critic, torch.cat([features, self._emphasis * action], 1))[:, 0]


def _entropy(epsilon: float, moves: int) -> float:
    """Of taking one move, but for a share of random ones. No temperature gives a share of none or all."""
    other = min(max(epsilon, 0.001), 0.7) / moves
    best = 1 - (moves - 1) * other
    return -best * math.log(best) - (1 - best) * math.log(other)


def _of_moves(values: Tensor, batch: Batch) -> Tensor:
    return values.gather(1, torch.tensor(batch.actions).long())[:, 0]


def _tensor(array: np.ndarray) -> Tensor:
    """A copy, since torch aligns its own memory, and the bits of a product can depend on that."""
    return torch.tensor(array, dtype=torch.float32)
