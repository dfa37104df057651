from collections import deque

import numpy as np
import pytest
from parts import Drive, spy, write_room

from critter.launch import run
from critter.robot import CritterError
from critter.sim.create2 import Create2

BOX = "walls = [[0, 0], [2, 0], [2, 1.6], [0, 1.6]]\nstart = [1, 0.8, 0.3]\n"
STAIRS = "cliffs = [[[1.5, 0], [2, 0], [2, 0.6], [1.5, 0.6]]]"


class Laggard(Create2):
    """Three periods later still, with readings that are sometimes held and sometimes missing."""

    def open(self):
        self.commands, self.luck, self.last = deque([np.zeros(2)] * 3), np.random.default_rng(0), None
        super().open()

    def write(self, action):
        self.commands.append(action)
        super().write(self.commands.popleft())

    def read(self):
        values, luck = super().read(), self.luck.random()
        if luck > 0.1 or self.last is None:
            self.last = values
        return self.last * (np.nan if luck < 0.01 else 1)


def follow(room, seconds, launch="wall-follow-pd", robot="create2", side="right", nodes=None, **options):
    changes, nodes = {"sim.room": write_room(room), "wall.side": side}, {"predictor": None} | (nodes or {})
    summary = run(launch, seconds=seconds, robot=robot, nodes=nodes, set=changes, **options).summary
    assert summary["nodes"]["robot"]["latched"] is None
    return summary


def test_it_laps_pale_walls_without_touching():
    summary = follow(BOX + "reflectance = 0.7", 35, side="left")
    assert summary["laps"] > 1 and summary["in_band"] > 0.8 and summary["contacts"] == 0


def test_it_laps_black_walls_and_a_stairwell_by_touch_on_a_poor_link():
    summary = follow(f"{BOX}reflectance = 0\n{STAIRS}", 70, robot=Laggard)
    assert summary["laps"] > 1 and summary["falls"] == 0
    assert summary["contacts"] > 5 and summary["nodes"]["robot"]["held"]["cliff"]


def test_a_few_bumps_teach_it_the_shade_of_a_grey_wall():
    observer, seen = spy()
    room = "walls = [[0, 0], [9, 0], [9, 3], [0, 3]]\nstart = [1, 0.3, -0.5]\nreflectance = 0.08"
    assert 1 <= follow(room, 25, nodes={"spy": observer})["contacts"] <= 4
    assert all(0.01 < truth.y - 0.174 < 0.11 for _, truth in seen[-800:])


def test_it_leaves_an_obstacle_that_it_has_circled():
    post = "obstacles = [[[1.4, 1.4], [1.6, 1.4], [1.6, 1.6], [1.4, 1.6]]]"
    room = f"walls = [[0, 0], [3, 0], [3, 3], [0, 3]]\n{post}\nstart = [1, 1.5, 0]\nreflectance = 0.5"
    assert follow(room, 40)["laps"] > 0.2


def test_a_reckless_policy_neither_falls_nor_stalls_nor_sticks():
    summary = follow(f"{BOX}reflectance = 0\n{STAIRS}", 30, nodes={"actor": Drive})
    assert summary["falls"] == 0 and summary["distance"] > 3


def test_it_learns():
    room = BOX + "reflectance = [0.8, 0.3, 0.6, 0.5]"
    early, late = follow(room, 15, "wall-follow"), follow(room, 130, "wall-follow")["last_minute"]
    assert late["in_band"] > 0.7 and late["wall_speed"] > max(0.1, 2 * early["wall_speed"])


def test_a_gap_that_it_cannot_see_is_refused():
    with pytest.raises(CritterError, match=r"wall\.gap to at most 0\.10"):
        run("wall-follow-pd", seconds=1, robot="create2", set={"wall.gap": 0.2})
