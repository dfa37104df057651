"""What a LeRobot dataset says of itself, checked. Nothing that it names is imported, or read from outside it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from critter.robot import limits
from critter.robot.datasets.lerobot import INFO, OURS, VERSION
from critter.robot.datasets.run import FASTEST_FPS
from critter.robot.errors import CritterError, check_version

MOST_EPISODES = 1_000_000
_FIELD = re.compile(r"\{(video_key|chunk_index|file_index)(:0?\dd)?\}")


class Feature(msgspec.Struct):
    dtype: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    names: Any = None
    info: dict[str, Any] | None = None


class Info(msgspec.Struct):
    fps: Annotated[float, msgspec.Meta(gt=0, le=FASTEST_FPS)]
    total_episodes: int
    total_frames: int
    data_path: str
    features: dict[str, Feature]
    video_path: str | None = None


class Metadata:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._files: dict[str, Path] = {}
        raw = self._json(INFO)
        with self.reading(INFO):
            if not str(version := raw["codebase_version"]).startswith("v3."):
                raise CritterError(
                    f"{root} is a LeRobot dataset of version {version!s:.20}, and Critter reads v3. "
                    "LeRobot converts v2.1 with its script convert_dataset_v21_to_v30."
                )
            if (backend := raw.get("storage_format")) not in (None, "lerobot", "parquet"):
                raise CritterError(f"{root} is stored as {backend!s:.20}, and Critter reads Parquet with MP4.")
            self.info = msgspec.convert(raw, Info)
        if self.info.total_episodes > MOST_EPISODES:
            raise CritterError(f"{root} is over the limit of {MOST_EPISODES:,} episodes.")
        self.episodes = list(self._episodes())
        with self.reading("meta/episodes"):
            frames = 0
            for number, episode in enumerate(self.episodes):
                ends = episode["dataset_from_index"], episode["dataset_to_index"]
                if episode["episode_index"] != number or ends != (frames, frames + episode["length"]):
                    raise self.inconsistent(f"episode {number} is missing, or does not follow the one before")
                frames = ends[1]
        if (len(self.episodes), frames) != (self.info.total_episodes, self.info.total_frames):
            raise self.inconsistent(
                f"{INFO} counts {self.info.total_episodes} episodes and {self.info.total_frames} frames, "
                f"but {len(self.episodes)} and {frames} are listed"
            )
        self.ours = self._json(OURS) if (root / OURS).exists() else {}
        if self.ours:
            check_version(str(root / OURS), self.ours.get("version"), VERSION)

    def file(self, episode: int, video: str | None = None) -> Path:
        """Its table, or one of its videos."""
        entry, owner = self.episodes[episode], f"videos/{video}" if video else "data"
        with self.reading("meta/episodes"):
            fields = {key: int(entry[f"{owner}/{key}"]) for key in ("chunk_index", "file_index")} | {"video_key": video}
            template = (self.info.video_path or "") if video else self.info.data_path
            if (name := _FIELD.sub(lambda field: field[0].format(**fields), template)) not in self._files:
                self._files[name] = self.inside(name)
        return self._files[name]

    def inside(self, name: str | Path) -> Path:
        """A link may lead out only as those of Hugging Face's cache do, from a snapshot to its repository's blobs."""
        path, root = self.root / name, self.root.resolve()
        homes = [root, *([root.parents[1] / "blobs"] if root.parent.name == "snapshots" else [])]
        if Path(name).is_absolute() or ".." in Path(name).parts or not any(map(path.resolve().is_relative_to, homes)):
            raise CritterError(f"{self.root} names {name!s:.200}, which is outside it. Critter reads no such file.")
        if not path.is_file():
            raise CritterError(f"The LeRobot dataset {self.root} lacks {name!s:.200}. Copy or download all of it.")
        return path

    def inconsistent(self, how: str) -> CritterError:
        return CritterError(f"The LeRobot dataset {self.root} is inconsistent: {how}.")

    @contextmanager
    def reading(self, name: str | Path) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            why = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
            raise CritterError(f"{name} of the LeRobot dataset {self.root} is damaged ({why:.160}).") from None

    def _json(self, name: str) -> dict[str, Any]:
        with self.reading(name):
            if (path := self.inside(name)).stat().st_size > limits.RECORD_BYTES:
                raise ValueError(f"it is over the limit of {limits.RECORD_BYTES >> 20} MB")
            return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])

    def _episodes(self) -> Iterator[dict[str, Any]]:
        count = 0
        for name in sorted(path.relative_to(self.root) for path in self.root.glob("meta/episodes/*/*.parquet")):
            with self.reading(name), pq.ParquetFile(self.inside(name)) as file:
                if (count := count + file.metadata.num_rows) > MOST_EPISODES:
                    raise CritterError(f"{self.root} is over the limit of {MOST_EPISODES:,} episodes.")
                wanted = [column for column in file.schema_arrow.names if not column.startswith("stats/")]
                yield from file.read(wanted).to_pylist()
