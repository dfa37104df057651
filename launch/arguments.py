"""What the subcommands of `critter` share."""

from typing import Annotated, Any

from typer import Option

Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Can be repeated.")]
Workers = Annotated[int | None, Option(metavar="N", help="Jobs at once. Default: one for each core, up to 8 here.")]
Ray = Annotated[str | None, Option(metavar="HOST:PORT", help="Work on this Ray cluster, not on local processes.")]
Camera = Annotated[str | None, Option(metavar="SOURCE", help="An index, a device's path, a stream or a video file.")]


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  critter {line}" for line in lines)


def assignments(changes: list[str] | None) -> dict[str, Any]:
    from critter.launch.schema import parse_assignment

    return dict(map(parse_assignment, changes or ()))
