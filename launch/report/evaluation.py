"""The report of `critter eval`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from critter.launch.console.scores import describe_evaluation
from critter.launch.report.film import Film
from critter.launch.report.page import Page
from critter.robot.storage.files import write_atomically
from critter.sim.table.tasks import RULES

_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "seed": ("Seed", str),
    "success": ("Success", lambda success: "yes" if success else "no"),
    "pushes": ("Pushes", str),
    "steps": ("Steps", str),
    "best_reward": ("Best reward", "{:.2f}".format),
    "error_metres": ("Error (cm)", lambda metres: f"{100 * metres:.1f}"),
    "error_degrees": ("Error (degrees)", "{:.0f}".format),
    "why": ("The planner said", str),
}


def write_evaluation_report(folder: Path, summary: Mapping[str, Any], films: Mapping[int, Film]) -> None:
    episodes, page = summary["episodes"], Page(summary["task"], _success(summary["task"]))
    if summary["ended"] != "finished":
        page.warning("This was interrupted. It shows the episodes that were finished.")
    page.headline(describe_evaluation(summary))
    for episode in episodes:
        if (film := films.get(episode["seed"])) and (animation := film.animation()):
            write_atomically(folder / f"episode-{episode['seed']}.gif", animation)
            page.section(f"Seed {episode['seed']}: {'success' if episode['success'] else 'failure'}", episode["why"])
            page.image(animation, "image/gif", "What was imagined, beside what happened")
    page.section("Episodes")
    shown = {key: column for key, column in _COLUMNS.items() if key in episodes[0]}
    rows = [[show(episode[key]) for key, (_, show) in shown.items()] for episode in episodes]
    page.table([heading for heading, _ in shown.values()], rows)
    page.write(folder / "report.html")


def _success(task: str) -> str:
    if not (rules := RULES.get(task)):
        return "Success is the environment's own: the block covers 95% of the goal, within 300 steps."
    turn = f" and {rules.degrees:g} degrees" if rules.degrees < 180 else ""
    return f"Success is within {100 * rules.metres:g} cm{turn} by true state, in {rules.pushes} pushes."
