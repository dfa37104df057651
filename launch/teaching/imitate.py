"""`critter imitate`: from teleop recordings to a policy folder, with what the demonstrator seems to have wanted."""

import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from critter.control.imitation.arbiter import Arbiter
from critter.control.imitation.cloning import chosen, fit_clone
from critter.control.imitation.demonstrations import Demonstrations, read_demonstrations
from critter.control.imitation.files import VERSION
from critter.control.imitation.intent import beliefs_over_time, infer_goal, infer_reward, usual_terms
from critter.control.imitation.world import World
from critter.control.learning.method import read_task
from critter.control.learning.problem import Problem
from critter.launch.catalogue import ROBOTS, find_class
from critter.launch.schema import look_for_modules_in, read_launch
from critter.launch.teaching.inputs import Paths, learn_table, paths_of
from critter.perception.formulas import Formulas
from critter.robot.errors import CritterError
from critter.robot.spec import Robot, Spec
from critter.robot.storage.files import check_unused, write_atomically, write_summary

PURSUIT = "learn.toml"
_MOST_FORMULAS = 100


def imitate(
    runs: Paths,
    out: str | Path,
    *,
    sources: Collection[str] = ("teleop",),
    channels: Sequence[str] = (),
    camera: str | None = None,
    include: Collection[str] = (),
    robot: str | None = None,
    goals: Sequence[str] = (),
    terms: Sequence[str] | None = None,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    report: bool = True,
) -> dict[str, Any]:
    """Clone a policy, and give what its summary.json holds.

    With `goals`, it also infers which was meant. With `terms`, it infers a reward from them: if empty, the usual ones.
    """
    began, out, paths = time.monotonic(), Path(out), paths_of(runs)
    check_unused(out)
    infers = bool(goals) or terms is not None
    if goals and terms is not None:
        raise CritterError("Give goals to choose among, or infer a reward, but not both.")
    if len(goals) == 1 or len(goals or terms or ()) > _MOST_FORMULAS:
        raise CritterError(f"Give from 2 to {_MOST_FORMULAS} goals to choose among, or up to {_MOST_FORMULAS} terms.")
    if camera and infers:
        raise CritterError("A reward cannot read pictures. Leave out --camera, or do not infer one.")
    if set and not infers:
        raise CritterError("--set is for the model behind --goal and --infer-reward. Leave it out.")
    look_for_modules_in(Path.cwd())
    shown = read_demonstrations(paths, include, _bundled_spec, _spec(robot) if robot else None, camera)
    if infers and not shown.spec.name:
        raise CritterError("A learner needs to know the robot, and this dataset does not say. Add --robot NAME.")
    fitted = fit_clone(shown, sources, channels, seed)
    summary = {"version": VERSION, "runs": list(map(str, paths)), "sources": list(sources), "seed": seed}
    summary |= fitted.facts | {"origins": shown.origins, "notes": shown.notes}
    beliefs, pursuit, arrays, facts = np.zeros((0, 0)), {}, dict[str, np.ndarray](), dict[str, Any]()
    if infers:
        table = learn_table({"channels": _seen(shown.spec, fitted.clone.outline.channels, goals or terms or ())}, set)
        world, theirs = _world(shown, sources, table, seed)
        intent = (
            infer_goal(world, theirs, goals)
            if goals
            else infer_reward(world, theirs, terms or usual_terms(world.problem))
        )
        arrays, facts = Arbiter(
            world.problem, world.cells, intent.policies, intent.belief, world.count(theirs)
        ).stored()
        summary |= {"reward": intent.reward, "explained": intent.explained, "tried": float((world.tries > 0).mean())}
        if goals:
            summary["goals"] = [{"goal": g, "probability": float(p)} for g, p in zip(goals, intent.belief, strict=True)]
            beliefs = beliefs_over_time(world, theirs, intent)
        pursuit = read_launch("learn") | {"description": "Learn to do what the demonstrator wanted"}
        pursuit |= {"robot": robot or shown.spec.name, "learn": table | {"reward": intent.reward}}
    fitted.clone.save(out, arrays, **facts)
    if pursuit:
        write_atomically(out / PURSUIT, tomli_w.dumps(pursuit).encode())
    summary["wall_seconds"] = round(time.monotonic() - began, 1)
    write_summary(out, summary)
    if report:
        from critter.launch.teaching.reports import write_imitation_report

        write_imitation_report(out, summary, fitted.real, fitted.predicted, shown.period, beliefs)
    return summary


def _world(
    shown: Demonstrations, sources: Collection[str], table: dict[str, Any], seed: int
) -> tuple[World, np.ndarray]:
    """The model learns from every step, whoever made it. The second array marks the demonstrator's."""
    problem = Problem(shown.spec, read_task(table))
    marked = list(shown.transitions(problem, chosen(shown, sources)))
    world = World(problem, [transition for transition, _ in marked], np.random.default_rng(seed))
    return world, np.array([theirs for _, theirs in marked])


def _seen(spec: Spec, cloned: Sequence[str], formulas: Sequence[str]) -> list[str] | None:
    """A state is what the clone reads and what the formulas do, but for an odometer, which only counts up."""
    parsed = Formulas(formulas, spec) if formulas else None
    read = {i for k in range(len(formulas)) if parsed for i in parsed.channels(k)}
    names = [c.name for i, c in enumerate(spec.channels) if c.kind != "odometer" and (i in read or c.name in cloned)]
    return names or None


def _bundled_spec(name: str) -> Spec | None:
    """A dataset may come from anyone, so no code that it names is imported."""
    return _spec(name) if name in ROBOTS else None


def _spec(robot: str) -> Spec:
    if not (spec := getattr(find_class(robot, ROBOTS, Robot), "spec", None)):
        raise CritterError(f"'{robot}' does not know its channels until it is opened. Leave out --robot.")
    return spec
