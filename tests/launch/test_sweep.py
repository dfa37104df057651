import json
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import sweeping
from parts import critter

from critter.launch import sweep
from critter.launch.batch.pieces import play_in_pieces
from critter.robot.errors import CritterError
from critter.robot.messages import Push
from critter.robot.storage.recording import Recording

OVER = {"over": {"dice.mean": [1, 5]}, "seeds": 3}


@pytest.fixture(autouse=True)
def launch_file(own_folders):
    Path("dice.toml").write_text(sweeping.LAUNCH)


def begun():
    return Counter(Path("begun.txt").read_text().splitlines())


def test_a_lost_workers_trial_is_redone_and_workers_change_no_result():
    Path("mine-5-1").touch()
    done = critter("sweep", "dice.toml", "--over", "dice.mean=1,5", "--seeds", 3, "--workers", 2, "--out", "two")
    assert done.returncode == 0, done.stderr
    assert sorted(begun().values()) == [1, 1, 1, 1, 1, 2]
    cases = json.loads(Path("two/summary.json").read_text())["cases"]
    assert cases == sweep("dice.toml", "one", **OVER)["cases"]
    for case, mean in zip(cases, (1, 5), strict=True):
        assert sum(abs(value - mean) < half for value, half in case["curves"]["dice: throw"]) >= 34


def test_a_sweep_that_was_cut_short_goes_on_and_a_failed_run_is_a_result():
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    options = {"over": {"dice.mean": [1, -1], "dice.label": ["<b>$x_$"]}, "seeds": 2}
    with pytest.raises(KeyboardInterrupt):
        sweep("dice.toml", "out", progress=interrupt, **options)
    with pytest.raises(CritterError, match="unfinished sweeping on other data or settings"):
        sweep("dice.toml", "out", **OVER)
    good, bad = sweep("dice.toml", "out", **options)["cases"]
    assert list(begun().values()) == [1] * 4
    assert (good["failed"], list(bad["failed"]), bad["curves"]) == ({}, ["0", "1"], {})
    report = Path("out/report.html").read_text()
    assert "it diverged" in report
    assert "&lt;b&gt;$x_$" in report
    with pytest.raises(CritterError, match="never overwritten"):
        sweep("dice.toml", "out", **options)


def test_mistakes_are_named_before_anything_runs():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mistakes = [
            ({"over": {"dice.mean": [1, "two"]}}, "dice.mean"),
            ({"over": {"dice.mean": []}}, "from 1 to 10,000 trials"),
            ({"over": {"seed": [1]}}, "--seeds"),
            ({"over": {"seconds": [1]}, "set": {"seconds": 2}}, "both fixed and swept"),
            ({"set": {"port": "motor.log"}}, "simulation only"),
            ({"workers": 0}, "workers"),
            ({"ray": "local"}, "not the address|needs Ray"),
            ({"ray": f"127.0.0.1:{closed.getsockname()[1]}"}, "No Ray cluster answers|needs Ray"),
        ]
        for options, cause in mistakes:
            with pytest.raises(CritterError, match=cause):
                sweep("dice.toml", "out", **options)
    assert not Path("begun.txt").exists()


def test_play_in_pieces_is_a_folder_of_runs():
    pytest.importorskip("gym_pusht", reason="needs the pusht extra")
    options = {"robot": "pusht", "player.episodes": 7, "player.pushes": 1, "seed": 3}
    assert play_in_pieces("play", options, Path("out"), 1, None, lambda *_: None) == 7
    runs = sorted(Path("out").iterdir())
    assert [len(list(Recording(run).read(Push))) for run in runs] == [3, 4]
    assert [json.loads((run / "summary.json").read_text())["seed"] for run in runs] == [3, 4]


def test_a_ray_cluster_loses_a_node_and_gives_every_result_once():
    pytest.importorskip("ray", reason="needs the cluster extra")
    apart = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("needs unshare, ip and the right to make namespaces")
    done = subprocess.run([*apart, sys.executable, sweeping.__file__], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(begun().values()) == [1, 1, 1, 1, 1, 2]
    assert set() < set(json.loads(Path("listening.json").read_text())) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert json.loads(Path("ray/summary.json").read_text())["cases"] == sweep("dice.toml", "here", **OVER)["cases"]
