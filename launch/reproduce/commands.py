"""Subcommands. Each imports what it needs, so that help is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from critter.launch.arguments import examples

app = typer.Typer()


@app.command(epilog=examples("reproduce", "reproduce conditioning", "reproduce riverswim --runs 100 --out swim"))
def reproduce(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Leave it out for a list.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder for the results. Default: one under runs/.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds every run.")] = 0,
    runs: Annotated[int | None, Option(metavar="N", help="Independent runs to average.")] = None,
) -> None:
    """Rerun a published experiment, and draw it beside the expected result."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.reproduce import running
    from critter.robot.storage.files import new_folder

    if name is None:
        for each in running.experiments().values():
            print(f"{each.name:25}{each.paragraphs[0].rstrip('.')}")
        return
    chosen = running.find(name)
    out = out or new_folder(chosen.name)
    with progress_bar() as show:
        summary = running.reproduce(
            chosen.name, out=out, seed=seed, runs=runs, progress=lambda stage, done, total: show(stage, done, total, "")
        )
    print(f"{chosen.name}, after {chosen.source}")
    rows = running.table(summary)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(
            f"  {first:{widths[0]}}",
            *(f"{cell:>{width}}" for cell, width in zip(rest, widths[1:], strict=True)),
            sep="  ",
        )
    print(*summary["notes"], running.verdict(summary), f"Report: {out / 'report.html'}", sep="\n")
