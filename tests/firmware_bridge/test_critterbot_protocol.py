"""The codec, the board's table and its readings, with no board."""

import gc
import math
import struct
import sys
import tracemalloc
import zlib
from collections import Counter
from itertools import chain, islice

import numpy as np
import pytest
from critterbot_inputs import malformed

from critter.firmware_bridge.critterbot.protocol import STATUS, Decoder, Frame, Kind, elapsed, encode
from critter.firmware_bridge.critterbot.readings import Readings
from critter.firmware_bridge.critterbot.table import read_table
from critter.robot import CritterError
from critter.sim.emulators.wire import Faults, spoil

TABLE = """body={radius=0.1, speed=0.3, turn=2}
channels=[
{form='wheel', name="l", kind="wheel", unit="rad/s", low=-20, high=20, bearing=90, offset=0.1, counts=960},
{form='wheel', name="r", kind="wheel", unit="rad/s", low=-20, high=20, bearing=-90, offset=0.1, counts=960},
{form='switch', name="nose", kind="bump", unit="on", low=0, high=1, bearing=0},
{form='level', name="eye", unit="count", low=0, high=255, gain=0.5, zero=10, curve=[[200,0.1], [30,0.8]]},
]
trips=[{reason="dazzled", channel="eye", high=250}]
"""


def random_frames(rng, count):
    for seq in range(count):
        payload = rng.choice([0, 1, 255, rng.integers(256)], rng.integers(242)).astype(np.uint8).tobytes()
        yield Frame(int(rng.integers(256)), 7, (seq + 65_000) % 2**16, int(rng.integers(2**32)), payload)


def test_a_frame_is_laid_out_as_documented():
    crc = struct.pack("<I", zlib.crc32(bytes.fromhex("05 01 0200 e8030000 f401 0cfe")))
    frame = Frame(Kind.DRIVE, 1, 2, 1000, struct.pack("<2h", 500, -500))
    assert encode(frame) == bytes.fromhex("00 04 050102 03 e803 01 09 f4010cfe") + crc + b"\0"
    assert (elapsed(3, 2**32 - 7), elapsed(2**32 - 7, 3)) == (10, -10)
    with pytest.raises(ValueError, match="does not fit"):
        encode(frame._replace(payload=bytes(242)))


def test_frames_come_back_whole_however_they_are_cut():
    rng, counts = np.random.default_rng(0), Counter()
    frames = list(random_frames(rng, 1000))
    stream, decoder = b"".join(map(encode, frames)), Decoder(counts)
    cuts = [0, *sorted(rng.integers(len(stream), size=5000)), None]
    assert [frame for i in range(5001) for frame in decoder.feed(stream[cuts[i] : cuts[i + 1]])] == frames
    assert +counts == {"frames": 1000}


def test_corruption_and_chatter_make_no_false_frame_and_every_loss_is_counted():
    rng, counts = np.random.default_rng(1), Counter()
    first, *frames, last = random_frames(rng, 5000)
    noisy = spoil(b"".join(b"bat: 17061 mV\r\n" + encode(frame) for frame in frames), Faults(0.01, 0.001), rng)
    found = Decoder(counts).feed(encode(first) + noisy + encode(last))
    assert set(found) <= {first, *frames, last}
    assert len(found) > 1000
    assert counts["frames"] + counts["lost"] == 5000
    assert counts["skipped_bytes"] > counts["corrupt"] > counts["lost"]


def test_malformed_input_makes_no_frame_and_takes_no_memory():
    sound, counts = Frame(Kind.READING, 1, 2, 3, bytes(range(60))), Counter()
    decoder, inputs = Decoder(counts), malformed(np.random.default_rng(2), encode(sound))
    assert decoder.feed(encode(sound)) == [sound]
    assert not any(map(decoder.feed, islice(inputs, 90_000)))
    tracemalloc.start()
    assert not any(map(decoder.feed, islice(inputs, 10_000)))
    assert not any(decoder.feed(b"x" * 4096) for _ in range(1000))  # never a zero
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 100_000
    assert counts["skipped_bytes"] > 4096 * 999
    assert decoder.feed(encode(sound)) == [sound]


