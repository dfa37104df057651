"""Recording and exporting beside LeRobot's own writer, and each side reading what the other wrote.

    python benchmarks/datasets.py PYTHON

PYTHON is that of an environment with `lerobot[dataset]==0.7.1`. Both sides start from the same RGB arrays in memory,
and neither's imports are timed.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
from common import scratch, use_one_core
from recordings import episode, goal, record

from critter.firmware_bridge.so101 import NAMES, SPEC
from critter.launch.export import export_lerobot
from critter.robot import open_run
from critter.robot.datasets.lerobot import writer  # noqa: F401
from critter.robot.datasets.lerobot.video import CODECS, KEYFRAMES

FPS, CAMERAS, LOOP = 30, ("front", "wrist"), 90
ENCODERS = {"av1": None, "h264": {"vcodec": "h264", "g": KEYFRAMES, "crf": CODECS["h264"].crf}}
ENCODERS["h264"]["preset"] = CODECS["h264"].preset


def footage(seed: int, noise: float) -> np.ndarray:
    """A textured table with things that move on it, and a sensor's noise. It loops."""
    rng = np.random.default_rng(seed)
    grains = (cv2.resize(rng.normal(0, 1, (n, n, 3)), (640, 480), interpolation=cv2.INTER_CUBIC) for n in (5, 24, 120))
    table = 130 + sum(weight * grain for weight, grain in zip((25, 10, 4), grains, strict=True))
    frames, colours = np.empty((LOOP, 480, 640, 3), np.uint8), rng.integers(256, size=(5, 3)).tolist()
    for i, frame in enumerate(frames):
        image = table.copy()
        for k, colour in enumerate(colours):
            turn = 2 * np.pi * i / LOOP + 1.3 * k
            cv2.circle(image, (round(320 + 230 * np.cos(turn)), round(240 + 160 * np.sin(2 * turn))), 50, colour, -1)
        frame[:] = np.clip(image + noise * rng.standard_normal((480, 640, 1)), 0, 255)
    return frames


def lerobot(python: str, what: str, **job: object) -> dict:
    command = [python, "-P", str(Path(__file__).with_name("lerobot_side.py")), what, json.dumps(job)]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("hub").resolve())}
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr[-3000:]
    return json.loads(Path("answer.json").read_text())


def in_lerobot_units(joints: np.ndarray) -> np.ndarray:
    jaw = SPEC.actions[-1]
    return np.append(np.degrees(joints[:5]), 100 * (joints[5] - jaw.low) / (jaw.high - jaw.low))


def check_pictures(errors: np.ndarray) -> str:
    """From errors against the right original, the one before and the one after."""
    assert (errors.argmin(axis=-1) == 0).all() and errors[..., 0].max() < 6, errors.max(axis=0)
    return f"every picture is the right one, off by {errors[..., 0].mean():.1f} of 255"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--episodes", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=5, help="of each episode")
    parser.add_argument("--noise", type=float, default=2.0, help="of the pictures, in levels of 255")
    parser.add_argument("--one-core", action="store_true")
    options = parser.parse_args()
    if options.one_core:
        use_one_core()
    tasks, seconds = [f"=Move block {i}, s'il vous plaît" for i in range(options.episodes)], options.seconds
    count, pictures = len(tasks) * seconds * FPS, {name: footage(i, options.noise) for i, name in enumerate(CAMERAS)}
    read_at = np.arange(count) * 5 // 3 * SPEC.period  # the newest observation at each row
    numbers = np.array([[in_lerobot_units(goal(t - lag)) for lag in (0.1, 0)] for t in read_at], np.float32)
    cues = [cue for i, task in enumerate(tasks) for cue in episode(i * seconds, (i + 1) * seconds, task)]
    job = {"cameras": CAMERAS, "fps": FPS, "tasks": tasks, "names": [f"{name}.pos" for name in NAMES]}
    row_tasks = np.repeat(tasks, seconds * FPS).tolist()

    def we_read(root: str) -> None:
        run = open_run(root)
        arrays, errors = run.arrays(), []
        assert np.array_equal(np.stack([arrays["values"], arrays["action"]], axis=1), numbers)
        assert run.dataframe()["task"].tolist() == row_tasks
        for camera, some in pictures.items():
            for row, (_, seen) in enumerate(pair for span in run.episodes for pair in run.pictures(span, camera)):
                errors.append([cv2.absdiff(seen, some[(row + k) % LOOP]).mean() for k in (0, -1, 1)])
        assert len(errors) == count * len(CAMERAS)
        print(f"  We load {root}: states, actions and tasks match; {check_pictures(np.array(errors))}", flush=True)

    print(f"{len(tasks)} episodes of {seconds} s, {len(CAMERAS)} cameras of 640x480 at {FPS} Hz")
    with scratch():
        for name, array in (*pictures.items(), ("numbers", numbers)):
            np.save(name, array)
        for codec, encoder in ENCODERS.items():
            theirs = lerobot(options.python, "write", root=f"theirs-{codec}", dtype="video", encoder=encoder, **job)
            began = time.perf_counter()
            run = record(
                f"run-{codec}",
                len(tasks) * seconds + 0.5,
                cues,
                rates=dict.fromkeys(CAMERAS, FPS),
                picture=lambda camera, number: pictures[camera][number % LOOP],
            )
            recorded = time.perf_counter() - began
            export_lerobot(run, f"ours-{codec}", codec=codec)
            ours = time.perf_counter() - began
            sizes = [
                sum(f.stat().st_size for f in Path(f"{s}-{codec}").rglob("*.mp4")) / 1e6 for s in ("theirs", "ours")
            ]
            print(
                f"{codec}: LeRobot {theirs['seconds']:.1f} s ({sizes[0]:.1f} MB); Critter {ours:.1f} s "
                f"({sizes[1]:.1f} MB), {recorded:.1f} s of it recording: {theirs['seconds'] / ours:.2f}x as fast",
                flush=True,
            )
            rows = lerobot(options.python, "read", root=f"ours-{codec}", cameras=CAMERAS)["rows"]
            np.testing.assert_allclose([row["numbers"] for row in rows], numbers, atol=1e-3)
            assert [row["task"] for row in rows] == row_tasks
            seen = check_pictures(np.array([row["errors"] for row in rows]))
            print(f"  LeRobot loads ours-{codec}: states, actions and tasks match; {seen}")
            we_read(f"theirs-{codec}")
        lerobot(options.python, "write", root="theirs-images", dtype="image", **job)
        we_read("theirs-images")


if __name__ == "__main__":
    main()
