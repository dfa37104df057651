"""Finding an experiment by name, running it, and writing down what it found."""

import importlib
import math
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from critter.launch.reproduce.findings import Check, Experiment, Runs, Series
from critter.robot.errors import CritterError, suggest
from critter.robot.storage.files import check_unused, write_summary

VERSION = 1
MOST_RUNS = 10_000
_MACHINERY = "commands", "findings", "grids", "report", "running"


def experiments() -> dict[str, Experiment]:
    """All that the modules of this package declare, by name."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [importlib.import_module(f"{__package__}.{name}") for name in names if name not in _MACHINERY]
    found = {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Experiment)}
    return dict(sorted(found.items()))


def find(name: str) -> Experiment:
    """Case and punctuation do not matter, and the start of a name will do if no other has it."""
    known, wanted = experiments(), _plain(name)
    spellings = {_plain(word): each for each in known.values() for word in (each.name, *each.aliases)}
    if wanted in spellings:
        return spellings[wanted]
    begun = sorted({each.name for word, each in spellings.items() if wanted and word.startswith(wanted)})
    if len(begun) == 1:
        return known[begun[0]]
    raise CritterError(f"Unknown experiment '{name:.60}'. {suggest(name.lower(), begun or known)}")


def reproduce(
    name: str,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    runs: int | None = None,
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> dict[str, Any]:
    """Run an experiment, and return what summary.json holds. Nothing is written unless `out` names a new folder."""
    chosen = find(name)
    if seed < 0 or not (runs is None or 1 <= runs <= MOST_RUNS):
        raise CritterError(f"The seed cannot be negative, and the runs must be from 1 to {MOST_RUNS:,}.")
    if out is not None:
        check_unused(Path(out))
        Path(out).mkdir(parents=True, exist_ok=True)  # fails now, and not after the work
    count = (runs or chosen.runs) if chosen.runs else 1
    findings = chosen.run(Runs(seed, count, progress))
    notes = [f"The tolerances allow for {chosen.runs} runs, and fewer may stray by chance."] * (count < chosen.runs)
    notes += ["Nothing in it is random, so it was run once."] * (not chosen.runs and runs is not None)
    summary = {
        "version": VERSION,
        "experiment": chosen.name,
        "source": chosen.source,
        "seed": seed,
        "runs": count,
        "agrees": all(check.agrees for check in findings.checks),
        "notes": notes,
        "checks": [_stored(check) for check in findings.checks],
        "panels": [
            {"title": p.title, "x": p.x, "y": p.y, "measured": _listed(p.measured), "expected": _listed(p.expected)}
            for p in findings.panels
        ],
    }
    if out is not None:
        from critter.launch.reproduce.report import write_report  # matplotlib is slow to import

        write_summary(Path(out), summary)
        write_report(Path(out) / "report.html", summary, chosen.paragraphs, findings.panels)
    return summary


def table(summary: dict[str, Any]) -> list[list[str]]:
    """The checks in words, under a header."""
    rows = [["Result", "Measured", "Expected", "Basis", "Agrees"]]
    for check in summary["checks"]:
        low, high, expected = check["low"], check["high"], check["expected"]
        if low is None or high is None:
            wanted = f"at most {_number(high)}" if low is None else f"at least {_number(low)}"
        else:
            wanted = f"{_number(low)} to {_number(high)}"
        if expected is not None and None not in (low, high) and math.isclose(high - expected, expected - low):
            wanted = _number(expected) + f" +- {_number(high - expected)}" * (high > low)
        elif expected is not None:
            wanted = f"{_number(expected)} ({wanted})"
        agrees = "yes" if check["agrees"] else "NO"
        rows.append([check["name"], _number(check["measured"]), wanted, check["basis"], agrees])
    return rows


def verdict(summary: dict[str, Any]) -> str:
    agreeing, total = sum(check["agrees"] for check in summary["checks"]), len(summary["checks"])
    return f"All {total} results agree." if agreeing == total else f"{total - agreeing} of {total} results disagree."


def _number(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{round(value, 6) + 0.0:.4g}"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _stored(check: Check) -> dict[str, Any]:
    numbers = {"measured": check.measured, "expected": check.expected, "low": check.low, "high": check.high}
    plain = {key: None if value is None else _finite(float(value)) for key, value in numbers.items()}
    return {"name": check.name, **plain, "basis": check.basis, "agrees": check.agrees}


def _listed(series: Series) -> dict[str, list[list[Any]]]:
    return {label: [[*map(_finite, np.asarray(axis).tolist())] for axis in xy] for label, xy in series.items()}
