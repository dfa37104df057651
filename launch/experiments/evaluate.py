"""`critter eval`: episodes of a pushing task, each on a new simulated rig, scored by true state."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from critter.launch.batch.workers import each
from critter.launch.options import for_nodes
from critter.launch.report.film import Film
from critter.launch.runner import Session, prepare
from critter.launch.schema import read_launch
from critter.launch.wiring import Plan
from critter.robot import limits
from critter.robot.errors import CritterError, suggest
from critter.robot.messages import Goal, Push, Status
from critter.robot.node import Node
from critter.robot.storage.files import check_unused, write_summary
from critter.sim.table.tasks import RULES

VERSION = 1
_FILMS = 3
"""Of the first successes, and of the first failures."""
_ARM = "start", "goal", "final", "pushes", "error_metres", "error_degrees", "disturbed_metres", "landings"
_TASKS: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    **{name: ({"sim.objects": "unseen", "seconds": 120 + 10 * r.pushes}, _ARM) for name, r in RULES.items()},
    "pusht": ({"robot": "pusht", "seconds": 300}, ("pushes", "steps", "best_reward")),
}
"""The settings of each, and its scores. The seconds are only so that a robot that waits for help does not wait on."""
_TIMES = "plan_ms", "decide_ms"
"""Of a whole plan, and of its part from the tracked scene to the push, if the planner gives them."""

Episode = tuple[dict[str, Any], dict[str, list[float]], Film]
_Planner = str | type[Node] | None


def evaluate(
    task: str,
    model: str | Path | None = None,
    *,
    planner: str | type[Node] | None = None,
    episodes: int = 100,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    workers: int | None = 1,
    ray: str | None = None,
    progress: Callable[[dict[str, Any]], None] = lambda _: None,
) -> dict[str, Any]:
    """Gives what summary.json holds. Each episode is the `push` launch, frozen, with `seed` plus its index.

    `planner` is a node, or its name as module:Class, to take the place of that launch's own.
    """
    began, changes = time.monotonic(), dict(set or {})
    if task not in _TASKS:
        raise CritterError(f"Unknown task '{task}'. {suggest(task, _TASKS)}")
    if not 1 <= episodes <= limits.EPISODES:
        raise CritterError(f"Give from 1 to {limits.EPISODES:,} episodes.")
    if fixed := next((key for key in changes if key.endswith(("sim.task", "seed", ".pixels", ".picture"))), None):
        raise CritterError(f"'{fixed}' cannot be set here: the task and --seed decide it.")
    _plan(task, model, planner, changes, seed + episodes - 1)
    used = _plan(task, model, planner, changes, seed).launch.nodes["planner"]["use"]
    if out:
        check_unused(Path(out))
    results, films, ended = [], {success: dict[int, Film]() for success in (False, True)}, "finished"
    times = {name: list[float]() for name in _TIMES}
    play = partial(_episode, task, model, planner, changes)
    try:
        with closing(each(play, range(seed, seed + episodes), workers, ray)) as played:
            for _, (result, taken, film) in played:
                results.append(result)
                for name in _TIMES:
                    times[name] += taken[name]
                alike = films[bool(result["success"])]
                alike[result["seed"]] = film
                if len(alike) > _FILMS:
                    del alike[max(alike)]
                progress(result)
    except KeyboardInterrupt:
        if not (results and out):
            raise
        ended = "interrupted"
    results.sort(key=lambda result: result["seed"])
    successes = sum(result["success"] for result in results)
    interval = binomtest(successes, len(results)).proportion_ci(method="wilson")
    counted = [key for key in ("pushes", "steps") if key in results[0]]
    summary = {
        "version": VERSION,
        "task": task,
        "model": model and str(model),
        "planner": used,
        "set": {key: str(value) if isinstance(value, Path) else value for key, value in changes.items()},
        "ended": ended,
        "success_rate": successes / len(results),
        "success_interval": [float(interval.low), float(interval.high)],
        **{name: float(np.median(all_)) if all_ else None for name, all_ in times.items()},
        **{f"median_{key}": float(np.median([result[key] or 0 for result in results])) for key in counted},
        "wall_seconds": round(time.monotonic() - began, 1),
        "episodes": results,
    }
    if out:
        from critter.launch.report.evaluation import write_evaluation_report

        write_summary(Path(out), summary)
        write_evaluation_report(Path(out), summary, films[False] | films[True])
    return summary


def _plan(task: str, model: str | Path | None, planner: _Planner, changes: Mapping[str, Any], seed: int) -> Plan:
    table, classes = read_launch("push"), dict[str, type]()
    del table["nodes"]["learner"]
    if isinstance(planner, type):
        name = f"{planner.__module__}:{planner.__qualname__}"
        classes[name], planner = planner, name
    table["nodes"]["planner"]["use"] = planner or changes.get("planner.use", "planner")
    options = _TASKS[task][0] | {"sim.task": task, "seed": seed, "frozen": True}
    plan = prepare(table, options | for_nodes(table, classes, model=model) | dict(changes), False, classes)
    part = next(part for part in plan.parts if part.name == "planner")
    if Goal not in part.kind.inputs or not {Status, Push} <= part.sends:
        raise CritterError(
            f"'{part.use}' is not a planner. One sends a Status that asks for a goal, reads that Goal, and reports "
            "each Push, as examples/own_planner.py does."
        )
    return plan


def _episode(task: str, model: str | Path | None, planner: _Planner, changes: Mapping[str, Any], seed: int) -> Episode:
    """One that fails once it has begun, as when the arm cannot calibrate, counts as a failure."""
    plan = _plan(task, model, planner, changes, seed)
    session, film = Session(plan, "push", "inline", None), Film(plan.robot.spec)

    def watch(envelopes: list[Any]) -> None:
        for envelope in envelopes:
            film.feed(envelope.message)

    session.watch = watch
    try:
        session.run()
    except CritterError:
        if "success" not in session.summary:
            raise
    if session.signal:
        raise KeyboardInterrupt
    summary = session.summary
    facts, ended = summary["nodes"].get("planner", {}), summary["seconds"] < (plan.launch.seconds or 0)
    result = {"seed": seed, "success": summary["success"], **{key: summary.get(key) for key in _TASKS[task][1]}}
    said = {
        "outcome": facts.get("outcome", "ended" if ended and "error" not in summary else "failed"),
        "why": summary.get("error") or facts.get("why", "It ended the episode." if ended else "Out of time."),
    }
    return result | said, {name: np.ravel(facts.get(name, [])).tolist() for name in _TIMES}, film
