"""A run's list of episodes, and datasets: folders of runs, to which later sessions add."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from critter.robot.errors import CritterError, check_version
from critter.robot.messages import Episode
from critter.robot.storage.files import sync

VERSION = 1
LIST = "episodes.jsonl"
"""A line for each change of an episode. It is only ever added to, and the last line about an episode stands."""


def append(folder: Path, episode: Episode) -> None:
    line = msgspec.json.encode({"version": VERSION, **msgspec.structs.asdict(episode)})
    with (folder / LIST).open("ab") as file:
        file.write(line + b"\n")
        file.flush()
        os.fsync(file.fileno())
    sync(folder)


def listed(folder: Path) -> list[Episode]:
    """A last line that a kill tore is left out."""
    path, episodes = folder / LIST, []
    with suppress(FileNotFoundError), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.endswith(b"\n") and line.strip():
                    entry = msgspec.json.decode(line, type=dict[str, object])
                    check_version(f"The list {path}", entry.get("version"), VERSION)
                    episodes.append(msgspec.convert([entry[key] for key in Episode.__struct_fields__], Episode))
            except (ValueError, KeyError, RecursionError) as error:
                raise CritterError(f"Line {number} of {path} is damaged ({error}). Mend or delete it.") from None
    return latest(episodes)


def latest(changes: Iterable[Episode]) -> list[Episode]:
    return list({episode.number: episode for episode in changes}.values())


def runs_in(path: Path) -> list[Path]:
    """The runs of a dataset, oldest first. Anything else is taken for one run."""
    if not path.is_dir() or any(path.glob("*.mcap")):
        return [path]
    return sorted({file.parent for file in path.glob("*/*.mcap")}) or [path]


def next_run(dataset: Path) -> Path:
    if dataset.exists() and (not dataset.is_dir() or any(dataset.glob("*.mcap"))):
        raise CritterError(f"{dataset} is not a dataset, which is a folder of runs. Move a run into one to add to it.")
    numbers = [int(run.name[4:]) for run in dataset.glob("run-*") if run.name[4:].isdecimal()]
    return dataset / f"run-{max(numbers, default=0) + 1:04}"
