"""A LeRobot dataset as episodes. Numbers are in the units that it was written in."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from critter.robot import limits
from critter.robot.datasets.lerobot import IMAGES, INFO, OURS, SENSORS, SOURCE, SOURCES, STATE
from critter.robot.datasets.lerobot.metadata import Feature, Metadata
from critter.robot.datasets.lerobot.video import read_video
from critter.robot.datasets.run import Arrays, Dropout, Rows, Run, Sampling, Span
from critter.robot.errors import CritterError
from critter.robot.pictures import decode

_NUMBERS = ("float", "int", "uint", "bool")
_PICTURES_AT_ONCE = 16


class LeRobotRun(Run):
    """`values` are `observation.state` and any other vectors that were observed. Each episode's time starts at 0."""

    def __init__(self, path: Path) -> None:
        self.path, self.notes, self._meta = path, [], Metadata(path)
        meta, features = self._meta, self._meta.info.features
        self.fps, self.ours = meta.info.fps, meta.ours
        self._loaded: dict[Path, Any] = {}
        vectors = [key for key, f in features.items() if f.dtype.startswith(_NUMBERS) and len(f.shape) == 1]
        observed = [key for key in vectors if key.startswith("observation.") or (meta.ours and key == SENSORS)]
        self._values = sorted(observed, key=lambda key: key != STATE)
        self._actions = ["action"] if "action" in vectors else [key for key in vectors if key.startswith("action")]
        if sum(features[key].shape[0] for key in self._values + self._actions) > limits.TABLE_COLUMNS:
            raise CritterError(f"{path} is over the limit of {limits.TABLE_COLUMNS:,} numbers in a row.")
        self.names, self.action_names = (
            [name for key in keys for name in _names(key, features[key])] for keys in (self._values, self._actions)
        )
        seen = [key for key, feature in features.items() if feature.dtype in ("video", "image")]
        self._keys = {key.removeprefix(IMAGES): key for key in seen if not _is_depth(features[key])}
        self.cameras = list(self._keys)
        if depth := [key for key in seen if key not in self._keys.values()]:
            self.notes.append(f"Depth maps, left out: {', '.join(depth)}.")
        self._check_files([key for key in self._keys.values() if features[key].dtype == "video"])
        with meta.reading(OURS):
            outcomes = {entry["episode_index"]: str(entry["outcome"]) for entry in meta.ours.get("episodes", ())}
        with meta.reading("meta/episodes"):
            tasks = [str((episode["tasks"] or [""])[0]) for episode in meta.episodes]
        self.episodes = [
            Span(i, 0.0, episode["length"] / self.fps, tasks[i], outcomes.get(i, ""), run=path)
            for i, episode in enumerate(meta.episodes)
        ]

    def pictures_at(self, span: Span, camera: str, times: np.ndarray) -> Iterator[np.ndarray]:
        meta, key = self._meta, self._keys[camera]
        if meta.info.features[key].dtype == "image":
            return self._images(span, key, np.rint(times * self.fps).astype(int))
        with meta.reading("meta/episodes"):
            first = float(meta.episodes[span.number][f"videos/{key}/from_timestamp"])
            if not 0 <= first < 1e9:
                raise ValueError(f"episode {span.number} begins at {first} s of its video")
        return read_video(meta.file(span.number, key), (first + times).tolist(), self.fps)

    def _check_files(self, videos: list[str]) -> None:
        meta, rows = self._meta, Counter[Path]()
        self._offsets = []
        """Of each episode's first row in its file."""
        for number, episode in enumerate(meta.episodes):
            self._offsets.append(rows[path := meta.file(number)])
            rows[path] += episode["length"]
            for key in videos:
                meta.file(number, key)
        for path, count in rows.items():
            with meta.reading(name := path.relative_to(self.path)):
                if (found := pq.read_metadata(path).num_rows) != count:
                    raise meta.inconsistent(f"{name} has {found} rows, but its episodes have {count}")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loaded": {}}

    @contextmanager
    def _opened(self, span: Span, columns: list[str]) -> Iterator[Any]:
        path = self._meta.file(span.number)
        with self._meta.reading(path.relative_to(self.path)), pq.ParquetFile(path) as file:
            if missing := set(columns) - set(file.schema_arrow.names):
                raise self._meta.inconsistent(f"{INFO} declares {min(missing)}, which {path.name} lacks")
            yield file

    def _table(self, span: Span, widths: dict[str, int]) -> Any:
        """An episode's numbers. Those of its file are kept until another is needed, since many episodes share one."""
        if (path := self._meta.file(span.number)) not in self._loaded:
            with self._opened(span, list(widths)) as file:
                if file.metadata.num_rows * sum(widths.values()) * 4 > limits.TABLE_BYTES:
                    raise CritterError(f"{path} is over the limit of {limits.TABLE_BYTES >> 30} GB of numbers.")
                self._loaded = {path: file.read(list(widths), use_threads=False)}
        return self._loaded[path].slice(self._offsets[span.number], self._meta.episodes[span.number]["length"])

    def _cells(self, span: Span, key: str, start: int, end: int) -> Iterator[Any]:
        """These rows of an episode's column. Only the row groups that hold them are read."""
        with self._opened(span, [key]) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            edges = np.cumsum([0, *sizes]) - self._offsets[span.number]
            groups = np.flatnonzero((edges[1:] > start) & (edges[:-1] < end)).tolist()
            batches = file.iter_batches(_PICTURES_AT_ONCE, groups, [key], use_threads=False)
            first = int(edges[groups[0]])
            yield from islice((cell for batch in batches for cell in batch[0]), start - first, end - first)

    def _images(self, span: Span, key: str, wanted: np.ndarray) -> Iterator[np.ndarray]:
        if not len(wanted):
            return
        counts, first, last = Counter(wanted.tolist()), int(wanted[0]), int(wanted[-1])
        for row, cell in enumerate(self._cells(span, key, first, last + 1), first):
            if row in counts:
                with self._meta.reading(what := f"Picture {row} of episode {span.number}"):
                    data = cell.as_py()["bytes"] or self._meta.inside(cell.as_py()["path"]).read_bytes()
                yield from [decode(data, f"{what} of {self.path}")] * counts[row]

    def _arrays(self, span: Span, start: float, end: float, truth: bool) -> Arrays:
        if truth:
            raise CritterError(f"{self.path} is a LeRobot dataset, which holds no true state.")
        meta, features = self._meta, self._meta.info.features
        count, ours = meta.episodes[span.number]["length"], [SOURCE] * bool(meta.ours and SOURCE in features)
        widths = {key: features[key].shape[0] for key in self._values + self._actions}
        widths |= dict.fromkeys(["episode_index", "frame_index", *ours], 1)
        table = self._table(span, widths)
        with meta.reading(f"Episode {span.number}"):
            columns = {key: _numbers(table[key].combine_chunks(), count, n) for key, n in widths.items()}
            sources = np.array(SOURCES, object)[columns[SOURCE][:, 0]] if ours else np.full(count, "", object)
        steps = np.arange(count)
        if (columns["episode_index"] != span.number).any() or (columns["frame_index"][:, 0] != steps).any():
            raise meta.inconsistent(f"the rows of episode {span.number} are out of order, or are another's")
        values, action = (
            np.hstack([np.zeros((count, 0)), *(columns[key] for key in keys)]).astype(np.float32)
            for keys in (self._values, self._actions)
        )
        t = steps / self.fps
        arrays = {"seq": steps, "t": t, "values": values, "action": action, "source": sources}
        return {key: array[(t >= start) & (t <= end)] for key, array in arrays.items()}

    def _captures(self, span: Span, camera: str) -> np.ndarray:
        return np.arange(round(span.end * self.fps)) / self.fps

    def _rows(self, span: Span, sampling: Sampling, dropouts: list[Dropout]) -> Iterator[Rows]:
        arrays = self._arrays(span, span.start, span.end, False)
        whole = np.isfinite(arrays["values"]).all(axis=1) & np.isfinite(arrays["action"]).all(axis=1)
        edges = np.flatnonzero(np.diff(whole, prepend=True, append=True)).tolist()
        holes = zip(edges[::2], edges[1::2], strict=True)
        dropouts += [Dropout(start / self.fps, end / self.fps, "numbers are NaN") for start, end in holes]
        edges, step = [0, *edges, len(arrays["t"])], self.fps / sampling.fps
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            at = start + (np.arange(math.ceil((end - start) / step - 1e-6)) * step + 1e-6).astype(int)
            if len(at) and (not dropouts or sampling.dropouts == "split"):
                t, values, action, source = (arrays[key][at] for key in ("t", "values", "action", "source"))
                yield Rows(span, float(t[0]), t, values, action, source, dict.fromkeys(sampling.cameras, t))


