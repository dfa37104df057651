"""The report of `critter eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from critter.launch.console.scores import describe_evaluation
from critter.launch.report.film import Film
from critter.launch.report.page import Page
from critter.robot.storage.files import write_atomically
from critter.sim.table.tasks import RULES


def write_evaluation_report(folder: Path, summary: Mapping[str, Any], films: Mapping[int, Film]) -> None:
    rules, episodes = RULES[summary["task"]], summary["episodes"]
    turn = f" and {rules.degrees:g} degrees" if rules.degrees < 180 else ""
    page = Page(
        summary["task"], f"Success is within {100 * rules.metres:g} cm{turn} by true state, in {rules.pushes} pushes."
    )
    if summary["ended"] != "finished":
        page.warning("This was interrupted. It shows the episodes that were finished.")
    page.headline(describe_evaluation(summary))
    for episode in episodes:
        if (film := films.get(episode["seed"])) and (animation := film.animation()):
            write_atomically(folder / f"episode-{episode['seed']}.gif", animation)
            page.section(f"Seed {episode['seed']}: {'success' if episode['success'] else 'failure'}", episode["why"])
            page.image(animation, "image/gif", "What was imagined, beside what happened")
    page.section("Episodes")
    rows = [
        (
            str(e["seed"]),
            "yes" if e["success"] else "no",
            e["pushes"],
            f"{100 * e['error_metres']:.1f}",
            f"{e['error_degrees']:.0f}",
            e["why"],
        )
        for e in episodes
    ]
    page.table(["Seed", "Success", "Pushes", "Error (cm)", "Error (degrees)", "The planner said"], rows)
    page.write(folder / "report.html")
