"""Subcommands. Each imports what it needs, so that help is instant."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from critter.launch.arguments import Changes, Ray, Workers, assignments, examples

app = typer.Typer()


@app.command(
    epilog=examples(
        "sweep wall-follow --seconds 180 --over learner.step_size=0.02,0.05,0.1 --out steps",
        "sweep crawl --over learn.gamma=0.9,0.95 --over robot=crawler,caterpillar --seeds 10 --ray lab-1:6379",
    )
)
def sweep(
    launch: Annotated[str, Argument(metavar="LAUNCH", help="A name from `critter list`, or a TOML file.")],
    over: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,...", help="Try each value of a setting. Can be repeated.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each combination.")] = 5,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the first. Each next one adds 1.")] = 0,
    robot: Annotated[str | None, Option(metavar="NAME", help="A name from `critter list`, or module:Class.")] = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Robot time of each run.")] = None,
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="For the nodes that take one.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder, or that of a sweep that was cut short.")
    ] = None,
    workers: Workers = None,
    ray: Ray = None,
    changes: Changes = None,
) -> None:
    """Run a launch file over settings and seeds, and compare their learning curves."""
    from critter.launch.batch.sweep import sweep
    from critter.launch.console.progress import progress_bar
    from critter.launch.report.sweep import score_table
    from critter.robot.storage.files import new_folder

    values = dict(map(_values, over or ()))
    if len(values) < len(over or ()):
        raise typer.BadParameter("give each setting once, with all of its values", param_hint="--over")
    fixed = {key: value for key, value in (("robot", robot), ("seconds", seconds)) if value is not None}
    out = out or new_folder("sweep")
    options: dict[str, Any] = {
        "over": values,
        "seeds": seeds,
        "seed": seed,
        "model": model,
        "workers": workers,
        "ray": ray,
    }
    print(f"If this is cut short, the same command with --out {out} goes on.", flush=True)
    with progress_bar() as show:
        summary = sweep(
            launch, out, set=fixed | assignments(changes), progress=lambda n, of: show("Trials", n, of, ""), **options
        )
    header, rows = score_table(summary)
    for label, *cells in rows:
        print(label, *(f"  {cell:>18}  {name}" for name, cell in zip(header[1:], cells, strict=True)), sep="\n")
    print(f"Report: {out / 'report.html'}")
    if failed := [error for case in summary["cases"] for error in case["failed"].values()]:
        print(f"{len(failed)} of the runs failed. The first: {failed[0]}")
        raise typer.Exit(1)


def _values(text: str) -> tuple[str, list[Any]]:
    """As a TOML list if they make one, and else as `--set` reads each."""
    from critter.launch.schema import parse_assignment

    key, _, values = text.partition("=")
    if not (key.strip() and values.strip()):
        raise typer.BadParameter("give a setting and its values, as in learn.gamma=0.9,0.99", param_hint="--over")
    key, listed = parse_assignment(f"{key}=[{values}]")
    return key, listed if isinstance(listed, list) else [parse_assignment(f"{key}={v}")[1] for v in values.split(",")]
