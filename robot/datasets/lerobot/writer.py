"""Writing a LeRobot dataset: a table and a video file for each episode, and then what describes them."""

import json
import os
import re
import secrets
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from critter.robot.datasets.lerobot import IMAGES, INFO, OURS, SOURCE, SOURCES, TASKS, TRUE_TIME, VERSION, units
from critter.robot.datasets.lerobot.stats import Stats, Tally, colour_stats
from critter.robot.datasets.lerobot.video import CODECS, KEYFRAMES, write_video
from critter.robot.datasets.recorded import ON_REQUEST, RecordedRun
from critter.robot.datasets.run import Rows, Sampling, Span
from critter.robot.errors import CritterError, suggest
from critter.robot.storage.files import sync

_DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_EPISODES = "meta/episodes/chunk-000/file-000.parquet"
_CHUNK = 1000
_ENCODERS = 4
"""The most videos at once. Each encoder has threads of its own too."""
_TASK_IS_THE_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": numpy, "metadata": None}
        for name, kind, numpy in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}

Progress = Callable[[str, int, int | None, str], None]


def write_dataset(
    run: RecordedRun, out: Path, sampling: Sampling, codec: str, task: str, progress: Progress
) -> dict[str, Any]:
    """Gives what info.json holds. `task` is for episodes that have none. Nothing is at `out` until all is whole."""
    if codec not in CODECS:
        raise CritterError(f"Unknown codec '{codec}'. {suggest(codec, CODECS)}")
    if sampling.fps != int(sampling.fps):
        raise CritterError("LeRobot's rate must be a whole number.")
    for camera in sampling.cameras:
        if not re.fullmatch(r"[\w -]+", camera):
            raise CritterError(f"The camera {camera!r} cannot name a folder. Leave it out with --cameras.")
    with _new_folder(out) as folder:
        writer = _Writer(run, folder, sampling)
        for rows in run.rows(sampling):  # all of them first, so that a refusal does not wait for video
            writer.add(rows, rows.span.task or task)
            progress("Reading episodes", len(writer.episodes), None, "")
        writer.encode(codec, progress)
        return writer.finish()


