"""The host's end of the line to a Critterbot: frames in and out, and getting to know the board."""

import struct
import time
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from critter.firmware_bridge.critterbot import protocol
from critter.firmware_bridge.critterbot.protocol import HELLO, NUMBER, PIECE_BYTES, Decoder, Frame, Kind
from critter.firmware_bridge.critterbot.table import MOST_BYTES
from critter.firmware_bridge.device import NotThereError
from critter.firmware_bridge.port import Port
from critter.robot.errors import CritterError

_BOOT_SECONDS = 2.1
"""Opening the port resets an Arduino, and its bootloader then waits for up to 2 s."""
_SETTLE_SECONDS = 0.1
"""For which frames from before that reset may still come out of the USB adapter."""
_FETCH_SECONDS = 15.0
_ASK_SECONDS = 0.02
_OTHER_BAUDS = (115_200, 1_000_000, 250_000, 230_400, 57_600)
_FLASH = "Flash the sketch that came with this Critter."


class Hello(NamedTuple):
    size: int
    crc: int
    latency: float


class Link:
    def __init__(self, port: Port, counts: Counter[str]) -> None:
        self.newest = Frame(0, 0, 0, 0)
        self._port, self._counts = port, counts
        self._decoder = Decoder(Counter())
        self._seq = 0
        self._noisy = False

    def start_counting(self) -> None:
        self._decoder = Decoder(self._counts)

    def receive(self, wait: float = 0.0) -> list[Frame]:
        data = self._port.read(wait)
        self._noisy |= bool(data)
        if frames := self._decoder.feed(data):
            self.newest = frames[-1]
        return frames

    def send(self, kind: Kind, payload: bytes = b"") -> None:
        self._seq = (self._seq + 1) % 2**16
        self._port.write(protocol.encode(Frame(kind, self.newest.boot, self._seq, self.newest.clock, payload)))

    def listen(self, seconds: float) -> Iterator[Frame]:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            yield from self.receive(left)

    def greet(self) -> Hello:
        """Nothing is sent until a sound frame has come, so neither another robot nor a bootloader hears a byte."""
        time.sleep(_SETTLE_SECONDS)
        self._port.discard()
        if not any(self.listen(_BOOT_SECONDS)):
            if self._noisy and (baud := self._other_baud()):
                raise CritterError(f"The board talks at {baud} baud, and not at {protocol.BAUD}. {_FLASH}")
            raise NotThereError("Check the USB cable, and that the board has been flashed with the Critterbot sketch.")
        sent: dict[int, float] = {}
        for _ in range(round(_BOOT_SECONDS / _ASK_SECONDS)):
            self.send(Kind.GREET)
            sent[self._seq] = time.monotonic()
            for frame in self.listen(_ASK_SECONDS):
                if frame.kind != Kind.HELLO or not frame.payload:
                    continue
                if (version := frame.payload[0]) != protocol.VERSION:
                    raise CritterError(
                        f"The board speaks protocol version {version}, and this Critter {protocol.VERSION}. {_FLASH}"
                    )
                if len(frame.payload) == HELLO.size:
                    _, seq, size, crc = HELLO.unpack(frame.payload)
                    if seq in sent:
                        return Hello(size, crc, time.monotonic() - sent[seq])
        raise CritterError("The board sends readings, but does not answer. Check that nothing is wired to its pin 0.")

    def fetch(self, hello: Hello) -> bytes:
        """The description. Missing pieces are asked for in turn, with no wait for each, until all have come."""
        if hello.size > MOST_BYTES:
            raise CritterError(f"The board's table is over the limit of {MOST_BYTES} bytes. Shorten table.h.")
        count = -(-hello.size // PIECE_BYTES)
        pieces: dict[int, bytes] = {}
        missing, end = deque(range(count)), time.monotonic() + _FETCH_SECONDS
        while missing := deque(number for number in missing if number not in pieces):
            if time.monotonic() > end:
                raise CritterError(
                    f"Only {len(pieces)} of the {count} pieces of the board's table came. Try another cable."
                )
            asked = list(missing)[: protocol.MOST_ASKED]
            missing.rotate(-len(asked))
            self.send(Kind.ASK, struct.pack(f"<{len(asked)}H", *asked))
            for frame in self.listen(_ASK_SECONDS):
                if frame.kind == Kind.PIECE and len(frame.payload) > NUMBER.size:
                    (number,) = NUMBER.unpack_from(frame.payload)
                    if number < count:
                        pieces[number] = frame.payload[NUMBER.size :]
        description = b"".join(pieces[number] for number in range(count))
        if zlib.crc32(description) != hello.crc:
            raise CritterError(f"The board's table does not match its own checksum. {_FLASH}")
        return description

    def _other_baud(self) -> int | None:
        try:
            for baud in _OTHER_BAUDS:
                self._port.baud = baud
                if any(self.listen(0.06)):
                    return baud
            return None
        finally:
            self._port.baud = protocol.BAUD
