"""What `open_run` gives, whichever format is on disk."""

import importlib.util
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np

from critter.robot.errors import CritterError, suggest

if TYPE_CHECKING:
    import pandas as pd

    from critter.robot.datasets.pytorch import Steps

Arrays = dict[str, np.ndarray]
Dropouts = Literal["refuse", "skip", "split"]
FASTEST_FPS = 1000
_LISTED = 5


@dataclass(frozen=True)
class Span:
    """An episode, from `start` to `end` in its run's time."""

    number: int
    start: float
    end: float
    task: str = ""
    outcome: str = ""
    discarded: bool = False
    cut_short: bool = False
    run: Path = Path()


class Dropout(NamedTuple):
    start: float
    end: float
    what: str

    def describe(self, span: Span) -> str:
        at, lasting = self.start - span.start, self.end - self.start
        return f"{self.what} for {lasting:.2f} s, {at:.2f} s in (t = {self.start:.2f})"


class Rows(NamedTuple):
    """An unbroken stretch at a fixed rate. A row has the newest reading and pictures, and the action that followed."""

    span: Span
    start: float
    """When its first row stands."""
    t: np.ndarray
    """When each row's reading was really taken."""
    values: np.ndarray
    action: np.ndarray
    source: np.ndarray
    captured: dict[str, np.ndarray]
    """The same as `t`, for each camera's pictures."""


@dataclass(frozen=True)
class Sampling:
    """How to turn episodes into rows."""

    fps: float
    cameras: Sequence[str]
    dropouts: Dropouts = "refuse"
    max_gap: float = 0.0
    """Seconds for which an old reading or picture may stand in for missing ones."""
    notes: list[str] = field(default_factory=list)
    """Filled with what was left out or held."""


