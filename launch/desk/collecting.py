"""Options of a live run that give it a desk: the dashboard, a task, and a dataset to add to."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from critter.launch.desk.live import Desk
from critter.launch.runner import Session
from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.messages import Episode
from critter.robot.spec import Spec
from critter.robot.storage import episodes
from critter.robot.storage.recording import Recording

if TYPE_CHECKING:
    from critter.launch.desk.server import Server


class Desks:
    """Gives each session of one command its desk. They share a server, so its address stays the same."""

    def __init__(self, task: str, dataset: Path | None) -> None:
        if len(task) > limits.TASK_LETTERS:
            raise CritterError(f"A task may have {limits.TASK_LETTERS:,} letters at most.")
        self._task = task.encode(errors="replace").decode()
        self._server: Server | None = None
        self.folder = episodes.next_run(dataset) if dataset else None
        runs = [run for run in episodes.runs_in(dataset) if run != dataset] if dataset else []
        self._spec: Spec | None = Recording(runs[0]).spec if runs else None
        self._earlier: list[Episode] = [episode for run in runs for episode in episodes.listed(run)]

    def changes(self) -> dict[str, Any]:
        """Episode numbers go on from the dataset's."""
        return {"recorder.first_episode": max(e.number for e in self._earlier) + 1} if self._earlier else {}

    def serve(self, port: int, held: ExitStack, tell: Callable[[str], None]) -> None:
        from critter.launch.desk.server import Server  # a robot's side need not load aiohttp

        try:
            self._server = held.enter_context(closing(Server(port)))
        except CritterError as error:
            if port:
                raise
            return tell(f"{error} The run goes on without it.")  # as in a sandbox with no loopback
        tell(f"Dashboard: {self._server.url}")

    def seat(self, session: Session) -> None:
        session.desk = Desk(session.name, session.folder, self._server, self._task, (self._spec, self._earlier))
        session.desk.done = session.complete
