import shutil
from pathlib import Path

import numpy as np
import pytest
from parts import SPEC

from critter.robot import Context, CritterError, Cue, Episode, Frame, Inbox, Observation
from critter.robot.node import Envelope
from critter.robot.storage import episodes, takes
from critter.robot.storage.recorder import Recorder, RecorderSettings
from critter.robot.storage.recording import Recording


def record(cues, seconds, heard=lambda _: None, **settings):
    """A camera whose frames arrive 0.2 s after their capture."""
    Path("run").mkdir()
    recorder = Recorder(RecorderSettings(**settings), Context("recorder", SPEC, 0.1, folder=Path("run")))
    try:
        for step in range(round(10 * seconds)):
            now, mail = step / 10, {kind: [] for kind in recorder.inputs}
            messages = [Observation(step, now, np.zeros(2), np.zeros(1)), Frame(now - 0.2, "front", step, b"jpeg")]
            for message in (*messages, *(cue for cue in cues if now - 0.15 < cue.t <= now - 0.05)):
                mail[type(message)].append(Envelope(step, "robot", step, message))
            for episode in recorder.step(now, Inbox(mail)):
                heard(episode)
    finally:
        recorder.close(now)
    return Recording("run")


def test_cues_and_the_frames_that_they_keep():
    cues = [Cue(2, "start", "a"), Cue(2.5, "start", "ignored"), Cue(3, "redo"), Cue(4, "stop", outcome="success")]
    cues += [
        Cue(8, "start", "b"),
        Cue(9, "discard"),
        Cue(9.5, "keep", number=0),
        Cue(9.6, "keep", number=7),
        Cue(11, "start"),
    ]
    recording = record(cues, 12, file_seconds=3.5)
    assert [(e.start, e.end, e.task, e.outcome, e.discarded) for e in recording.episodes()] == [
        (2, 3, "a", "", False),
        (3, 4, "a", "success", False),
        (8, 9, "b", "", True),
        (11, 11.9, "", "", False),
    ]
    assert episodes.latest(episode for _, episode in recording.read(Episode)) == recording.episodes()
    times = {round(frame.t, 1) for _, frame in recording.read(Frame)}
    assert times >= {step / 10 for step in (*range(19, 42), *range(79, 92))}
    assert times.isdisjoint({0.5, 5, 6, 7})
    assert [o.seq for _, o in recording.between(3.25, 7.25, Observation)] == list(range(33, 73))


def test_an_episode_is_called_saved_only_after_it_has_been_synced(monkeypatch):
    synced, saved = [], []
    monkeypatch.setattr(takes, "sync", lambda path: synced.append(Recording(path).seconds))

    def heard(episode):
        if episode.state == "saved":
            saved.append((episode.end, synced[-1] >= episode.end, episodes.listed(Path("run"))[0].state))

    record([Cue(1, "start"), Cue(2, "stop")], 300, heard)
    assert saved == [(2, True, "saved")]


def test_a_full_disk_ends_the_recording_whole(monkeypatch):
    usage, sizes = shutil.disk_usage("."), iter(range(40 << 20, 0, -1 << 20))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(sizes)))
    with pytest.raises(CritterError, match="is full, so recording has stopped"):
        record([Cue(1, "start")], 10)
    recording = Recording("run")
    assert len(list(recording.read(Observation))) == 36
    assert recording.finished
    assert [(e.state, e.end) for e in recording.episodes()] == [("saved", 3.5)]


def test_a_list_cut_anywhere_reads_up_to_the_cut_and_other_damage_is_named():
    record([Cue(1, "start", "two\nlines"), Cue(2, "stop")], 3)
    path = Path("run", episodes.LIST)
    whole, states = path.read_bytes(), []
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        states.append([episode.state for episode in episodes.listed(path.parent)])
    assert [states[0], states[-2], states[-1]] == [[], ["open"], ["saved"]]
    path.write_bytes(b"[]\n" + whole)
    with pytest.raises(CritterError, match=r"Line 1 of .* is damaged"):
        episodes.listed(path.parent)
