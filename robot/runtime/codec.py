"""Messages as ZeroMQ frames: MessagePack, with large arrays beside it uncopied. Nothing here can run code."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from critter.robot.messages import Message
from critter.robot.node import Envelope

INLINE_BYTES = 1 << 16
"""Smaller arrays are copied into the first frame, which is faster than sharing them."""

_DTYPES = {np.dtype(code).str: np.dtype(code) for code in "?bBhHiIqQefd"}


class MalformedError(ValueError):
    """Frames that are not a batch of the expected messages."""


class Codec:
    """Encodes batches of one topic. The first frame is the topic's name, a zero byte, and a list of envelopes.

    An array is `[dtype, shape, data]`, where data is its bytes, or the number of the later frame that holds them.
    """

    def __init__(self, topic: str, kind: type[Message]) -> None:
        self.prefix = topic.encode() + b"\0"
        self._encoder = msgspec.msgpack.Encoder(enc_hook=self._pack)
        self._decoder = msgspec.msgpack.Decoder(list[Envelope[kind]], dec_hook=self._unpack)  # type: ignore[valid-type]
        self._extra: Any = []

    def encode(self, envelopes: Sequence[Envelope[Any]]) -> tuple[bytes, list[np.ndarray]]:
        """The first frame, and the arrays that follow it."""
        self._extra = []
        return self.prefix + self._encoder.encode(envelopes), self._extra

    def decode(self, first: bytes, extra: Sequence[Any] = ()) -> list[Envelope[Any]]:
        self._extra = extra
        try:
            return self._decoder.decode(first[len(self.prefix) :])
        except (ValueError, LookupError, OverflowError, RecursionError) as error:
            raise MalformedError(str(error)) from None

    def _pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and (dtype := value.dtype.str) in _DTYPES:
            if value.nbytes < INLINE_BYTES:
                return dtype, value.shape, value.tobytes()
            self._extra.append(np.ascontiguousarray(value))
            return dtype, value.shape, len(self._extra) - 1
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"A message can hold numbers, text and arrays of numbers, not {value!r:.60}.")

    def _unpack(self, _: type, packed: Any) -> np.ndarray:
        dtype, shape, data = packed
        buffer = data if type(data) is bytes else memoryview(self._extra[data]).toreadonly()
        return np.ndarray(shape, _DTYPES[dtype], buffer)