def _numbers(column: Any, rows: int, width: int) -> np.ndarray:
    """From scalars, or from lists of either kind."""
    if not rows:
        return np.zeros((0, width), int)
    if pa.types.is_nested(column.type):
        if pc.list_value_length(column).unique().to_pylist() != [width]:
            raise ValueError(f"a row does not have the {width} numbers that are declared")
        column = column.flatten()
    numbers = column.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind not in "biuf":
        raise ValueError("a column of numbers holds something else")
    return numbers.reshape(rows, width)


def _names(key: str, feature: Feature) -> list[str]:
    """Some datasets have a list, some a list under a heading such as "motors", and some none."""
    names, width = feature.names, feature.shape[0]
    if isinstance(names, dict):
        names = [name for part in names.values() for name in part] if all(map(_is_list, names.values())) else [*names]
    if not _is_list(names) or len(set(map(str, names))) != width or len(names) != width:
        return [key] if width == 1 else [f"{key}.{i}" for i in range(width)]
    return [str(name) if key in (STATE, "action", SENSORS) else f"{key}.{name}" for name in names]


def _is_list(names: object) -> bool:
    return isinstance(names, list)


def _is_depth(feature: Feature) -> bool:
    return any((feature.info or {}).get(key) for key in ("is_depth_map", "video.is_depth_map"))
