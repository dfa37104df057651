"""One process's end of the ZeroMQ bus: a socket that it publishes on, and one that reads the others."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import zmq

from critter.robot.messages import TOPICS, Message
from critter.robot.node import Envelope
from critter.robot.runtime.codec import Codec, by_topic

_WAIT_MS = 50
_JOINED = b"~"  # subscriptions travel in sorted order, so this one proves that the others have arrived
_MORE, _NOW = int(zmq.SNDMORE), int(zmq.NOBLOCK)  # arithmetic on pyzmq's enums is slow
_send: Any = zmq.backend.Socket.send  # without the Python wrapper


class Clock(Message, frozen=True):
    """A process has sent all that it will for ticks before its envelope's. `ended` says that it has finished."""

    ended: bool = False


class Bus:
    """Sockets in a private folder, one for each process that publishes.

    By default a publisher never waits: what a slow reader cannot take is dropped, and the reader counts the loss.
    With `lossless`, for simulated time, it waits instead, until `give_up()` is true.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        robot: str,
        sources: Iterable[str],
        kinds: Iterable[type[Message]],
        lossless: bool = False,
        give_up: Callable[[], bool] = lambda: False,
    ) -> None:
        names = {kind: topic.name for kind, topic in TOPICS.items()} | {Clock: "clock"}
        self._codecs = {kind: Codec(f"{robot}/{topic}", kind, self._next_frame) for kind, topic in names.items()}
        self._by_prefix = {codec.prefix: codec for codec in self._codecs.values()}
        self._give_up = give_up
        self._joined: set[str] = set()

        self._context = zmq.Context()
        self._context.linger = 0
        # In lockstep a short queue keeps the recorder close behind the robot.
        self._context.sndhwm = self._context.rcvhwm = 32 if lossless else 4000
        self._out = self._context.socket(zmq.XPUB)
        self._out.xpub_nodrop = lossless
        self._out.sndtimeo = _WAIT_MS
        self._out.linger = 4 * _WAIT_MS
        self._out.bind(f"ipc://{folder / name}")
        self._in = self._context.socket(zmq.SUB)
        self._in.rcvtimeo = _WAIT_MS
        self._in.reconnect_ivl = 10
        for kind in kinds:
            self._in.subscribe(self._codecs[kind].prefix)
        self._in.subscribe(_JOINED + name.encode())
        for source in sources:
            self._in.connect(f"ipc://{folder / source}")

    def joined(self, readers: Collection[str]) -> bool:
        """Wait briefly for these processes to subscribe. What is sent before that never reaches them."""
        while not self._joined.issuperset(readers):
            if not self._out.poll(_WAIT_MS):
                return False
            subscription = self._out.recv()
            if subscription.startswith(b"\1" + _JOINED):
                self._joined.add(subscription[2:].decode())
        return True

    def send(self, envelopes: Sequence[Envelope[Any]]) -> None:
        """Publish, in one batch for each topic."""
        if len(envelopes) == 1:
            return self._send_batch(envelopes)
        for batch in by_topic(envelopes):
            self._send_batch(batch)

    def receive(self, wait: bool = False) -> list[Envelope[Any]] | None:
        """The next batch, or None if there is none: at once, or after a brief wait."""
        try:
            first = self._in.recv(0 if wait else _NOW)
        except zmq.Again:
            return None
        codec = self._by_prefix.get(first[: first.find(0) + 1])
        return codec.decode(first) if codec else []

    def close(self) -> None:
        self._context.destroy()

    def _send_batch(self, batch: Sequence[Envelope[Any]]) -> None:
        first, arrays = self._codecs[type(batch[0].message)].encode(batch)
        while True:
            try:
                _send(self._out, first, _MORE if arrays else 0)
                break
            except zmq.Again:
                if self._give_up():
                    return
        while arrays:
            _send(self._out, arrays.pop(0).data, _MORE if arrays else 0, False)

    def _next_frame(self) -> zmq.Frame | bytes:
        return self._in.recv(copy=False) if self._in.get(zmq.RCVMORE) else b""
