"""What can go wrong in a recording without anyone noticing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from critter.robot.datasets.recorded import ON_REQUEST, RecordedRun
from critter.robot.datasets.run import Dropout, Span
from critter.robot.datasets.timeline import Timeline
from critter.robot.messages import Command
from critter.robot.spec import Channel, Spec, bounds
from critter.robot.storage.recording import Recording

_FROZEN = 3, 0.25
"""Pictures, and seconds. A sensor has noise, so its pictures are never the same to the byte."""
_STUCK_SECONDS, _STUCK_JOINT_SECONDS, _DEAD_SECONDS = 3.0, 1.0, 10.0
_ASKED = 0.05
"""The share of its range by which a goal must move, for its joint to be expected to follow."""
_STRAINING = 0.5
_RESTING_KINDS = ("bump", "cliff", "battery", "temperature", "load")
_LIVELY_KINDS = ("range", "light", "thermal", "accel", "gyro")
_LIVELY = 30
"""Any other channel is stuck once it has missed this many changes, at the rate that it otherwise has."""
_SLIGHT = 0.01
"""Of an action's range."""
_HELD_SECONDS = 0.5
_IDLE_SHARE, _IDLE_STEP = 0.1, 0.5
"""An episode is idle if it moves in under this share of its steps, of this many seconds."""


class Finding(NamedTuple):
    kind: str
    episode: Span
    start: float
    """In its run's time."""
    text: str


def findings(run: RecordedRun, span: Span) -> list[Finding]:
    found, moving = [], []
    for line in run.timelines(span, run.cameras):
        recording = run.recordings[span.run]
        spec, seen = recording.spec, line.readings
        seen = seen[(seen["t"] >= line.span.start) & (seen["t"] <= line.span.end)]
        shots = {ON_REQUEST: run.requested(span.run)} if run.holds(span.run) else line.shots
        stretches = {
            "dropout": line.dropouts,
            "frozen frames": [still for camera in shots for still in _frozen(camera, shots[camera], line.span)],
            "stuck sensor": _stuck(spec, seen) if len(seen) > 1 else (),
            "clipped actions": _clipped(recording, line, seen) if len(seen) > 1 else (),
        }
        for kind, some in stretches.items():
            found += [Finding(kind, span, stretch.start, stretch.describe(span)) for stretch in some]
        for camera in line.shots:
            if len(skips := line.skipped(camera)):
                at, lost = skips[0, 0], int(skips[:, 1].sum())
                text = f"the camera '{camera}' dropped {lost}, first {at - span.start:.2f} s in (t = {at:.2f})"
                found.append(Finding("dropped frames", span, at, text))
        moving += _moving(spec, seen)
    if run.marked and moving and np.mean(moving) < _IDLE_SHARE:
        text = f"the robot is told to move in {np.mean(moving):.0%} of its {span.end - span.start:.1f} s"
        found.append(Finding("idle", span, span.start, text))
    return sorted(found, key=lambda finding: finding.start)


