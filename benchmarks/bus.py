"""Round trips between two processes: the bus with typed messages, against raw pyzmq on the same kind of sockets."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import zmq

from critter.robot import Observation
from critter.robot.node import Envelope
from critter.robot.runtime.bus import Bus

SIZES = {"44 channels": (np.zeros(44, np.float32), 2000), "640x480 picture": (np.zeros((480, 640, 3), np.uint8), 300)}
ROUNDS = 15
Ends = tuple[Callable[[np.ndarray], Any], Callable[[], Any]]


def raw(folder: Path, name: str, other: str, copy: bool) -> Ends:
    out, into = zmq.Context.instance().socket(zmq.XPUB), zmq.Context.instance().socket(zmq.SUB)
    out.bind(f"ipc://{folder}/{name}-{copy}")
    into.subscribe(b"")
    into.connect(f"ipc://{folder}/{other}-{copy}")
    out.recv()
    return (lambda data: out.send(data, copy=copy)), (lambda: into.recv(copy=copy))


def typed(folder: Path, name: str, other: str) -> Ends:
    bus, action = Bus(folder, name, "robot", [other], [Observation]), np.zeros(3, np.float32)
    while not bus.joined([other]):
        pass

    def receive() -> np.ndarray:
        while not (batch := bus.receive(wait=True)):
            pass
        return batch[0].message.values

    return (lambda values: bus.send([Envelope(1, name, 1, Observation(1, 0.01, values, action))])), receive


def play(folder: Path, name: str, other: str) -> dict[str, dict[str, float]]:
    """Both sides go through the same list. The transports take turns, so that drift favours neither."""
    ways = {
        "raw": raw(folder, name, other, copy=True),
        "raw, zero-copy": raw(folder, name, other, copy=False),
        "bus": typed(folder, name, other),
    }
    medians = {}
    for size, (array, count) in SIZES.items():
        trips: dict[str, list[float]] = {way: [] for way in ways}
        for _ in range(ROUNDS):
            for way, (send, receive) in ways.items():
                for _ in range(count):
                    began = time.perf_counter()
                    if name == "ping":
                        send(array)
                        receive()
                    else:
                        send(receive())
                    trips[way].append(time.perf_counter() - began)
        medians[size] = {way: 1e6 * float(np.median(seconds)) for way, seconds in trips.items()}
    time.sleep(0.2)
    return medians


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        echo = multiprocessing.get_context("spawn").Process(target=play, args=(Path(scratch), "pong", "ping"))
        echo.start()
        for size, times in play(Path(scratch), "ping", "pong").items():
            ratio = times["bus"] / min(times["raw"], times["raw, zero-copy"])
            figures = "; ".join(f"{way} {microseconds:.0f} us" for way, microseconds in times.items())
            print(f"{size}: {figures}: {ratio:.2f} times the better raw")
        echo.join()
