import json
import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from recordings import episode, goal, number_in, picture, record

from critter.launch import train
from critter.launch.experiments.predict import predict
from critter.launch.export import export_lerobot
from critter.perception.video.clips import read_clips
from critter.robot import CritterError, Frame, open_run
from critter.robot.datasets.lerobot.stats import Tally
from critter.robot.pictures import encode

LENGTHS = (14, 45)
TOP, SIDE = "observation.images.top", "observation.images.side"
DATA, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"


@pytest.fixture(scope="module")
def teleop(tmp_path_factory):
    return record(tmp_path_factory.mktemp("teleop") / "run", 4, episode(1, 2) + episode(2, 3.5, "=Stack", "failure"))


def write_video(path, images, fps):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", fps, options={"g": "12"})
        stream.height, stream.width = images[0].shape[:2]
        for image in [*images, None]:
            file.mux(stream.encode(None if image is None else av.VideoFrame.from_ndarray(image)))


def theirs(root=Path("theirs")):
    """As LeRobot lays one out: episodes share their files. One camera is video, and one is images."""
    count, ends = sum(LENGTHS), np.cumsum((0, *LENGTHS))
    for name in (DATA, EPISODES):
        (root / name).parent.mkdir(parents=True)
    write_video(root / f"videos/{TOP}/chunk-000/file-000.mp4", [picture("front", i) for i in range(count)], 10)
    table = {
        "observation.state": [[i, np.sin(i)] for i in range(count)],
        "action": np.arange(count, dtype=np.float32),
        SIDE: [{"bytes": encode(picture("wrist", 100 + i)), "path": "frame.png"} for i in range(count)],
        "frame_index": np.concatenate([np.arange(n) for n in LENGTHS]),
        "episode_index": np.repeat([0, 1], LENGTHS),
    }
    pq.write_table(pa.table(table), root / DATA, row_group_size=20)
    episodes = {"episode_index": [0, 1], "length": LENGTHS, "tasks": [["Left"], ["Right"]]}
    episodes |= {"dataset_from_index": ends[:-1], "dataset_to_index": ends[1:]}
    episodes |= {f"{owner}/{key}_index": [0, 0] for owner in ("data", f"videos/{TOP}") for key in ("chunk", "file")}
    pq.write_table(pa.table(episodes | {f"videos/{TOP}/from_timestamp": ends[:-1] / 10}), root / EPISODES)
    info = {"codebase_version": "v3.0", "fps": 10, "total_episodes": 2, "total_frames": count}
    info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    info["features"] = {
        "observation.state": {"dtype": "float32", "shape": [2], "names": {"motors": ["a", "b"]}},
        "action": {"dtype": "float32", "shape": [1], "names": None},
        TOP: {"dtype": "video", "shape": [32, 96, 3]},
        SIDE: {"dtype": "image", "shape": [32, 96, 3]},
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def read_all(root):
    run = open_run(root)
    return run.arrays(), [list(run.pictures(span, camera)) for span in run.episodes for camera in run.cameras]


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_an_export_has_lerobots_layout_and_units_and_our_true_times(teleop, codec):
    export_lerobot(teleop, "out", codec=codec)
    info, stats, ours = (json.loads(Path(f"out/meta/{name}.json").read_text()) for name in ("info", "stats", "critter"))
    rows = pd.concat(map(pd.read_parquet, sorted(Path("out").glob("data/*/*"))), ignore_index=True)
    assert rows["index"].tolist() == list(range(info["total_frames"])) == list(range(75))
    assert set(stats) == set(info["features"]) == {*rows, "observation.images.front", "observation.images.wrist"}
    assert not any("image" in column for column in rows)
    assert pd.read_parquet("out/meta/tasks.parquet")["task_index"].to_dict() == {"Pick up the cube": 0, "=Stack": 1}
    assert info["features"]["observation.state"]["names"][::5] == ["shoulder_pan.pos", "gripper.pos"]
    assert [entry["outcome"] for entry in ours["episodes"]] == ["success", "failure"]
    assert {ours["sources"][source] for source in rows["source"]} == {"teleop"}

    starts = np.array([entry["start"] for entry in ours["episodes"]])[rows["episode_index"]]
    degrees, actions = np.degrees([goal(t) for t in starts + rows["true_time.observation"]]), np.stack(rows["action"])
    degrees[:, 5] = (degrees[:, 5] + 10) / 1.1
    np.testing.assert_allclose(actions, degrees, atol=1e-3)
    np.testing.assert_allclose(stats["action"]["std"], actions.std(axis=0), rtol=1e-4)
    for camera, rate in (("front", 30), ("wrist", 20)):
        images = []
        for path in sorted(Path("out").glob(f"videos/*.{camera}/*/*.mp4")):
            with av.open(str(path)) as file:
                frames = list(file.decode(video=0))
            np.testing.assert_allclose([frame.time for frame in frames], np.arange(len(frames)) / 30, atol=1e-6)
            images += [frame.to_ndarray(format="rgb24") for frame in frames]
        captured = starts + rows[f"true_time.capture.{camera}"]
        assert list(map(number_in, images)) == np.rint(captured * rate).tolist()
        assert np.abs(np.mean(images, axis=0)[22:] - picture(camera, 0)[22:]).max() < 5
        means = np.ravel(stats[f"observation.images.{camera}"]["mean"])
        np.testing.assert_allclose(means, np.mean(images, axis=(0, 1, 2)) / 255, atol=0.05)

    back = open_run("out")
    assert [(span.task, span.outcome) for span in back.episodes][1] == ("=Stack", "failure")
    np.testing.assert_array_equal(back.arrays()["action"], actions)


def test_an_export_that_fails_leaves_nothing_and_none_overwrites(teleop):
    def spoil(m):
        return [Frame(m.t, m.camera, m.number, b"junk") if type(m) is Frame and m.number == 15 else m]

    with pytest.raises(CritterError, match=r"Episode 0, camera 'front', has a damaged picture, 0\.30 s in"):
        export_lerobot(record("run", 1, episode(0.2, 0.9), change=spoil), "out")
    assert [path.name for path in Path().iterdir()] == ["run"]
    with pytest.raises(CritterError, match="never overwritten"):
        export_lerobot(teleop, "run")


def test_pictures_of_odd_size_and_rovers_are_exported(recorded):
    run = record("run", 1, episode(0.2, 0.9), picture=lambda camera, number: picture(camera, number)[:31, :95])
    assert export_lerobot(run, "odd")["features"]["observation.images.front"]["shape"] == [32, 96, 3]
    assert export_lerobot(recorded, "rover", fps=10)["total_frames"] == 200
    np.testing.assert_array_equal(open_run("rover").arrays()["values"], open_run(recorded).arrays()["values"][:-1:10])


def test_statistics_hold_past_the_rows_that_are_kept():
    rows, tally = np.random.default_rng(0).normal(size=(300_000, 1)) + np.arange(300_000)[:, None] / 1e5, Tally()
    stats = [tally.add(part) for part in np.array_split(rows, 7)][-1].stats()
    assert stats["std"] == pytest.approx([rows.std()])
    assert stats["q10"] == pytest.approx([np.quantile(rows, 0.1)], abs=0.02)


def test_their_layout_is_read_in_order_and_at_random():
    run = open_run(theirs())
    assert (run.names, run.cameras, [e.task for e in run.episodes]) == (["a", "b"], ["top", "side"], ["Left", "Right"])
    second = run.episodes[1]
    assert run.arrays(second)["action"].ravel().tolist() == list(range(14, 59))
    for camera, first in (("top", 14), ("side", 114)):
        assert [number_in(image) - first for _, image in run.pictures(second, camera)] == list(range(45))
        for wanted in [*([row] for row in range(45)), [0, 0, 3, 30, 44]]:
            assert [number_in(i) - first for i in run.pictures_at(second, camera, np.array(wanted) / 10)] == wanted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codebase_version": "v2.1"}, "version v2.1, and Critter reads v3"),
        ({"storage_format": "lance"}, "stored as lance"),
        ({"total_frames": 60}, "counts 2 episodes and 60 frames"),
        ({"fps": 0}, "info.json .* is damaged"),
        ({"data_path": "../secret.parquet"}, "outside it"),
        ({"data_path": "link.parquet"}, "outside it"),
        ({"video_path": "{video_key.__class__}"}, "lacks"),
        ({"features": {"action": {"dtype": "float32", "shape": [3]}}}, "Episode 0 .* is damaged"),
        ({"features": {"observation.x": {"dtype": "float32", "shape": [3]}}}, "declares observation.x"),
    ],
)
def test_a_dataset_that_is_wrong_is_refused(change, message):
    info = theirs() / "meta/info.json"
    shutil.copy(f"theirs/{DATA}", "secret.parquet")
    Path("theirs/link.parquet").symlink_to("../secret.parquet")
    info.write_text(json.dumps(json.loads(info.read_text()) | change))
    with pytest.raises(CritterError, match=message):
        read_all("theirs")


