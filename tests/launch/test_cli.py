import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from parts import critter

from critter.robot import Observation, Truth
from critter.robot.storage.recording import Recording


def test_the_main_job_shows_progress_and_leaves_a_run_folder():
    done = critter("run", "wall-follow", "--lockstep", "--seconds", 60, "--set", "wall.side=left")
    assert (done.returncode, done.stderr) == (0, "")
    (folder,) = Path("runs").iterdir()
    assert " of 60 s" in done.stdout
    assert str(folder / "report.html") in done.stdout
    names = {path.name for path in folder.iterdir()}
    assert names == {"launch.toml", "recording-0001.mcap", "checkpoint", "summary.json", "report.html"}
    assert 'side = "left"' in (folder / "launch.toml").read_text()


def test_help_has_examples_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "critter.launch", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "critter run wall-follow" in done.stdout
    assert "numpy" not in done.stderr


def test_list_describes_everything():
    lines = critter("list").stdout.splitlines()
    entries = dict(line.split(maxsplit=1) for line in lines if line.startswith(" "))
    assert {"wall-follow", "wall-follow-pd", "nexting", "critterbot", "predictor"} <= set(entries)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run wallfollow", "Did you mean 'wall-follow'"),
        ("run nexting --seconds soon", "--seconds"),
        ("run nexting --set gap", "key=value"),
        ("run nexting --out taken", "never overwritten"),
        ("run nexting --out taken/mine/out", "Cannot make the run folder"),
        ("run wall-follow --set wall.gap=0.9", "cannot see a wall"),
        ("predict gone.csv", "No such file"),
        ("predict taken/mine --gammas 2", "from 0 to"),
        ("predict taken/mine --out taken", "never overwritten"),
        ("report taken", "no .mcap file"),
        ("export taken/mine out.csv", "not an MCAP file"),
        ("replay gone", "no run at"),
        ("fly", "No such command"),
    ],
)
def test_errors_take_a_line_or_two_and_touch_nothing(arguments, message):
    Path("taken").mkdir()
    Path("taken/mine").write_text("precious text")
    done = critter(*arguments.split())
    assert done.returncode in (1, 2)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["precious text"]


def test_export_gives_a_row_for_each_observation_to_the_bit(recorded):
    assert critter("export", recorded, "run.csv", "--format", "csv").returncode == 0
    rows, recording = pd.read_csv("run.csv"), Recording(recorded)
    channels = [channel.name for channel in recording.spec.channels]
    actions, poses = ["action.forward", "action.left", "action.turn"], ["truth.x", "truth.y", "truth.yaw"]
    assert list(rows) == ["seq", "t", *channels, *actions, *poses]
    assert rows["seq"].tolist() == list(range(2001))
    expected = [np.append(o.values, o.action) for _, o in recording.read(Observation)]
    np.testing.assert_array_equal(rows[channels + actions].to_numpy(np.float32), expected)
    np.testing.assert_array_equal(rows[poses], [(t.x, t.y, t.yaw) for _, t in recording.read(Truth)])
    assert "never overwritten" in critter("export", recorded, "run.csv").stderr


def test_replay_learns_the_same_weights_or_others_with_other_settings(recorded):
    assert critter("replay", recorded, "--out", "again", "--set", "predictor.lam=0.5").returncode == 0
    for name, same in (("learner", True), ("predictor", False)):
        first, second = ((run / f"checkpoint/{name}.safetensors").read_bytes() for run in (recorded, Path("again")))
        assert (first == second) == same
    first, second = (json.loads((run / "summary.json").read_text()) for run in (recorded, Path("again")))
    assert (second["ended"], second["in_band"]) == ("finished", first["in_band"])


def test_opening_a_run_folder_never_imports_what_it_names(recorded):
    shutil.copytree(recorded, "theirs")
    Path("trap.py").write_text("open('sprung', 'w')")
    launch = Path("theirs/launch.toml")
    launch.write_text(launch.read_text().replace('"critterbot"', '"trap:Robot"'))
    assert critter("replay", "theirs").returncode == 0
    launch.write_text(launch.read_text().replace('"wall-actor"', '"trap:Node"'))
    assert "--launch" in critter("replay", "theirs").stderr
    assert critter("report", "theirs").returncode == 0
    assert not Path("sprung").exists()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_draws_in_a_browser_with_no_network(recorded):
    page = (recorded / "report.html").read_text()
    for heading in ("Path", "Learning curve", "Predictions", "Loop timing and losses"):
        assert f"<h2>{heading}</h2>" in page
    assert "//" not in "".join(part[:8] for part in page.split('src="')[1:])
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync user-data-dir=profile screenshot=page.png window-size=1100,3200"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), (recorded / "report.html").as_uri()]
    subprocess.run(command, capture_output=True, timeout=120, check=True)
    red, green, blue = np.moveaxis(imread("page.png")[..., :3], -1, 0)
    assert ((red > 0.8) & (abs(green - 0.5) < 0.15) & (blue < 0.3)).sum() > 500  # the true returns, in orange
