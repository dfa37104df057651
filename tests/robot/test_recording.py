import io
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mcap.reader import make_reader
from mcap.writer import Writer
from parts import spy

from critter.launch import run
from critter.robot import Command, CritterError, Metrics, Observation, Truth
from critter.robot.storage.recording import Recording


def seqs(recording):
    return [observation.seq for _, observation in recording.read(Observation)]


def test_it_holds_every_observation_to_the_bit_across_files():
    observer, seen = spy()
    run("wall-follow-pd", seconds=5, nodes=[observer], set={"recorder.file_seconds": 2}, out="out")
    recording = Recording("out")
    assert len(recording.files) == 3
    stored = zip(recording.read(Observation), recording.read(Truth), seen, strict=True)
    for (_, got), (_, got_truth), (sent, truth) in stored:
        assert (got.seq, got.t, got.source, got.cause, got_truth) == (sent.seq, sent.t, sent.source, sent.cause, truth)
        assert (got.values.tobytes(), got.action.tobytes()) == (sent.values.tobytes(), sent.action.tobytes())
    assert len(seen) == 501
    assert recording.finished


def test_true_state_is_left_out_unless_asked_for(recorded):
    kinds = {type(message) for _, message in Recording(recorded).read()}
    assert {Observation, Command} <= kinds
    assert not {Truth, Metrics} & kinds


def test_a_viewer_can_read_channels_by_name_from_the_file_alone(recorded):
    with next(recorded.glob("*.mcap")).open("rb") as file:
        schema, _, message = next(make_reader(file).iter_messages("/critterbot/observation/robot", starting_at=10**9))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(schema.data).file[0])
    decoded = message_factory.GetMessageClass(pool.FindMessageTypeByName(schema.name)).FromString(message.data)
    assert decoded.seq == 100
    assert 16 < decoded.values.battery < 17


@pytest.mark.parametrize("tail", [b"", bytes(5000)])
def test_a_file_cut_anywhere_gives_all_that_came_before(recorded, tail):
    data = next(recorded.glob("*.mcap")).read_bytes()
    counts = []
    for size in sorted(np.random.default_rng(0).integers(20_000, len(data) * 0.8, 12)):
        Path("cut.mcap").write_bytes(data[:size] + tail)
        recording = Recording("cut.mcap")
        got = seqs(recording)
        assert got == list(range(len(got)))
        assert not recording.finished
        assert len(got) > 2000 * size / len(data) - 100
        counts.append(len(got))
    assert counts == sorted(counts)


def test_damage_in_the_middle_is_not_passed_off_as_the_end(recorded):
    data = bytearray(next(recorded.glob("*.mcap")).read_bytes())
    data[100_000:103_000] = b"\xff" * 3000
    Path("bad.mcap").write_bytes(data)
    with pytest.raises(CritterError, match="damaged near byte"):
        seqs(Recording("bad.mcap"))


@pytest.mark.parametrize(("metadata", "message"), [({"version": "2"}, "format version 2"), (None, "not a Critter")])
def test_other_files_are_refused_by_name(metadata, message):
    writer = Writer(stream := io.BytesIO())
    writer.start()
    if metadata:
        writer.add_metadata("critter", metadata)
    writer.finish()
    Path("other.mcap").write_bytes(stream.getvalue())
    with pytest.raises(CritterError, match=message):
        Recording("other.mcap")
