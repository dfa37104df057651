from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory
from mcap.reader import SeekingReader
from msgspec.structs import replace
from parts import critter
from recordings import episode, goal, number_in, picture, record

from critter.launch import run
from critter.launch.data.check import check
from critter.robot import Command, Context, Frame, Inbox, Observation, open_run
from critter.robot.datasets.checks import findings
from critter.robot.node import Envelope
from critter.robot.pictures import decode, encode
from critter.robot.storage.recorder import Recorder
from critter.robot.storage.recording import Recording

CUES = episode(0.5, 1.5) + episode(2, 6)


def during(kind, change, start=3, end=5):
    return lambda m: change(m) if type(m) is kind and start <= m.t < end else [m]


def stuck(observation, channel, value):
    values = observation.values.copy()
    values[channel] = value
    return replace(observation, values=values)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (during(Observation, lambda o: []), "dropout", "observations are missing"),
        (during(Frame, lambda f: [f] * (f.camera != "wrist")), "dropout", "'wrist' dropped its frames for 2.00 s"),
        (during(Frame, lambda f: [f] * (f.number not in (110, 120))), "dropped frames", "'front' dropped 2"),
        (during(Frame, lambda f: [replace(f, data=encode(picture(f.camera, 0)))]), "frozen frames", "'front'"),
        (during(Observation, lambda o: [stuck(o, 2, 0.3)]), "stuck sensor", "elbow_flex stayed at 0.3 for 1.98 s"),
        (during(Observation, lambda o: [o, o.command([0, 3, 0, 0, 0, 0])]), "clipped actions", "shoulder_lift up to"),
        (
            during(Observation, lambda o: [replace(o, action=goal(3)), Command(goal(3) - 0.4, o.seq, 0, "teleop")]),
            "clipped actions",
            "the safety gate held",
        ),
        (during(Observation, lambda o: [replace(o, action=goal(2))], 1.9, 7), "idle", "move in 0%"),
    ],
)
def test_each_fault_is_found_in_its_episode_and_nothing_else_is(change, kind, words):
    opened = open_run(record("run", 7, CUES, change=change))
    healthy, faulty = (findings(opened, span) for span in opened.episodes)
    assert not healthy and {finding.kind for finding in faulty} == {kind}
    assert words in faulty[0].text


def test_a_joint_that_strains_against_something_is_not_stuck():
    opened = open_run(record("run", 7, CUES, change=during(Observation, lambda o: [stuck(o, [2, 8], [0.3, 0.7])])))
    assert not findings(opened, opened.episodes[1])


def test_healthy_runs_raise_no_alarm(recorded, played):
    run("nexting", seconds=15, seed=1, set={"predictor.predictions": 200}, out="wandered")
    assert [check(folder) for folder in (recorded, played, Path("wandered"))] == [0, 0, 0]


@pytest.mark.parametrize(("channel", "value"), [("ir_3", 77), ("gyro", 0), ("light_1", 300)])
def test_a_rovers_stuck_sensor_is_found(recorded, channel, value):
    source = Recording(recorded)
    change = during(Observation, lambda o: [stuck(o, source.spec.index(channel), value)], 5, 17)
    mail = [Envelope(o.seq, "robot", o.seq, change(o)[0]) for _, o in source.read(Observation)]
    recorder = Recorder(Recorder.Settings(), Context("recorder", source.spec, 0.1, folder=Path()))
    recorder.step(20, Inbox({kind: [] for kind in Recorder.inputs} | {Observation: mail}))
    recorder.close(20)
    opened = open_run(".")
    assert [finding.text.split()[0] for finding in findings(opened, opened.episodes[0])] == [channel]


def decoded(path):
    """By the library's indexed reader, and the file's own schemas."""
    with path.open("rb") as file:
        reader, classes = SeekingReader(file, validate_crcs=True), {}
        for schema in reader.get_summary().schemas.values():
            files = descriptor_pb2.FileDescriptorSet.FromString(schema.data).file
            classes[schema.id] = message_factory.GetMessages(files)[schema.name]
        return [(c.topic.split("/")[2], classes[s.id].FromString(m.data)) for s, c, m in reader.iter_messages()]


def test_a_killed_run_is_repaired_into_a_new_file_wherever_it_was_cut(capsys):
    path = record("run", 3, CUES, killed=True) / "recording-0001.mcap"
    whole, rng, copy = path.read_bytes(), np.random.default_rng(0), Path("run/repaired/recording-0001.mcap")
    for cut in rng.integers(len(whole) // 2, len(whole), 5):
        path.write_bytes(torn := whole[:cut] + bytes(int(rng.choice([0, 5000]))))
        survivors = Counter(type(message).__name__.lower() for _, message in Recording("run").read())
        assert check(Path("run")) and "Repaired" in capsys.readouterr().out
        messages = decoded(copy)
        assert Counter(topic for topic, _ in messages) == survivors + Counter(image=survivors["frame"])
        assert path.read_bytes() == torn
        assert len(list(Recording("run").read())) == len(list(Recording(copy).read())) == survivors.total()
    images = [m for topic, m in messages if topic == "image" and m.frame_id == "front"]
    assert all(number_in(decode(m.data)) == round(m.timestamp.ToNanoseconds() * 30e-9) for m in images)


def test_the_commands_say_what_they_did():
    record("data/run-0001", 7, CUES + episode(6.2, 6.4, how="discard"), change=during(Observation, lambda o: []))
    done = critter("check", "data")
    assert done.returncode == 1 and "Episode 1 (run-0001): dropout" in done.stdout
    done = critter("export", "data", "out", "--format", "lerobot")
    assert done.returncode == 1 and "--dropouts split" in done.stderr and not Path("out").exists()
    done = critter("export", "data", "out", "--format", "lerobot", "--dropouts", "split", "--cameras", "none")
    assert "Wrote 3 episodes" in done.stdout and "as discarded: 2" in done.stdout
