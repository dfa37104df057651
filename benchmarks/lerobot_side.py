"""What benchmarks/datasets.py runs in LeRobot's own environment. It uses LeRobot's public interface, unmodified."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def write(job: dict) -> dict:
    """Every setting is LeRobot's default, but for an encoder's if one is given."""
    options = {}
    if job.get("encoder"):
        from lerobot.configs.video import RGBEncoderConfig

        options["rgb_encoder"] = RGBEncoderConfig(**job["encoder"])
    pictures = {camera: np.load(f"{camera}.npy") for camera in job["cameras"]}
    numbers, tasks = np.load("numbers.npy"), job["tasks"]
    vector = {"dtype": "float32", "shape": (6,), "names": job["names"]}
    features = {"observation.state": vector, "action": vector}
    for camera, some in pictures.items():
        feature = {"dtype": job["dtype"], "shape": some.shape[1:], "names": ["height", "width", "channels"]}
        features[f"observation.images.{camera}"] = feature
    began = time.perf_counter()
    dataset = LeRobotDataset.create(
        "local/theirs", job["fps"], features, job["root"], use_videos=job["dtype"] == "video", **options
    )
    for task, rows in zip(tasks, np.split(np.arange(len(numbers)), len(tasks)), strict=True):
        for row in rows:
            frame = {f"observation.images.{camera}": some[row % len(some)] for camera, some in pictures.items()}
            dataset.add_frame(frame | {"observation.state": numbers[row, 0], "action": numbers[row, 1], "task": task})
        dataset.save_episode()
    dataset.finalize()
    return {"seconds": time.perf_counter() - began}


def read(job: dict) -> dict:
    """Each row's numbers and task, and the error of its pictures against the originals."""
    from lerobot.datasets.dataset_tools import delete_episodes

    dataset = LeRobotDataset("local/ours", root=job["root"], video_backend="pyav")
    pictures = {camera: np.load(f"{camera}.npy", mmap_mode="r") for camera in job["cameras"]}
    rows = []
    for row in range(len(dataset)):
        item, errors = dataset[row], []
        for camera, some in pictures.items():
            seen = item[f"observation.images.{camera}"].permute(1, 2, 0).numpy()[::2, ::2] * 255
            errors.append([float(np.abs(seen - some[(row + k) % len(some), ::2, ::2]).mean()) for k in (0, -1, 1)])
        numbers = [item[key].tolist() for key in ("observation.state", "action")]
        rows.append({"numbers": numbers, "task": item["task"], "errors": errors})
    if dataset.num_episodes > 1:  # its editing tools need each episode's statistics
        fewer = delete_episodes(dataset, [0], output_dir=f"{job['root']}-edited", repo_id="local/edited")
        assert fewer.num_episodes == dataset.num_episodes - 1
    return {"rows": rows}


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps({"write": write, "read": read}[sys.argv[1]](json.loads(sys.argv[2]))))
