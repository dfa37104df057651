"""The networks, written once over a few operations: numpy's for acting, and torch's for learning."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""numpy's or torch's."""
_PATCHES = (4, 32), (2, 32)
"""For each convolution, the side of a patch, which is also its stride, and its filters."""
_PICTURE_FEATURES = 48
_MEMORY = 64
_QUIET = 0.01
"""The gain of an output layer, so that a new network prefers nothing."""


class Operations(NamedTuple):
    affine: Callable[[Array, Array, Array], Array]
    """Of inputs, a matrix with a row for each output, and biases."""
    normal: Callable[[Array], Array]
    """To a mean of 0 and a variance of 1 along the last axis."""
    relu: Callable[[Array], Array]
    tanh: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    join: Callable[[list[Array], int], Array]


NUMPY = Operations(
    lambda x, matrix, bias: np.einsum("...i,oi->...o", x, matrix) + bias,  # BLAS's bits depend on its threads
    lambda x: (centred := x - x.mean(-1, keepdims=True)) / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5),
    lambda x: np.maximum(x, 0),
    np.tanh,
    lambda x: (1 + np.tanh(x / 2)) / 2,
    np.concatenate,
)


class Layer(NamedTuple):
    inputs: int
    outputs: int
    gain: float = 1.0
    biases: tuple[float, float] = (-0.5, 0.5)
    """The range that they start in."""

    @property
    def size(self) -> int:
        return (self.inputs + 1) * self.outputs


class Bound:
    """Layers whose weights are views of one flat array."""

    def __init__(self, layers: Mapping[str, Layer], flat: Array, operations: Operations) -> None:
        self.ops = operations
        self.weights: dict[str, tuple[Array, Array]] = {}
        ends = itertools.accumulate(layer.size for layer in layers.values())
        for (name, layer), end in zip(layers.items(), ends, strict=True):
            biases = end - layer.outputs
            self.weights[name] = flat[end - layer.size : biases].reshape(layer.outputs, layer.inputs), flat[biases:end]

    def __call__(self, name: str, x: Array) -> Array:
        return self.ops.affine(x, *self.weights[name])


def initial(layers: Mapping[str, Layer], rng: np.random.Generator) -> np.ndarray:
    parts = []
    for layer in layers.values():
        parts += [rng.normal(0, layer.gain / math.sqrt(layer.inputs), layer.inputs * layer.outputs)]
        parts += [layer.gain * rng.uniform(*layer.biases, layer.outputs)]
    return np.concatenate(parts).astype(np.float32)


class Head:
    """Two hidden layers. They are normalised, which keeps values from running away as they feed on themselves."""

    def __init__(self, name: str, inputs: int, width: int, outputs: int) -> None:
        sizes = Layer(inputs, width), Layer(width, width), Layer(width, outputs, _QUIET)
        self.layers = {f"{name}.{i}": layer for i, layer in enumerate(sizes)}

    def __call__(self, net: Bound, x: Array) -> Array:
        *hidden, last = self.layers
        for name in hidden:
            x = net.ops.relu(net.ops.normal(net(name, x)))
        return net(last, x)


class MoveValues(Head):
    """The value of each move, as that of the state plus the move's advantage (Wang et al. 2016)."""

    def __init__(self, name: str, inputs: int, width: int, moves: int) -> None:
        super().__init__(name, inputs, width, 1 + moves)

    def __call__(self, net: Bound, x: Array) -> Array:
        out = super().__call__(net, x)
        return out[..., :1] + out[..., 1:] - out[..., 1:].mean(-1)[..., None]


class Encoder:
    """From what is seen to what a head decides from: the channels, features of the pictures, and a memory of both."""

    def __init__(self, channels: int, side: int, frames: int, memory: bool) -> None:
        """`side` is 0 if there are no pictures."""
        self.layers: dict[str, Layer] = {}
        self.size, self.memory = channels, _MEMORY * memory
        if side:
            depth = 3 * frames
            for i, (patch, filters) in enumerate(_PATCHES):
                self.layers[f"patches.{i}"] = Layer(patch * patch * depth, filters, biases=(0, 0))
                side, depth = side // patch, filters
            self.layers["picture"] = Layer(side * side * depth, _PICTURE_FEATURES, biases=(-0.1, 0.1))
            self.size += _PICTURE_FEATURES
        if memory:
            self.layers["gate"] = Layer(self.size + _MEMORY, _MEMORY, biases=(-3, 1))  # some forget slowly
            self.layers["news"] = Layer(self.size + _MEMORY, _MEMORY, biases=(0, 0))
            self.size += _MEMORY

    def see(self, net: Bound, channels: Array, pictures: Array | None) -> Array:
        """Each has a row for each state. A state's pictures are (frames, height, width, colours)."""
        if (x := pictures) is None:
            return channels
        for i, (patch, _) in enumerate(_PATCHES):
            count, side = len(x), x.shape[2] // patch
            x = x.reshape(count, x.shape[1], side, patch, side, -1).swapaxes(1, 2).swapaxes(2, 4)
            x = net.ops.relu(net(f"patches.{i}", x.reshape(count, 1, side, side, -1)))
        return net.ops.join([channels, net.ops.tanh(net.ops.normal(net("picture", x.reshape(count, -1))))], -1)

    def remember(self, net: Bound, seen: Array, memory: Array) -> Array:
        """The next memory, by a recurrent unit with one gate."""
        both = net.ops.join([seen, memory], -1)
        return memory + net.ops.sigmoid(net("gate", both)) * (net.ops.tanh(net("news", both)) - memory)
