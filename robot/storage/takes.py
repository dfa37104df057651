"""The episodes of a run that is being recorded: what each cue does to them, and when each is safe on disk."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from critter.robot import limits
from critter.robot.messages import Cue, Episode
from critter.robot.storage import episodes
from critter.robot.storage.files import sync

_TAIL_SECONDS = 0.4
"""For which an episode's last frames may still be on their way."""
_OLDEST_CUE = 0.5


class Takes:
    """A thread does the waiting for the disk, so the next episode need not."""

    def __init__(self, folder: Path, first: int) -> None:
        self._folder, self._first = folder, first
        self.all: list[Episode] = []
        self._changed: list[Episode] = []
        self._disk = ThreadPoolExecutor(1)
        self._writing: deque[tuple[Future[None], Episode]] = deque()
        self._ending: deque[int] = deque()

    @property
    def rolling(self) -> bool:
        """Whether frames are wanted."""
        return bool(self._ending or self._open())

    def cue(self, cue: Cue, now: float) -> None:
        t = min(max(cue.t, now - _OLDEST_CUE, self.all[-1].start if self.all else 0), now + _OLDEST_CUE)
        chosen = len(self.all) - 1 if cue.number < 0 else cue.number - self._first
        if 0 <= chosen < len(self.all) and cue.what != "start":
            episode = self.all[chosen]
            if episode.state == "open":
                self._ending.append(chosen)
                episode = replace(episode, state="saving", end=t)
            discarded = {"discard": True, "redo": True, "keep": False}.get(cue.what, episode.discarded)
            self._change(replace(episode, t=now, discarded=discarded, outcome=cue.outcome or episode.outcome))
        if cue.what in ("start", "redo") and not self._open():
            task = cue.task[: limits.TASK_LETTERS] or (self.all[-1].task if self.all and cue.what == "redo" else "")
            self._change(Episode(now, self._first + len(self.all), "open", t, t, task))

    def changes(self, now: float, last: bool = False) -> list[Episode]:
        """For the recording. After the `last` of them, nothing is open."""
        if last and self._open():
            self.cue(Cue(now, "stop"), now)
        while self._ending and (last or now >= self.all[self._ending[0]].end + _TAIL_SECONDS):
            self._change(replace(self.all[self._ending.popleft()], t=now, state="saved"))
        changed, self._changed = self._changed, []
        return changed

    def announce(self, changed: list[Episode], recording: Path, wait: bool = False) -> Iterator[Episode]:
        """Once the recording has them. An episode is called saved only when it and its line are synced to disk."""
        for episode in changed:
            if episode.state != "saving":
                self._writing.append((self._disk.submit(self._write, episode, recording), episode))
            if episode.state != "saved":
                yield episode
        while self._writing and (wait or self._writing[0][0].done()):
            written, episode = self._writing.popleft()
            written.result()
            if episode.state == "saved":
                yield episode

    def _open(self) -> bool:
        return bool(self.all) and self.all[-1].state == "open"

    def _change(self, episode: Episode) -> None:
        at = episode.number - self._first
        self.all[at : at + 1] = [episode]
        self._changed.append(episode)

    def _write(self, episode: Episode, recording: Path) -> None:
        if episode.state == "saved":
            sync(recording)
        episodes.append(self._folder, episode)
