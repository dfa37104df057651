"""Testing your own node and robot. Runs share nothing, so `pytest -n auto` runs them side by side."""

from pathlib import Path

import pytest
from own_node import SeekLight
from own_robot import Cart

from critter.launch import run

HERE = Path(__file__).parent


@pytest.mark.parametrize("seed", range(4))
def test_it_reaches_the_lamp_without_touching_anything(seed):
    result = run("nexting", seconds=20, seed=seed, nodes={"actor": SeekLight}, set={"sim.room": HERE / "room.toml"})
    assert result.summary["contacts"] == 0
    assert result.summary["nodes"]["actor"]["brightest"] > 800


def test_its_launch_file_takes_settings():
    result = run(HERE / "seek-light.toml", seconds=5, set={"actor.speed": 0.1})
    assert 0.3 < result.summary["distance"] < 0.5


def test_the_predictor_learns_about_the_cart():
    result = run("nexting", seconds=120, robot=Cart)
    assert result.summary["nodes"]["predictor"]["error"]["0.5 s"] < 0.3
