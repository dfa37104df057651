from pathlib import Path

import numpy as np
import pytest
from parts import Drive, Witness, spy, write_room

from critter.launch import run
from critter.robot import CritterError

ROOM = Path(__file__).parents[2] / "examples/room.toml"
NO_PREDICTOR = {"predictor": None}


@pytest.mark.parametrize(("side", "gap"), [("right", 0.2), ("left", 0.2), ("right", 0.1), ("right", 0.35)])
def test_the_classical_follower_goes_round_a_room(side, gap):
    observer, seen = spy()
    changes = {"sim.room": ROOM, "wall.side": side, "wall.gap": gap}
    summary = run("wall-follow-pd", seconds=90, nodes=NO_PREDICTOR | {"spy": observer}, set=changes).summary
    assert summary["contacts"] == 0
    assert summary["in_band"] > 0.9
    assert summary["wall_speed"] > 0.2
    turned = np.unwrap([truth.yaw for _, truth in seen])[-1]
    assert turned > 6 if side == "right" else turned < -6


def test_it_finds_a_wall_that_it_cannot_see():
    room = write_room("walls = [[0, 0], [8, 0], [8, 8], [0, 8]]\nstart = [4, 4, 0.4]")
    summary = run("wall-follow-pd", seconds=90, nodes=NO_PREDICTOR, set={"sim.room": room}).summary
    assert summary["last_minute"]["in_band"] == 1


def test_it_recovers_from_bumping_a_post_too_thin_to_see():
    post = "[[2, 0.36], [2.0002, 0.36], [2, 0.3602]]"
    room = write_room(f"walls = [[0, 0], [20, 0], [20, 3], [0, 3]]\nobstacles = [{post}]\nstart = [1, 0.33, 0]")
    observer, seen = spy()
    summary = run("wall-follow-pd", seconds=40, nodes=NO_PREDICTOR | {"spy": observer}, set={"sim.room": room}).summary
    assert 1 <= summary["contacts"] <= 3
    assert seen[-1][1].x > 7
    assert seen[-1][1].y == pytest.approx(0.33, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_the_reflex_keeps_a_reckless_policy_off_the_walls(seed):
    summary = run("nexting", seconds=40, seed=seed, nodes=NO_PREDICTOR | {"actor": Drive}).summary
    assert summary["nodes"]["reflex"]["takeovers"] > 5
    assert summary["contacts"] == 0


def test_it_learns_from_nothing_and_then_follows_walls_in_rooms_it_has_not_seen():
    untrained = run("wall-follow", seconds=30, seed=32, frozen=True, nodes=NO_PREDICTOR).summary
    assert untrained["in_band"] < 0.2
    run("wall-follow", seconds=180, seed=31, nodes=NO_PREDICTOR, out="learnt")
    for changes in ({"sim.room": 32}, {"sim.room": ROOM}, {"sim.room": 33, "wall.side": "left"}):
        summary = run("wall-follow", seconds=80, load="learnt", frozen=True, nodes=NO_PREDICTOR, set=changes).summary
        assert summary["in_band"] >= 0.9
        assert summary["wall_speed"] >= 0.15
        assert summary["contacts"] == 0


@pytest.mark.parametrize("planning", ["none", "sweeping"])
def test_it_learns_once_a_step_with_any_planner(planning):
    summary = run("wall-follow", seconds=3, nodes=NO_PREDICTOR, set={"learner.planning": planning}).summary
    assert 25 <= summary["nodes"]["learner"]["steps"] <= 30


def test_a_task_that_the_robot_cannot_do_is_refused():
    with pytest.raises(CritterError, match="cannot sense walls"):
        run("wall-follow", seconds=1, robot=Witness)
    with pytest.raises(CritterError, match=r"wall\.gap to at most"):
        run("wall-follow", seconds=1, set={"wall.gap": 0.9})
