"""Recordings, ours or LeRobot's, as stretches of readings and actions in a robot's own units."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from critter.control.imitation.eye import Eye, thumbnails
from critter.control.learning.problem import Problem, State
from critter.control.learning.transitions import Transition
from critter.robot.datasets import open_run
from critter.robot.datasets.lerobot import SENSORS, STATE, units
from critter.robot.datasets.recorded import RecordedRun
from critter.robot.datasets.run import Run
from critter.robot.errors import CritterError
from critter.robot.spec import Channel, Spec

UNKNOWN = ""
"""The name of a robot that a dataset does not tell."""
FAILURE = "failure"
_DRIVERS = "teleop", "policy", ""
_RATE = 20.0
_LONGEST_GAP = 0.25
_MOST_PICTURES = 100_000
_STOPPING = 0.3
"""Seconds at the start of a standstill that count as stopping, and not yet as idling."""
_STILL = 0.01
"""Of a joint's range in a second."""


class Stretch(NamedTuple):
    """Unbroken rows: a reading, the action that followed it, and who chose that. A channel not recorded is NaN."""

    values: np.ndarray
    action: np.ndarray
    source: np.ndarray
    corrects: bool = False
    """A policy drove in its run, so whatever a person did there is a correction."""


@dataclass(frozen=True)
class Demonstrations:
    spec: Spec
    period: float
    stretches: list[Stretch]
    origins: list[str]
    notes: list[str]
    eye: Eye | None = None
    """If a camera is read. Its channels are then the last of `spec`."""

    def idle(self, stretch: Stretch) -> np.ndarray:
        """Rows in which nothing is asked of the robot, or nothing new of its joints."""
        still: Any
        if joints := positions(self.spec):
            moves = np.abs(np.diff(np.hstack([stretch.action, stretch.values[:, joints]]), axis=0))
            spans = [action.high - action.low for action in self.spec.actions] * 2
            still = np.append(True, (moves <= _STILL * self.period * np.array(spans)).all(axis=1))
        else:
            still = ~stretch.action.any(axis=1) & (not (self.spec.turns or any(a.whole for a in self.spec.actions)))
        rows = np.arange(len(still))
        since = rows - np.maximum.accumulate(np.where(still, -math.inf, rows))
        return since * self.period > _STOPPING

    def transitions(self, problem: Problem, left_out: Sequence[np.ndarray]) -> Iterator[tuple[Transition, bool]]:
        """Of the problem's length, each with whether its row has no reason to be left out."""
        rows = 1 if self.spec.turns else max(1, round(problem.task.step / self.period))
        terminals = self.spec.of_kind("terminal")
        for (values, action, source, _), why in zip(self.stretches, left_out, strict=True):
            steady, driven = np.append(True, (action[1:] == action[:-1]).all(axis=1)), np.isin(source, _DRIVERS)
            for i in range(len(values) - rows):
                # A step within which a few choices change would teach the model the wrong move. A stick always changes.
                if driven[i : i + rows].all() and (steady[i + 1 : i + rows].all() or source[i] != "policy"):
                    before, after = (State(k, k * self.period, values[k]) for k in (i, i + rows))
                    ends = bool((after.values[terminals] > 0.5).any())
                    yield Transition(before, action[i], 1, source[i], math.nan, after, False, ends), why[i] == ""


def positions(spec: Spec) -> list[int]:
    """If every action is a place for a joint to go, the channels that read those joints. Otherwise none."""
    read = {(channel.name, channel.unit): i for i, channel in enumerate(spec.channels)}
    found = [read.get((action.name, action.unit)) for action in spec.actions if "/" not in action.unit]
    joints = [i for i in found if i is not None]
    return joints if len(joints) == len(spec.actions) else []


