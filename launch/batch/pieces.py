"""`critter run play --workers N`: play in pieces, each on a new simulated rig, as a folder of runs."""

import math
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from critter.launch.batch.resuming import resuming
from critter.launch.batch.workers import each
from critter.launch.runner import Session, prepare
from critter.launch.schema import launch_digest, read_launch
from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.storage.files import write_atomically

_SECONDS, _EPISODES = 300, 5
"""The most in a piece. The pieces do not depend on the workers, so neither does the result."""


def play_in_pieces(
    launch: str,
    options: Mapping[str, Any],
    out: Path,
    workers: int | None,
    ray: str | None,
    progress: Callable[[int, int], None],
) -> int:
    """Gives the number of pushes made now. The same call goes on with play that was cut short."""
    plan = prepare(read_launch(launch), options, record=True)
    player = next((part for part in plan.parts if part.use == "player"), None)
    if not player or plan.launch.port:
        raise CritterError("Only simulated play can be shared among workers. For other launches, see `critter sweep`.")
    episodes, seconds = player.settings.episodes, plan.launch.seconds or 0
    count = math.ceil(episodes / _EPISODES if episodes else seconds / _SECONDS)
    if not 1 <= count <= limits.TRIALS:
        raise CritterError(f"Give --episodes or --seconds, for at most {limits.TRIALS:,} pieces of {_SECONDS} s.")
    pieces = {}
    for i in range(count):
        share = {f"{player.name}.episodes": (episodes + i) // count} if episodes else {"seconds": seconds / count}
        pieces[f"run-{i + 1:04}"] = {**options, **share, "seed": plan.launch.seed + i}
    job, pushes = {"launch": launch_digest(launch), "options": options}, 0
    with resuming(out / "unfinished.json", job, "playing", lambda: any(out.glob("run-*"))):
        left = [(name, changes) for name, changes in pieces.items() if not (out / name).exists()]
        progress(count - len(left), count)
        with closing(each(partial(_piece, launch, player.name), left, workers, ray)) as finished:
            for done, ((name, _), (made, files)) in enumerate(finished, count - len(left) + 1):
                with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
                    for file, data in files.items():
                        write_atomically(Path(scratch, name, file), data)
                    Path(scratch, name).rename(out / name)
                pushes += made
                progress(done, count)
    return pushes


def _piece(launch: str, player: str, piece: tuple[str, dict[str, Any]]) -> tuple[int, dict[Path, bytes]]:
    """Its files go back as bytes, so that workers need share no disk."""
    table = read_launch(launch)
    if f"{player}.episodes" in piece[1]:
        table.pop("seconds", None)
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(prepare(table, piece[1], record=True), Path(launch).stem, "inline", Path(scratch))
        session.report = False
        pushes = session.run().summary["nodes"][player]["pushes"]
        if session.signal:
            raise KeyboardInterrupt
        return pushes, {
            file.relative_to(scratch): file.read_bytes() for file in Path(scratch).rglob("*") if file.is_file()
        }
