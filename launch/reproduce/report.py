"""The report of `critter reproduce`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from critter.launch.report.page import Page
from critter.launch.report.plots import BLUE, INK, ORANGE, style
from critter.launch.reproduce.findings import Panel
from critter.launch.reproduce.running import table, verdict

_COLOURS = BLUE, ORANGE, "#2f9e6b", "#b0418f", "#7b8794", "#c9a400", "#17a2b8", "#c0392b"
_FEW = 20
"""Up to this many points are each marked."""
_RING: dict[str, Any] = {"linestyle": "", "marker": "o", "markerfacecolor": "none", "markersize": 7}
_BASES = (
    "A published expectation is from the paper. An exact one follows from the definitions. "
    "A reference one is from an independent simulation at the same settings."
)


def write_report(path: Path, summary: dict[str, Any], paragraphs: Sequence[str], panels: Sequence[Panel]) -> None:
    page = Page(summary["experiment"], f"{paragraphs[0]} After {summary['source']}.")
    for text in [verdict(summary)] * (not summary["agrees"]) + summary["notes"]:
        page.warning(text)
    agreeing = sum(check["agrees"] for check in summary["checks"])
    figures = {"results agree": f"{agreeing} of {len(summary['checks'])}"}
    page.headline(figures | {"runs": f"{summary['runs']:,}", "seed": str(summary["seed"])})
    page.section("Measured beside expected", *paragraphs[1:])
    if panels:
        with style():
            page.figure(_figure(panels), "; ".join(panel.title for panel in panels))
    page.section("Results", _BASES)
    header, *rows = table(summary)
    page.table(header, rows)
    page.write(path)


def _figure(panels: Sequence[Panel]) -> Figure:
    """Two panels to a row, where neither has many bars."""
    rows: list[list[int]] = []
    for i, panel in enumerate(panels):
        if rows and len(rows[-1]) == 1 and not (_is_wide(panel) or _is_wide(panels[i - 1])):
            rows[-1].append(i)
        else:
            rows.append([i])
    figure = Figure((10, 3.3 * len(rows)), layout="constrained")
    mosaic: Any = [[str(row[0]), str(row[-1])] for row in rows]
    for i, axes in figure.subplot_mosaic(mosaic).items():
        _draw(axes, panels[int(i)])
    return figure


def _names(panel: Panel) -> list[str]:
    return list(dict.fromkeys(name for x, _ in panel.measured.values() for name in np.asarray(x).tolist()))


def _is_wide(panel: Panel) -> bool:
    return panel.bars and len(_names(panel)) > 6


def _draw(axes: Axes, panel: Panel) -> None:
    labels = list(dict.fromkeys([*panel.measured, *panel.expected]))
    names, width = _names(panel) if panel.bars else [], 0.8 / len(labels)
    keys: dict[str, Line2D] = {}
    for i, label in enumerate(labels):
        colour = _COLOURS[i % len(_COLOURS)]
        for series in (panel.measured, panel.expected):
            if label not in series:
                continue
            x, y = map(np.asarray, series[label])
            if panel.bars:
                x = np.array([names.index(name) for name in x.tolist()]) + (i + 0.5) * width - 0.4
            if series is panel.expected:
                look = _RING if len(x) <= _FEW else {"linestyle": "--", "linewidth": 0.8}
                axes.plot(x, y, color=INK if panel.bars or len(x) > _FEW else colour, clip_on=False, zorder=3, **look)
                keys["expected" if len(x) <= _FEW else "expected curve"] = Line2D([], [], color=INK, **look)
            elif panel.bars:
                axes.bar(x, y, width, color=colour, label=label)
            else:
                axes.plot(x, y, color=colour, label=label, marker="." * (len(x) <= _FEW))
    if panel.bars:
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if _is_wide(panel) else {}
        axes.set_xticks(range(len(names)), names, **slant)
    else:
        axes.locator_params("x", nbins=5)
    axes.set(title=panel.title, xlabel=panel.x, ylabel=panel.y, yscale="log" if panel.log else "linear")
    if panel.log:  # the usual labels are mathematical text, which reports turn off
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter())
    if panel.limits:
        axes.set_ylim(*panel.limits)
    handles, texts = axes.get_legend_handles_labels()
    axes.legend([*handles, *keys.values()], [*texts, *keys], fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
