"""What the operator touches: the command line, launch files, the supervisor and reports."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from critter.launch.runner import Result, run

__all__ = ["Result", "run"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `critter --help` and each child process load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from critter.launch import runner

    return getattr(runner, name)
