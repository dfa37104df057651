"""A pinhole camera with radial distortion: from places to pixels, and back."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lens:
    """Pixels count from the centre of the top left one, rightwards and then downwards."""

    position: np.ndarray
    axes: np.ndarray
    """Rows: the picture's right, its down, and the line of sight."""
    focal: float
    centre: np.ndarray
    distortion: tuple[float, float]

    def project(self, points: np.ndarray) -> np.ndarray:
        seen = (points - self.position) @ self.axes.T
        flat = seen[..., :2] / np.maximum(seen[..., 2:], 1e-3)
        return self.centre + self.focal * flat * self._stretch(flat)

    def straighten(self, pixels: np.ndarray) -> np.ndarray:
        """Each pixel's ray, as its slopes to the right and down."""
        flat = bent = (pixels - self.centre) / self.focal
        for _ in range(6):
            flat = bent / self._stretch(flat)
        return flat

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        return self.straighten(pixels) @ self.axes[:2] + self.axes[2]

    def meet(self, pixels: np.ndarray, plane: np.ndarray) -> np.ndarray:
        """Where pixels' rays meet the plane z = a + b x + c y."""
        normal, rays = np.array([-plane[1], -plane[2], 1.0]), self.rays(pixels)
        return self.position + rays * ((plane[0] - self.position @ normal) / (rays @ normal))[..., None]

    def _stretch(self, flat: np.ndarray) -> np.ndarray:
        squared = np.minimum(flat[..., :1] ** 2 + flat[..., 1:] ** 2, 1.0)  # far outside, the polynomial folds back
        return 1 + squared * (self.distortion[0] + squared * self.distortion[1])
