"""A stretch of a recording with its true times: where it has dropouts, and its rows at a fixed rate."""

import math
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from critter.robot.datasets.run import Dropout, Rows, Span
from critter.robot.messages import Frame, Observation
from critter.robot.storage.recording import Recording

ROUNDING = 1e-6
SHOT = np.dtype([("t", float), ("number", int), ("digest", int)])
"""A picture, without its data."""
_STALL = 3.5
"""A wait of this many times the usual one is a dropout."""
_STALL_SECONDS = 0.1, 0.5
"""But a shorter one than the first never is, and for a camera a longer one than the second always is."""
_EDGE = 0.5
"""Seconds by which a stream may begin after its run's first episode does, or end before the run."""
_WAKING = 5.0
"""The same for a camera that had given no frame yet."""
_MARGIN = 1.0


def readings(recording: Recording, start: float, end: float) -> np.ndarray:
    """A record for each observation."""
    spec = recording.spec
    record = [("seq", int), ("t", float), ("values", "f4", (len(spec.channels),))]
    record += [("action", "f4", (len(spec.actions),)), ("source", object), ("cause", int)]
    found = (o for _, o in recording.between(start - ROUNDING, end + ROUNDING, Observation))
    return np.fromiter(((o.seq, o.t, o.values, o.action, sys.intern(o.source), o.cause) for o in found), record)


def shots(recording: Recording, start: float, end: float, cameras: Sequence[str]) -> dict[str, np.ndarray]:
    """Of each camera's stream, in the order of capture."""
    found: dict[str, list[tuple[float, int, int]]] = {camera: [] for camera in cameras}
    for _, frame in recording.between(start - ROUNDING, end + ROUNDING, Frame) if cameras else ():
        if frame.camera in found:
            found[frame.camera].append((frame.t, frame.number, zlib.crc32(frame.data)))
    return {camera: np.sort(np.array(rows, SHOT), order="t") for camera, rows in found.items()}


class Timeline:
    """`start` and `end` close in a little where a run begins or ends, so that every row has all its parts.

    `held` has the capture times of cameras that are read on request. Their pictures stand until the next.
    """

    def __init__(
        self,
        recording: Recording,
        span: Span,
        first: bool,
        streams: Sequence[str],
        held: Mapping[str, np.ndarray],
        max_gap: float = 0.0,
    ) -> None:
        self.span, self._spec, self._max_gap = span, recording.spec, max_gap
        window = span.start - _MARGIN - max_gap, span.end + _MARGIN + max_gap
        self.readings = seen = readings(recording, *window)
        self.shots = shots(recording, *window, streams)
        self._captured = {camera: some["t"] for camera, some in self.shots.items()} | dict(held)
        # A reading is of use with the action after it, which the next observation holds.
        whole = np.isfinite(seen["values"][:-1]).all(axis=1) & np.isfinite(seen["action"][1:]).all(axis=1)
        self._usable = np.flatnonzero(whole & (np.diff(seen["seq"]) == 1))
        self._times = seen["t"][self._usable]

        self.start, self.end = span.start, span.end
        last = span.cut_short or span.end > recording.seconds - _EDGE
        for times in filter(len, [seen["t"][:-1], *(some["t"] for some in self.shots.values())]):
            if first and times[0] < span.start + _EDGE:
                self.start = max(self.start, times[0])
            if last and times[-1] > span.end - _EDGE:
                self.end = min(self.end, times[-1] + _usual(times))
        woke = [some["t"][0] for some in self.shots.values() if first and len(some) and some["number"][0] <= 1]
        woke = [t for t in woke if t < min(span.start + _WAKING, (span.start + span.end) / 2)]
        self.start = max([self.start, *woke, *(times[0] for times in held.values())])
        found = [*self._missing_readings(), *(gap for camera in streams for gap in self._missing_frames(camera))]
        self.dropouts = sorted(found) if self.start < self.end else []

    def skipped(self, camera: str) -> np.ndarray:
        """A time for each skip in a camera's numbers that is too short to be a dropout, and how many frames it lost."""
        times, lost = self.shots[camera]["t"], np.diff(self.shots[camera]["number"]) - 1
        small = (lost > 0) & (np.diff(times) <= self._longest_wait(times))
        return np.column_stack([times[1:], lost])[small & (times[1:] > self.start) & (times[1:] <= self.end)]

    def rows(self, fps: float) -> Iterator[Rows]:
        """For each stretch between dropouts that has two or more."""
        start = self.start
        for dropout in [*self.dropouts, Dropout(self.end, self.end, "")]:
            grid = start + np.arange(math.ceil((dropout.start - start - ROUNDING) * fps)) / fps
            if len(grid) > 1:
                at = self._usable[_newest(self._times, grid)]
                captured = {camera: times[_newest(times, grid)] for camera, times in self._captured.items()}
                now, then = self.readings[at], self.readings[["action", "source"]][at + 1]
                yield Rows(self.span, float(start), now["t"], now["values"], then["action"], then["source"], captured)
            start = max(start, dropout.end)

    def _missing_readings(self) -> Iterator[Dropout]:
        period, seen = self._spec.period, self.readings
        limits = np.full(len(self._times) + 1, max(_STALL * period, _STALL_SECONDS[0]))
        limits[np.diff(self._usable, prepend=-1, append=len(seen) - 1) != 1] = period
        for start, end in self._waits(self._times, period, np.maximum(limits, self._max_gap)):
            within = seen["values"][slice(*np.searchsorted(seen["t"], [start - period / 2, end]))]
            lost = [
                c.name for c, ok in zip(self._spec.channels, np.isfinite(within).all(axis=0), strict=True) if not ok
            ]
            named = ", ".join(lost[:3]) + f" and {len(lost) - 3} more" * (len(lost) > 3)
            yield Dropout(start, end, f"no reading (NaN) of {named}" if lost else "observations are missing")

    def _missing_frames(self, camera: str) -> Iterator[Dropout]:
        times = self.shots[camera]["t"]
        for start, end in self._waits(times, _usual(times), self._longest_wait(times)):
            yield Dropout(start, end, f"the camera '{camera}' dropped its frames")

    def _longest_wait(self, times: np.ndarray) -> float:
        return max(float(np.clip(_STALL * _usual(times), *_STALL_SECONDS)), self._max_gap)

    def _waits(self, times: np.ndarray, usual: float, limits: np.ndarray | float) -> list[tuple[float, float]]:
        """From when each overdue message was due, until the next came. There is a limit for each, and for the end."""
        before, after = np.append(-math.inf, times), np.minimum(np.append(times, math.inf), self.end)
        late = (after - before > limits + ROUNDING) & (after > self.start + ROUNDING)
        due = np.clip(before + usual, self.start, np.maximum(after, self.start))
        return list(zip(due[late].tolist(), after[late].tolist(), strict=True))


def _usual(times: np.ndarray) -> float:
    return min(float(np.median(np.diff(times))), _STALL_SECONDS[1]) if len(times) > 1 else 0.0


def _newest(times: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.searchsorted(times, grid + 2 * ROUNDING) - 1
