"""In headless Chromium: from a key to the emulated motors, and from a camera's picture to the screen.

The first includes driving the browser, and waiting for the emulator's next tick. The second is from a stream's socket,
through the robot's process, to the animation frame after the picture was drawn.
"""

import random
import socket
import statistics
import threading
import time
from contextlib import suppress

import numpy as np
from common import scratch
from browsing import address, chromium, shows
from parts import started, wait_for
from rigs import emulated, stirred

from critter.robot.pictures import encode

PRESSES, SECONDS = 40, 10
WATCH = """
window.seen = [];
const figure = document.querySelector("#cameras figure");
const copy = new OffscreenCanvas(2, 1).getContext("2d", { willReadFrequently: true });
new MutationObserver(() => {
  copy.drawImage(figure.firstChild, 0, 0, 64, 32, 0, 0, 2, 1);
  const [low, , , , high] = copy.getImageData(0, 0, 2, 1).data;
  requestAnimationFrame(() => seen.push([Math.round(low / 8) + 32 * Math.round(high / 8), Date.now() / 1000]));
}).observe(figure, { attributeFilter: ["data-t"] });
"""


def film(listener: socket.socket, sent: dict[int, float]) -> None:
    """30 frames a second, each with its number in two grey squares."""
    image = np.random.default_rng(0).integers(100, 125, (480, 640, 3), np.uint8)
    with suppress(OSError), listener.accept()[0] as viewer:
        for number in range(10**6):
            image[:32, :32], image[:32, 32:64] = 8 * (number % 32), 8 * (number // 32 % 32)
            data = encode(image)
            sent[number % 1024] = time.time()
            viewer.sendall(b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(data), data))
            time.sleep(1 / 30 - time.monotonic() % (1 / 30))


def spread(seconds: list[float]) -> str:
    return f"median {1e3 * statistics.median(seconds):.0f} ms, 95% within {1e3 * np.percentile(seconds, 95):.0f} ms"


def measure(robot: str) -> None:
    sent: dict[int, float] = {}
    with (
        scratch(),
        emulated(robot) as device,
        chromium() as visit,
        socket.create_server("camera", family=socket.AF_UNIX) as camera,
    ):
        threading.Thread(target=film, args=(camera, sent), daemon=True).start()
        with started("teleop", "--robot", robot, "--port", device.port, "--camera", "unix:camera") as launcher:
            page = visit(address())
            page.keyboard.down("q")  # an arm eases in, and rises clear of its base
            shows(page, "#source", "You have control")
            time.sleep(2.2)
            page.keyboard.up("q")
            page.keyboard.press("m")
            delays = []
            for press in range(PRESSES):
                time.sleep(0.3 + random.random() / 10)
                began = time.monotonic()
                page.keyboard.down(key := "da"[press % 2])
                time.sleep(0.15)
                page.keyboard.up(key)
                delays.append(wait_for(lambda: stirred(device.log(began - 0.03)))[0] - began)  # noqa: B023
            page.evaluate(WATCH + "0")
            time.sleep(SECONDS)
            seen = page.evaluate("seen")
            launcher.terminate()
    print(f"{robot}: key to motors, {spread(delays)}")
    print(f"{robot}: picture to screen, {spread([t - sent[n] for n, t in seen])}, {len(seen) / SECONDS:.0f} a second")


if __name__ == "__main__":
    for name in ("critterbot", "create2", "so101"):
        measure(name)
