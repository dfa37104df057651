"""The parts of a run's report that are about an arm and its table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from critter.launch.report.film import Film
from critter.launch.report.page import Page
from critter.robot.messages import Rig
from critter.robot.pictures import decode
from critter.robot.storage.files import replacing


def add_table(page: Page, film: Film, summary: Mapping[str, Any], folder: Path) -> None:
    """It also saves the first and last pictures, from which a user picks pixels, or takes a goal."""
    outcomes = [str(node["why"]) for node in summary.get("nodes", {}).values() if "why" in node]
    if animation := film.animation():
        page.section("Pushes", *outcomes, f"The first {len(film.pushes)}, with the table seen from above.")
        page.image(animation, "image/gif", "An animation of the pushes")
    if not (film.rig and film.first):
        return
    fit = f"The arm calibrated itself to {film.rig.error:.1f} pixels. " if isinstance(film.rig, Rig) else ""
    page.section(
        "The camera's view",
        f"{fit}These pictures are start.png and end.png, beside this report. Their axes give --goal's pixels.",
    )
    figure = Figure((10, 3.9))
    both = figure.subplots(1, 2, gridspec_kw={"left": 0.04, "right": 0.99, "top": 0.93, "bottom": 0.06, "wspace": 0.1})
    for axes, name, data in zip(both, ("start", "end"), (film.first, film.last), strict=True):
        axes.imshow(picture := decode(data))
        axes.set_title(name)
        with replacing(folder / f"{name}.png") as partial:
            Image.fromarray(picture).save(partial, "PNG", compress_level=1)
    page.figure(figure, "The table at the start and at the end")
