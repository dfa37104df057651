import csv
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from recordings import episode, goal, number_in, record

from critter.launch.export import export_csv
from critter.robot import CritterError, Frame, Observation, Picture, open_run
from critter.robot.datasets import recorded as recorded_module
from critter.robot.storage.recording import Recording


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Episodes 0, 2 and 3 are kept. 1 is discarded, 4 is cut short, and one session recorded none."""
    folder = tmp_path_factory.mktemp("dataset")
    cues = episode(1, 3) + episode(3.5, 4, "Oops", how="discard") + episode(4.5, 6, "Stack", "failure")
    record(folder / "run-0001", 7, cues, file_seconds=2)
    record(folder / "run-0002", 1, [])
    record(folder / "run-0003", 4, episode(0.5, 1.5) + episode(2, 9, "Killed"), first=3, killed=True)
    return folder


def without(kind, start, end, camera=None):
    return lambda m: [] if type(m) is kind and start <= m.t < end and getattr(m, "camera", None) == camera else [m]


def all_rows(path, **options):
    run = open_run(path)
    sampling = run.sampling(**options)
    return list(run.rows(sampling)), sampling.notes


def test_a_dataset_leaves_out_what_was_discarded_or_cut_short_and_says_so(dataset):
    run = open_run(dataset)
    kept = [(0, "Pick up the cube", "success"), (2, "Stack", "failure"), (3, "Pick up the cube", "success")]
    assert [(e.number, e.task, e.outcome) for e in run.episodes] == kept
    assert "as discarded: 1" in run.notes[1] and "as cut-short: 4" in run.notes[2]
    everything = open_run(dataset, include=["discarded", "cut-short"])
    assert [len(rows.t) for rows in everything.rows(everything.sampling(10))] == [20, 5, 15, 10, 20]
    assert [e.number for e in open_run(dataset / "run-0003/recording-0001.mcap").episodes] == [3]


def test_arrays_and_frames_are_what_was_recorded(dataset):
    run = open_run(dataset)
    arrays = run.arrays(run.episodes[0])
    assert arrays["seq"].tolist() == list(range(50, 150)) and "truth" not in arrays
    np.testing.assert_array_equal(arrays["action"], [goal(t - 0.02) for t in arrays["t"]])
    assert run.arrays(start=2.5, end=5)["episode"].tolist() == [0] * 25 + [2] * 26
    frame = run.dataframe()
    assert frame.groupby("task").size().to_dict() == {"Pick up the cube": 150, "Stack": 75}
    assert [number_in(image) for _, image in run.pictures(run.episodes[0], "wrist")] == list(range(20, 61))


def test_a_run_without_episodes_is_one_and_has_true_state_only_on_request(recorded):
    run = open_run(recorded)
    export_csv(recorded, Path("run.csv"))
    expected, frame = pd.read_csv("run.csv"), run.dataframe(truth=True)
    np.testing.assert_allclose(frame[expected.columns], expected, rtol=1e-6, atol=1e-6)
    assert not any(column.startswith("truth") for column in run.dataframe())


@pytest.mark.parametrize("fps", [7, 30, 50, 120])
def test_a_row_has_the_newest_of_each_part_and_the_action_that_followed(dataset, fps):
    rows = all_rows(dataset, fps=fps)[0][0]
    grid = 1 + np.arange(2 * fps) / fps
    for times, period in ((rows.t, 0.02), (rows.captured["front"], 1 / 30), (rows.captured["wrist"], 1 / 20)):
        assert (grid - times > -1e-5).all() and (grid - times < period - 1e-5).all()
    np.testing.assert_allclose(rows.action, [goal(t) for t in rows.t], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (without(Observation, 1.99, 2.01), r"observations are missing for 0.04 s, 0.98 s in \(t = 1.98\)"),
        (without(Frame, 2, 2.4, "wrist"), "'wrist' dropped its frames for 0.40 s, 1.00 s in"),
        (without(Frame, 2.5, 9, "front"), "'front' dropped its frames for 0.50 s, 1.50 s in"),
        (
            lambda m: [replace(m, values=m.values * np.nan) if type(m) is Observation and 100 <= m.seq < 110 else m],
            r"no reading \(NaN\) of shoulder_pan.* for 0.20 s",
        ),
    ],
)
def test_a_dropout_is_refused_unless_told_what_to_do(change, message):
    record("run", 4, episode(0.2, 0.6) + episode(1, 3), change=change)
    with pytest.raises(CritterError, match=f"Episode 1: .*{message}"):
        all_rows("run")
    kept, notes = all_rows("run", dropouts="skip")
    assert [rows.span.number for rows in kept] == [0] and "Episode 1 is left out" in notes[0]
    held = all_rows("run", max_gap=0.6)[0][1]
    assert len(held.t) == 60 and np.isfinite(held.values).all()


def test_split_rows_never_hold_anything_stale_wherever_the_gaps_fall():
    rng = np.random.default_rng(0)
    for case in range(8):
        a, b = (
            without(kind, start, start + rng.uniform(0.2, 0.7), camera)
            for kind, camera, start in ((Observation, None, rng.uniform(0, 3)), (Frame, "front", rng.uniform(0, 3)))
        )
        record(f"{case}", 4, episode(0.7, 3), rates={"front": 30}, change=lambda m, a=a, b=b: a(m) and b(m))
        parts = all_rows(f"{case}", dropouts="split")[0]
        assert sum(len(rows.t) for rows in parts) >= 22
        for rows in parts:
            grid = rows.start + np.arange(len(rows.t)) / 30
            assert np.abs(grid - rows.t - 0.01).max() < 0.011
            assert np.abs(grid - rows.captured["front"] - 0.06).max() < 0.061


def test_a_late_first_frame_and_one_lost_frame_are_not_dropouts():
    late, one = without(Frame, 0, 1.09, "front"), without(Frame, 1.99, 2.01, "front")
    record("run", 3, episode(1, 9), change=lambda m: late(m) and one(m))
    (rows,), notes = all_rows("run")
    assert rows.start == pytest.approx(1.1) and "lacks 1 frame" in notes[-1]


def test_a_camera_that_is_still_starting_shortens_the_first_episode_and_one_that_had_started_does_not():
    late = without(Frame, 0, 2, "front")
    record("silent", 5, episode(1, 4), rates={"front": 30}, change=late)
    with pytest.raises(CritterError, match=r"dropped its frames for 1\.00 s"):
        all_rows("silent")

    def waking(m):
        return late(m) and [replace(m, number=m.number - 59) if type(m) is Frame else m]

    (rows,), notes = all_rows(record("waking", 5, episode(1, 4), rates={"front": 30}, change=waking))
    assert len(rows.t) == 60 and "1.00 s shorter" in notes[0]


def test_a_long_run_is_split(recorded, monkeypatch):
    monkeypatch.setattr(recorded_module, "LONGEST", 6)
    assert [len(rows.t) for rows in all_rows(recorded)[0]] == [150] * 4


def test_play_has_its_own_episodes_and_held_pictures(played):
    parts = all_rows(played, fps=5)[0]
    taken = [picture.t for _, picture in Recording(played).read(Picture)]
    assert len(parts) == 5
    for rows in parts:
        grid = rows.start + np.arange(len(rows.t)) / 5
        assert rows.captured["front"].tolist() == [max(t for t in taken if t <= at + 1e-6) for at in grid]


def test_the_torch_dataset_gives_any_row_to_any_worker(dataset):
    torch = pytest.importorskip("torch", reason="needs the foresight extra")
    steps = open_run(dataset).torch(10, horizon=4)
    assert len(steps) == 45 and steps[18]["padded"].tolist() == [False, False, True, True]
    seen = []
    for batch in torch.utils.data.DataLoader(steps, 8, shuffle=True, num_workers=2):
        for t, action, image in zip(batch["t"].tolist(), batch["action"], batch["images.front"], strict=True):
            assert number_in(image.permute(1, 2, 0) * 255) == round(30 * t)
            np.testing.assert_allclose(action[0], goal(t), atol=1e-6)
        seen += batch["episode"].tolist()
    assert sorted(seen) == [0] * 20 + [2] * 15 + [3] * 10
    assert pickle.loads(pickle.dumps(steps))[-1]["images.wrist"].equal(steps[44]["images.wrist"])  # as spawn does


def test_runs_that_were_moved_together_are_numbered_afresh_and_must_be_of_one_robot(recorded):
    for name in "ab":
        record(f"both/{name}", 1, episode(0.1, 0.5))
    assert [span.number for span in open_run("both").episodes] == [0, 1]
    shutil.copytree(recorded, "both/c")
    with pytest.raises(CritterError, match="other channels"):
        export_csv(Path("both"), Path("both.csv"))


def test_csv_names_episodes_and_keeps_tasks_as_text(dataset):
    assert export_csv(dataset, Path("all.csv")) == 351 + 51 + 201
    rows = pd.read_csv("all.csv")
    assert rows.groupby("episode").size().to_dict() == {0: 100, 2: 75, 3: 50} and rows["run"].nunique() == 3

    plain = ['Say "hi", then\nleave', "3 blocks; 2 cups", "Würfel 拾う"]
    risky = ["=1+1", "+cmd|' /C calc'!A0", "-2", " @SUM(A1)", "\t=A1", "1/2", "007"]
    cues = [cue for i, task in enumerate([*plain, *risky, "a;=1"]) for cue in episode(i / 5, i / 5 + 0.1, task)]
    export_csv(record("run", 3, cues, rates={}), Path("run.csv"))
    with Path("run.csv").open(encoding="utf-8", newline="") as file:
        tasks = list(dict.fromkeys(row["task"] for row in csv.DictReader(file) if row["episode"]))
    assert tasks[:3] == plain and tasks[-1] == "a;'=1"
    assert all(
        text.startswith("'") and text.endswith(task.strip()) for text, task in zip(tasks[3:], risky, strict=False)
    )
