"""`critter distil`: from a slow planner to a fast policy, by DAgger in the planner's own model."""

import math
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from critter.control.imitation.dagger import Progress, dagger
from critter.control.imitation.files import VERSION
from critter.control.imitation.uct import UctSchool
from critter.control.imitation.world import World
from critter.control.learning.method import read_task
from critter.control.learning.problem import Problem
from critter.control.learning.shaping import Shaping
from critter.control.learning.transitions import Transitions
from critter.control.pushing.school import PushSchool
from critter.firmware_bridge.so101 import SPEC
from critter.launch.teaching.inputs import Paths, learn_table, paths_of, recordings_of, stored_table
from critter.perception.video.files import WEIGHTS, find_model
from critter.robot.errors import CritterError
from critter.robot.messages import Observation
from critter.robot.storage.files import check_unused, replacing, write_summary
from critter.robot.storage.tensors import origins_of

LABELS, ROUNDS = 3000, 4
_MOST_LABELS = 100_000


def distil(
    teacher: Paths,
    out: str | Path,
    *,
    labels: int = LABELS,
    rounds: int = ROUNDS,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    progress: Progress = lambda *_: None,
    report: bool = True,
) -> dict[str, Any]:
    """`teacher` is a video model, for the pushing planner; or runs, for UCT over a model that is learnt from them."""
    began, out, paths, rng = time.monotonic(), Path(out), paths_of(teacher), np.random.default_rng(seed)
    check_unused(out)
    if not (1 <= rounds <= 20 and 10 * rounds <= labels <= _MOST_LABELS):
        raise CritterError(
            f"Give from 1 to 20 rounds, at least 10 labels for each, and at most {_MOST_LABELS:,} in all."
        )
    if any((path / WEIGHTS).is_file() or path.suffix == ".safetensors" for path in paths):
        if len(paths) > 1 or set:
            raise CritterError("A video model teaches alone. Give no other folder, and no --set.")
        facts = _pushing(paths[0], out, labels, rounds, rng, progress)
    else:
        facts = _searching(paths, out, labels, rounds, rng, progress, set)
    summary = {"version": VERSION, "teacher": list(map(str, paths)), "seed": seed, "labels": labels, **facts}
    summary["wall_seconds"] = round(time.monotonic() - began, 1)
    write_summary(out, summary)
    if report:
        from critter.launch.teaching.reports import write_distillation_report

        write_distillation_report(out, summary)
    return summary


def _pushing(folder: Path, out: Path, labels: int, rounds: int, rng: np.random.Generator, progress: Progress) -> Any:
    path = find_model(folder)
    from critter.perception.video.flow import Flow
    from critter.perception.video.models import load_model

    if not isinstance(model := load_model(path, SPEC), Flow):
        raise CritterError(f"{folder} is not a flow model. Only that kind can push made-up objects.")
    with model.alone():
        pupil, record = dagger(PushSchool(model, SPEC, rng), labels, rounds, progress)
    with replacing(out / WEIGHTS) as copy:  # for the learner of `push`, and for planner.distilled = false
        shutil.copyfile(path, copy)
    pupil.save(out, SPEC, origins_of(path))
    return {"planner": "foresight", "robot": SPEC.name, "launch": "push-fast", "rounds": record}


def _searching(
    paths: list[Path],
    out: Path,
    labels: int,
    rounds: int,
    rng: np.random.Generator,
    progress: Progress,
    changes: Mapping[str, Any] | None,
) -> Any:
    recordings = recordings_of(paths)
    spec, table = recordings[0].spec, learn_table(stored_table(recordings[0].folder, "learn"), changes)
    if not (problem := Problem(spec, read_task(table))).formula:
        raise CritterError(f"'{spec.name}' has no reward of its own. Give one with --set learn.reward=FORMULA.")
    steps = (t for each in recordings for t in Transitions(problem).feed(o for _, o in each.read(Observation)))
    usable = [t for t in steps if math.isfinite(t.reward) and t.source != "reflex"]
    if problem.shaped:  # as a learner's is, or a crawler curls up and stays so
        shaping = Shaping(problem)
        usable = [shaped for t in usable for shaped in shaping.feed(t)] or usable
    world = World(problem, usable, rng)
    school = UctSchool(world, sorted({each.origin for each in recordings}), rng)
    clone, record = dagger(school, labels, rounds, progress)
    clone.save(out)
    model = {"steps": len(world.transitions), "cells": len(world.tries), "tried": float((world.tries > 0).mean())}
    return {
        "planner": "uct",
        "robot": spec.name,
        "launch": "imitate",
        "reward": problem.formula,
        "model": model,
        "rounds": record,
    }