def test_two_wheels_cannot_go_left():
    spec = read_table(TABLE.encode()).spec()
    assert [(action.name, action.high) for action in spec.actions] == [("forward", 0.3), ("turn", 2)]
    assert (spec.name, spec.channels[0].bearing, spec.trips[0].high) == ("critterbot", math.pi / 2, 250)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("gain=0.5", "gain=.5", r"Invalid value, at the end of .*name=\"eye\".*gain=\."),
        ("gain=0.5", "gian=0.5", "In 'eye'.*unknown field `gian`"),
        ("gain=0.5", "gain=nan", "In 'eye'.*gain"),
        ("high=250", "hihg=250", "unknown field `hihg`"),
        ("high=250", "high=nan", "trips"),
        ('channel="eye"', 'channel="eyes"', "no channel 'eyes'"),
        ('name="nose"', 'name="eye"', "two channels named 'eye'"),
        ('name="nose"', 'name="=cmd()"', "Rename the channel"),
        ("dazzled", r"\u001b[2J", "reason"),
        ("high=1, bearing=0", "high=1", "In 'nose'.*needs a bearing"),
        ("[30,0.8]", "[200,0.8]", "In 'eye'.*curve"),
        ("bearing=-90", "bearing=0", "two wheels at bearings of 90 and -90"),
        ("counts=960", "counts=0", "In 'l'.*counts"),
        ("low=-20", "low=0", "In 'l'.*below zero"),
        ("trips=", "#" * 40_000, "over the limit"),
        ("trips=", "trips=" + "[" * 9_000, "recursion"),
    ],
    ids=lambda text: text[:16],
)
def test_a_wrong_table_gets_an_error_that_names_the_cause(old, new, words):
    with pytest.raises(CritterError, match=words):
        read_table(TABLE.replace(old, new).encode())


def test_a_malformed_table_is_only_ever_an_error():
    rng, table, outcomes = np.random.default_rng(3), TABLE.encode(), Counter()
    words = [b"", b"\xff", b"\0", b"\n", b"[", b"{", b'"', b"=", b",", b"-", b"nan", b"e999", b"9" * 30, b"true", b"."]
    inputs = malformed(rng, table)
    spoilt = [
        table[:at] + words[word] + table[at + cut :]
        for at, cut, word in rng.integers(0, [len(table), 4, 15], (10_000, 3))
    ]
    blocks = sys.getallocatedblocks()
    for description in chain(spoilt, (noise[at % 64 :] for at, noise in zip(range(90_000), inputs, strict=False))):
        try:
            read_table(description)
            outcomes["sound"] += 1
        except CritterError as error:
            outcomes["refused"] += 1
            assert str(error).isprintable()
    gc.collect()
    assert sys.getallocatedblocks() - blocks < 5000
    assert outcomes["refused"] > 95_000 and outcomes["sound"]


def reading(tick, position=0, changes=0, level=0):
    raw = np.array([position, -position, changes, level]).astype("<i2")
    return Frame(Kind.READING, 1, tick, 10 * tick % 2**32, bytes(STATUS.size) + raw.tobytes())


@pytest.mark.parametrize(("burst", "loss"), [(1, 0), (1.6, 0), (8, 0), (1, 0.65)])
def test_speeds_add_up_to_the_travel_through_bursts_and_losses(burst, loss):
    rng, readings = np.random.default_rng(4), Readings(read_table(TABLE.encode()).channels)
    true = np.concatenate([np.zeros(20), 10 + 8 * np.sin(np.arange(8000) / 40), np.zeros(200)])
    positions = np.rint(np.cumsum(true) * 0.01 / math.tau * 960).astype(int)  # they wrap twice
    speeds, values, shown, gap = [], [0], -1, 0
    for tick in range(len(true)):
        arrived = int(tick // burst * burst)
        comes = arrived > shown and (rng.random() >= loss or gap > 15)
        shown, gap = (arrived, 0) if comes else (shown, gap + 1)
        new = readings.step(reading(arrived - 100, positions[arrived]) if comes else None)
        values = values if new is None else new
        speeds.append(values[0])
    assert sum(speeds) * 0.01 == pytest.approx(true.sum() * 0.01, abs=0.02)
    assert np.percentile(np.abs(speeds - true), 95) < 3
    assert speeds[-1] == 0


def test_a_switch_that_was_on_at_all_reads_on():
    readings = Readings(read_table(TABLE.encode()).channels)
    changes = [65534, 65534, 65535, 65535, 0, 2, 2, 3, 6, 6]
    values = np.array([readings.step(reading(tick, changes=n, level=110)) for tick, n in enumerate(changes)])
    assert values[:, 2].tolist() == [0, 0, 1, 1, 0, 1, 0, 1, 1, 0]
    assert set(values[:, 3]) == {50}
