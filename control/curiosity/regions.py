"""Regions of learning progress, as in Intelligent Adaptive Curiosity (Oudeyer, Kaplan and Hafner 2007)."""

from dataclasses import dataclass

import numpy as np

from critter.control.curiosity.rewards import LAG, WINDOW


@dataclass
class _Leaf:
    inputs: np.ndarray
    outputs: np.ndarray
    errors: np.ndarray
    """The latest squared errors, oldest first."""


class Regions:
    """A tree of boxes over the inputs. Each predicts the outputs by its nearest example, and tracks its own errors.

    A box with over `capacity` examples is cut in two. Once there are `most` boxes, a full one forgets its oldest.
    Progress is compared within a box, so that merely turning to something easier earns nothing.
    """

    def __init__(
        self, n_inputs: int, n_outputs: int, capacity: int = 250, most: int = 128, window: int = WINDOW
    ) -> None:
        self._capacity, self._most = capacity, most
        self._window, self._span = window, window + window * LAG // WINDOW
        self._leaves = [_Leaf(np.empty((0, n_inputs)), np.empty((0, n_outputs)), np.empty(0))]
        self.boxes = np.array([[[-np.inf], [np.inf]]]).repeat(n_inputs, 2)
        """Each region's lows, which are outside it, and its highs."""

    def find(self, inputs: np.ndarray) -> np.ndarray:
        """The region of one vector, or of each row."""
        points = inputs[..., None, :]
        return ((self.boxes[:, 0] < points) & (points <= self.boxes[:, 1])).all(-1).argmax(-1)

    def progress(self, inputs: np.ndarray) -> np.ndarray:
        """By how much the squared error has lately fallen in the region of each row.

        A rise counts as zero. Otherwise a mastered region would beat every one whose errors last happened to rise.
        """
        regions, places = np.unique(self.find(inputs), return_inverse=True)
        return np.array([self._progress(self._leaves[region].errors[-self._span :]) for region in regions])[places]

    def learn(self, inputs: np.ndarray, outputs: np.ndarray) -> float:
        """Returns the squared error of what was predicted."""
        region = int(self.find(inputs))
        leaf = self._leaves[region]
        guess = leaf.outputs[((leaf.inputs - inputs) ** 2).sum(1).argmin()] if len(leaf.inputs) else 0.0
        error = float(((outputs - guess) ** 2).mean())
        leaf.inputs, leaf.outputs = np.vstack([leaf.inputs, inputs]), np.vstack([leaf.outputs, outputs])
        leaf.errors = np.append(leaf.errors, error)[-self._span :]
        if len(leaf.inputs) > self._capacity:
            if len(self._leaves) < self._most and (cut := _best_cut(leaf.inputs, leaf.outputs)):
                self._split(region, *cut)
            else:
                leaf.inputs, leaf.outputs = leaf.inputs[1:], leaf.outputs[1:]
        return error

    def save(self) -> dict[str, np.ndarray]:
        leaves = self._leaves
        return {
            "boxes": np.nan_to_num(self.boxes),  # a checkpoint holds no infinity
            "counts": np.array([(len(leaf.inputs), len(leaf.errors)) for leaf in leaves]),
            **{part: np.concatenate([vars(leaf)[part] for leaf in leaves]) for part in ("inputs", "outputs", "errors")},
        }

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        examples, errors = arrays["counts"].cumsum(0)[:-1].T
        parts = np.split(arrays["inputs"], examples), np.split(arrays["outputs"], examples)
        self._leaves = [_Leaf(*each) for each in zip(*parts, np.split(arrays["errors"], errors), strict=True)]
        self.boxes = arrays["boxes"].copy()

    def _progress(self, errors: np.ndarray) -> float:
        if len(errors) < self._span:
            return 0.0
        return max(0.0, float(errors[: self._window].mean() - errors[-self._window :].mean()))

    def _split(self, region: int, axis: int, at: float) -> None:
        leaf = self._leaves[region]
        below = leaf.inputs[:, axis] <= at
        lower, upper = (_Leaf(leaf.inputs[side], leaf.outputs[side], leaf.errors) for side in (below, ~below))
        self._leaves[region] = lower
        self._leaves.append(upper)
        self.boxes = np.concatenate([self.boxes, self.boxes[[region]]])
        self.boxes[region, 1, axis] = self.boxes[-1, 0, axis] = at


def _best_cut(inputs: np.ndarray, outputs: np.ndarray) -> tuple[int, float] | None:
    """The input and the value that leave the least variance of the outputs, with a tenth of them on either side."""
    count = len(inputs)
    sizes = np.arange(1, count)
    best, most = None, -1.0
    for axis, column in enumerate(inputs.T):
        order = column.argsort(kind="stable")
        sums = (outputs[order] - outputs.mean(0)).cumsum(0)[:-1]
        explained = (sums**2).sum(1) / (sizes * (count - sizes))
        explained[(np.diff(column[order]) <= 0) | (10 * np.minimum(sizes, count - sizes) < count)] = -1
        if explained[i := int(explained.argmax())] > most:
            best, most = (axis, float(column[order[i : i + 2]].mean())), explained[i]
    return best
