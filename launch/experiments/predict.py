"""`critter predict`: the prediction learner over a recording or a table."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from critter.launch.report import plots
from critter.launch.report.page import Page
from critter.perception.nexting import Nexting
from critter.perception.returns import median_error, normalised_errors
from critter.perception.td.bank import GAMMAS
from critter.robot import limits
from critter.robot.datasets import open_run
from critter.robot.datasets.recorded import RecordedRun
from critter.robot.errors import CritterError, suggest
from critter.robot.messages import Observation
from critter.robot.spec import Channel
from critter.robot.storage.files import check_unused, replacing, write_summary
from critter.robot.storage.tables import Table, read_table

VERSION = 1
_SHOWN = 5
_PROGRESS_ROWS = 500


def predict(
    log: Path,
    out: Path,
    gammas: Sequence[float] = GAMMAS,
    columns: Sequence[str] = (),
    decimal: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Write predictions.npz, summary.json and report.html to `out`, and return the summary."""
    check_unused(out)
    if not 0 < len(set(gammas)) == len(gammas) or not all(0 <= gamma <= limits.LARGEST_GAMMA for gamma in gammas):
        raise CritterError(f"Discounts must all differ, and be from 0 to {limits.LARGEST_GAMMA}.")
    table = _read_run(log) if log.is_dir() or log.suffix.lower() == ".mcap" else read_table(log, decimal)
    chosen = list(dict.fromkeys(_column(log, table.names, name) for name in columns) or range(len(table.names)))
    names, signals = [table.names[i] for i in chosen], table.values[:, chosen]
    if (size := signals.size * len(gammas) * 4) > limits.WEIGHT_BYTES:
        raise CritterError(f"Its predictions would take {size / 2**30:.0f} GB. Split {log}, or choose some --columns.")

    values = learn(signals, table.gaps, gammas, progress)
    errors = normalised_errors(signals, values, gammas)
    persistence = normalised_errors(signals, np.broadcast_to(signals[:, None], values.shape), gammas)
    known = np.isfinite(signals)
    means = np.cumsum(np.where(known, signals, 0), 0) / np.maximum(known.cumsum(0), 1)
    running_mean = normalised_errors(signals, np.broadcast_to(means[:, None], values.shape), gammas)
    summary = {
        "version": VERSION,
        "rows": len(signals),
        "gaps": int(table.gaps.sum()),
        "names": names,
        "gammas": list(gammas),
        "error": [median_error(row) for row in errors],
        "persistence_error": [median_error(row) for row in persistence],
        "mean_error": [median_error(row) for row in running_mean],
        "notes": list(table.notes),
    }
    with replacing(out / "predictions.npz") as partial, partial.open("wb") as file:
        np.savez(file, version=VERSION, names=np.array(names), gammas=np.array(gammas, float), values=values)
    write_summary(out, summary)
    _report(log, summary, signals, values, errors).write(out / "report.html")
    return summary


def learn(
    signals: np.ndarray, gaps: np.ndarray, gammas: Sequence[float], progress: Callable[[int, int], None]
) -> np.ndarray:
    """Predictions as (rows, gammas, columns). Apart from each column's range, a row's use no later row."""
    low, high = np.fmin.reduce(signals), np.fmax.reduce(signals)
    varying = np.flatnonzero(high > low)
    # float32 cannot hold a small change on a large offset, such as a latitude's.
    fine = (np.abs(low[varying]) > 1e3 * (high - low)[varying]).any()
    values = np.empty((len(signals), len(gammas), signals.shape[1]), np.float64 if fine else np.float32)
    values[:] = np.nan_to_num(low)  # a constant column predicts itself, and is no feature
    if len(varying):
        nexting = Nexting([Channel(f"column_{i}", "", low[i], high[i]) for i in varying], gammas=gammas)
        cuts = np.union1d(np.flatnonzero(gaps), [*range(0, len(signals), _PROGRESS_ROWS), len(signals)]).tolist()
        for start, end in itertools.pairwise(cuts):
            progress(start, len(signals))
            if gaps[start]:
                nexting.break_stream()
            values[start:end, :, varying] = nexting.step(signals[start:end, varying])
    progress(len(signals), len(signals))
    return values


def _column(log: Path, names: list[str], wanted: str) -> int:
    """By its exact name, or else in any letter case if only one column matches."""
    if wanted in names:
        return names.index(wanted)
    alike = [i for i, name in enumerate(names) if name.casefold() == wanted.casefold()]
    if len(alike) != 1:
        raise CritterError(f"{log} has no column of numbers named '{wanted}'. {suggest(wanted, names)}")
    return alike[0]


def _read_run(path: Path) -> Table:
    """Every observation of each run, or every row of a LeRobot dataset. Nothing is learnt from one into the next."""
    run = open_run(path)
    if isinstance(run, RecordedRun):
        run.same_robot(run.recordings)
        record = [("seq", int), ("values", float, (len(run.names),))]
        streams = (recording.read(Observation) for recording in run.recordings.values())
        parts: list[Any] = [np.fromiter(((o.seq, o.values) for _, o in stream), record) for stream in streams]
    else:
        parts = [run.arrays(episode) for episode in run.episodes]
    if sum(len(part["seq"]) for part in parts) < 2 or not run.names:
        raise CritterError(f"{path} holds too few observations to predict from.")
    values = np.concatenate([part["values"] for part in parts], dtype=float)
    gaps = np.concatenate([np.diff(part["seq"], prepend=-2) != 1 for part in parts])
    gaps[0] = False
    return Table(run.names, np.where(np.isfinite(values), values, np.nan), gaps)


def _report(log: Path, summary: dict[str, Any], signals: np.ndarray, values: np.ndarray, errors: np.ndarray) -> Page:
    names, gammas = summary["names"], summary["gammas"]
    scales = {gamma: f"discount {gamma:g}" for gamma in gammas}
    page = Page(
        f"Predictions of {log.resolve().name}", f"{len(signals):,} rows · {len(names)} columns · {summary['gaps']} gaps"
    )
    page.headline(
        {f"error at {s}": f"{e:.2f}" for s, e in zip(scales.values(), summary["error"], strict=True) if e is not None}
    )
    page.section(
        "Normalised error",
        "Squared error against the true return on the second half of the log, over that return's variance. "
        "Always predicting the mean would get about 1. A log needs 10 / (1 - discount) rows for this.",
        *summary["notes"],
    )
    medians = [("Learnt", *summary["error"]), ("Persistence: the future equals now", *summary["persistence_error"])]
    medians.append(("The mean so far", *summary["mean_error"]))
    page.table(["Median over columns", *scales.values()], medians)
    page.table(["Column", *scales.values()], zip(names, *errors.tolist(), strict=True), folded="Every column")
    # A spread from the best predicted column to the worst, so that the picture flatters nothing.
    varying = np.flatnonzero(np.fmax.reduce(signals) > np.fmin.reduce(signals))
    ranked = varying[np.argsort(errors[len(gammas) // 2, varying])]
    if len(ranked):
        shown = ranked[np.unique(np.linspace(0, len(ranked) - 1, _SHOWN).round().astype(int))]
        page.section("Predictions", "From the best predicted column to the worst, near the end of the log.")
        with plots.style():
            rows = np.arange(len(signals))
            figure = plots.predictions_figure(
                rows, "row", [names[i] for i in shown], signals[:, shown], values[..., shown], scales
            )
            page.figure(figure, "Predictions over their true returns")
    return page
