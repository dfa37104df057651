"""How well a model predicts pictures, beside copying the last one and beside the same model told the wrong actions."""

from collections.abc import Sequence

import cv2
import numpy as np

from critter.perception.video.clips import Clip
from critter.perception.video.model import VideoModel
from critter.robot.pictures import gain_between

AHEAD = (1, 3)
METHODS = ("model", "copy", "shuffled")
_CHANGED = 40
"""Summed over red, green and blue, after a slight blur. A webcam's noise stays well below it."""


def prediction_errors(model: VideoModel, clips: Sequence[Clip]) -> dict[str, dict[str, dict[str, float]]]:
    """By actions ahead, then measure, then method. Pixels run from 0 to 1.

    `squared` and `absolute` are means over the pixels that changed, and `squared_everywhere` over all. Exposure drifts
    unpredictably, so each real picture is first scaled to that of the one that the prediction began from.
    """
    rng, every = np.random.default_rng(0), np.concatenate([clip.actions for clip in clips])
    sums = np.zeros((len(AHEAD), 3, len(METHODS)))
    counts = np.zeros((len(AHEAD), 3, 1))
    for clip in clips:
        seen = clip.scenes[0].view.visible if clip.scenes else np.ones(clip.pictures[0].shape[:2], bool)
        for t, last in enumerate(clip.pictures[:-1]):
            actions, past = clip.actions[t : t + max(AHEAD)], clip.until(t)
            others = every[rng.integers(len(every), size=len(actions))]
            guesses = model.predict(past, actions), [last] * len(actions), model.predict(past, others)
            for row, ahead in enumerate(AHEAD[: 1 + (len(actions) >= AHEAD[1])]):
                real = clip.pictures[t + ahead] * np.float32(gain_between(clip.pictures[t + ahead], last))
                changed = seen & (np.abs(cv2.blur(real - last, (3, 3))).sum(axis=-1) > _CHANGED)
                for column, guess in enumerate(guesses):
                    miss = (guess[ahead - 1] - real) / 255
                    sums[row, :, column] += (
                        (miss[changed] ** 2).sum(),
                        np.abs(miss[changed]).sum(),
                        (miss[seen] ** 2).sum(),
                    )
                counts[row, :, 0] += 3 * changed.sum(), 3 * changed.sum(), 3 * seen.sum()
    return {
        str(ahead): {
            measure: dict(zip(METHODS, (sums[row, i] / counts[row, i]).tolist(), strict=True))
            for i, measure in enumerate(("squared", "absolute", "squared_everywhere"))
        }
        for row, ahead in enumerate(AHEAD)
        if counts[row].all()
    }
