import os
from pathlib import Path

import pytest

from critter.launch import run, train

os.environ.setdefault("OMP_NUM_THREADS", "1")  # two workers that each train on every core slow each other badly


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Each test works in its own folder, and its child processes can import `parts`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path / "lerobot"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The folder of a finished run of `wall-follow`. Do not change it."""
    return run("wall-follow", seconds=20, seed=4, out=tmp_path_factory.mktemp("recorded") / "run").folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share `played` go to one worker, so that it is made once."""
    for item in items:
        if "played" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("played"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CRITTER_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skips are not allowed here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """The folder of five short episodes of `play`. Do not change it."""
    out = tmp_path_factory.mktemp("played") / "run"
    return run("play", episodes=5, seed=2, set={"player.pushes": 15}, out=out).folder


@pytest.fixture(scope="session")
def model(played):
    """The folder of a tiny flow model that learnt from those. Do not change it."""
    pytest.importorskip("torch", reason="needs the foresight extra")
    train(played, played.parent / "model", preset="tiny")
    return played.parent / "model"