def test_any_damage_to_any_file_is_named_or_harmless():
    rng, files, refused = np.random.default_rng(0), [path for path in theirs().rglob("*") if path.is_file()], 0
    for path in sorted(files) * 12:
        whole = path.read_bytes()
        at = rng.integers(len(whole))
        path.write_bytes(whole[:at] + (rng.bytes(3) + whole[at + 3 :]) * rng.integers(2))
        try:
            assert len(read_all("theirs")[0]["t"]) == sum(LENGTHS)
        except CritterError:
            refused += 1
        path.write_bytes(whole)
    assert refused >= 24


def test_predict_takes_their_datasets_and_folders_of_runs(teleop):
    summary = predict(theirs(), Path("a"))
    assert (summary["names"], summary["rows"], summary["gaps"]) == (["a", "b"], 59, 1)
    for name in "ab":
        shutil.copytree(teleop, f"runs/{name}")
    summary = predict(Path("runs"), Path("b"), columns=["gripper"])
    assert (summary["rows"], summary["gaps"]) == (402, 1)


def test_train_takes_their_datasets_and_teleop_and_chooses_sna(teleop):
    pytest.importorskip("torch", reason="needs the foresight extra")
    assert np.concatenate([clip.actions for clip in read_clips(theirs())]).ravel().tolist() == [
        *range(13),
        *range(14, 58),
    ]
    summary = train(teleop, "model", camera="wrist", set={"size": 16, "steps": 2})
    assert (summary["arch"], summary["actions"], summary["held_out"]) == ("sna", 9 + 14, True)
    assert "Training sna" in summary["notes"][0] and "'wrist', at 10 pictures" in summary["notes"][1]
    with pytest.raises(CritterError, match="use --arch sna"):
        train(teleop, "flow", arch="flow")


def test_a_folder_of_videos_has_the_same_actions_however_its_tables_were_saved():
    tables = {
        "a.csv": "\ufeffframe,dx,dy\r\n0,0.5,1\r\n1,1.5,2\r\n2,4.5,3\r\n3,3.5,4\r\n".encode(),
        "b_actions.CSV": "Time (s);DY;dx\n0,0;1;0,5\n0,1;2;1,5\n0,2;3;4,5\n".encode("utf-16"),
        "c/actions.tsv": b"0.5\t1\n1.5\t2\n4.5\t3\n",
        "d.json": b"[[0.5, 1], [1.5, 2], [4.5, 3]]",
    }
    for video in ("a.mp4", "b.MP4", "c/video.mp4", "d.mp4"):
        write_video(Path("videos", video), [picture("front", i) for i in range(4)], 10)
    for name, data in tables.items():
        Path("videos", name).write_bytes(data)
    assert [clip.actions.tolist() for clip in read_clips(Path("videos"))] == [[[0.5, 1], [1.5, 2], [4.5, 3]]] * 4
    Path("videos/a.csv").unlink()
    with pytest.raises(CritterError, match=r"a\.mp4 needs its actions"):
        read_clips(Path("videos"))
