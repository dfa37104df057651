"""Messages as ZeroMQ frames: MessagePack, with large arrays beside it uncopied. Nothing here can run code."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from critter.robot.errors import CritterError
from critter.robot.messages import Message
from critter.robot.node import Envelope

INLINE_BYTES = 1 << 16
"""Smaller arrays are copied into the first frame, which is faster than sharing them."""

_DTYPES = {np.dtype(code).str: np.dtype(code) for code in "?bBhHiIqQefd"}
_FLOAT32 = np.dtype("<f4")


def by_topic(envelopes: Iterable[Envelope[Any]]) -> Iterable[list[Envelope[Any]]]:
    batches: dict[type[Message], list[Envelope[Any]]] = {}
    for envelope in envelopes:
        batches.setdefault(type(envelope.message), []).append(envelope)
    return batches.values()


class Codec:
    """Encodes batches of one topic. The first frame is the topic's name, a zero byte, and a list of envelopes.

    A small float32 vector is its bytes. Any other array is `[dtype, shape, data]`, where data is its bytes or, if it
    is large, nil: then its bytes are the next frame, which `next_frame` fetches.
    """

    def __init__(self, topic: str, kind: type[Message], next_frame: Callable[[], Any]) -> None:
        self.prefix = topic.encode() + b"\0"
        self._next_frame = next_frame
        self._encode = msgspec.msgpack.Encoder(enc_hook=self._pack).encode
        self._decode = msgspec.msgpack.Decoder(list[Envelope[kind]], dec_hook=self._unpack).decode  # type: ignore[valid-type]
        self._large: list[np.ndarray] = []

    def encode(self, envelopes: Sequence[Envelope[Any]]) -> tuple[bytes, list[np.ndarray]]:
        """The first frame, and the arrays that follow it."""
        self._large = []
        return self.prefix + self._encode(envelopes), self._large

    def decode(self, first: bytes) -> list[Envelope[Any]]:
        try:
            return self._decode(first[len(self.prefix) :])
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise CritterError(f"A message on '{self.prefix[:-1].decode()}' is malformed: {error}.") from None

    def _pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            small = value.nbytes < INLINE_BYTES
            if small and value.dtype is _FLOAT32 and value.ndim == 1:
                return value.tobytes()
            if (dtype := value.dtype.str) in _DTYPES:
                if not small:
                    self._large.append(np.ascontiguousarray(value))
                return dtype, value.shape, value.tobytes() if small else None
        elif isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"A message can hold numbers, text and arrays of numbers, not {value!r:.60}.")

    def _unpack(self, _: type, packed: Any) -> np.ndarray:
        if type(packed) is bytes:
            return np.frombuffer(packed, _FLOAT32)
        dtype, shape, data = packed
        buffer = memoryview(self._next_frame() if data is None else data).toreadonly()
        return np.frombuffer(buffer, _DTYPES[dtype]).reshape(shape)
