"""Running a launch file from start to summary, on any host."""

import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import msgspec
import tomli_w

from critter.launch.assembly import Outcome, build_stage, last_tick, opened, outcome_of
from critter.launch.options import for_nodes, for_robot
from critter.launch.processes.bridge import Bridge
from critter.launch.processes.link import Opened
from critter.launch.processes.supervisor import Supervisor
from critter.launch.schema import apply_changes, look_for_modules_in, read_launch
from critter.launch.signals import on_ending
from critter.launch.wiring import Plan, Side, make_plan
from critter.perception.knowledge.question import Question
from critter.robot.errors import CritterError, suggest
from critter.robot.node import Envelope, Node
from critter.robot.runtime.hosts import ROBOT, Control, Inline
from critter.robot.spec import Robot
from critter.robot.storage.files import check_unused, write_summary

if TYPE_CHECKING:
    from critter.launch.desk.live import Desk

SUMMARY_VERSION = 1
Host = Literal["inline", "lockstep", "realtime"]


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    """What summary.json holds."""
    folder: Path | None


def run(
    launch: str | Path,
    *,
    seconds: float | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    model: str | Path | None = None,
    goal: str | Path | Sequence[Sequence[Any]] | None = None,
    robot: str | type[Robot] | None = None,
    nodes: Mapping[str, str | type[Node] | None] | Iterable[type[Node]] = (),
    questions: Mapping[str, Question] | None = None,
    set: Mapping[str, Any] | None = None,
    load: str | Path | None = None,
    frozen: bool | None = None,
    out: str | Path | None = None,
    port: str | None = None,
    rig: str | None = None,
    host: Host | None = None,
) -> Result:
    """Run a bundled launch file by name, or a TOML file by path. Inline, a node's exception is raised as it is.

    `nodes` adds nodes or, by name, replaces them; None removes one. `questions` are answered as it runs. `set` changes
    settings by dotted key, as `--set` does. `goal` is a picture's path, or pairs of pixels.
    Nothing is written unless `out` names a run folder, so runs can go on side by side. `host` is "inline" by
    default, and "realtime" for hardware.
    """
    host = host or ("realtime" if port or rig else "inline")
    if host not in get_args(Host):
        raise CritterError(f"Unknown host '{host}'. {suggest(host, get_args(Host))}")
    classes: dict[str, type] = {}

    def named(part: str | type) -> str:
        if isinstance(part, str):
            return part
        if not (isinstance(part, type) and issubclass(part, Node | Robot)):
            raise CritterError(f"Give a subclass of Node or Robot, or its name, not {part!r}.")
        name = f"{part.__module__}:{part.__qualname__}"
        if host != "inline" and (part.__module__ == "__main__" or "<locals>" in name):
            raise CritterError(f"Another process cannot import {name}. Move it to the top level of its own module.")
        classes[name] = part
        return name

    table = read_launch(launch)
    tables = table.setdefault("nodes", {})
    by_name = (
        nodes
        if isinstance(nodes, Mapping)
        else {named(kind).split(":")[1].split(".")[-1].lower(): kind for kind in nodes}
    )
    for name, node in by_name.items():
        if node is not None:
            tables[name] = {"use": named(node), "process": tables.get(name, {}).get("process", name)}
        elif tables.pop(name, None) is None:
            raise CritterError(f"There is no node '{name}' to remove. {suggest(name, tables)}")
    if questions:
        tables.setdefault("questions", {"use": "questions"}).setdefault("ask", {}).update(
            msgspec.to_builtins(questions)
        )
    options: dict[str, Any] = {"seconds": seconds, "seed": seed, "load": load, "frozen": frozen}
    options |= for_robot(named(robot) if robot else None, port, rig)
    shared = for_nodes(table, classes, robot=options["robot"], model=model, episodes=episodes, goal=goal)
    plan = prepare(table, {**options, **shared, **(set or {})}, out is not None, classes)
    session = Session(plan, Path(launch).stem, host, Path(out) if out else None)
    result = session.run()
    if session.signal:  # the run has ended in order, and the program may now answer the signal in its own way
        signal.raise_signal(session.signal)
    return result


def prepare(
    table: dict[str, Any],
    changes: Mapping[str, Any],
    record: bool,
    classes: Mapping[str, type] | None = None,
    side: Side = "both",
    origin: str = "",
) -> Plan:
    """A checked plan from a launch file's table. Changes that are None are not made."""
    look_for_modules_in(Path.cwd())
    launch = apply_changes(table, {key: value for key, value in changes.items() if value is not None})
    return make_plan(launch, record, classes, side, origin)


