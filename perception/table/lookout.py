"""Noticing a hand, or anything else that comes into the picture from outside."""

from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np

from critter.perception.table.view import arm_mask, pairs
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.chain import Chain
from critter.robot.messages import Glance, Hold, Look, Message, Observation, Rig, Status
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node
from critter.robot.pictures import gain_between
from critter.robot.settings import Settings

_CHANGE = 28
"""Summed over red, green and blue."""
_SMALLEST = 0.002
"""Of the picture."""
_CLEAR_SECONDS = 1.0
_SETTLED_SECONDS = 5.0


class Lookout(Node):
    """Holds the arm still while something reaches in from the edge of the picture.

    It starts once the arm is calibrated, since it must know which pixels are the arm. What has been put down at the
    edge, clear of the arm's reach, becomes background once it has lain still.
    """

    inputs = {Observation: EVERY, Glance: NEWEST, Rig: NEWEST}
    outputs = (Look, Hold, Status)
    period = 0.2

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        arm, camera = context.spec.arm_and_camera(context.name)
        self._chain = Chain(arm)
        self._calibration: Calibration | None = None
        self._readings: deque[np.ndarray] = deque(maxlen=round((2 * context.period + camera.lag) / context.spec.period))
        self._background = self._first = self._last = np.zeros(0, np.float32)
        self._known = np.zeros(0, bool)
        self._intruded = self._stirred = -np.inf
        self._holding = False
        self._holds = 0

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        self._readings.extend(observation.values[:6] for observation in inbox[Observation])
        for rig in inbox[Rig]:
            self._calibration = Calibration(rig, self._chain)
        if not self._calibration:
            return
        yield Look(glance=True)
        for glance in inbox[Glance]:
            if self._intruder(glance.image, self._calibration, now):
                self._intruded = now
        if self._holding != (holding := now - self._intruded < _CLEAR_SECONDS):
            self._holding = holding
            self._holds += holding
            yield Hold(holding)
            if holding:
                yield Status(now, "holding", "Something has come in from outside. Holding still until it has gone.")
            else:
                yield Status(now, "working", "The table is clear again.")

    def summary(self) -> dict[str, int]:
        return {"holds": self._holds}

    def _intruder(self, glance: np.ndarray, calibration: Calibration, now: float) -> bool:
        image, scale = cv2.blur(glance, (2, 2)).astype(np.float32), glance.shape[1] / calibration.rig.width
        if not self._known.size:
            self._background, self._first, self._known = image.copy(), image.copy(), np.zeros(image.shape[:2], bool)
            self._last = image
        image *= gain_between(image, self._first)
        recent = list(self._readings)[::-4]
        corners = np.concatenate([calibration.arm_in_picture(readings.astype(float)) for readings in recent])
        clear = arm_mask(image.shape, scale * corners, 4) == 0
        compared = clear & self._known
        _, labels, stats, _ = cv2.connectedComponentsWithStats(
            (_differs(image, self._background) & compared).view(np.uint8)
        )
        outside = np.zeros(len(stats), bool)
        outside[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
        outside[0] = False
        intruder = (outside & (stats[:, cv2.CC_STAT_AREA] > _SMALLEST * labels.size))[labels]
        if (found := bool(intruder.any())) and (_differs(image, self._last) & intruder).mean() > _SMALLEST / 4:
            self._stirred = now
        elif found and now - self._stirred > _SETTLED_SECONDS:
            reach = 0.04 + np.linspace(0.1, 0.32, 24)[:, None] * np.exp(1j * np.linspace(-1, 1, 48))
            x, y = (
                np.clip(scale * calibration.to_picture(pairs(reach)), 0, np.array(labels.shape[::-1]) - 1).astype(int).T
            )
            found = bool(intruder[y, x].any())
        if not found:  # what is only just coming in at the edge is not yet background
            cv2.copyTo(image, (clear & (intruder | ~outside[labels])).view(np.uint8), self._background)
            self._known |= clear
        self._last = image
        return found


def _differs(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return cv2.transform(cv2.absdiff(one, other), np.ones((1, 3))) > _CHANGE
