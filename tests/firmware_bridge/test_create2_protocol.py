import itertools
import struct
from collections import Counter

import numpy as np
import pytest
from rigs import fuzz

from critter.firmware_bridge.create2 import protocol as oi
from critter.firmware_bridge.create2.driver import PACKETS
from critter.firmware_bridge.create2.protocol import Stream
from critter.sim.emulators.create2 import Create2Emulator, Create2Settings
from critter.sim.emulators.wire import Faults, spoil

CHATTER = b"    Flash CRC successful: 0x0 (0x0)\n\r"


def frame(values):
    body = b"".join(bytes([packet]) + struct.pack(">" + oi.FORMATS[packet], values[packet]) for packet in PACKETS)
    return bytes([19, len(body)]) + body + bytes([-(19 + len(body) + sum(body)) % 256])


def frames(count, rng):
    return [dict(zip(PACKETS, row, strict=True)) for row in rng.integers(0, 128, (count, len(PACKETS))).tolist()]


@pytest.fixture
def emulator():
    body = Create2Emulator.Body(Create2Emulator.Body.Settings(), 0)
    body.open()
    yield Create2Emulator(body, Create2Settings())
    body.close()


def test_the_specifications_bytes():
    assert oi.drive_direct(200, -100) == bytes.fromhex("91 00C8 FF9C")
    assert Stream([29, 13], Counter()).feed(bytes([19, 5, 29, 2, 25, 13, 0, 163])) == [(1, {29: 537, 13: 0})]
    stream = Stream([7, 35, 43, 44], Counter())
    assert stream.request == bytes.fromhex("94 04 07 23 2B 2C")
    assert stream.feed(bytes.fromhex("130A 0702 2302 2BFFFE 2C0013 4E")) == [(1, {7: 2, 35: 2, 43: -2, 44: 19})]
    assert struct.calcsize(">" + "".join(oi.FORMATS.values())) == 80
    assert Stream(PACKETS, Counter()).size <= 172


@pytest.mark.parametrize("seed", range(5))
def test_every_frame_is_found_among_chatter_and_torn_frames_however_the_bytes_are_cut(seed):
    rng = np.random.default_rng(seed)
    sent = frames(200, rng)
    data = b"".join([b"", CHATTER, frame(values)[:30]][rng.integers(3)] + frame(values) for values in sent)
    cuts = [0, *sorted(rng.integers(len(data), size=900)), len(data)]
    stream = Stream(PACKETS, counts := Counter())
    found = [values for a, b in itertools.pairwise(cuts) for _, values in stream.feed(data[a:b])]
    assert found == sent
    assert counts["skipped_bytes"] == len(data) - 200 * stream.size


def test_with_one_byte_in_a_hundred_corrupt_false_frames_are_as_rare_as_the_checksum_allows():
    rng = np.random.default_rng(0)
    sent, stream = frames(20_000, rng), Stream(PACKETS, counts := Counter())
    true = {frame(values) for values in sent}
    found = stream.feed(spoil(b"".join(map(frame, sent)), Faults(corrupt=0.01), rng))
    false = sum(frame(values) not in true for _, values in found)
    assert false <= (len(sent) - len(found)) / 256
    assert len(found) == pytest.approx(len(sent) * 0.99**stream.size, rel=0.03)
    assert sum(periods for periods, _ in found) == pytest.approx(len(sent), abs=10)
    assert counts["corrupt"] > 0.9 * (len(sent) - len(found))


def test_malformed_input_does_the_stream_no_harm():
    good = frames(3, np.random.default_rng(1))
    stream = Stream(PACKETS, Counter())
    fuzz(stream.feed, [*map(frame, good), CHATTER])
    assert stream.feed(2 * frame(good[0]))[-1][1] == good[0]


def test_malformed_commands_do_the_emulator_no_harm(emulator):
    fuzz(
        emulator.hear, [oi.ALL_STOP[-8:], bytes([131, 137, 0, 200, 0, 1]), bytes([140, 0, 2, 60, 9, 61, 9, 148, 1, 7])]
    )
    emulator.hear(bytes(300) + oi.ALL_STOP)
    emulator.tick()
    assert (emulator.motors(), emulator.state()["mode"]) == ([0, 0], "passive")


def test_the_emulator_has_the_robots_habits(emulator):
    go = oi.drive_direct(100, 50)
    for words, mode, motors in (
        (bytes([131]) + go, "off", [0, 0]),
        (bytes([128]) + go, "passive", [0, 0]),
        (bytes([131]) + go[:3], "safe", [0, 0]),
        (go[3:], "safe", [0.05, 0.1]),
        (b"", "safe", [0.05, 0.1]),
        (go[:2] + oi.ALL_STOP, "passive", [0, 0]),
    ):
        emulator.hear(words)
        for _ in range(30):
            emulator.tick()
        assert (emulator.state()["mode"], emulator.motors()) == (mode, motors)
    emulator.hands()["press"]()
    assert all(emulator.motors()), "in Passive, Clean sets it cleaning"
