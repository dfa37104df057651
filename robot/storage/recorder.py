"""The edge that writes a run to MCAP."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from mcap.writer import IndexType, Writer

from critter.robot.errors import CritterError
from critter.robot.messages import TOPICS, Message
from critter.robot.node import EVERY, Context, Envelope, Inbox, Observer
from critter.robot.settings import Positive, Settings
from critter.robot.storage.schemas import Schema

VERSION = 1
_SYNC_SECONDS = 1.0


class RecorderSettings(Settings, frozen=True):
    file_seconds: Positive = 1800.0
    """Robot time in each file. A file's index stays in memory until the file is finished."""


class Recorder(Observer):
    """Writes the run to MCAP. Every launch has it.

    It hands each step's messages to the operating system, so that a kill loses no more than one period.
    """

    Settings = RecorderSettings
    inputs = {kind: EVERY for kind, topic in TOPICS.items() if topic.recorded}
    period = 0.1

    def __init__(self, settings: RecorderSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._schemas = {kind: Schema(kind, context.spec) for kind in self.inputs}
        self._files = 0
        with self._writing():
            self._file = self._open()

    def step(self, now: float, inbox: Inbox) -> None:
        with self._writing():
            for kind in self._schemas:
                self._file.add(kind, inbox.envelopes(kind))
            self._file.flush()
            if now > self._files * self.settings.file_seconds + 2 * self.context.period:
                self._file.finish()
                self._file = self._open()

    def close(self, now: float) -> None:
        with self._writing():
            self._file.finish()

    def _open(self) -> "_File":
        assert self.context.folder
        self._files += 1
        return _File(self.context.folder / f"recording-{self._files:04}.mcap", self._schemas, self.context)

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
        self._file = path.open("xb")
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
