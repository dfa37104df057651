"""The report of a video model's training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure

from critter.launch.console.scores import describe_errors
from critter.launch.report import film, plots
from critter.launch.report.page import Page
from critter.perception.video.clips import Clip
from critter.perception.video.errors import AHEAD, METHODS
from critter.perception.video.model import VideoModel

_SHOWN = 12
_MEASURES = {
    "squared": "squared, over pixels that changed",
    "absolute": "absolute, over pixels that changed",
    "squared_everywhere": "squared, over all pixels",
}


def write_training_report(folder: Path, model: VideoModel, clips: Sequence[Clip], summary: Mapping[str, Any]) -> None:
    facts = f"{summary['parameters']:,} parameters · {summary['actions']:,} actions · {model.settings.steps:,} steps"
    page = Page(f"{summary['arch']} model", f"{facts} on {summary['device']}")
    if not summary["held_out"]:
        page.warning("There was one episode, so none was held out. This shows only how well it fits.")
    page.headline(describe_errors(summary))
    if summary["notes"]:
        page.section("What it learnt from", *summary["notes"])
    page.section(
        "Predicted beside real",
        f"Each prediction starts from a real picture, and then runs on its own for {max(AHEAD)} actions.",
    )
    for clip in sorted(clips, key=lambda clip: -min(len(clip.actions), _SHOWN))[:2]:
        page.image(film.gif(_frames(model, clip)), "image/gif", "Predicted and real video")
    page.section("Errors", "Pixels run from 0 to 1. With shuffled actions, the model is told those of other moments.")
    rows = [
        (f"{ahead} ahead: {_MEASURES[measure]}", *(f"{errors[method]:.3g}" for method in METHODS))
        for ahead, measures in summary["errors"].items()
        for measure, errors in measures.items()
    ]
    page.table(["Mean error", "Model", "Copying the last frame", "Shuffled actions"], rows)
    if summary["curve"]:
        page.section("Learning curve")
        steps, *losses = np.array(summary["curve"]).T
        with plots.style():
            figure = Figure((10, 3))
            axes = figure.add_axes((0.07, 0.15, 0.92, 0.8), xlabel="step", ylabel="loss")
            for loss, label, colour in zip(losses, ("training", "held out"), (plots.BLUE, plots.ORANGE), strict=False):
                axes.plot(steps, loss, color=colour, label=label)
            axes.legend()
            page.figure(figure, "The loss as training went on")
    page.write(folder / "report.html")


def _frames(model: VideoModel, clip: Clip) -> list[np.ndarray]:
    frames, most = [], max(AHEAD)

    def show(predicted: np.ndarray, caption: str, t: int) -> None:
        pictures = [predicted, clip.pictures[t]]
        if not clip.scenes:
            pictures = [cv2.resize(picture, (320, 320), interpolation=cv2.INTER_NEAREST) for picture in pictures]
        elif t < len(clip.actions):
            pictures = [film.with_arrow(picture, clip.actions[t]) for picture in pictures]
        frames.append(film.row([(pictures[0], caption), (pictures[1], f"real: frame {t}")]))

    for start in range(0, min(len(clip.actions), _SHOWN), most):
        show(clip.pictures[start], "given", start)
        for ahead, picture in enumerate(model.predict(clip.until(start), clip.actions[start : start + most]), 1):
            show(picture, f"predicted: {ahead} ahead", start + ahead)
    return frames
