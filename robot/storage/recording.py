"""Reading a recording, finished or not, without loading all of it."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import InvalidMagic, McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, breakup_chunk, get_chunk_data_stream
from mcap.writer import MCAP0_MAGIC
from zstandard import ZstdError

from critter.robot import limits
from critter.robot.errors import CritterError, check_version
from critter.robot.messages import TOPICS, Episode, Message
from critter.robot.spec import Spec
from critter.robot.storage import episodes
from critter.robot.storage.recorder import VERSION
from critter.robot.storage.schemas import Schema
from critter.robot.storage.seeking import Index, Place, places

_UNREADABLE = (McapError, struct.error, ValueError, OverflowError, ZstdError, DecodeError)
_RECORD = struct.Struct("<BQH")  # opcode, length, and the id that messages, channels and schemas all begin with
_LOG_TIME = struct.Struct("<6xQ")
_MESSAGE, _MESSAGE_HEADER = int(Opcode.MESSAGE), 22
_OPEN_KINDS = tuple(kind for kind, topic in TOPICS.items() if topic.recorded and not topic.observers_only)
Channels = dict[int, tuple[str, str]]
"""The topic and sender of each in one file."""


class Recording:
    """The MCAP files of a run folder, or one of them. Opening it runs nothing that it names."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise CritterError(f"There is no run at {path}. Give a folder that `critter run` made.")
        self.files = sorted(self.path.glob("*.mcap")) if self.path.is_dir() else [self.path]
        if not self.files:
            raise CritterError(f"{path} holds no .mcap file. Give a folder that `critter run` made.")
        self.folder = self.files[0].parent
        self._schemas: dict[type[Message], Schema] = {}
        self.finished = True
        """False once reading has reached the end of a file that was cut short."""
        self.spec, self.scene, self.origin = self._header(self.files[0])

    def read(self, *kinds: type[Message]) -> Iterator[tuple[str, Any]]:
        """(sender, message) for these kinds, in order within each sender's topic.

        By default, every kind that cannot carry true state.
        """
        schemas = self._schemas_of(kinds or _OPEN_KINDS)
        for path in self.files:
            channels: Channels = {}
            with self._records(path) as stream:
                for record in stream:
                    if isinstance(record, records.Chunk):
                        yield from self._messages(record, schemas, channels)

    def between(self, start: float, end: float, *kinds: type[Message]) -> Iterator[tuple[str, Any]]:
        """As `read`, for the messages from `start` to `end` in robot time. It reads only that part of the files."""
        schemas = self._schemas_of(kinds or _OPEN_KINDS)
        for path, (index, channels) in self._index.items():
            ids = {number for number, (topic, _) in channels.items() if topic in schemas}
            for offset in index.offsets(start, end, ids):
                yield from self._messages_at(path, offset, schemas, channels, (start, end))

    def holds(self, kind: type[Message]) -> bool:
        return any(topic == TOPICS[kind].name for _, channels in self._index.values() for topic, _ in channels.values())

    def whole_records(self, path: Path) -> Iterator[records.McapRecord]:
        """All that survives of one of its files, with chunks opened."""
        with self._records(path) as stream:
            for record in stream:
                yield from breakup_chunk(_bounded(record), True) if isinstance(record, records.Chunk) else [record]

    @property
    def seconds(self) -> float:
        """The time of its last message."""
        return max(index.end for index, _ in self._index.values())

    def episodes(self) -> list[Episode]:
        """Discarded ones too. One that is not "saved" was cut short, and runs to the end of the recording."""
        listed = episodes.listed(self.folder) if self.path.is_dir() else []
        found = listed or episodes.latest(episode for _, episode in self.between(0, math.inf, Episode))
        return [msgspec.structs.replace(e, end=self.seconds) if e.state == "open" else e for e in found]

    def __getstate__(self) -> dict[str, Any]:
        """For a DataLoader's workers. Protobuf classes that were made at run time cannot be sent."""
        return self.__dict__ | {"_schemas": {}}

    @cached_property
    def _index(self) -> dict[Path, tuple[Index, Channels]]:
        def naming(path: Path, channels: Channels) -> Iterator[Place]:
            for place in places(path):
                if not place.channels or not channels.keys() >= place.channels:  # this chunk names a new one
                    list(self._messages_at(path, place.offset, {}, channels))
                yield place

        named = {path: Channels() for path in self.files}
        return {path: (Index(naming(path, channels)), channels) for path, channels in named.items()}

    def _schemas_of(self, kinds: tuple[type[Message], ...]) -> dict[str, Schema]:
        self._schemas |= {kind: Schema(kind, self.spec) for kind in kinds if kind not in self._schemas}
        return {TOPICS[kind].name: self._schemas[kind] for kind in kinds}

    def _messages_at(
        self,
        path: Path,
        offset: int,
        schemas: dict[str, Schema],
        channels: Channels,
        times: tuple[float, float] | None = None,
    ) -> Iterator[tuple[str, Any]]:
        with self._reading(path) as file:
            file.seek(offset)
            yield from self._messages(records.Chunk.read(ReadDataStream(file)), schemas, channels, times)

    def _messages(
        self,
        chunk: records.Chunk,
        schemas: dict[str, Schema],
        channels: Channels,
        times: tuple[float, float] | None = None,
    ) -> Iterator[tuple[str, Any]]:
        """Walks a chunk itself, so that no record is built for a message that is not wanted."""
        stream, size = get_chunk_data_stream(_bounded(chunk), validate_crc=True)
        data, end = stream.read(size), 0
        while end < size:
            opcode, length, channel_id = _RECORD.unpack_from(data, end)
            start, end = end + 9, end + 9 + length
            if opcode == _MESSAGE:
                topic, sender = channels.get(channel_id, ("", ""))
                if topic in schemas and (
                    not times or times[0] <= _LOG_TIME.unpack_from(data, start)[0] / 1e9 <= times[1]
                ):
                    yield sender, schemas[topic].decode(data[start + _MESSAGE_HEADER : end])
            elif opcode == Opcode.CHANNEL:
                name = records.Channel.read(ReadDataStream(io.BytesIO(data[start:end]))).topic
                topic, _, sender = name.removeprefix(f"/{self.spec.name}/").partition("/")
                channels[channel_id] = topic, sender

    def _header(self, path: Path) -> tuple[Spec, dict[str, Any], str]:
        with self._records(path) as stream:
            header = next((r for r in stream if isinstance(r, records.Metadata | records.Chunk)), None)
            if isinstance(header, records.Metadata) and header.name == "critter":
                check_version(f"The recording {path}", header.metadata.get("version"), VERSION)
                spec = msgspec.json.decode(header.metadata.get("spec", ""), type=Spec)
                scene = msgspec.json.decode(header.metadata.get("scene", ""), type=dict[str, Any])
                return spec, scene, msgspec.json.decode(header.metadata.get("origin", '"unknown"'), type=str)
        raise CritterError(f"{path} is not a Critter recording, or was cut short before its first message.")

    @contextmanager
    def _records(self, path: Path) -> Iterator[Iterator[records.McapRecord]]:
        with self._reading(path) as file:
            yield StreamReader(file, emit_chunks=True, record_size_limit=limits.RECORD_BYTES).records

    @contextmanager
    def _reading(self, path: Path) -> Iterator[io.BufferedReader]:
        """The block ends quietly where a kill or a power cut tore the end off, but not at damage with data after it."""
        with path.open("rb") as file:
            try:
                yield file
            except InvalidMagic:
                raise CritterError(f"{path} is not an MCAP file, or its ends are damaged.") from None
            except _UNREADABLE:
                at, following = file.tell(), file.read(1 << 16)
                file.seek(max(0, file.seek(0, io.SEEK_END) - len(MCAP0_MAGIC)))
                if following.strip(b"\0") or (at > len(MCAP0_MAGIC) and file.read() == MCAP0_MAGIC):
                    raise CritterError(f"The recording {path} is damaged near byte {at}. Restore a copy.") from None
                self.finished = False


def _bounded(chunk: records.Chunk) -> records.Chunk:
    if chunk.uncompressed_size > limits.RECORD_BYTES:
        raise ValueError("a chunk is too large")
    return chunk
