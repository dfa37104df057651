"""A policy that drives a Critter robot from any Python environment. It needs only pyzmq and msgspec.

    critter run guest --robot crawler --seconds 30     # in one terminal
    python outside_policy.py                           # in another

It moves each action on a sine wave, a quarter of a turn behind the one before, which makes a crawler crawl.
"""

import math
import os
import struct
import sys
import tempfile

import zmq
from msgspec.msgpack import decode, encode  # or: from msgpack import packb as encode, unpackb as decode


def policy(t: float, readings: dict[str, float], actions: list[dict]) -> list[float]:
    waves = (math.sin(4 * t - i * math.pi / 2) for i in range(len(actions)))
    return [a["low"] + (a["high"] - a["low"]) * (1 + wave) / 2 for a, wave in zip(actions, waves, strict=True)]


def main(address: str) -> None:
    socket = zmq.Context().socket(zmq.DEALER)
    socket.linger, socket.rcvtimeo = 0, 60_000
    socket.connect(address)

    def ask(request: bytes) -> tuple[str, object]:
        socket.send(request)
        head, _, body = socket.recv_multipart()[0].partition(b"\0")
        topic = head.decode().rpartition("/")[2]
        if topic == "error":
            sys.exit(decode(body))
        return topic, decode(body)

    spec = ask(b"hello")[1]["spec"]
    names = [channel["name"] for channel in spec["channels"]]
    topic, envelopes = ask(b"")
    while topic == "observation":
        _tick, _sender, _number, (seq, t, values, _applied, _source, _cause, _probability, session, *_) = envelopes[-1]
        readings = dict(zip(names, struct.unpack(f"<{len(names)}f", values), strict=True))
        action = policy(t, readings, spec["actions"])
        command = [struct.pack(f"<{len(action)}f", *action), seq, session]
        topic, envelopes = ask(f"{spec['name']}/command\0".encode() + encode([[0, "", 0, command]]))
    print("The run has ended.")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else f"ipc://{tempfile.gettempdir()}/critter-{os.getuid()}-guest/socket")
