"""Pictures travel and are stored as JPEG, as webcams send them. As arrays they are (height, width, 3) RGB bytes."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from critter.robot import limits
from critter.robot.errors import CritterError

_TINY = 128


def encode(image: np.ndarray) -> bytes:
    return encode_bgr(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))


def encode_bgr(image: np.ndarray) -> bytes:
    """In OpenCV's own order of colours. In a tiny picture every pixel counts, so it loses next to nothing."""
    fine, usual = (100, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444), (88, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422)
    quality, sampling = fine if max(image.shape) <= _TINY else usual
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    return cv2.imencode(".jpg", image, options)[1].tobytes()


def decode(data: bytes, what: str = "A picture") -> np.ndarray:
    try:
        with Image.open(io.BytesIO(data)) as image:
            if image.width * image.height > limits.PICTURE_PIXELS:
                raise CritterError(f"{what} is over the limit of {limits.PICTURE_PIXELS // 10**6} million pixels.")
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, Image.DecompressionBombError):
        raise CritterError(f"{what} is damaged, or is not a picture. Give a PNG or JPEG file.") from None


def read_picture(path: Path) -> np.ndarray:
    if not path.is_file():
        raise CritterError(f"There is no picture at {path}. Check the path.")
    if path.stat().st_size > limits.RECORD_BYTES:
        raise CritterError(f"The picture {path} is over the limit of {limits.RECORD_BYTES >> 20} MB.")
    return decode(path.read_bytes(), f"The picture {path}")


def gain_between(picture: np.ndarray, other: np.ndarray) -> float:
    """What to multiply a picture by, for it to have the exposure of another of much the same scene."""
    some = (slice(None, None, picture.shape[1] // 48 + 1),) * 2
    return float(np.median((other[some].sum(axis=-1) + 1.0) / (picture[some].sum(axis=-1) + 1.0)))