def read_demonstrations(
    paths: Sequence[Path],
    include: Collection[str],
    spec_of: Callable[[str], Spec | None],
    robot: Spec | None = None,
    camera: str | None = None,
) -> Demonstrations:
    """`spec_of` finds a robot that a LeRobot dataset names. `robot` says which it is, if the dataset does not."""
    if not paths:
        raise CritterError("Give at least one run to learn from.")
    runs = [open_run(path, [word for word in include if word != FAILURE]) for path in paths]
    known = [run.spec if isinstance(run, RecordedRun) else spec_of(_facts(run)["robot"]) for run in runs]
    spec = robot or next((each for each in known if each), None) or _spec_from(runs[0])
    for path, theirs in zip(paths, known, strict=True):
        if theirs and theirs.name != spec.name:
            raise CritterError(f"{path} is of the robot '{theirs.name}', not '{spec.name}'. A policy has one robot.")
    rate = min(_RATE, 1 / spec.period) / (1 + spec.turns)  # a turn takes a tick to answer
    stretches, notes, origins, seen = [], [], set[str](), list[np.ndarray]()
    for run in runs:
        sampling = run.sampling(rate, [camera] if camera else (), "split", _LONGEST_GAP)
        ours, episodes = _converter(run, spec), list(run.rows(sampling))
        driven = {rows.span.run for rows in episodes if (rows.source == "policy").any()}
        failed = {rows.span.number for rows in episodes if rows.span.outcome == FAILURE and FAILURE not in include}
        kept = [rows for rows in episodes if rows.span.number not in failed]
        stretches += [Stretch(*ours(rows.values, rows.action), rows.source, rows.span.run in driven) for rows in kept]
        if camera:
            if sum(len(stretch.values) for stretch in stretches) > _MOST_PICTURES:
                raise CritterError(f"A clone learns from at most {_MOST_PICTURES:,} pictures. Give fewer episodes.")
            seen += [thumbnails(run.pictures_at(rows.span, camera, rows.captured[camera])) for rows in kept]
        notes += [*run.notes, *sampling.notes]
        if failed:
            notes.append(f"Failed episodes of {run.path} left out: {len(failed)}. To keep them, add --include failure.")
        if run.cameras and not camera:
            notes.append(f"The pictures of {run.path} are not used. To use them, add --camera {run.cameras[0]}.")
        recorded = [each.origin for each in run.recordings.values()] if isinstance(run, RecordedRun) else None
        origins.update(recorded or _facts(run)["origins"])
    if eye := Eye.fit(np.concatenate(seen)) if seen else None:
        spec, places = eye.added_to(spec), (np.array([eye(thumbnail) for thumbnail in some]) for some in seen)
        stretches = [s._replace(values=np.hstack([s.values, more])) for s, more in zip(stretches, places, strict=True)]
    return Demonstrations(spec, 1 / rate, stretches, sorted(origins), notes, eye)


def _facts(run: Any) -> dict[str, Any]:
    """The robot and the origins that a LeRobot dataset gives. An SO arm is known by its joints."""
    arm = "so101" if [_plain(name) for name in run.action_names] == units.SO_JOINTS else UNKNOWN
    origins = run.ours.get("origins")
    return {
        "robot": str(run.ours.get("robot") or arm),
        "origins": [str(origin) for origin in origins] if isinstance(origins, list) else ["unknown"],
    }


def _plain(name: str) -> str:
    """A column's name as a channel's."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name.removesuffix(".pos").removeprefix("main_"))
    return plain if plain[:1].isalpha() and plain not in ("seq", "t") else f"x_{plain}"


def _spec_from(run: Run) -> Spec:
    """For a robot that we do not know: the dataset's names, with the ranges that it used."""
    if not (run.names and run.action_names):
        raise CritterError(f"{run.path} needs both readings and actions, for a policy to be learnt from it.")
    arrays = run.arrays()

    def channels(names: list[str], rows: np.ndarray) -> tuple[Channel, ...]:
        ranges = zip(names, np.nan_to_num(rows).min(axis=0).tolist(), np.nan_to_num(rows).max(axis=0), strict=True)
        return tuple(
            Channel(_plain(name), "", low, float(high) if high > low else low + 1) for name, low, high in ranges
        )

    parts = channels(run.names, arrays["values"]), channels(run.action_names, arrays["action"])
    return Spec(_facts(run)["robot"], *parts, 1 / max(run.fps, _RATE))


def _converter(run: Run, spec: Spec) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """From a run's columns to the spec's, by name."""
    stored = {} if isinstance(run, RecordedRun) else units.features(spec)
    columns = {_plain(column.name): column for key in (STATE, SENSORS) for column in stored.get(key, ())}
    plain = str if isinstance(run, RecordedRun) else _plain
    names, action_names = [plain(name) for name in run.names], [plain(name) for name in run.action_names]
    if missing := [action.name for action in spec.actions if action.name not in action_names]:
        raise CritterError(f"{run.path} has no action '{missing[0]}', so it is not of the same robot as '{spec.name}'.")

    def ours(rows: np.ndarray, theirs: list[str], wanted: Sequence[Channel]) -> np.ndarray:
        found = np.full((len(rows), len(wanted)), np.nan, np.float32)
        for i, name in enumerate(channel.name for channel in wanted):
            if name in theirs:
                column = columns.get(name, units.Column(name, ""))
                found[:, i] = rows[:, theirs.index(name)] / column.scale + column.zero
        return found

    return lambda values, action: (ours(values, names, spec.channels), ours(action, action_names, spec.actions))
