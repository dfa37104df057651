"""Collecting episodes on an emulated SO-101 at 100 Hz, with two 640x480 cameras at 30 Hz from video files.

python benchmarks/collecting.py long [SECONDS]   # one session, with episodes back to back
python benchmarks/collecting.py crowd            # the same for a minute alone, and with ten viewers and a stalled one
python benchmarks/collecting.py kills [COUNT]    # sessions into one dataset, each killed at a random moment
"""

import itertools
import json
import math
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import psutil
from common import scratch
from browsing import Client, address
from parts import started, survivors
from rigs import emulated
from websockets.exceptions import ConnectionClosed

from critter.robot import Episode, Frame, Observation
from critter.robot.pictures import encode
from critter.robot.storage.episodes import runs_in
from critter.robot.storage.recording import Recording
from critter.sim.table.so101 import So101, So101Settings

CAMERAS, FPS, RATE = ("front", "wrist"), 30, 100


def write_videos(seconds: float) -> None:
    """Motion JPEG, as webcams send, of the simulated table with its noise."""
    robot = So101(So101Settings(), 0)
    robot.open()
    jpegs = [encode(robot.picture(1)) for _ in range(30)]
    robot.close()
    with av.open("front.avi", "w") as video:
        stream = video.add_stream("mjpeg", FPS, width=640, height=480, pix_fmt="yuvj422p")
        for number in range(round(seconds * FPS)):
            packet = av.Packet(jpegs[number % len(jpegs)])
            packet.stream, packet.pts, packet.dts, packet.time_base = stream, number, number, 1 / stream.average_rate
            video.mux(packet)
    Path("wrist.avi").symlink_to("front.avi")


@contextmanager
def session(port: str) -> Iterator[tuple[subprocess.Popen[bytes], Client]]:
    cameras = [word for name in CAMERAS for word in ("--camera", f"{name}={name}.avi")]
    options = "--robot", "so101", "--port", port, "--set", f"device.rate={RATE}", "--dataset", "data"
    with started("teleop", *options, *cameras) as launcher:
        client = Client(address())
        client.until(lambda state: state["t"] > 1)
        yield launcher, client


def losses(recording: Recording, episode: Episode) -> tuple[int, int]:
    """Readings and frames that the episode should have, and has not. A reading with no joints in it is lost."""
    readings, frames = 0, {name: list[Frame]() for name in CAMERAS}
    for _, message in recording.between(episode.start - 0.2, episode.end + 0.2, Observation, Frame):
        if isinstance(message, Frame):
            frames[message.camera].append(Frame(message.t, "", message.number, b""))
        else:
            readings += episode.start <= message.t <= episode.end and bool(np.isfinite(message.values).all())
    lost = 0
    for seen in frames.values():
        lost += seen[-1].number - seen[0].number + 1 - len(seen)
        lost += math.floor(FPS * max(0, seen[0].t - episode.start)) + math.floor(FPS * max(0, episode.end - seen[-1].t))
    return max(0, math.floor(episode.end * RATE) - math.floor(episode.start * RATE) + 1 - readings), lost


