import math
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from parts import Drive, write_room

from critter.firmware_bridge.create2 import METRES_A_COUNT, SPEC, SPEED_STEP
from critter.launch import run
from critter.launch.assembly import opened
from critter.robot import CritterError
from critter.sim.create2 import Create2, Create2Settings
from critter.sim.rooms import Room, generate_room, load_room
from critter.sim.scoring import laps

BOX = "walls = [[0, 0], [4, 0], [4, 4], [0, 4]]\n"
CLIFF = "cliffs = [[[3, 0], [4, 0], [4, 4], [3, 4]]]"
STALL = SPEC.trips[0].high


@contextmanager
def body(start, more="", reflectance=None, seed=0):
    with opened(
        Create2(Create2Settings(write_room(f"{BOX}start = {start}\n{more}"), reflectance=reflectance), seed)
    ) as robot:
        yield robot


def hold(robot, action, ticks, kind):
    robot.write(np.array(action, float))
    return np.array([robot.read() for _ in range(ticks)])[:, SPEC.of_kind(kind)]


@pytest.mark.parametrize(("asked", "given"), [(0.01, 0), (0.1, 4 * SPEED_STEP), (0.5, 0.5), (-0.9, -0.5)])
def test_wheels_run_in_steps_and_read_in_counts(asked, given):
    with body([2, 2, 0]) as robot:
        speeds = hold(robot, (asked, 0), 150, "wheel")
        assert robot.truth()[0] - 2 == pytest.approx(speeds.mean(1).sum() * SPEC.period, rel=0.03, abs=0.002)
    counts = speeds * SPEC.period / METRES_A_COUNT
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)
    np.testing.assert_allclose(speeds[50:].mean(0), given, atol=0.002)


@pytest.mark.parametrize(
    ("yaw", "speed", "bumps"), [(0, 0.1, [1, 1]), (-0.9, 0.1, [1, 0]), (0.9, 0.1, [0, 1]), (3.14, -0.1, [0, 0])]
)
def test_the_bumper_covers_the_front(yaw, speed, bumps):
    with body([3.81, 2, yaw]) as robot:
        assert hold(robot, (speed, 0), 30, "bump").max(0).tolist() == bumps
        assert robot.truth()[3]


def test_only_a_stall_passes_the_current_trip():
    with body([3.8, 2, 0]) as robot:
        assert hold(robot, (0.1, 0), 100, "current")[-50:].mean() > STALL
    with body([1, 0.18, -0.1]) as robot:
        assert hold(robot, (0.2, 0), 150, "current").max() < STALL
        assert robot.truth()[3]


def test_brightness_confounds_distance_with_shade_and_differs_between_bodies():
    def level(gap, reflectance, seed=0):
        with body([4 - SPEC.radius - gap, 2, 0], reflectance=reflectance, seed=seed) as robot:
            return hold(robot, (0, 0), 20, "brightness")[:, 2].mean()

    assert level(0.02, 0.9) > 5 * level(0.1, 0.9) > 15 * level(0.25, 0.9) > 25 * level(0.5, 0.9)
    assert level(0.1, 0.9) == pytest.approx(level(0.035, 0.225), rel=0.25)
    assert level(0.06, 0.01) < min(SPEC.channels[2].curve)[0]
    assert np.ptp([level(0.05, 0.5, seed) for seed in range(4)]) > 30


def test_walls_get_shades_from_the_seed_and_keep_their_places():
    room = Create2(Create2Settings(), 5).room
    assert room.walls == generate_room(5).walls
    assert min(room.reflectance) < 0.05 < 0.6 < max(room.reflectance)


def test_a_cliff_is_seen_before_a_wheel_drops():
    with body([2.8, 2, 0], CLIFF) as robot:
        assert hold(robot, (0.1, 0), 45, "cliff")[-1].tolist() == [0, 1, 1, 0]
        assert robot.trouble() is None
        assert hold(robot, (0.1, 0), 200, "floor")[-1].max() < 50
        assert robot.trouble().calls_for == "stop"


def test_a_rover_with_no_cliff_sensors_is_scored_a_fall():
    changes = {"sim.room": write_room(f"{BOX}start = [2.7, 2, 0]\n{CLIFF}")}
    assert run("nexting", seconds=3, nodes={"actor": Drive, "predictor": None}, set=changes).summary["falls"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"start = [3.5, 2, 0]\n{CLIFF}", "'start' must be inside"),
        ("cliffs = [[[1, 1], [2, 2]]]", "cliff 1 needs at least three corners"),
        ("reflectance = [0.5, 0.5]", "one number, or 4"),
        ("reflectance = 2", "reflectance"),
    ],
)
def test_bad_cliffs_and_shades_say_why(text, message):
    with pytest.raises(CritterError, match=message):
        load_room(Path(write_room(BOX + text)), SPEC.radius)


@pytest.mark.parametrize("order", [1, -1])
def test_laps_are_net_progress_along_the_walls(order):
    room = Room([(0, 0), (4, 0), (4, 4), (0, 4)][::order])
    angles = np.linspace(0, 2 * math.tau, 800)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    square = 2 + 1.77 * circle / np.abs(circle).max(1, keepdims=True)
    assert laps(square, room) == pytest.approx(2)
    assert laps(square[::-1], room) == pytest.approx(-2)
    assert laps(np.vstack([square, square[::-1]]), room) == pytest.approx(0, abs=1e-9)
    assert laps(2 + circle, room) == 0
    in_a_corner = 0.8 + 0.6 * circle
    assert laps(np.tile(in_a_corner, (5, 1)), room) == pytest.approx(laps(in_a_corner, room))