def _runs(mask: np.ndarray) -> np.ndarray:
    """The start and end of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _frozen(camera: str, shots: np.ndarray, span: Span) -> Iterator[Dropout]:
    shots = shots[(shots["t"] >= span.start) & (shots["t"] <= span.end)]
    for first, last in _runs(np.diff(shots["digest"]) == 0):
        if last - first + 1 >= _FROZEN[0] and shots["t"][last] - shots["t"][first] >= _FROZEN[1]:
            yield Dropout(shots["t"][first], shots["t"][last], f"the camera '{camera}' gave the same picture")


def _stuck(spec: Spec, seen: np.ndarray) -> Iterator[Dropout]:
    """A reading that stays the same to the bit, while the robot does what should change it."""
    t, action, (low, high) = seen["t"], seen["action"], bounds(spec.actions)
    goals = {a.name: i for i, a in enumerate(spec.actions)} if spec.arm else {}
    driven = np.append(0, np.cumsum(np.diff(t) * (np.abs(action[1:]) > 5 * _SLIGHT * (high - low)).any(axis=1)))
    names = [channel.name for channel in spec.channels]
    for channel, values in zip(spec.channels, seen["values"].T, strict=True):
        same = values[1:] == values[:-1]
        flats = _runs(same)
        for first, last in flats[t[flats[:, 1]] - t[flats[:, 0]] >= _STUCK_JOINT_SECONDS]:
            flat = slice(first + 1, last + 1)  # the first action came before it
            if channel.name in goals:
                i, load = goals[channel.name], f"{channel.name}_load"
                goal = action[flat, i]
                if i == len(goals) - 1:  # a jaw that holds something cannot close
                    goal = np.maximum(goal, values[first])
                apart = np.abs(goal - values[first]) > _ASKED * (high - low)[i] / 2
                strain = np.abs(seen["values"][flat, names.index(load)][apart]) if load in names else np.zeros(0)
                blocked = (strain > _STRAINING).sum() > len(strain) / 3
                stuck = np.ptp(goal[t[flat] < t[last] - 0.2]) > _ASKED * (high - low)[i] and not blocked
            else:
                asked, elsewhere = driven[last] - driven[first], t[-1] - t[0] - (t[last] - t[first])
                changes = (~same).sum() / max(elsewhere, _STUCK_SECONDS) * asked
                varied = int((np.ptp(action[flat], axis=0) > 2 * _ASKED * (high - low)).sum())
                dead = last - first == len(same) and asked >= _DEAD_SECONDS and varied > 1
                stuck = asked >= _STUCK_SECONDS and _should_change(channel, values[first], changes, varied > 0, dead)
            if stuck:
                yield Dropout(t[first], t[last], f"{channel.name} stayed at {values[first]:g}")


def _should_change(channel: Channel, value: float, changes: float, varied: bool, dead: bool) -> bool:
    """`changes` were to be expected. The actions `varied`. It is `dead` if it never changed, whatever the robot did."""
    if channel.kind in _RESTING_KINDS:
        return False
    if channel.kind in ("wheel", "current"):  # an omni wheel may all but rest while the others drive
        return dead or (varied and abs(value) > _ASKED * (channel.high - channel.low))
    if channel.kind in ("accel", "gyro") and varied:
        return True
    if value == 0 or not channel.low < value < channel.high:  # at rest, with nothing in sight, or saturated
        return channel.kind == "range" and channel.noise > 0 and value == 0 and (dead or changes >= _LIVELY)
    return channel.kind in _LIVELY_KINDS or channel.noise > 0 or changes >= _LIVELY


def _clipped(recording: Recording, line: Timeline, seen: np.ndarray) -> Iterator[Dropout]:
    """Commands beyond an action's range, and a person's that the gate kept an arm from following."""
    spec, width = recording.spec, len(recording.spec.actions)
    commands = (c for _, c in recording.between(line.span.start - 1, line.span.end + 1, Command))
    rows = ((c.cause, c.priority, c.action) for c in commands if c.action.shape == (width,))
    asked = np.fromiter(rows, [("cause", int), ("priority", "U6"), ("action", "f4", (width,))])
    asked = np.sort(asked[(asked["cause"] >= seen["seq"][0]) & (asked["cause"] <= seen["seq"][-1])], order="cause")
    times, (low, high) = np.interp(asked["cause"], seen["seq"], seen["t"]), bounds(spec.actions)
    beyond = np.maximum(low - asked["action"], asked["action"] - high)
    for i, action in enumerate(spec.actions):
        if (over := beyond[:, i] > _SLIGHT * (high - low)[i]).any():
            most = f"up to {beyond[over, i].max():.3g} {action.unit} beyond its range"
            what = f"{over.sum()} of {len(over)} commands took {action.name} {most}, on and off"
            yield Dropout(times[over][0], times[over][-1], what)
    person = asked[asked["priority"] == "teleop"]
    if spec.arm and len(person):
        answered = person[np.minimum(np.searchsorted(person["cause"], seen["cause"]), len(person) - 1)]
        short = np.abs(np.clip(answered["action"], low, high) - seen["action"]) > _ASKED * (high - low)
        slow = np.abs(np.gradient(seen["action"], axis=0)).max(axis=1) < 0.05 * spec.arm.speed * spec.period
        heeded = (seen["source"] == "teleop") & (answered["cause"] == seen["cause"])
        for first, end in _runs(heeded & short.any(axis=1) & slow):
            if seen["t"][end - 1] - seen["t"][first] >= _HELD_SECONDS:
                yield Dropout(seen["t"][first], seen["t"][end - 1], "the safety gate held the arm back")


def _moving(spec: Spec, seen: np.ndarray) -> list[bool]:
    """For each step. An arm's actions are positions, and a rover's are speeds."""
    low, high = bounds(spec.actions)
    steps = np.array_split(seen["action"] / (high - low), max(1, round(len(seen) * spec.period / _IDLE_STEP)))
    if spec.arm:
        return [np.ptp(step, axis=0).max() > _SLIGHT / 3 for step in steps if len(step)]
    return [np.abs(step).max() > _SLIGHT for step in steps if len(step)]
