"""Reading a recording, finished or not, without loading all of it."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import InvalidMagic, McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, get_chunk_data_stream
from mcap.writer import MCAP0_MAGIC
from zstandard import ZstdError

from critter.robot import limits
from critter.robot.errors import CritterError, check_version
from critter.robot.messages import TOPICS, Message
from critter.robot.spec import Spec
from critter.robot.storage.recorder import VERSION
from critter.robot.storage.schemas import Schema

_UNREADABLE = (McapError, struct.error, ValueError, OverflowError, ZstdError, DecodeError)
_RECORD = struct.Struct("<BQH")  # opcode, length, and the id that messages, channels and schemas all begin with
_MESSAGE, _MESSAGE_HEADER = int(Opcode.MESSAGE), 22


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
        self.finished = True
        """False once reading has reached the end of a file that was cut short."""
        self.spec, self.scene, self.origin = self._header(self.files[0])

    def read(self, *kinds: type[Message]) -> Iterator[tuple[str, Any]]:
        """(sender, message) for these kinds, in order within each sender's topic.

        By default, every kind that cannot carry true state.
        """
        kinds = kinds or tuple(kind for kind, topic in TOPICS.items() if topic.recorded and not topic.observers_only)
        schemas = {TOPICS[kind].name: Schema(kind, self.spec) for kind in kinds}
        for path in self.files:
            wanted: dict[int, tuple[str, Schema]] = {}
            with self._records(path) as stream:
                for record in stream:
                    if isinstance(record, records.Chunk):
                        yield from self._messages(record, schemas, wanted)

    def _messages(
        self, chunk: records.Chunk, schemas: dict[str, Schema], wanted: dict[int, tuple[str, Schema]]
    ) -> Iterator[tuple[str, Any]]:
        """Walks a chunk itself, so that no record is built for a message that is not wanted."""
        if chunk.uncompressed_size > limits.RECORD_BYTES:
            raise ValueError("a chunk is too large")
        stream, size = get_chunk_data_stream(chunk, validate_crc=True)
        data, end = stream.read(size), 0
        while end < size:
            opcode, length, channel_id = _RECORD.unpack_from(data, end)
            start, end = end + 9, end + 9 + length
            if opcode == _MESSAGE and channel_id in wanted:
                sender, schema = wanted[channel_id]
                yield sender, schema.decode(data[start + _MESSAGE_HEADER : end])
            elif opcode == Opcode.CHANNEL:
                name = records.Channel.read(ReadDataStream(io.BytesIO(data[start:end]))).topic
                topic, _, sender = name.removeprefix(f"/{self.spec.name}/").partition("/")
                if topic in schemas:
                    wanted[channel_id] = sender, schemas[topic]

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
        """The block ends quietly where a kill or a power cut tore the end off, but not at damage with data after it."""
        with path.open("rb") as file:
            try:
                yield StreamReader(file, emit_chunks=True, record_size_limit=limits.RECORD_BYTES).records
            except InvalidMagic:
                raise CritterError(f"{path} is not an MCAP file, or its ends are damaged.") from None
            except _UNREADABLE:
                at, following = file.tell(), file.read(1 << 16)
                file.seek(max(0, file.seek(0, io.SEEK_END) - len(MCAP0_MAGIC)))
                if following.strip(b"\0") or (at > len(MCAP0_MAGIC) and file.read() == MCAP0_MAGIC):
                    raise CritterError(f"The recording {path} is damaged near byte {at}. Restore a copy.") from None
                self.finished = False
