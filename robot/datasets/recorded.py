"""Our own recordings, one or a folder of them, as episodes."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from zlib import crc32

import numpy as np

from critter.robot.datasets import timeline
from critter.robot.datasets.run import Arrays, Dropout, Rows, Run, Sampling, Span
from critter.robot.datasets.timeline import ROUNDING, SHOT, Timeline
from critter.robot.errors import CritterError, suggest
from critter.robot.messages import Frame, Observation, Picture, Push, Truth
from critter.robot.storage.episodes import listed, runs_in
from critter.robot.storage.recording import Recording

ON_REQUEST = "front"
"""The name of a camera that gives `Picture`s."""
LEFT_OUT = ("discarded", "cut-short")
LONGEST = 1800.0
"""Seconds of rows in one stretch. LeRobot's float32 times are too coarse from 2048 s on."""
_FPS = 30


class RecordedRun(Run):
    """Where no episode was recorded, a whole run is one, or one for each episode of its pushes."""

    def __init__(self, path: Path, include: Collection[str] = ()) -> None:
        include = [include] if isinstance(include, str) else include
        for word in include:
            if word not in LEFT_OUT:
                raise CritterError(f"Cannot include '{word}'. {suggest(word, LEFT_OUT)}")
        self.path, self.notes, self.episodes = path, [], []
        self.recordings = dict(self._open(runs_in(path)))
        self._requested: dict[Path, np.ndarray] = {}
        found = {run: recording.episodes() for run, recording in self.recordings.items()}
        self.marked = any(found.values())
        """Whether its episodes were recorded as such."""
        self._firsts = {run: episodes[0].start for run, episodes in found.items() if episodes}
        for run, episodes in found.items():
            if not self.marked:
                self.episodes += self._natural(run)
            elif not episodes:
                self.notes.append(f"{run.name} has no episodes.")
            self.episodes += [
                Span(e.number, e.start, e.end, e.task, e.outcome, e.discarded, e.state != "saved", run)
                for e in episodes
            ]
        if len({span.number for span in self.episodes}) < len(self.episodes):  # runs that were moved together
            self.episodes = [replace(span, number=i) for i, span in enumerate(self.episodes)]
            self.notes.append("These runs share episode numbers, so all are numbered afresh from 0.")
        for word in LEFT_OUT:
            numbers = dict.fromkeys(span.number for span in self.episodes if getattr(span, word.replace("-", "_")))
            if numbers and word not in include:
                self.episodes = [span for span in self.episodes if span.number not in numbers]
                which = ", ".join(map(str, list(numbers)[:20])) + ", ..." * (len(numbers) > 20)
                self.notes.append(f"Episodes left out as {word}: {which}. To keep them, add --include {word}.")

        used = list(dict.fromkeys(span.run for span in self.episodes) or self.recordings)
        self.spec = self.recordings[used[0]].spec
        self.names, self.action_names = _names(self.recordings[used[0]])
        self.same_robot(used)
        self.cameras = list(dict.fromkeys(camera for run in used for camera in self._cameras_of(run)))
        self.fps = max(1, min(_FPS, round(1 / self.spec.period)))

    def same_robot(self, runs: Collection[Path]) -> None:
        for run in runs:
            if _names(self.recordings[run]) != (self.names, self.action_names):
                raise CritterError(f"{run} has other channels or actions than the rest of {self.path}. Move it out.")

    def timelines(self, span: Span, cameras: Sequence[str], max_gap: float = 0.0) -> Iterator[Timeline]:
        """One, unless the episode is very long."""
        held = {ON_REQUEST: self.requested(span.run)["t"]} if ON_REQUEST in cameras and self.holds(span.run) else {}
        streams = [camera for camera in cameras if camera not in held]
        parts = max(1, math.ceil((span.end - span.start - ROUNDING) / LONGEST))
        for start, end in pairwise(np.linspace(span.start, span.end, parts + 1).tolist()):
            part, first = replace(span, start=start, end=end), start == self._firsts[span.run]
            yield Timeline(self.recordings[span.run], part, first, streams, held, max_gap)

    def holds(self, run: Path) -> bool:
        """Whether its camera was read only on request."""
        return self.recordings[run].holds(Picture) and not self.recordings[run].holds(Frame)

    def requested(self, run: Path) -> np.ndarray:
        """A `SHOT` for each `Picture`, numbered by its `seq`."""
        if run not in self._requested:
            found = ((p.t, p.seq, crc32(p.data)) for _, p in self.recordings[run].between(0, math.inf, Picture))
            self._requested[run] = np.sort(np.fromiter(found, SHOT), order="t")
        return self._requested[run]

    def jpegs_at(self, span: Span, camera: str, times: np.ndarray) -> Iterator[bytes]:
        """As `pictures_at`. A picture that is held is the same object again."""
        if not len(times):
            return
        held, wanted = self.holds(span.run), set(times.tolist())
        window = times[0] - ROUNDING, max(times[-1], 0) + ROUNDING
        found = (m for _, m in self.recordings[span.run].between(*window, Picture if held else Frame))
        early: dict[float, bytes] = {}
        for t, count in zip(*np.unique(times, return_counts=True), strict=True):
            while t not in early:
                if (message := next(found, None)) is None:
                    raise CritterError(f"{span.run} has no picture from '{camera}' at t = {t:.3f}.")
                if message.t in wanted and (held or message.camera == camera):
                    early[message.t] = message.data
            yield from [early.pop(t)] * count

    def pictures_at(self, span: Span, camera: str, times: np.ndarray) -> Iterator[np.ndarray]:
        from critter.robot.pictures import decode

        return (decode(data, f"A picture of episode {span.number}") for data in self.jpegs_at(span, camera, times))

    def _open(self, runs: list[Path]) -> Iterator[tuple[Path, Recording]]:
        """A session that died as it began must not keep the others from being read."""
        stillborn = [run for run in runs if run != self.path and not any(f.stat().st_size for f in run.glob("*.mcap"))]
        for run in runs:
            if run in stillborn and len(stillborn) < len(runs) and not listed(run):
                self.notes.append(f"{run.name} is empty.")
            else:
                yield run, Recording(run)

    def _natural(self, run: Path) -> list[Span]:
        recording = self.recordings[run]
        first = next((o.t for _, o in recording.between(0, math.inf, Observation)), None)
        if first is None:
            self.notes.append(f"{run.name} holds no observation.")
            return []
        self._firsts[run] = first
        begun: dict[int, float] = {}
        if recording.holds(Push):
            captured = {int(shot["number"]): float(shot["t"]) for shot in self.requested(run)}
            for _, push in recording.between(0, math.inf, Push):
                begun.setdefault(push.episode, captured.get(push.before, push.t))
        cuts, task = [first, *list(begun.values())[1:], recording.seconds], "Push objects" * bool(begun)
        return [Span(i, *ends, task, run=run) for i, ends in enumerate(pairwise(cuts), len(self.episodes))]

    def _cameras_of(self, run: Path) -> Sequence[str]:
        return [ON_REQUEST] if self.holds(run) else self.recordings[run].spec.cameras * self.marked

    def _arrays(self, span: Span, start: float, end: float, truth: bool) -> Arrays:
        recording = self.recordings[span.run]
        if end == span.end < recording.seconds:
            end -= 2 * ROUNDING  # what is read at its very end is the next episode's
        seen = timeline.readings(recording, start, end)
        arrays = {key: seen[key] for key in ("seq", "t", "values", "action", "source")}
        if truth:
            arrays["truth"] = np.full((len(seen), 3), np.nan)
            for _, pose in recording.between(start - ROUNDING, end + ROUNDING, Truth):
                if (at := np.searchsorted(seen["seq"], pose.seq)) < len(seen) and seen["seq"][at] == pose.seq:
                    arrays["truth"][at] = pose.x, pose.y, pose.yaw
        return arrays

    def _captures(self, span: Span, camera: str) -> np.ndarray:
        if self.holds(span.run):
            times = self.requested(span.run)["t"]
            return times[(times >= span.start) & (times < span.end)]
        return timeline.shots(self.recordings[span.run], span.start, span.end, [camera])[camera]["t"]

    def _rows(self, span: Span, sampling: Sampling, dropouts: list[Dropout]) -> Iterator[Rows]:
        def lines() -> Iterator[Timeline]:
            return self.timelines(span, sampling.cameras, sampling.max_gap)

        if sampling.dropouts == "skip" and span.end - span.start > LONGEST:  # all of it goes, or none
            dropouts += [dropout for line in lines() for dropout in line.dropouts]
            if dropouts:
                return
        given, skipped = False, 0
        for line in lines():
            dropouts += line.dropouts
            if not dropouts or sampling.dropouts == "split":
                skipped += sum(int(line.skipped(camera)[:, 1].sum()) for camera in line.shots)
                if (cut := (line.span.end - line.span.start) - (line.end - line.start)) > 0.1:
                    why = "where its run begins or ends without a picture or a reading"
                    sampling.notes.append(f"{self.label(span)} is {cut:.2f} s shorter, {why}.")
                for rows in line.rows(sampling.fps):
                    given = True
                    yield rows
        if skipped:
            sampling.notes.append(f"{self.label(span)} lacks {skipped} frame{'s' * (skipped > 1)}. Each is held over.")
        if not given and not dropouts:
            sampling.notes.append(f"{self.label(span)} is left out: it is too short for two rows.")


def _names(recording: Recording) -> tuple[list[str], list[str]]:
    return [c.name for c in recording.spec.channels], [a.name for a in recording.spec.actions]
