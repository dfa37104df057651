"""Reading a recording, finished or not, without loading all of it."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from zstandard import ZstdError

from critter.robot import limits
from critter.robot.errors import CritterError, check_version
from critter.robot.messages import TOPICS, Message, Truth
from critter.robot.spec import Spec
from critter.robot.storage.recorder import VERSION
from critter.robot.storage.schemas import Schema

_UNREADABLE = (McapError, struct.error, ValueError, OverflowError, ZstdError, DecodeError)
_TORN_BYTES = 1 << 16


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
        self.spec, self.scene = self._header(self.files[0])

    def read(self, *kinds: type[Message]) -> Iterator[tuple[str, Any]]:
        """(sender, message) for these kinds, in order within each sender's topic. By default, all but true state."""
        kinds = kinds or tuple(kind for kind, topic in TOPICS.items() if topic.recorded and kind is not Truth)
        schemas = {TOPICS[kind].name: Schema(kind, self.spec) for kind in kinds}
        for path in self.files:
            wanted: dict[int, tuple[str, Schema]] = {}
            for record in self._records(path):
                if type(record) is records.Message:
                    if channel := wanted.get(record.channel_id):
                        yield channel[0], channel[1].decode(record.data)
                elif type(record) is records.Channel:
                    topic, _, sender = record.topic.removeprefix(f"/{self.spec.name}/").partition("/")
                    if topic in schemas:
                        wanted[record.id] = sender, schemas[topic]

    def _header(self, path: Path) -> tuple[Spec, dict[str, Any]]:
        for record in self._records(path):
            if isinstance(record, records.Metadata) and record.name == "critter":
                check_version(f"The recording {path}", record.metadata.get("version"), VERSION)
                try:
                    spec = msgspec.json.decode(record.metadata["spec"], type=Spec)
                    return spec, msgspec.json.decode(record.metadata["scene"], type=dict[str, Any])
                except (KeyError, ValueError):
                    break
            if isinstance(record, records.Message):
                break
        raise CritterError(f"{path} is not a Critter recording, or was cut short before its first message.")

    def _records(self, path: Path) -> Iterator[records.McapRecord]:
        """Stops quietly where a kill or a power cut tore the end off, but not at damage with data after it."""
        with path.open("rb") as file:
            good = 0
            try:
                for record in StreamReader(file, emit_chunks=True, record_size_limit=limits.RECORD_BYTES).records:
                    if isinstance(record, records.DataEnd):
                        return
                    if not isinstance(record, records.Chunk):
                        yield record
                    elif record.uncompressed_size > limits.RECORD_BYTES:
                        raise ValueError("a chunk is too large")
                    else:
                        yield from breakup_chunk(record, validate_crc=True)
                    good = file.tell()
            except _UNREADABLE:
                file.seek(good + _TORN_BYTES)
                if good and file.read(_TORN_BYTES).strip(b"\0"):
                    raise CritterError(f"The recording {path} is damaged at byte {good}. Restore a copy.") from None
                self.finished = False