class _Writer:
    def __init__(self, run: RecordedRun, folder: Path, sampling: Sampling) -> None:
        self._run, self._folder, self._sampling, self._fps = run, folder, sampling, int(sampling.fps)
        self._columns = units.features(run.spec)
        self.episodes: list[dict[str, Any]] = []
        self._ours: list[dict[str, Any]] = []
        self._videos: list[tuple[int, Span, str, np.ndarray]] = []
        self._features: dict[str, Any] = {}
        self._tasks: dict[str, int] = {}
        self._tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self._colours: dict[str, Stats] = {}
        self._frames = 0

    def add(self, rows: Rows, task: str) -> None:
        number, count, span = len(self.episodes), len(rows.t), rows.span
        steps, codes = np.arange(count), {source: i for i, source in enumerate(SOURCES)}
        columns = units.convert(self._columns, rows.values, rows.action) | {
            SOURCE: np.array([codes.get(source.partition(":")[0], 0) for source in rows.source]),
            f"{TRUE_TIME}observation": rows.t - rows.start,
            **{_capture_key(camera): times - rows.start for camera, times in rows.captured.items()},
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(count, number),
            "index": self._frames + steps,
            "task_index": np.full(count, self._tasks.setdefault(task, len(self._tasks))),
        }
        self._table(_DATA.format(**_place(number)), pa.table({key: _arrow(part) for key, part in columns.items()}))
        episode = {"episode_index": number, "tasks": [task], "length": count}
        episode |= _prefixed("data", _place(number)) | _prefixed("meta/episodes", _place(0))
        episode |= {"dataset_from_index": self._frames, "dataset_to_index": self._frames + count}
        for key, part in columns.items():
            names = [column.name for column in self._columns[key]] if key in self._columns else None
            self._features[key] = {"dtype": part.dtype.name, "shape": [part[0].size], "names": names}
            self._tallies[key].add(part)
            episode |= _prefixed(f"stats/{key}", Tally().add(part).stats())
        self.episodes.append(episode)
        self._frames += count
        self._videos += [(number, span, camera, times) for camera, times in rows.captured.items()]
        facts = {"run": span.run.resolve().name, "number": span.number, "start": rows.start, "outcome": span.outcome}
        self._ours.append({"episode_index": number, **facts, "discarded": span.discarded, "cut_short": span.cut_short})

    def encode(self, name: str, progress: Progress) -> None:
        codec, failed = CODECS[name], threading.Event()

        def one(job: tuple[int, Span, str, np.ndarray]) -> tuple[tuple[int, int], np.ndarray]:
            number, span, camera, times = job
            path = self._folder / _VIDEO.format(video_key=IMAGES + camera, **_place(number))
            jpegs = takewhile(lambda _: not failed.is_set(), self._run.jpegs_at(span, camera, times))
            return write_video(path, jpegs, self._fps, codec, f"{self._run.label(span)}, camera '{camera}',")

        histograms: defaultdict[str, Any] = defaultdict(int)
        done, total = 0, self._frames * len(self._sampling.cameras)
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _ENCODERS))
        try:
            for (number, span, camera, times), (size, counts) in zip(
                self._videos, pool.map(one, self._videos), strict=True
            ):
                key, feature = IMAGES + camera, _video_feature(*size, self._fps, name)
                if self._features.setdefault(key, feature) != feature:
                    raise CritterError(
                        f"{self._run.label(span)} has pictures of another size from '{camera}' than earlier ones. "
                        "Export its run by itself."
                    )
                where = _place(number) | {"from_timestamp": 0.0, "to_timestamp": len(times) / self._fps}
                self.episodes[number] |= _prefixed(f"videos/{key}", where)
                self.episodes[number] |= _prefixed(f"stats/{key}", colour_stats(counts, len(times)))
                histograms[key] += counts
                progress("Encoding video", done := done + len(times), total, "")
        finally:
            failed.set()
            pool.shutdown(cancel_futures=True)
        self._colours = {key: colour_stats(counts, self._frames) for key, counts in histograms.items()}

    def finish(self) -> dict[str, Any]:
        run, tasks = self._run, pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        self._table(TASKS, tasks.replace_schema_metadata({"pandas": json.dumps(_TASK_IS_THE_INDEX)}))
        self._table(_EPISODES, pa.Table.from_pylist(self.episodes))
        info = {
            "codebase_version": "v3.0",
            "robot_type": "so_follower" if units.is_so_arm(run.spec) else run.spec.name,
            "fps": self._fps,
            "total_episodes": len(self.episodes),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": _DATA,
            "video_path": _VIDEO if self._videos else None,
            "features": self._features,
        }
        held = any(camera == ON_REQUEST and run.holds(span.run) for _, span, camera, _ in self._videos)
        ours = {
            "version": VERSION,
            "robot": run.spec.name,
            "origins": sorted({run.recordings[span.run].origin for span in run.episodes}),
            "units": {key: [column._asdict() for column in some] for key, some in self._columns.items()},
            "sources": SOURCES,
            "held_cameras": [ON_REQUEST] * held,
            "max_gap": self._sampling.max_gap,
            "notes": run.notes + self._sampling.notes,
            "episodes": self._ours,
        }
        stats = {key: tally.stats() for key, tally in self._tallies.items()} | self._colours
        for name, content in ((INFO, info), (OURS, ours), ("meta/stats.json", stats)):
            (self._folder / name).write_text(json.dumps(content, indent=2) + "\n")
        return info

    def _table(self, name: str, table: Any) -> None:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, self._folder / name)


def _place(number: int) -> dict[str, Any]:
    return {"chunk_index": number // _CHUNK, "file_index": number % _CHUNK}


def _capture_key(camera: str) -> str:
    """LeRobot's tools take any feature with "image" in its name for pictures."""
    return f"{TRUE_TIME}capture.{camera.replace('image', 'Image')}"


def _prefixed(prefix: str, entries: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{key}": value for key, value in entries.items()}


def _arrow(column: np.ndarray) -> Any:
    """LeRobot stores a feature of one number as a scalar."""
    flat = pa.array(column.ravel())
    return flat if column[0].size == 1 else pa.FixedSizeListArray.from_arrays(flat, column[0].size)


def _video_feature(height: int, width: int, fps: int, codec: str) -> dict[str, Any]:
    video = {"height": height, "width": width, "channels": 3, "fps": fps, "codec": codec, "pix_fmt": "yuv420p"}
    video |= {"g": KEYFRAMES, "crf": CODECS[codec].crf, "preset": CODECS[codec].preset, "is_depth_map": False}
    info = {f"video.{key}": value for key, value in video.items()} | {"has_audio": False}
    return {"dtype": "video", "shape": [height, width, 3], "names": ["height", "width", "channels"], "info": info}


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """Yields a hidden folder, which becomes `out` when the block succeeds. An empty folder may be there."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CritterError(f"{out} already exists, and results are never overwritten. Choose another name.")
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{secrets.token_hex(3)}.partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        for path in (*partial.rglob("*"), partial):
            sync(path)
        partial.rename(out)
        sync(out.parent)
    except OSError as error:
        raise CritterError(f"Cannot write {out}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
