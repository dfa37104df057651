"""`critter check`: what is wrong with a recording, in words."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from critter.launch.export import open_recordings
from critter.robot.datasets import repair
from critter.robot.datasets.checks import findings
from critter.robot.datasets.recorded import RecordedRun
from critter.robot.storage.files import check_unused
from critter.robot.storage.seeking import is_finished

_SHOWN = 8
"""Findings of one kind in an episode."""


def check(path: Path, include: Collection[str] = (), mend: bool = True, out: Path | None = None) -> int:
    """Print each finding, and give how many there are."""
    run = open_recordings(path, include)
    if out:
        check_unused(out)
    for note in run.notes:
        print(note)
    count = _unfinished(run, mend, out)
    for span in run.episodes:
        kinds = Counter[str]()
        for finding in findings(run, span):
            kinds[finding.kind] += 1
            if kinds[finding.kind] <= _SHOWN:
                print(f"{run.label(span)}: {finding.kind}: {finding.text}", flush=True)
        for kind in (kind for kind in kinds if kinds[kind] > _SHOWN):
            print(f"{run.label(span)}: {kind}: {kinds[kind] - _SHOWN} more")
        count += kinds.total()
    seconds = sum(span.end - span.start for span in run.episodes)
    checked = f"{len(run.episodes):,} episode{'s' * (len(run.episodes) != 1)}, {seconds:,.1f} s"
    print(f"Checked {checked}: " + (f"{count:,} finding{'s' * (count != 1)}." if count else "nothing found."))
    return count


def _unfinished(run: RecordedRun, mend: bool, out: Path | None) -> int:
    files = [(r, file) for r in run.recordings.values() for file in r.files if not is_finished(file)]
    for recording, file in files:
        print(f"{file} is unfinished: its run was killed, or is still going.")
        if not mend:
            continue
        folder = out / file.parent.relative_to(run.path) if out and run.path.is_dir() else out
        copy = (folder or file.parent / repair.FOLDER) / file.name
        if copy.exists() and copy.stat().st_mtime > file.stat().st_mtime:
            print(f"  Already repaired: {copy}")
        else:
            print(f"  Repaired, with all its {repair.repair(recording, file, copy):,} whole messages: {copy}")
    return len(files)