def collect(port: str, seconds: float, viewers: int = 0) -> None:
    with session(port) as (launcher, client):
        crowd = get_context("spawn").Process(target=watch, args=(address(), viewers))
        crowd.start()
        began, starts, sizes, root = time.monotonic(), [], [], psutil.Process(launcher.pid)
        last = None
        for number in itertools.count():
            if time.monotonic() > began + seconds:
                break
            pressed = time.monotonic()
            for _ in range(2 if number else 1):  # stop one, and start the next
                client.do("record", what="toggle")
            while (shown := (client.show()["episode"] or {}).get("number")) == last:
                pass
            last = shown
            starts.append(time.monotonic() - pressed)
            while time.monotonic() < pressed + 20:
                client.do("drive", axes=[0, 0.3 * math.sin(time.monotonic())])
                time.sleep(0.05)
            sizes.append(sum(p.memory_info().rss for p in (root, *root.children(recursive=True))) / 1e6)
        crowd.kill()
        client.do("record", what="toggle")
        client.until(lambda state: state["episode"]["state"] == "saved")
        launcher.terminate()
    recording = Recording(runs_in(Path("data"))[-1])
    episodes, summary = recording.episodes(), json.loads((recording.folder / "summary.json").read_text())
    readings, frames = np.sum([losses(recording, episode) for episode in episodes], axis=0)
    length, loops = sum(episode.end - episode.start for episode in episodes), summary["timing"]["nodes"]
    print(f"{len(episodes)} episodes, {length:.0f} s, {viewers} more viewers")
    print(f"  lost: {readings} of {length * RATE:.0f} readings, {frames} of {2 * length * FPS:.0f} frames")
    print(f"  robot steps late: {loops['robot']['late']}; messages that the recorder lost: {loops['recorder']['lost']}")
    print(
        f"  next episode shown as open after: median {1e3 * np.median(starts):.0f} ms, most {1e3 * max(starts):.0f} ms"
    )
    memory = ", ".join(f"{sizes[i]:.0f}" for i in (0, len(sizes) // 2, -1))
    print(f"  memory after the first, middle and last episodes: {memory} MB")


def watch(url: str, viewers: int) -> None:
    """Each takes every picture and state that it is offered. One more asks, and never reads."""
    clients = [Client(url) for _ in range(viewers)]
    while clients:
        stalled = Client(url, max_queue=1, ping_interval=None)
        with suppress(ConnectionClosed):  # the server gives up on it after half a minute
            while True:
                stalled.do("show")
                for client in clients:
                    client.show(channels=["shoulder_pan", "gripper"])


def kills(port: str, count: int) -> None:
    rng, broken, worst, saved = random.Random(0), 0, 0.0, 0
    for _ in range(count):
        with session(port) as (_, client):
            start, end, toggle = math.inf, time.monotonic() + rng.uniform(1, 4), 0.0
            while (now := time.monotonic()) < end:
                if now > toggle:
                    for _ in range(2 if toggle else 1):
                        client.do("record", what="toggle")
                    toggle = now + rng.uniform(0.5, 1.2)
                if "t" in (state := client.show()):
                    start = min(start, time.monotonic() - state["t"])
            doomed = survivors()
            killed = time.monotonic() - start
            for process in sorted(doomed, key=lambda process: process.cmdline()[-1] != "recorder"):
                with suppress(psutil.Error):
                    process.kill()
        recording = Recording(runs_in(Path("data"))[-1])
        kept = {episode.number: episode for episode in recording.episodes() if episode.state == "saved"}
        told = {episode["number"] for episode in state["episodes"] if episode["state"] == "saved"}
        seqs = [observation.seq for _, observation in recording.read(Observation)]
        broken += len(told - kept.keys()) + (seqs != list(range(len(seqs))))
        broken += sum(losses(recording, episode)[1] > 0 or episode.end > recording.seconds for episode in kept.values())
        last = {getattr(m, "camera", ""): m.t for _, m in recording.between(killed - 2, math.inf, Observation, Frame)}
        saved, worst = saved + len(kept), max(worst, killed - min(last.values()))
    print(f"{count} kills: {saved} episodes saved, {broken} not whole; at most {1e3 * worst:.0f} ms lost")


if __name__ == "__main__":
    part, amount = (*sys.argv[1:], None)[:2]
    with scratch(), emulated("so101") as arm:
        write_videos(40 + {"long": float(amount or 600), "crowd": 60, "kills": 0}[part])
        if part == "kills":
            kills(arm.port, int(amount or 50))
        for seconds, viewers in {"long": [(float(amount or 600), 0)], "crowd": [(60, 0), (60, 10)]}.get(part, ()):
            collect(arm.port, seconds, viewers)
