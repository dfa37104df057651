"""What `imitate`, `distil` and `assess` all read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from critter.control.learning.task import LearnTask
from critter.robot.errors import CritterError, suggest
from critter.robot.settings import read_toml
from critter.robot.storage.episodes import runs_in
from critter.robot.storage.recording import Recording

Paths = str | Path | Sequence[str | Path]
_OF_THE_PROBLEM = "reward", "channels", "moves", "effort", "step", "gamma", "shaping"


def paths_of(runs: Paths) -> list[Path]:
    """Each once."""
    return list({Path(run).resolve(): Path(run) for run in ([runs] if isinstance(runs, str | Path) else runs)}.values())


def recordings_of(runs: Paths) -> list[Recording]:
    """Of runs, or folders of them, on one robot."""
    found = [Recording(run) for path in paths_of(runs) for run in runs_in(path)]
    if not found:
        raise CritterError("Give at least one run.")
    for each in found:
        ours, theirs = found[0].spec, each.spec
        names = [[channel.name for channel in spec.channels + spec.actions] for spec in (ours, theirs)]
        if theirs.name != ours.name or names[0] != names[1]:
            raise CritterError(
                f"{each.path} is of another robot ('{theirs.name}') than {found[0].path} ('{ours.name}')."
            )
    return found


def stored_table(run: Path, name: str) -> dict[str, Any] | None:
    """One of the tables in a run's launch.toml."""
    table = read_toml(path, "launch file").get(name) if (path := run / "launch.toml").is_file() else None
    return table if isinstance(table, dict) else None


def learn_table(table: Mapping[str, Any] | None, changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keys of a `[learn]` table that say what the problem is, with `learn.KEY` changes. It names no method."""
    known = [f"learn.{key}" for key in LearnTask.__struct_fields__ if key in _OF_THE_PROBLEM]
    for key in changes or ():
        if key not in known:
            raise CritterError(f"Unknown setting '{key}'. {suggest(key, known)}")
    whole = dict(table or {}) | {key.removeprefix("learn."): value for key, value in (changes or {}).items()}
    return {key: value for key, value in whole.items() if key in _OF_THE_PROBLEM and value is not None}
