"""The edge that writes a run to MCAP."""

import os
import shutil
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
from mcap.writer import IndexType, Writer

from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.messages import TOPICS, Cue, Episode, Frame, Message
from critter.robot.node import EVERY, Context, Envelope, Inbox, Observer
from critter.robot.settings import Count, Positive, Settings
from critter.robot.storage.schemas import Schema
from critter.robot.storage.takes import Takes

VERSION = 1
_SYNC_SECONDS = 1.0
_LEAD_SECONDS = 0.7
"""Of frames that are kept in hand, since an episode starts when its key was pressed."""
_SPARE_BYTES = 1 << 20, 64 << 20
"""The least and the most that is left free on the disk, to finish the file and write the summary."""


class RecorderSettings(Settings, frozen=True):
    file_seconds: Positive = 1800.0
    """Robot time in each file. A file's index stays in memory until the file is finished."""
    episodes: Annotated[int, msgspec.Meta(ge=1, le=limits.EPISODES)] | None = None
    """A live run ends once it has kept this many."""
    first_episode: Count = 0


class Recorder(Observer):
    """Writes the run to MCAP. Every launch has it.

    It hands each step's messages to the operating system, so that a kill loses no more than one period.
    """

    Settings = RecorderSettings
    inputs = {kind: EVERY for kind, topic in TOPICS.items() if topic.recorded and kind is not Episode} | {Cue: EVERY}
    outputs = (Episode,)
    period = 0.1

    def __init__(self, settings: RecorderSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._schemas = {kind: Schema(kind, context.spec) for kind, topic in TOPICS.items() if topic.recorded}
        assert context.folder
        self._folder = context.folder
        self._takes = Takes(context.folder, settings.first_episode)
        self._frames: deque[Envelope[Frame]] = deque()
        self._spare = min(max(shutil.disk_usage(context.folder).free // 8, _SPARE_BYTES[0]), _SPARE_BYTES[1])
        self._files = 0
        with self._writing():
            self._file = self._open()

    def step(self, now: float, inbox: Inbox) -> list[Episode]:
        with self._writing():
            for kind in self.inputs:
                if kind not in (Frame, Cue):
                    self._file.add(kind, inbox.envelopes(kind))
            for cue in inbox[Cue]:
                self._takes.cue(cue, now)
            self._frames.extend(inbox.envelopes(Frame))
            if self._takes.rolling:
                self._file.add(Frame, list(self._frames))
                self._frames.clear()
            while self._frames and self._frames[0].message.t < now - _LEAD_SECONDS:
                self._frames.popleft()
            news = self._flush(now, last=False)
            if now > self._files * self.settings.file_seconds + 2 * self.context.period:
                self._file.finish()
                self._file = self._open()
            if shutil.disk_usage(self._folder).free < self._spare:
                raise CritterError(f"The disk of {self._folder} is full, so recording has stopped. All of it is kept.")
        return news

    def close(self, now: float) -> list[Episode]:
        with self._writing():
            news = self._flush(now, last=True)
            self._file.finish()
        return news

    def summary(self) -> dict[str, Any]:
        discarded = sum(episode.discarded for episode in self._takes.all)
        return {"episodes": len(self._takes.all) - discarded, "discarded": discarded} if self._takes.all else {}

    def _flush(self, now: float, last: bool) -> list[Episode]:
        changed = self._takes.changes(now, last)
        self._file.add(Episode, [Envelope(0, self.context.name, episode.number, episode) for episode in changed])
        self._file.flush()
        return list(self._takes.announce(changed, self._file.path, wait=last))

    def _open(self) -> "_File":
        self._files += 1
        return _File(self._folder / f"recording-{self._files:04}.mcap", self._schemas, self.context)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CritterError(
                f"Cannot write the recording in {self.context.folder}: {error.strerror}. What it holds is kept."
            ) from None


class _File:
    """One MCAP file, which a thread syncs to disk every second. Channels are named `/ROBOT/TOPIC/SENDER`."""

    def __init__(self, path: Path, schemas: dict[type[Message], Schema], context: Context) -> None:
        self._spec, self._schemas = context.spec, schemas
        self._channels: dict[tuple[type[Message], str], int] = {}
        self.path, self._file = path, path.open("xb")
        self._writer = Writer(self._file, index_types=IndexType.CHUNK | IndexType.MESSAGE)
        self._writer.start(library="critter")
        self._schema_ids = {
            kind: self._writer.register_schema(schema.name, "protobuf", schema.descriptor)
            for kind, schema in schemas.items()
        }
        # Trips are left out: only the gate uses them, and JSON has no infinity.
        header = {"version": VERSION, "spec": msgspec.structs.replace(self._spec, trips=()), "scene": context.scene}
        header["origin"] = context.origin
        self._writer.add_metadata("critter", {key: msgspec.json.encode(part).decode() for key, part in header.items()})
        self._writer.flush()
        self._finished = threading.Event()
        self._sync_error: OSError | None = None
        self._syncer = threading.Thread(target=self._sync, daemon=True)
        self._syncer.start()

    def add(self, kind: type[Message], envelopes: list[Envelope[Any]]) -> None:
        encode = self._schemas[kind].encode
        for tick, sender, number, message in map(msgspec.structs.astuple, envelopes):
            stamp = max(0, round(getattr(message, "t", tick * self._spec.period) * 1e9))
            channel = self._channels.get((kind, sender)) or self._add_channel(kind, sender)
            self._writer.add_message(channel, stamp, encode(message), stamp, number & 0xFFFFFFFF)

    def flush(self) -> None:
        if self._sync_error:
            raise self._sync_error
        self._writer.flush()

    def finish(self) -> None:
        self._finished.set()
        self._syncer.join()
        with self._file:
            self._writer.finish()
            self._file.flush()
            os.fsync(self._file.fileno())

    def _add_channel(self, kind: type[Message], sender: str) -> int:
        topic = f"/{self._spec.name}/{TOPICS[kind].name}/{sender}"
        self._channels[kind, sender] = self._writer.register_channel(topic, "protobuf", self._schema_ids[kind])
        return self._channels[kind, sender]

    def _sync(self) -> None:
        try:
            while not self._finished.wait(_SYNC_SECONDS):
                os.fsync(self._file.fileno())
        except OSError as error:
            self._sync_error = error
