"""Gymnasium's spaces as named channels and a picture, and their values as vectors."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from critter.robot import limits
from critter.robot.errors import CritterError

_UNBOUNDED = 1e9
"""Some environments say that there is no bound with the largest float32."""
_PICTURE_SIDE = 16
"""A grid of bytes with a shorter side holds symbols, not pixels."""
_TAKEN = "seq", "t", "reward", "terminal", "truncated"


class _Leaf(NamedTuple):
    path: tuple[Any, ...]
    space: Any
    low: np.ndarray
    high: np.ndarray
    start: Any
    """What the first of its choices is called. As a channel, that is 0."""


class Flat:
    """The numbers in a space, in order, and its first picture. Text, graphs and sequences are left out."""

    def __init__(self, space: spaces.Space[Any], stem: str, names: Sequence[str] = ()) -> None:
        """A number is called by its key in a Dict, or else by `stem`. `names` replace those, if there are as many."""
        self._space, self._leaves = space, list[_Leaf]()
        self.picture_path: tuple[Any, ...] | None = None
        self.left_out: list[spaces.Space[Any]] = []
        for path, leaf in _leaves_of(space, ()):
            if _is_picture(leaf) and self.picture_path is None:
                self.picture_path = path
            elif not _is_picture(leaf) and (ends := _ends(leaf)):
                self._leaves.append(_Leaf(path, leaf, *ends))
            else:
                self.left_out.append(leaf)
        if (count := sum(leaf.low.size for leaf in self._leaves)) > limits.TABLE_COLUMNS:
            raise CritterError(f"The space has {count:,} numbers, which is over the limit of {limits.TABLE_COLUMNS:,}.")
        self.names = list(names) if len(names) == count else [n for leaf in self._leaves for n in _names(leaf, stem)]
        low, high = np.hstack([np.empty((2, 0)), *([leaf.low.ravel(), leaf.high.ravel()] for leaf in self._leaves)])
        self.low, self.high = np.where(low > -_UNBOUNDED, low, -np.inf), np.where(high < _UNBOUNDED, high, np.inf)
        self.whole = [leaf.space.dtype.kind != "f" for leaf in self._leaves for _ in range(leaf.low.size)]

    def numbers(self, value: Any) -> list[float]:
        numbers: list[float] = []
        for leaf in self._leaves:
            numbers += np.subtract(_at(value, leaf.path), leaf.start, dtype=float).ravel().tolist()
        return numbers

    def picture(self, value: Any) -> np.ndarray:
        """A copy, as RGB."""
        assert self.picture_path is not None
        image = np.atleast_3d(_at(value, self.picture_path))
        if image.shape[2] > 4:
            image = np.moveaxis(image[-3:] if len(image) == 3 else image[-1:], 0, 2)  # of a stack, the newest
        return np.array(np.broadcast_to(image[..., :3], (*image.shape[:2], 3)), order="C")

    def value(self, numbers: np.ndarray) -> Any:
        """The member of the space that has these numbers."""
        parts, at = {}, 0
        for path, space, low, high, start in self._leaves:
            part = np.minimum(np.maximum(numbers[at : at + low.size].reshape(low.shape), low), high) + start
            parts[path] = int(part) if isinstance(space, spaces.Discrete) else np.asarray(part, space.dtype)
            at += low.size
        return _built(self._space, (), parts)


def _branches(space: Any) -> dict[Any, Any] | None:
    if isinstance(space, spaces.Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def _leaves_of(space: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if (branches := _branches(space)) is None:
        yield path, space
    for key, branch in (branches or {}).items():
        yield from _leaves_of(branch, (*path, key))


def _built(space: Any, path: tuple[Any, ...], parts: dict[tuple[Any, ...], Any]) -> Any:
    if (branches := _branches(space)) is None:
        return parts[path]
    built = {key: _built(branch, (*path, key), parts) for key, branch in branches.items()}
    return built if isinstance(space, spaces.Dict) else tuple(built.values())


def _at(value: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        value = value[key]
    return value


def _is_picture(space: Any) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) not in (2, 3):
        return False
    *others, shorter, _ = sorted(space.shape)
    return shorter >= _PICTURE_SIDE and math.prod(others) <= 4


def _ends(space: Any) -> tuple[np.ndarray, np.ndarray, Any] | None:
    if isinstance(space, spaces.Box):
        return space.low.astype(float), space.high.astype(float), 0
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape), 0
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        choices = np.array(space.n if isinstance(space, spaces.Discrete) else space.nvec, float)
        return np.zeros(choices.shape), np.array(choices - 1), space.start
    return None


def _names(leaf: _Leaf, stem: str) -> list[str]:
    name = re.sub(r"\W", "_", "_".join(map(str, leaf.path)), flags=re.ASCII)
    if not name[:1].isalpha() or name in _TAKEN:
        name = f"{stem}_{name}" if name else stem
    return [name] if leaf.low.size == 1 else [f"{name}_{i}" for i in range(leaf.low.size)]
