"""What a clone takes from a fixed camera: where each of a few colours is. So few numbers need few demonstrations."""

from collections.abc import Iterable

import cv2
import msgspec
import numpy as np

from critter.control.imitation.cells import Cells
from critter.robot.errors import CritterError
from critter.robot.spec import Channel, Spec

COLOUR = "colour"
"""With a number, the kind of the channels that say where one colour is."""
_FOLLOWED, _BACKGROUND = 8, 6
"""Colours of what moves, and of what does not."""
_WIDTH, _HEIGHT = 64, 48
_MOVED = 0.3
"""How far a pixel is from its usual colour, where the picture's brightness is 1, if something has moved there."""
_SAMPLED = 400
_PLACES = np.mgrid[-1 : 1 : _HEIGHT * 1j, -1 : 1 : _WIDTH * 1j].reshape(2, -1)[::-1]


def thumbnails(pictures: Iterable[np.ndarray]) -> np.ndarray:
    """(pictures, pixels, 3)."""
    small = [cv2.resize(picture, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA) for picture in pictures]
    return np.array(small).reshape(len(small), -1, 3)


class Eye:
    """Each pixel belongs to the nearest colour of the `palette`. The first `followed` of those become channels."""

    def __init__(self, palette: np.ndarray, followed: int) -> None:
        self.palette, self.followed, self._cells = palette, followed, Cells(palette, np.ones(3))

    @classmethod
    def fit(cls, seen: np.ndarray) -> "Eye":
        """From thumbnails."""
        rng = np.random.default_rng(0)
        pixels = _exposed(seen[:: len(seen) // _SAMPLED + 1])
        usual = np.median(pixels, axis=0)
        background = Cells.fit(usual, _BACKGROUND, rng, np.ones(3)).centres
        moved = pixels[np.linalg.norm(pixels - usual, axis=-1) > _MOVED]
        if not len(moved):
            raise CritterError("Nothing moves in these pictures. Name another camera, or leave out --camera.")
        followed = _unlike(moved[rng.permutation(len(moved))[:20_000]], background)
        return cls(np.vstack([followed, background]), len(followed))

    def added_to(self, spec: Spec) -> Spec:
        """The robot, with more channels after its own: x and y of each colour, from -1 to 1 across the picture."""
        kinds = [f"{COLOUR}_{i}" for i in range(self.followed)]
        more = (Channel(f"{kind}_{axis}", "", -1, 1, kind) for kind in kinds for axis in "xy")
        return msgspec.structs.replace(spec, channels=(*spec.channels, *more))

    def __call__(self, thumbnail: np.ndarray) -> np.ndarray:
        """The values of those channels. A colour that is not to be seen is in the middle."""
        members = self._cells(_exposed(thumbnail)) == np.arange(self.followed)[:, None]
        return (members @ _PLACES.T / members.sum(axis=1, keepdims=True).clip(1)).ravel()


def _exposed(pixels: np.ndarray) -> np.ndarray:
    """Each picture over its own brightness, so that dimmer light changes little."""
    return pixels / (pixels.mean(axis=(-2, -1), keepdims=True) + 1)


def _unlike(pixels: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Colours that these pixels have. Each is the least like those before it, so that a small object gets its own."""
    found: list[np.ndarray] = []
    distances = np.linalg.norm(pixels[:, None] - background, axis=-1).min(axis=1)
    while len(found) < _FOLLOWED and not (found and np.quantile(distances, 0.99) < _MOVED):
        odd = pixels[np.argsort(distances)[len(pixels) * 99 // 100]]  # not the very oddest, which may be noise
        found.append(pixels[np.linalg.norm(pixels - odd, axis=1) < _MOVED].mean(axis=0))
        distances = np.minimum(distances, np.linalg.norm(pixels - found[-1], axis=1))
    return np.array(found)
