"""The desk of a live run: a thread of the launcher with its own end of the bus. Nothing in the run waits for it."""

import asyncio
import math
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from critter.control.teleop import KEYS
from critter.launch.desk.controls import Controls
from critter.launch.desk.greeting import greeting
from critter.launch.desk.orders import SHORTCUTS, Drive, Order, Show
from critter.launch.desk.sight import KINDS, PICTURED, Sight, tally
from critter.launch.processes.bridge import Bridge
from critter.launch.processes.link import Opened
from critter.launch.wiring import RECORDER, Plan
from critter.robot.driver import OPERATOR
from critter.robot.errors import CritterError
from critter.robot.messages import Episode, Frame, Goal, Message, Observation, Rig, Watch
from critter.robot.node import Envelope
from critter.robot.runtime.bus import Bus
from critter.robot.runtime.hosts import Control
from critter.robot.spec import Spec

if TYPE_CHECKING:
    from critter.launch.desk.server import Server

_POLL_SECONDS = 0.008
_WATCH_SECONDS = 0.5
_TERMINAL = "terminal"
_TERMINAL_SPEED = 0.6
_LISTED = 100


class Desk:
    """`earlier` are the spec and the episodes of the dataset that this run adds to."""

    def __init__(
        self,
        title: str,
        folder: Path | None,
        server: "Server | None",
        task: str = "",
        earlier: tuple[Spec | None, Sequence[Episode]] = (None, ()),
    ) -> None:
        self.title, self.server, self._folder, self._task = title, server, folder, task
        self._earlier_spec, self._earlier = earlier
        self.ready = self.has_arm = False
        self.failure: BaseException | None = None
        self.done: Callable[[], None] = lambda: None
        """Called once as many episodes are kept as were asked for."""
        self._closing = False
        self._thread: threading.Thread | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self.line = ""
        """For the terminal: episodes, rates and free disk."""

    def attach(
        self,
        bus_folder: Path,
        plan: Plan,
        body: Opened,
        control: Control,
        bridge: Bridge | None,
        tell: Callable[[str], None],
    ) -> None:
        if self._earlier_spec and (differs := _difference(self._earlier_spec, body.spec)):
            raise CritterError(f"The dataset was made with {differs}. Use the same, or start another dataset.")
        self._plan, self._body, self._control, self._bridge, self._tell = plan, body, control, bridge, tell
        self._saved_rig = body.spec.camera.saved if body.spec.camera else None
        self.has_arm = bool(body.spec.arm)
        self.plans = any(Goal in part.kind.inputs and not part.observes for part in plan.parts)
        self._wanted = next((part.settings.episodes for part in plan.here if part.use == RECORDER), None)
        kinds = (*KINDS, *PICTURED) if self.server else (Observation, Episode, Frame)
        self._bus = Bus(bus_folder, OPERATOR, body.spec.name, plan.processes, kinds)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        if self._thread:
            self._thread.join()

    def press(self, key: str) -> None:
        """From the terminal's thread. A terminal tells of no release, so a key is held for as long as it repeats."""
        axes = [_TERMINAL_SPEED * ((key == up) - (key == down)) for up, down in map(tuple, KEYS)]
        if self.ready and self._loop and (order := Drive(axes) if any(axes) else SHORTCUTS.get(key)):
            with suppress(RuntimeError):  # the run has just ended
                self._loop.call_soon_threadsafe(self._obey_terminal, order)

    def keys(self) -> str:
        labels = self.controls.steering.labels(self.controls.mode) if self.ready else []
        return "   ".join(f"{pair[0]}/{pair[1]}: {label}" for pair, label in zip(KEYS, labels, strict=False))

    def hello(self) -> dict[str, Any]:
        body, live = self._body, {"live": True, "plans": self.plans, "policy": self._plan.drives_itself}
        return greeting(self.title, body.spec, body.scene, body.origin) | live

    def state(self, who: object, show: Show, slow: bool) -> dict[str, Any]:
        controls = self.controls
        holder = "you" if controls.holder is who else _TERMINAL if controls.holder == _TERMINAL else "another browser"
        state = self.sight.state(show, slow) | {"holder": holder if controls.holder else "", "mode": controls.mode}
        episodes = list(self.sight.episodes.values())
        state["episode"] = episodes and msgspec.structs.asdict(episodes[-1])
        if slow:
            state |= {
                "labels": controls.steering.labels(controls.mode),
                "task": controls.task,
                "episodes": [msgspec.structs.asdict(episode) for episode in episodes[-_LISTED:]],
                "tally": tally([*self._earlier, *episodes]),
                "free": self._free(),
            }
        return state

    def _run(self) -> None:
        try:
            self.sight = Sight(self._body.spec)
            self.controls = Controls(self.sight, self._task, self._send, self._control.posts.append)
            asyncio.run(self._serve())
        except BaseException as error:
            self.failure = error
        finally:
            self._bus.close()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        if self.server:
            await self.server.start(lambda: _Seat(self))
        self.ready, watched = True, -math.inf
        try:
            while not self._closing:
                await asyncio.sleep(_POLL_SECONDS)
                self._receive()
                self.controls.step(now := time.monotonic())
                if now - watched > _WATCH_SECONDS and self.sight.newest:
                    watched = now
                    self._keep_watch()
            self._receive()
        finally:
            if self.server:
                await self.server.stop()

    def _receive(self) -> None:
        while (batch := self._bus.receive()) is not None:
            for envelope in batch:
                self.sight.feed(envelope.sender, envelope.message)
                if type(episode := envelope.message) is Episode:
                    self._on_episode(episode)

    def _on_episode(self, episode: Episode) -> None:
        if episode.state == "open":
            self._tell(f"Recording episode {episode.number}.")
        elif episode.state == "saved":
            how = "discarded" if episode.discarded else episode.outcome and f"a {episode.outcome}"
            self._tell(f"Episode {episode.number} is saved{how and f', and marked as {how}'}.")
            if self._wanted and tally(self.sight.episodes.values())["saved"] >= self._wanted:
                self.done()

    def _keep_watch(self) -> None:
        """Cameras stream from the start of a run that is only teleop, so that its first episode misses no frame."""
        collecting = not self._plan.drives_itself and self._plan.side != "operator"
        if collecting and self._saved_rig:  # so the gate knows where the table is, and need not crawl near it
            self._send(Rig.of(self._saved_rig, 0))
            self._saved_rig = None
        if collecting or (self.server and self.server.browsers):
            self._send(Watch(for_good=collecting))
        if collecting or self.sight.episodes:
            counts = tally([*self._earlier, *self.sight.episodes.values()])
            rates = ", ".join(f"{name} {rate:.0f} Hz" for name, rate in self.sight.rates().items())
            free = "" if (size := self._free()) is None else f" | {size / 1e9:.1f} GB free"
            saved = "{saved} episodes saved, {discarded} discarded".format(**counts)
            self.line = f"{'RECORDING | ' * self.sight.recording}{saved} | {rates}{free}"

    def _free(self) -> int | None:
        if self._bridge and self._plan.side == "operator":
            return self._bridge.free
        return shutil.disk_usage(self._folder).free if self._folder else None

    def _obey_terminal(self, order: Order) -> None:
        if (refusal := self.controls.obey(_TERMINAL, order, time.monotonic())) and not isinstance(order, Drive):
            self._tell(refusal)

    def _send(self, message: Message) -> None:
        tick = round(self.sight.newest.t / self._body.spec.period) if self.sight.newest else 0
        self._bus.send([Envelope(tick, OPERATOR, 0, message)])
        if type(message) is Goal:
            self.sight.feed(OPERATOR, message)


class _Seat:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def hello(self) -> dict[str, Any]:
        return self._desk.hello()

    def state(self, show: Show, slow: bool) -> dict[str, Any]:
        return self._desk.state(self, show, slow)

    def pictures(self) -> dict[str, tuple[float, bytes]]:
        return self._desk.sight.pictures

    def obey(self, order: Order) -> str:
        return self._desk.controls.obey(self, order, time.monotonic())

    def leave(self) -> None:
        self._desk.controls.leave(self)


def _difference(old: Spec, new: Spec) -> str:
    if old.name != new.name:
        return f"the robot {old.name}, not {new.name}"
    for what, before, now in (
        ("channels", *([channel.name for channel in spec.channels] for spec in (old, new))),
        ("cameras", sorted(old.cameras), sorted(new.cameras)),
    ):
        if before != now:
            return f"the {what} {', '.join(before) or '(none)'}, not {', '.join(now) or '(none)'}"
    return ""
