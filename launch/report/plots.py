"""The figures that reports share."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from critter.perception.returns import discounted_returns, horizon

BLUE, ORANGE, GREY, INK = "#1d63b8", "#e07b00", "#c3c9d1", "#1f2933"
_WIDTH = 10.0
_POINTS = 600
_DARK = 0.1
"""Walls of less reflectance than this are marked."""

Curve = tuple[np.ndarray, np.ndarray]


def style() -> AbstractContextManager[None]:
    settings: Any = {
        "svg.fonttype": "none",
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "lines.linewidth": 1.2,
        "legend.frameon": False,
    }
    return matplotlib.rc_context(settings)


def grid(rows: int, columns: int, row_height: float) -> tuple[Figure, np.ndarray]:
    """Margins are fixed, since a layout engine takes longer than the drawing."""
    height = rows * row_height + 0.8
    figure = Figure((_WIDTH, height))
    margins = {"left": 0.07, "right": 0.99, "top": 1 - 0.6 / height, "bottom": 0.45 / height}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | {"hspace": 0.55, "wspace": 0.24})
    for each in axes.flat:
        each.locator_params(nbins=4)
    return figure, axes


def path_figure(room: Mapping[str, Any] | None, poses: np.ndarray, contacts: np.ndarray) -> Figure:
    """`poses` are rows of t, x, y."""
    figure = Figure((_WIDTH, 5.6))
    axes = figure.add_axes((0.06, 0.08, 0.72, 0.9), aspect="equal", xlabel="x (m)", ylabel="y (m)")
    if room:
        _draw_room(axes, room)
    step = max(1, len(poses) // 150)
    pieces = [poses[i : i + step + 1] for i in range(0, len(poses), step)]
    path = LineCollection([p[:, 1:] for p in pieces], array=[p[0, 0] for p in pieces], cmap="viridis_r", linewidth=1.3)
    axes.add_collection(path)
    axes.plot(*poses[0, 1:], "o", color=INK, label="start")
    if len(contacts):
        axes.plot(*contacts.T, "x", color="crimson", label="contact")
    figure.colorbar(path, figure.add_axes((0.84, 0.12, 0.015, 0.55)), label="robot time (s)")
    figure.legend(loc="upper left", bbox_to_anchor=(0.82, 0.95))
    return figure


def _draw_room(axes: Axes, room: Mapping[str, Any]) -> None:
    axes.fill(*np.transpose(room["walls"]), facecolor="#fafbfc", edgecolor=INK, linewidth=2)
    for i, cliff in enumerate(room.get("cliffs", ())):
        axes.fill(*np.transpose(cliff), facecolor="none", edgecolor=ORANGE, hatch="///", label=None if i else "cliff")
    for obstacle in room["obstacles"]:
        axes.fill(*np.transpose(obstacle), facecolor=GREY, edgecolor=INK, linewidth=1.5)
    if isinstance(shades := room.get("reflectance"), list):
        outlines = (room["walls"], *room["obstacles"])
        faces = [face for outline in outlines for face in zip(outline, [*outline[1:], outline[0]], strict=True)]
        if dark := [face for face, shade in zip(faces, shades, strict=True) if shade < _DARK]:
            axes.add_collection(LineCollection(dark, color="black", linewidth=6, label="dark wall"))
    for i, source in enumerate(room.get("sources", ())):
        axes.annotate(str(i), source, ha="center", va="center", zorder=5, bbox={"boxstyle": "circle", "fc": "white"})
    axes.plot(*room["lamp"], "*", color="#f0b400", markersize=15, label="lamp")


def curves_figure(panels: Mapping[str, Mapping[str, Curve]], smooth: bool = True) -> Figure:
    """A panel for each title, with a line for each label."""
    columns = 1 if len(panels) == 1 else 2
    figure, cells = grid(-(-len(panels) // columns), columns, 2.2)
    for axes in cells.flat[len(panels) :]:
        axes.remove()
    for axes, (title, curves) in zip(cells.flat, panels.items(), strict=False):
        for label, (t, values) in curves.items():
            # Means of blocks show a trend; for delays, the worst of each block is what matters.
            size = max(len(t) // (30 if smooth else _POINTS), 1)
            starts = np.arange(0, len(t), size)
            counts = np.diff(starts, append=len(t))
            shown = np.add.reduceat(values, starts) / counts if smooth else np.maximum.reduceat(values, starts)
            single = {"color": BLUE} if len(curves) == 1 else {}
            axes.plot(np.add.reduceat(t, starts) / counts, shown, label=label, marker="." * (len(t) < 3), **single)
        axes.set(title=title, xlabel="robot time (s)")
        if "error" in title:
            axes.set_ylim(0, min(3, axes.get_ylim()[1]))
        if len(curves) > 1:
            axes.legend(fontsize=8, ncols=4 if max(map(len, curves)) < 12 else 2, loc="best")
    return figure


def predictions_figure(
    t: np.ndarray,
    time_label: str,
    names: Sequence[str],
    signals: np.ndarray,
    values: np.ndarray,
    scales: Mapping[float, str],
) -> Figure:
    """Late predictions over the returns that followed. `values` is (rows, scales, names); `scales` names each gamma."""
    shown = list(enumerate(scales.items()))[-3:]
    figure, cells = grid(len(names), len(shown), 1.6)
    for column, (g, (gamma, scale)) in enumerate(shown):
        returns = discounted_returns(signals, gamma)
        known = max(len(t) - horizon(gamma), 0)
        end = known if known > 20 else len(t)
        rows = slice(max(0, end - min(max(150, 3 * horizon(gamma)), _POINTS * 2)), end)
        returns[known:] = np.nan
        for s, (name, axes) in enumerate(zip(names, cells[:, column], strict=True)):
            axes.plot(t[rows], signals[rows, s], color=GREY, linewidth=0.8, label="reading")
            axes.plot(t[rows], returns[rows, s], color=ORANGE, label="true return")
            axes.plot(t[rows], values[rows, g, s], color=BLUE, linewidth=1, label="prediction")
            axes.set_title(f"{name[:28]}, {scale}")
        cells[-1, column].set_xlabel(time_label)
    figure.legend(*cells[0, 0].get_legend_handles_labels(), ncols=3, loc="upper center")
    return figure
