import socket
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from parts import wait_for

from critter.firmware_bridge import camera
from critter.firmware_bridge.camera import Webcam
from critter.robot import CritterError
from critter.robot.pictures import encode


class Server:
    """A camera of the test's own, on a Unix socket. Its pictures are red, but for their green, which counts up."""

    def __init__(self):
        self.state, self.number = "running", 0
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind("camera")
        self.listener.listen()
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while self.state != "over":
            with suppress(OSError), self.listener.accept()[0] as viewer:
                while self.state not in ("unplugged", "over"):
                    time.sleep(0.03)
                    self.number += self.state == "running"
                    data = encode(np.full((120, 160, 3), (250, 4 * self.number % 256, 0), np.uint8))
                    if self.state != "silent":
                        viewer.sendall(b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(data))
                        viewer.sendall(data + b"\r\n")


@pytest.mark.parametrize("fault", ["unplugged", "silent", "stuck"])
def test_a_stale_picture_is_never_given_and_the_camera_comes_back(fault):
    server = Server()
    with closing(Webcam("unix:camera", (640, 480), 0.1)) as webcam:
        assert (webcam.spec.width, webcam.spec.height) == (160, 120), "what was granted, not what was asked"
        assert wait_for(lambda: [image for image in webcam.picture(4)[:1] if image is not None])[0].shape == (30, 40, 3)
        server.state = fault
        assert wait_for(lambda: webcam.trouble(needed=True)).calls_for == "pause"
        assert webcam.picture(1)[0] is None
        assert webcam.trouble(needed=False) is None
        server.state = "running"
        image, age = wait_for(lambda: (taken := webcam.picture(1))[0] is not None and taken)
        assert image[0, 0, 0] > 240
        assert 0.05 <= age <= webcam.spec.lag
    server.state = "over"


def test_a_video_plays_at_its_own_rate_skipping_what_is_not_asked_for_and_then_ends():
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 20, (64, 64))
    for i in range(20):
        video.write(np.full((64, 64, 3), 10 * i, np.uint8))
    video.release()
    with closing(Webcam("clip.avi", (640, 480), 0.1)) as webcam:
        seen = []
        while not (trouble := webcam.trouble(needed=True)):
            image, age = webcam.picture(1)
            seen += [] if image is None else [(time.monotonic() - age, round(image.mean() / 10))]
            time.sleep(0.13)
    captured, numbers = np.array(seen).T
    assert np.diff(numbers).max() > 1
    assert np.median(np.abs(captured - captured[0] - (numbers - numbers[0]) / 20)) < 0.02
    assert trouble.calls_for == "end"


def test_a_webcam_is_asked_for_mjpg_first_and_its_own_stamps_are_used(monkeypatch):
    """No test can have a V4L2 device, so this stands in for OpenCV's end of one that grants less than it is asked."""
    asked = []

    class Capture:
        def __init__(self, source):
            asked.append(source)

        def set(self, key, value):
            asked.append((key, value))

        def get(self, key):
            return {cv2.CAP_PROP_FOURCC: cv2.VideoWriter_fourcc(*"YUYV")}.get(key, 1000 * (time.monotonic() - 0.04))

        def read(self):
            time.sleep(0.02)
            return True, np.random.default_rng().integers(256, size=(240, 320, 3), dtype=np.uint8)

        isOpened = release = lambda _: True

    monkeypatch.setattr(camera.cv2, "VideoCapture", Capture)
    with closing(Webcam("2", (640, 480), 1.0)) as webcam:
        assert asked[:2] == [2, (cv2.CAP_PROP_FOURCC, cv2.VideoWriter_fourcc(*"MJPG"))]
        assert webcam.granted == {"format": "YUYV", "width": 320, "height": 240}
        assert webcam.stamped
        assert wait_for(lambda: webcam.picture(1)[1] < 0.5)


@pytest.mark.parametrize(("source", "message"), [("notes.mp4", "not a video"), ("gone.mp4", "gives no picture")])
def test_a_bad_source_is_named(source, message):
    Path("notes.mp4").write_text("no video")
    with pytest.raises(CritterError, match=f"{source} .*{message}"):
        Webcam(source, (640, 480), 0.1)
