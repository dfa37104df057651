"""`critter assess`: what a policy would earn, from logs of another, before it touches the robot."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from critter.control.assessment.logs import BLUR, Log, Task, read_log
from critter.control.assessment.verdict import MOST_STEPS, judge
from critter.control.imitation.files import holds_policy
from critter.control.learning.method import METHODS, read_task
from critter.control.learning.problem import Problem
from critter.launch.catalogue import NODES
from critter.launch.options import for_nodes
from critter.launch.runner import prepare
from critter.launch.schema import Launch, read_launch
from critter.launch.teaching.inputs import Paths, learn_table, paths_of, recordings_of, stored_table
from critter.launch.wiring import Part, Plan
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Glance, Observation, Weights
from critter.robot.node import Context, Node
from critter.robot.settings import WallTask, convert, read_toml
from critter.robot.spec import Robot, Spec
from critter.robot.storage.checkpoints import checkpoint_path, restore
from critter.robot.storage.files import check_unused, write_summary
from critter.robot.storage.recording import Recording

VERSION = 1
SECONDS = 60.0
_NOT_POLICIES = "back-away", "leader"


def assess(
    policy: str | Path,
    runs: Paths,
    out: str | Path | None = None,
    *,
    reward: str | None = None,
    seconds: float = SECONDS,
    exploring: bool = False,
    load: str | Path | None = None,
    model: str | Path | None = None,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Gives what summary.json holds. `policy` is a run folder, a clone, or a launch file with `load` or `model`.

    It is judged as it runs frozen, unless `exploring`.
    """
    began, recordings = time.monotonic(), recordings_of(runs)
    if out:
        check_unused(Path(out))
    if not 0 < seconds <= 1e9:
        raise CritterError("--seconds must be above 0.")
    spec, changes = recordings[0].spec, {"load": load, "frozen": not exploring, "seed": seed, **(set or {})}
    plan = _plan(policy, spec, model, changes)
    part, task = _actor(plan, policy), _task(plan, recordings, reward)
    step = task.problem.task.step
    context = Context(part.name, spec, step, seed, plan.launch.frozen)
    log = read_log((((o for _, o in r.read(Observation)), _node(plan, part, context)) for r in recordings), task)
    verdict = judge(log, max(1, round(seconds / step)), np.random.default_rng(seed))
    draws = verdict.pop("draws")
    summary = {
        "version": VERSION,
        "policy": str(policy),
        "runs": list(map(str, paths_of(runs))),
        "robot": spec.name,
        "frozen": plan.launch.frozen,
        "reward": "the wall follower's" if task.wall else task.problem.formula,
        "step_seconds": step,
        **verdict,
        "notes": _notes(log, verdict["horizon_steps"]),
        "wall_seconds": round(time.monotonic() - began, 1),
    }
    if out:
        from critter.launch.teaching.reports import write_assessment_report

        write_summary(Path(out), summary)
        write_assessment_report(Path(out), summary, draws)
    return summary


def _notes(log: Log, horizon: int) -> list[str]:
    notes = {
        f"Actions are continuous, so the ratios allow for noise of {BLUR / 2:.0%} of their range.": log.blurred,
        f"Only the first {MOST_STEPS:,} steps of a run are counted.": horizon == MOST_STEPS,
        f"No logged episode reached a time limit. What a policy would earn after {horizon:,} steps is not counted.": (
            log.ends.any() and log.terminal[log.ends].all()
        ),
    }
    return [text for text, holds in notes.items() if holds]


def _plan(policy: str | Path, spec: Spec, model: str | Path | None, changes: dict[str, Any]) -> Plan:
    """The policy's nodes, on a robot that is only a spec."""
    if holds_policy(policy):
        table, model = read_launch("imitate"), policy
    elif (folder := Path(policy)).is_dir():
        table = _stored_launch(folder, spec)
    else:
        table = read_launch(policy)
    for key in ("port", "sim", "device"):
        table.pop(key, None)
    stand_in = type("Logged", (Robot,), {"spec": spec})
    changes = {"robot": spec.name} | for_nodes(table, model=model) | changes
    return prepare(table, changes, record=False, classes={spec.name: stand_in})


def _stored_launch(folder: Path, spec: Spec) -> dict[str, Any]:
    """A run folder may come from anyone, so no code that it names is imported."""
    if not (path := folder / "launch.toml").is_file():
        raise CritterError(f"{folder} is not a policy. Give a run folder, a clone, or a launch file.")
    table = read_toml(path, "launch file")
    launch = convert(table, Launch, "")
    if (theirs := Recording(folder).spec.name if any(folder.glob("*.mcap")) else launch.robot) != spec.name:
        raise CritterError(f"{folder} is a policy for another robot, '{theirs}'. The logs are of '{spec.name}'.")
    nodes = {name: node for name, node in launch.nodes.items() if str(node.get("use")) in NODES}
    if "actor" in launch.nodes.keys() - nodes.keys() or str((launch.learn or {}).get("method", "q")) not in METHODS:
        raise CritterError(
            f"{folder} ran code of its own, and a run folder is never trusted to import code. "
            f"If you trust it, give {path} as the policy, with --load {folder}"
        )
    return table | {"nodes": nodes, "load": str(folder) if (folder / "checkpoint").is_dir() else None}


def _actor(plan: Plan, policy: str | Path) -> Part:
    drivers = [part for part in plan.parts if Command in part.kind.outputs and part.use not in _NOT_POLICIES]
    drivers = [part for part in drivers if part.name == "actor"] or drivers
    if len(drivers) != 1:
        raise CritterError(f"{policy} needs one node that drives, or one named 'actor', for there to be a policy.")
    kind = drivers[0].kind
    if missing := [each for each in kind.inputs if each not in (Observation, Weights, Glance, *kind.optional_inputs)]:
        raise CritterError(f"'{drivers[0].name}' acts on {missing[0].__name__}, and only observations are replayed.")
    if kind.learns() and not plan.launch.load:
        raise CritterError(f"{policy} has learnt nothing yet. Give a run's folder as the policy, or add --load RUN.")
    return drivers[0]


def _node(plan: Plan, part: Part, context: Context) -> Node:
    node = part.kind(part.settings, context)
    if node.learns() and plan.launch.load:
        restore(node, checkpoint_path(Path(plan.launch.load), part.name))
    return node


def _task(plan: Plan, recordings: list[Recording], reward: str | None) -> Task:
    """The policy's own task if it has one, or else the logs'. A step is always as long as in the logs."""
    spec, ours = recordings[0].spec, plan.launch.learn
    logged = [learn_table(stored_table(each.folder, "learn"), None) for each in recordings]
    timings = {(task.step, task.effort) for task in map(read_task, logged)}
    if len(timings) > 1:
        raise CritterError("These logs differ in learn.step or learn.effort. Assess from one kind at a time.")
    step, effort = timings.pop()
    table = learn_table(ours or logged[0], {"learn.reward": reward} if reward else None)
    if ours and not spec.turns and read_task(table).step != step:
        raise CritterError(f"The policy decides every {read_task(table).step:g} s, and the logs' every {step:g} s.")
    problem = Problem(spec, read_task(table | {"step": step, "effort": effort}))
    wall = None if ours else plan.launch.wall or (None if logged[0] else stored_table(recordings[0].folder, "wall"))
    if wall is not None and not reward:
        return Task(problem, convert(msgspec.to_builtins(wall), WallTask, "wall."))
    if not problem.formula:
        raise CritterError(f"'{spec.name}' has no reward of its own. Give one with --reward FORMULA.")
    return Task(problem)
