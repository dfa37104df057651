from pathlib import Path

import numpy as np
import pytest
from parts import Drive, write_room

from critter.launch import run
from critter.robot import CritterError
from critter.sim.geometry import crosses_itself, inside
from critter.sim.rooms import generate_room, load_room

BOX = "walls = [[0, 0], [4, 0], [4, 3], [0, 3]]\n"


def test_generated_rooms_differ_and_have_every_kind_of_corner():
    rooms = [generate_room(seed) for seed in range(40)]
    assert generate_room(7) == rooms[7]
    assert len({tuple(room.walls) for room in rooms}) == 40
    assert sum(bool(room.obstacles) for room in rooms) > 30
    for room in rooms:
        spans = np.diff(np.array([*room.walls, *room.walls[:2]]) @ [1, 1j])
        turns = np.degrees(np.angle(spans[1:] / spans[:-1]))
        assert turns.min() < -60 and turns.max() > 60 and ((turns > 10) & (turns < 65)).any()
        assert not crosses_itself(room.walls)
        assert room.is_free(room.start[:2], 0.29) and room.is_free(room.lamp, 0.1)
        assert all(inside(point, room.walls) for obstacle in room.obstacles for point in obstacle)


def test_a_room_needs_only_walls_in_either_direction():
    room = load_room(Path(write_room("walls = [[0, 0], [0, 3], [4, 3], [4, 0], [0, 0]]")), 0.13)
    assert len(room.walls) == 4
    assert room.is_free(room.start[:2], 0.13)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("walls = [[0, 0], [4, 3], [4, 0], [0, 3]]", "crosses itself"),
        ("walls = [[0, 0], [4, 0]]", "three corners"),
        ("walls = []", "three corners"),
        ("walls = [[0, 0], [1, 0], [2, 0]]", "no free floor"),
        ("walls = [[0, 0], [4000, 0], [0, 3000]]", "metres"),
        (BOX + "start = [nan, 1, 0]", "metres"),
        (BOX + "start = [0.1, 1, 0]", "'start' must be inside"),
        (BOX + "start = [2, 1, 0]\nobstacles = [[[1, 0.5], [3, 0.5], [2, 2.5]]]", "'start' must be inside"),
        (BOX + "start = [1, 1]", "start"),
        (BOX + "obstacle = []", "Did you mean 'obstacles'"),
        ("start = [1, 1, 0]", "walls"),
        ("walls = [", "not valid TOML"),
    ],
)
def test_a_bad_room_says_why(text, message):
    with pytest.raises(CritterError, match=message):
        load_room(Path(write_room(text)), 0.13)


@pytest.mark.parametrize(
    ("y", "side", "in_band", "sign"), [(0.33, "right", 1, 1), (0.4, "right", 0, 1), (0.33, "left", 0, -1)]
)
def test_scores_on_a_straight_drive_along_a_wall(y, side, in_band, sign):
    changes = {"sim.room": write_room(f"{BOX}start = [1, {y}, 0]"), "wall.side": side}
    summary = run("wall-follow-pd", seconds=3, nodes={"actor": Drive, "predictor": None}, set=changes).summary
    assert (summary["in_band"], summary["contacts"]) == (in_band, 0)
    assert summary["wall_speed"] == pytest.approx(sign * 0.24, abs=0.01)
    assert summary["distance"] == pytest.approx(0.72, abs=0.02)
