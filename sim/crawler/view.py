"""A crawling body from the side. It is flat, so it is drawn and not rendered, in a fraction of the robot's period."""

import math

import numpy as np

SIZE = 384, 192
_METRES = 0.72
"""Across the picture."""
_FLOOR = 0.8
"""Of the way down it."""
_STRIPE = 0.1
_SKY, _BOARDS, _EDGE = (236, 240, 244), ((196, 164, 120), (170, 138, 98)), (31, 41, 51)
_PAINTS = (29, 99, 184), (224, 123, 0)
_FRACTION_BITS = 4


def draw(outlines: np.ndarray, shrink: int) -> np.ndarray:
    """`outlines` has the corners of each link, as x + iz. The floor has a stripe for each 10 cm."""
    import cv2

    width, height = (side // shrink for side in SIZE)
    scale, floor = width / _METRES, round(_FLOOR * height)
    left = outlines[0].real.mean() - 0.3 * _METRES
    image = np.empty((height, width, 3), np.uint8)
    image[:floor] = np.tile(np.array(_SKY, np.uint8), (width, 1))
    stripes = np.floor((left + np.arange(width) / scale) / _STRIPE).astype(int) % 2
    image[floor:] = np.array(_BOARDS, np.uint8)[stripes]
    pixels = np.stack([(outlines.real - left) * scale, floor - outlines.imag * scale], -1)
    for i, corners in enumerate(np.round(pixels * math.exp2(_FRACTION_BITS)).astype(np.int32)):
        cv2.fillConvexPoly(image, corners, _PAINTS[i % 2], cv2.LINE_AA, _FRACTION_BITS)
        cv2.polylines(image, [corners], True, _EDGE, 1, cv2.LINE_AA, _FRACTION_BITS)
    return image
