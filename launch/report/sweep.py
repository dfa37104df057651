"""The report of `critter sweep`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from critter.launch.report import plots
from critter.launch.report.page import Page

_LINES, _FIGURES, _PANELS = 8, 8, 10


def write_sweep_report(folder: Path, summary: Mapping[str, Any]) -> None:
    cases, fixed = summary["cases"], [f"{key} = {value}" for key, value in summary["set"].items()]
    page = Page(
        f"Sweep of {summary['launch']}", " · ".join([f"{summary['seeds']} seeds from {summary['seed']}", *fixed])
    )
    if failed := [(_label(case), seed, why) for case in cases for seed, why in case["failed"].items()]:
        page.warning(f"{len(failed)} of the runs failed, and are left out of the means.")
    groups = [cases[i : i + _LINES] for i in range(0, len(cases), _LINES)]
    more = [f"The first {_LINES * _FIGURES} cases are drawn; summary.json has all."] * (len(groups) > _FIGURES)
    page.section("Learning curves", "Means over the seeds, in their 95% intervals.", *more)
    with plots.style():
        for group in groups[:_FIGURES]:
            if any(case["curves"] for case in group):
                page.figure(_curves(group), "Each metric over robot time, for each case")
    page.section("Scores", "Of whole runs: the mean over the seeds, and the half-width of its 95% interval.")
    page.table(*score_table(summary))
    if failed:
        page.section("Failures")
        page.table(["Case", "Seed", "Why"], failed)
    page.write(folder / "report.html")


def score_table(summary: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    def cell(mean: float | None, half: float | None) -> str:
        return "" if mean is None else f"{mean:.4g}" if half is None else f"{mean:.4g} ± {half:.3g}"

    cases = summary["cases"]
    names = list(dict.fromkeys(name for case in cases for name in case["scores"]))
    rows = [[_label(case), *(cell(*case["scores"].get(name, (None, None))) for name in names)] for case in cases]
    return ["Case", *names], rows


def _label(case: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in case["settings"].items()) or "As launched"


def _curves(cases: Sequence[Mapping[str, Any]]) -> Figure:
    """The scorer's metrics come first."""
    names = dict.fromkeys(name for case in cases for name in case["curves"])
    shown = sorted(names, key=lambda name: not name.startswith("score:"))[:_PANELS]
    figure, cells = plots.grid(len(shown) // 2 + 1, 2, 2.4)
    for axes, name in zip(cells.flat[1:], shown, strict=False):
        for i, case in enumerate(cases):
            if name in case["curves"]:
                rows = np.column_stack([case["t"], np.array(case["curves"][name], float)])
                t, mean, half = rows[~np.isnan(rows[:, 1])].T
                axes.plot(t, mean, color=f"C{i}", marker="." * (len(t) < 3))
                axes.fill_between(t, mean - half, mean + half, color=f"C{i}", alpha=0.15, linewidth=0)
        axes.set(title=name, xlabel="robot time (s)")
    key = cells.flat[0]
    lines = [key.plot([], [], color=f"C{i}")[0] for i in range(len(cases))]
    key.legend(lines, [_label(case)[:70] for case in cases], loc="center left")
    for axes in (key, *cells.flat[len(shown) + 1 :]):
        axes.set_axis_off()
    return figure