class Session:
    """One run. Signals end it in order, and its folder gets a summary and a report however it ends."""

    def __init__(
        self,
        plan: Plan,
        name: str,
        host: Host,
        folder: Path | None,
        bridge: Bridge | None = None,
        body: Opened | None = None,
    ) -> None:
        """`bridge` and `body` are as for the `Supervisor`."""
        if plan.launch.port and host != "realtime":
            raise CritterError("Hardware runs in real time only. Leave out --lockstep and --inline.")
        self._bridge, self._body = bridge, body
        self.report = True
        self.plan, self.name, self.host, self.folder = plan, name, host, folder
        self.control = Control()
        self.watch: Callable[[list[Envelope[Any]]], None] | None = None
        self.tell: Callable[[str], None] = lambda _: None
        self.desk: Desk | None = None
        """In real time: teleop, episodes and the dashboard."""
        self.signal: int | None = None
        self.facts: dict[str, Any] = {}
        """For the summary."""
        self.summary: dict[str, Any] = {}
        """Set when the run ends, even if it fails."""
        self._began = self._complete = False
        self._outcomes: dict[str, Outcome] = {}
        self._restarts: dict[str, list[float]] = {}

    def run(self) -> Result:
        began = time.monotonic()
        if self.folder:
            self._claim(self.folder)
        failure = None
        with on_ending(self._on_signal):
            try:
                self._run_inline() if self.host == "inline" else self._run_processes()
            except Exception as error:
                failure = error
            self.summary = summary = self._summary(failure, time.monotonic() - began)
            try:
                if self.folder:
                    self._finish(self.folder, summary)
            finally:
                if failure:
                    raise failure
        return Result(summary, self.folder)

    def complete(self) -> None:
        """End the run because its work is done."""
        self._complete = self.control.stop = True

    def _on_signal(self, number: int) -> None:
        if self.signal == number == signal.SIGINT and self.host == "inline":
            raise KeyboardInterrupt  # a second Ctrl-C breaks into a node that is stuck
        self.control.hasty = number != signal.SIGINT or self.signal is not None
        self.signal, self.control.stop = number, True

    def _run_inline(self) -> None:
        with opened(self.plan.robot) as robot:
            stage = build_stage(self.plan, self.plan.parts, robot.spec, robot.scene(), self.folder)
            host = Inline(stage, self.control, last_tick(self.plan, robot.spec), self.watch)
            self._began = True
            try:
                host.run()
            except Exception as error:
                error.add_note(f"Raised by the node '{stage.culprit}'.")
                raise
            finally:
                self._outcomes = {ROBOT: outcome_of(stage, host.tick)}

    def _run_processes(self) -> None:
        watch = self.watch or (lambda _: None)
        supervisor = Supervisor(
            self.plan,
            self.folder,
            self.host == "lockstep",
            self.control,
            watch,
            self.tell,
            self._bridge,
            self._body,
            self.desk,
        )
        self._outcomes, self._restarts = supervisor.outcomes, supervisor.restarts
        try:
            supervisor.run()
        finally:
            self._began = supervisor.began

    def _summary(self, failure: Exception | None, wall_seconds: float) -> dict[str, Any]:
        launch, outcomes = self.plan.launch, self._outcomes.values()
        nodes = {name: summary for outcome in outcomes for name, summary in outcome.nodes.items()}
        timing = {name: loop for outcome in outcomes for name, loop in outcome.timing.items()}
        order = [part.name for part in self.plan.parts]
        seconds = (self._outcomes.get(ROBOT) or max(outcomes, key=lambda o: o.seconds, default=Outcome())).seconds
        cut_short = self.control.stop and not self._complete and seconds < (launch.seconds or float("inf"))
        return {
            "version": SUMMARY_VERSION,
            "launch": self.name,
            "robot": launch.robot,
            "simulated": not launch.port,
            "origin": self.plan.origin,
            **self.facts,
            **({"side": self.plan.side, "network": dict(self._bridge.counts)} if self._bridge else {}),
            "seed": launch.seed,
            "frozen": launch.frozen,
            "seconds": seconds,
            "ended": "failed" if failure else "interrupted" if cut_short else "finished",
            **({"error": str(failure) if isinstance(failure, CritterError) else repr(failure)} if failure else {}),
            **nodes.pop("score", {}),
            "nodes": {name: nodes[name] for name in order if nodes.get(name)},
            "timing": {
                "host": self.host,
                "wall_seconds": round(wall_seconds, 3),
                "restarts": {name: len(times) for name, times in self._restarts.items()},
                "nodes": {name: timing[name] for name in order if name in timing},
            },
        }

    def _claim(self, folder: Path) -> None:
        check_unused(folder)
        settings = {key: value for key, value in msgspec.to_builtins(self.plan.launch).items() if value is not None}
        text = tomli_w.dumps(settings)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "launch.toml").open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise CritterError(
                f"Cannot make the run folder {folder}: {error.strerror}. Choose another --out."
            ) from None

    def _finish(self, folder: Path, summary: dict[str, Any]) -> None:
        if not self._began:  # nothing was recorded, so the folder can be used for the next try
            for path in (folder / "launch.toml", *folder.glob("recording-*.mcap")):
                path.unlink()
            self.folder = None
            if not any(folder.iterdir()) and folder.resolve() != Path.cwd():
                folder.rmdir()
            return
        write_summary(folder, summary)
        if self.report:
            from critter.launch.report.run import write_run_report  # matplotlib is slow to import

            self.tell("Drawing the report.")
            write_run_report(folder)
