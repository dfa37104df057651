"""The subcommands that convert and check recordings. Each imports what it needs, so that help is instant."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from critter.launch.arguments import examples

app = typer.Typer()

Runs = Annotated[Path, Argument(metavar="RUN", help="A run folder, finished or not; an .mcap; or a folder of runs.")]
Include = Annotated[
    list[str] | None, Option(metavar="discarded|cut-short", help="Take these episodes too. Can be repeated.")
]


def words(options: list[str] | None) -> list[str]:
    """Of an option that can be repeated, or have commas."""
    return [word.strip() for option in options or () for word in option.split(",")]


@app.command(
    epilog=examples(
        "export runs/learnt learnt.csv",
        "export datasets/cubes cubes --format lerobot",
        "export datasets/cubes cubes --format lerobot --fps 15 --dropouts split",
    )
)
def export(
    run: Runs,
    out: Annotated[Path, Argument(metavar="OUT", help="A new file, or for lerobot a new folder.")],
    format: Annotated[
        Literal["csv", "lerobot"],
        Option(case_sensitive=False, help="A row for each observation, or LeRobotDataset v3."),
    ] = "csv",
    include: Include = None,
    fps: Annotated[int | None, Option(metavar="N", help="lerobot: rows a second. Default: 30.")] = None,
    codec: Annotated[Literal["h264", "av1"] | None, Option(help="lerobot: of the video. Default: h264.")] = None,
    cameras: Annotated[list[str] | None, Option(metavar="A,B|none", help="lerobot: only these cameras.")] = None,
    dropouts: Annotated[
        Literal["refuse", "skip", "split"] | None,
        Option(help="lerobot: refuse an episode with a dropout (the default), leave it out, or cut it there."),
    ] = None,
    max_gap: Annotated[float | None, Option(metavar="SECONDS", help="lerobot: hold over gaps up to this long.")] = None,
    task: Annotated[str | None, Option(metavar="TEXT", help="lerobot: for episodes that have no task.")] = None,
) -> None:
    """Convert a recording to CSV, or to a LeRobot dataset."""
    from critter.launch.export import export_csv, export_lerobot

    options = {"fps": fps, "codec": codec, "cameras": cameras, "dropouts": dropouts, "max_gap": max_gap, "task": task}
    given = {name: value for name, value in options.items() if value is not None}
    if format == "csv":
        if given:
            raise typer.BadParameter("it goes with --format lerobot", param_hint=f"--{min(given).replace('_', '-')}")
        print(f"Wrote {export_csv(run, out, words(include), print):,} rows to {out}")
        return
    from critter.launch.console.progress import progress_bar

    if cameras:
        given["cameras"] = [camera for camera in words(cameras) if camera != "none"]
    with progress_bar(" frames") as show:
        info = export_lerobot(run, out, include=words(include), progress=show, **given)  # type: ignore[arg-type]
    for note in info["notes"]:
        print(note)
    episodes = f"{info['total_episodes']:,} episode{'s' * (info['total_episodes'] > 1)}"
    print(f"Wrote {episodes}, {info['total_frames']:,} frames at {info['fps']} Hz, to {out}")


@app.command(epilog=examples("check datasets/cubes", "check runs/killed"))
def check(
    run: Runs,
    include: Include = None,
    repair: Annotated[bool, Option(help="Copy each unfinished file to one that MCAP viewers open.")] = True,
    out: Annotated[Path | None, Option(metavar="DIR", help="For those copies. Default: repaired/ in the run.")] = None,
) -> None:
    """Find dropouts, frozen frames, stuck sensors, clipped actions and idle episodes. Repair an unfinished recording.

    The exit status is 1 if anything is found.
    """
    from critter.launch.data.check import check

    raise typer.Exit(1 if check(run, words(include), repair, out) else 0)
