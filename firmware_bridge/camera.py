"""A camera through OpenCV: always its newest frame, with the time of its capture, and never a stale one as fresh."""

import math
import threading
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from critter.firmware_bridge.port import holders, no_permission
from critter.robot.errors import CritterError
from critter.robot.pictures import encode_bgr
from critter.robot.spec import Camera, Trouble

_FRESH_SECONDS = 0.15
"""For which a frame is given out, after it arrived."""
_GAP_SECONDS = 0.5
"""After a longer gap an arm waits, and the camera is opened again, since what it gives next may have been queued."""
_QUEUED = 90
_FIRST_SECONDS = 10.0
_MJPG = int.from_bytes(b"MJPG", "little")


class _Frame(NamedTuple):
    image: np.ndarray
    captured: float
    arrived: float


class Webcam:
    """A thread reads it all the time, so that no queue builds up. Times are on `time.monotonic`'s clock."""

    def __init__(self, source: str | int, size: tuple[int, int], latency: float) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self.source = source = int(source) if str(source).isdecimal() else source
        self._asked, self._latency = size, latency
        self._is_file = isinstance(source, str) and Path(source).is_file()
        self.is_device = isinstance(source, int) or source.startswith("/dev/")
        self._counts: Counter[str] = Counter()
        self.granted: dict[str, Any] = {}
        """What the camera really gives, whatever was asked."""
        self.stamped = self._is_file
        """Whether its frames say when they were captured. If not, their age is put at half the most it can be."""
        self._ended = False
        self._closing, self._first = threading.Event(), threading.Event()
        self._newest = _Frame(np.zeros(0), -math.inf, -math.inf)
        self._filmed: deque[tuple[int, float, bytes]] = deque(maxlen=_QUEUED)
        self._filming_until = -math.inf
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self._first.wait(_FIRST_SECONDS)
        if not self._newest.image.size:
            self.close()
            raise self._unusable()
        height, width = self._newest.image.shape[:2]
        self.spec = Camera(width, height, latency + _FRESH_SECONDS)

    def picture(self, shrink: int) -> tuple[np.ndarray | None, float]:
        """As RGB, or None if it is stale; and its age."""
        image, captured, _ = self._newest
        if (age := time.monotonic() - captured) > self.spec.lag - (0 if self.stamped else self._latency / 2):
            return None, age
        if shrink > 1:
            size = self.spec.width // shrink, self.spec.height // shrink
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB), age

    def frames(self) -> list[tuple[int, float, bytes]]:
        """The number, capture time and JPEG of every frame since the last call. The thread encodes only on demand."""
        self._filming_until = time.monotonic() + 3
        return [self._filmed.popleft() for _ in range(len(self._filmed))]

    def trouble(self, needed: bool) -> Trouble | None:
        if not needed or time.monotonic() - self._newest.arrived < _GAP_SECONDS:
            return None
        if self._ended:
            return Trouble("end", f"the video {self.source} is over")
        return Trouble("pause", f"the camera {self.source} gives no fresh picture")

    def counts(self) -> dict[str, Any]:
        return self.granted | self._counts

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)

    def _run(self) -> None:
        while not self._closing.is_set():
            capture = self._open()
            try:
                if capture.isOpened():
                    self._stream(capture)
            finally:
                capture.release()
            self._first.set()
            if self._is_file:
                self._ended = True
                return
            self._counts["reopened"] += not self._closing.wait(0.1)

    def _open(self) -> Any:
        if not self.is_device:
            options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 5000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000]
            # Decoding in several threads holds back as many frames.
            return cv2.VideoCapture(self.source, cv2.CAP_FFMPEG, [*options, cv2.CAP_PROP_N_THREADS, 1])
        capture = cv2.VideoCapture(self.source)
        capture.set(cv2.CAP_PROP_FOURCC, _MJPG)  # first, since the sizes on offer depend on it
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._asked[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._asked[1])
        capture.set(cv2.CAP_PROP_FPS, 30)
        return capture

    def _stream(self, capture: Any) -> None:
        """Until it fails."""
        code, fps = int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32, capture.get(cv2.CAP_PROP_FPS)
        began, last, frames = time.monotonic(), math.inf, 0
        while not self._closing.is_set():
            good, image = capture.read()
            captured = now = time.monotonic()
            before = self._newest.image
            if not good or (before.size and image.shape != before.shape):
                return
            if self._is_file:
                captured, frames = began + frames / (fps if fps > 0 else 30), frames + 1
                self._closing.wait(captured - now)
                now = captured
            elif now - last > _GAP_SECONDS:
                return
            elif np.array_equal(image[::8], before[::8]):  # a real sensor has noise, so this one is stuck
                self._counts["repeated"] += 1
                continue
            else:
                stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # V4L2 stamps frames on the same clock
                self.stamped = self.is_device and 0 <= now - stamp < 10
                captured = stamp if self.stamped else now - self._latency / 2
            name = code.to_bytes(4, "little").strip(b"\0").decode("ascii", "replace")
            self.granted = {"format": name, "width": image.shape[1], "height": image.shape[0]}
            self._newest, last = _Frame(image, captured, now), now
            self._counts["frames"] += 1
            self._first.set()
            if now < self._filming_until:
                self._filmed.append((self._counts["frames"], captured, encode_bgr(image)))

    def _unusable(self) -> CritterError:
        source = self.source
        path = f"/dev/video{source}" if isinstance(source, int) else source
        if self._is_file:
            return CritterError(f"{source} is not a video that OpenCV can read.")
        if self.is_device and Path(path).exists():
            if error := no_permission(path):
                return error
            if users := holders(path):
                return CritterError(f"The camera {source} is busy: {' and '.join(users)} has it. End that first.")
        return CritterError(f"The camera {source} gives no picture. Check it, and see `critter doctor` for those here.")
