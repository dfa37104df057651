import tempfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from parts import wait_for

from critter.robot import CritterError, Metrics, Observation, Weights
from critter.robot.node import Envelope
from critter.robot.runtime.bus import Bus
from critter.robot.runtime.codec import Codec


def weights(array, number=0):
    return Envelope(3, "learner", number, Weights("w", 5, array))


@pytest.mark.parametrize("seed", range(40))
def test_any_array_survives_the_codec(seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(list("?bBhiqefd")))
    array = rng.normal(0, 50, rng.integers(0, 70, rng.integers(0, 4))).astype(dtype).T
    codec = Codec("r/weights", Weights, bytes)
    first, arrays = codec.encode([weights(np.asarray(array))])
    (got,) = Codec("r/weights", Weights, lambda: arrays.pop(0).data).decode(first)
    assert (got.tick, got.sender, got.number) == (3, "learner", 0)
    assert got.message.array.dtype == dtype
    assert not got.message.array.flags.writeable
    np.testing.assert_array_equal(got.message.array, array, strict=True)


def test_mangled_frames_give_a_message_or_one_kind_of_error():
    codec, rng, refused = Codec("r/weights", Weights, bytes), np.random.default_rng(0), 0
    good = np.frombuffer(codec.encode([weights(np.arange(6.0).reshape(2, 3))])[0], np.uint8)
    for _ in range(5000):
        bad = good.copy()
        bad[rng.integers(len(bad), size=2)] = rng.integers(256, size=2)
        refused += 1
        with suppress(CritterError):
            assert all(isinstance(e.message, Weights) for e in codec.decode(bad[: rng.integers(60, 99)].tobytes()))
            refused -= 1
    assert 1000 < refused < 5000


def test_arrays_of_objects_are_not_sent():
    with pytest.raises(TypeError, match="arrays of numbers"):
        Codec("r/weights", Weights, bytes).encode([weights(np.array([print]))])


@pytest.fixture
def pair():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Bus(Path(folder), "a", "rover", [], [])) as sender,
        closing(Bus(Path(folder), "b", "rover", ["a"], [Weights, Observation])) as reader,
    ):
        wait_for(lambda: sender.joined(["b"]))
        yield sender, reader


def test_nothing_is_lost_from_the_first_message_and_only_chosen_topics_arrive(pair):
    sender, reader = pair
    picture = np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)
    for number in range(50):
        sender.send([Envelope(0, "x", number, Metrics(0, {})), weights(picture if number % 2 else np.ones(2), number)])
    got = [wait_for(lambda: reader.receive(wait=True))[0] for _ in range(50)]
    assert [envelope.number for envelope in got] == list(range(50))
    np.testing.assert_array_equal(got[-1].message.array, picture)
    assert reader.receive() is None


def test_a_reader_that_never_reads_does_not_hold_up_the_sender(pair):
    sender, reader = pair
    for number in range(30_000):
        sender.send([weights(np.zeros(100), number)])
    assert 0 < len(list(iter(lambda: reader.receive(wait=True), None))) < 30_000
