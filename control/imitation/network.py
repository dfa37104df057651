"""A small dense network in numpy, so that a robot can run a policy without torch."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From a batch's outputs and its rows in the data, to the loss's gradient by those outputs."""

_FURTHEST = 6.0
"""Standard deviations at which an input is clipped, so that nothing strange makes an output wild."""


class Network:
    """Rectified layers over standardised inputs, which are the last axis of what it is given."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        """From what `arrays` gave."""
        self._mean, self._scale = arrays["mean"], arrays["scale"]
        count = sum(name.startswith("weights.") for name in arrays)
        self._layers = [(arrays[f"weights.{i}"], arrays[f"biases.{i}"]) for i in range(count)]

    @classmethod
    def fresh(
        cls, inputs: np.ndarray, sizes: tuple[int, ...], rng: np.random.Generator, least: ArrayLike = 0
    ) -> "Network":
        """Untrained, with the scale of these inputs, whose spread is taken to be at `least` so much."""
        rows = inputs.reshape(-1, inputs.shape[-1])
        spread = np.maximum(rows.std(axis=0, dtype=float), least)
        arrays = {"mean": rows.mean(axis=0, dtype=float), "scale": (spread > 1e-9) / np.maximum(spread, 1e-9)}
        for i, (before, after) in enumerate(pairwise((rows.shape[1], *sizes))):
            gain = 2 if i + 1 < len(sizes) else 0.01
            arrays[f"weights.{i}"] = rng.normal(0, math.sqrt(gain / before), (before, after))
            arrays[f"biases.{i}"] = np.zeros(after)
        return cls({name: array.astype(np.float32) for name, array in arrays.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        named = {"mean": self._mean, "scale": self._scale}
        for i, (weights, biases) in enumerate(self._layers):
            named |= {f"weights.{i}": weights, f"biases.{i}": biases}
        return named

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.activities(inputs)[-1].reshape(*inputs.shape[:-1], -1)

    def activities(self, inputs: np.ndarray, noise: np.ndarray | float = 0.0) -> list[np.ndarray]:
        """Of every layer, from the standardised inputs to the output, with a row for each input."""
        rows = (inputs.reshape(-1, len(self._mean)).astype(np.float32) - self._mean) * self._scale
        found = [np.clip(rows, -_FURTHEST, _FURTHEST) + noise]
        for weights, biases in self._layers[:-1]:
            found.append(np.maximum(found[-1] @ weights + biases, 0))
        return [*found, found[-1] @ self._layers[-1][0] + self._layers[-1][1]]

    def fit(
        self, inputs: np.ndarray, slope: Slope, steps: int, batch: int, rng: np.random.Generator, noise: float = 0.0
    ) -> None:
        """By AdamW, with a step size that falls to zero. `noise` is added to the standardised inputs."""
        parameters = [part for layer in self._layers for part in layer]
        means, squares = ([np.zeros_like(part) for part in parameters] for _ in range(2))
        for step in range(1, steps + 1):
            rows = rng.integers(len(inputs), size=batch)
            some = inputs[rows]
            shape = some.size // some.shape[-1], some.shape[-1]
            *found, outputs = self.activities(some, noise and noise * rng.standard_normal(shape, np.float32))
            error = slope(outputs.reshape(*some.shape[:-1], -1), rows).reshape(outputs.shape).astype(np.float32) / batch
            gradients: list[np.ndarray] = []
            for (weights, _), below in zip(self._layers[::-1], found[::-1], strict=True):
                gradients = [below.T @ error, error.sum(axis=0), *gradients]
                if below is not found[0]:
                    error = (error @ weights.T) * (below > 0)
            size = 4e-3 * min(step / 20, 1) * (1 - (step - 1) / steps)
            for part, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
                mean += 0.1 * (gradient - mean)
                square += max(0.01, 1 / step) * (gradient * gradient - square)
                part -= size * (mean / (np.sqrt(square) + 1e-8) + 0.05 * part)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)