class Run:
    """Episodes of readings, actions and pictures. Each method reads only what it is asked for."""

    path: Path
    episodes: list[Span]
    names: list[str]
    """Of the columns of `values`."""
    action_names: list[str]
    cameras: list[str]
    fps: float
    """The rate of rows, unless another is asked for."""
    notes: list[str]
    """What was left out, and why."""

    def arrays(
        self, episode: Span | None = None, *, start: float = -math.inf, end: float = math.inf, truth: bool = False
    ) -> Arrays:
        """`episode`, `seq`, `t`, `values`, `action` and `source` as they are stored, for one episode or all."""
        spans = [episode] if episode else self._some_episodes()
        parts = [self._arrays(span, max(start, span.start), min(end, span.end), truth) for span in spans]
        numbers = np.repeat([span.number for span in spans], [len(part["t"]) for part in parts])
        return {"episode": numbers} | {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def dataframe(
        self, episode: Span | None = None, *, start: float = -math.inf, end: float = math.inf, truth: bool = False
    ) -> "pd.DataFrame":
        """The same, with the columns of a CSV export."""
        import pandas as pd

        arrays = self.arrays(episode, start=start, end=end, truth=truth)
        parts = [
            pd.DataFrame({key: arrays[key] for key in ("seq", "t")}),
            pd.DataFrame(arrays["values"], columns=self.names),
            pd.DataFrame(arrays["action"], columns=self.action_names).add_prefix("action."),
            *([pd.DataFrame(arrays["truth"], columns=["truth.x", "truth.y", "truth.yaw"])] if truth else []),
            pd.DataFrame({key: arrays[key] for key in ("episode", "source")}),
        ]
        tasks = parts[-1]["episode"].map({span.number: span.task for span in self.episodes}).rename("task")
        return pd.concat([*parts, tasks], axis=1)

    def pictures(self, episode: Span, camera: str | None = None) -> Iterator[tuple[float, np.ndarray]]:
        """Each capture time and RGB picture of one camera, by default the first."""
        if not self.cameras:
            raise CritterError(f"{self.path} has no pictures.")
        (camera,) = self.sampling(cameras=[camera or self.cameras[0]]).cameras
        times = self._captures(episode, camera)
        return zip(times.tolist(), self.pictures_at(episode, camera, times), strict=True)

    def torch(
        self,
        fps: float | None = None,
        *,
        cameras: Sequence[str] | None = None,
        horizon: int | None = None,
        dropouts: Dropouts = "refuse",
        max_gap: float = 0.0,
    ) -> "Steps":
        """A map-style dataset of rows. With a `horizon`, each has that many actions."""
        if not importlib.util.find_spec("torch"):
            raise CritterError('This needs torch. In the checkout, run: pip install ".[foresight]"')
        from critter.robot.datasets.pytorch import Steps

        return Steps(self, self.sampling(fps, cameras, dropouts, max_gap), horizon)

    def sampling(
        self,
        fps: float | None = None,
        cameras: Sequence[str] | None = None,
        dropouts: Dropouts = "refuse",
        max_gap: float = 0.0,
    ) -> Sampling:
        """Checked, and with this run's defaults."""
        if fps is not None and not 0 < fps <= FASTEST_FPS:
            raise CritterError(f"The rate must be above 0, and at most {FASTEST_FPS} rows a second.")
        if dropouts not in get_args(Dropouts):
            raise CritterError(f"Unknown way with dropouts '{dropouts}'. {suggest(dropouts, get_args(Dropouts))}")
        if not 0 <= max_gap <= 60:
            raise CritterError("The longest gap to hold over must be from 0 to 60 s.")
        for camera in cameras or ():
            if camera not in self.cameras:
                raise CritterError(f"{self.path} has no camera '{camera}'. {suggest(camera, self.cameras)}")
        chosen = self.cameras if cameras is None else list(dict.fromkeys(cameras))
        return Sampling(fps or self.fps, chosen, dropouts, max_gap)

    def rows(self, sampling: Sampling) -> Iterator[Rows]:
        """Every episode at a fixed rate. Dropouts are refused after the last, so that all of them can be named."""
        refused, given = list[str](), False
        for span in self._some_episodes():
            dropouts = list[Dropout]()
            for rows in self._rows(span, sampling, dropouts):
                given = True
                if not refused:
                    yield rows
            if dropouts:
                more = f", and {len(dropouts) - 1} more" * (len(dropouts) > 1)
                found = f"{dropouts[0].describe(span)}{more}."
                if sampling.dropouts == "refuse":
                    refused.append(f"{self.label(span)}: {found}")
                else:
                    done = "left out" if sampling.dropouts == "skip" else "split"
                    sampling.notes.append(f"{self.label(span)} is {done}: {found}")
        if refused:
            more = f"\n  and {len(refused) - _LISTED} more episodes" * (len(refused) > _LISTED)
            raise CritterError(
                "Rows at a fixed rate would hide dropouts:\n  " + "\n  ".join(refused[:_LISTED]) + f"{more}\n"
                "Leave those episodes out with --dropouts skip, cut them there with --dropouts split, "
                "or hold over short gaps with --max-gap SECONDS."
            )
        if not given:
            raise CritterError(" ".join([f"No episode of {self.path} has two rows.", *sampling.notes[:_LISTED]]))

    def label(self, span: Span) -> str:
        return f"Episode {span.number}" + f" ({span.run.name})" * (span.run != self.path)

    def pictures_at(self, span: Span, camera: str, times: np.ndarray) -> Iterator[np.ndarray]:
        """The pictures with these capture times, which never fall."""
        raise NotImplementedError

    def _some_episodes(self) -> list[Span]:
        if not self.episodes:
            raise CritterError(" ".join([f"{self.path} has no episode to read.", *self.notes]))
        return self.episodes

    def _arrays(self, span: Span, start: float, end: float, truth: bool) -> Arrays:
        raise NotImplementedError

    def _captures(self, span: Span, camera: str) -> np.ndarray:
        raise NotImplementedError

    def _rows(self, span: Span, sampling: Sampling, dropouts: list[Dropout]) -> Iterator[Rows]:
        """Adds to `dropouts`. With any, it gives rows only if they are to be split."""
        raise NotImplementedError
