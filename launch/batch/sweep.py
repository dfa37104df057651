"""`critter sweep`: a launch file over settings and seeds, to one report."""

import itertools
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import t as student

from critter.launch.batch.resuming import resuming
from critter.launch.batch.workers import each
from critter.launch.options import for_nodes
from critter.launch.runner import Session, prepare
from critter.launch.schema import launch_digest, read_launch
from critter.launch.wiring import Plan
from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.messages import Metrics
from critter.robot.storage.files import write_atomically, write_summary

VERSION = 1
_POINTS = 40
"""On a curve."""
_NOT_SCORES = "version", "seed", "seconds", "simulated", "frozen"


def sweep(
    launch: str | Path,
    out: str | Path,
    *,
    over: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 5,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    model: str | Path | None = None,
    workers: int | None = 1,
    ray: str | None = None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> dict[str, Any]:
    """Run every combination of the values in `over`, on each of `seeds` seeds from `seed`. Gives summary.json.

    The same call goes on with a sweep that was cut short.
    """
    began, out, over = time.monotonic(), Path(out), {key: list(values) for key, values in (over or {}).items()}
    changes = for_nodes(read_launch(launch), model=model) | dict(set or {})
    if not 1 <= seeds * math.prod(map(len, over.values())) <= limits.TRIALS:
        raise CritterError(f"A sweep needs from 1 to {limits.TRIALS:,} trials: seeds, times each setting's values.")
    if "seed" in over or "seed" in changes:
        raise CritterError("Choose a sweep's seeds with --seeds and --seed.")
    if twice := next((key for key in over if key in changes), None):
        raise CritterError(f"'{twice}' is both fixed and swept over. Give it once.")
    cases = [dict(zip(over, values, strict=True)) for values in itertools.product(*over.values())]
    for case in cases:
        _plan(launch, changes | case, seed + seeds - 1)
    files = {
        trial: out / "trials" / f"{trial[0] + 1:04}-seed-{trial[1]}.json"
        for trial in itertools.product(range(len(cases)), range(seed, seed + seeds))
    }
    job = {
        "launch": Path(launch).stem,
        "digest": launch_digest(launch),
        "set": changes,
        "over": over,
        "seeds": [seed, seeds],
    }
    with resuming(out / "unfinished.json", job, "sweeping", lambda: any(out.glob("trials/*.json"))):
        left = [trial for trial, file in files.items() if not file.exists()]
        progress(len(files) - len(left), len(files))
        with closing(each(partial(_trial, launch, changes, cases), left, workers, ray)) as finished:
            for done, (trial, result) in enumerate(finished, len(files) - len(left) + 1):
                write_atomically(files[trial], json.dumps(result, default=str).encode())
                progress(done, len(files))
        rows = [
            _gathered(case, [_read(files[i, n]) for n in range(seed, seed + seeds)]) for i, case in enumerate(cases)
        ]
        summary = {
            "version": VERSION,
            "launch": job["launch"],
            "set": changes,
            "seed": seed,
            "seeds": seeds,
            "cases": rows,
        }
        summary = json.loads(json.dumps(summary | {"wall_seconds": round(time.monotonic() - began, 1)}, default=str))
        from critter.launch.report.sweep import write_sweep_report

        write_summary(out, summary)
        write_sweep_report(out, summary)
    return summary


def _plan(launch: str | Path, changes: Mapping[str, Any], seed: int) -> Plan:
    plan = prepare(read_launch(launch), {**changes, "seed": seed}, record=False)
    if plan.launch.port:
        raise CritterError("A sweep runs in simulation only. Leave out the port.")
    if not plan.launch.seconds:
        raise CritterError(f"'{launch}' has no length of its own. Give --seconds.")
    return plan


def _trial(
    launch: str | Path, changes: dict[str, Any], cases: list[dict[str, Any]], trial: tuple[int, int]
) -> dict[str, Any]:
    """A run that fails once it has begun, as one that diverges does, is a result too."""
    case, seed = cases[trial[0]], trial[1]
    session = Session(_plan(launch, changes | case, seed), Path(launch).stem, "inline", None)
    step = (session.plan.launch.seconds or 1) / _POINTS
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, _POINTS)))

    def watch(envelopes: list[Any]) -> None:
        for envelope in envelopes:
            if type(metrics := envelope.message) is Metrics:
                for name, value in metrics.values.items():
                    if math.isfinite(value):
                        sums[f"{envelope.sender}: {name}"][:, min(max(int(metrics.t / step), 0), _POINTS - 1)] += (
                            value,
                            1,
                        )

    session.watch = watch
    try:
        session.run()
    except Exception:
        if not session.summary.get("seconds"):
            raise
    if session.signal:
        raise KeyboardInterrupt
    curves = {name: [total / n if n else None for total, n in both.T.tolist()] for name, both in sums.items()}
    return {"version": VERSION, "settings": case, "step": step, "summary": session.summary, "curves": curves}


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise CritterError(f"{file} is damaged. Delete it, and the same command will redo that trial.") from None


def _gathered(case: dict[str, Any], trials: list[dict[str, Any]]) -> dict[str, Any]:
    """Over the seeds whose runs did not fail."""
    failed = {str(one["summary"]["seed"]): one["summary"]["error"] for one in trials if "error" in one["summary"]}
    scores, curves = defaultdict(list), defaultdict(list)
    for trial in (one for one in trials if "error" not in one["summary"]):
        late = {f"last_minute.{name}": value for name, value in trial["summary"].get("last_minute", {}).items()}
        for name, value in (trial["summary"] | late).items():
            if isinstance(value, int | float) and name not in _NOT_SCORES:
                scores[name].append(value)
        for name, curve in trial["curves"].items():
            curves[name].append(curve)
    t = (trials[0]["step"] * (np.arange(_POINTS) + 0.5)).tolist()
    return {
        "settings": case,
        "failed": failed,
        "scores": {name: _interval(values) for name, values in scores.items()},
        "t": t,
        "curves": {name: [_interval(values) for values in zip(*rows, strict=True)] for name, rows in curves.items()},
    }


def _interval(values: Sequence[float | None]) -> list[float | None]:
    """The mean, and the half-width of Student's 95% interval about it. Each is None with too few values."""
    known = np.array([value for value in values if value is not None and math.isfinite(value)], float)
    if len(known) < 2:
        return [float(known[0]) if len(known) else None, None]
    return [float(known.mean()), float(_critical(len(known)) * known.std(ddof=1) / math.sqrt(len(known)))]


@cache
def _critical(count: int) -> float:
    return float(student.ppf(0.975, count - 1))
