import numpy as np
import pytest
from msgspec.structs import replace

from critter.firmware_bridge.so101 import SPEC
from critter.robot import Command, CritterError, pictures
from critter.robot.arm.chain import ROLL, Chain
from critter.robot.arm.guard import CRAWL, Guard
from critter.robot.arm.inverse import Inverse
from critter.robot.gate import Gate
from critter.robot.lens import Lens
from critter.robot.messages import Rig
from critter.robot.spec import bounds

CHAIN, REST = Chain(SPEC.arm), np.array(SPEC.arm.rest)
LEVEL = Rig(0, np.zeros(6), np.zeros(2), np.array([0.01, 0, 0]), np.zeros(8), 640, 480, 0)


@pytest.mark.parametrize(
    ("joints", "tool"),
    [
        ((0, 0, 0, 0, 0), (0.39136, 0, 0.22647)),
        ((0.5, 0, 0, 0, 0), (0.34820, -0.16902, 0.22647)),
        ((0.3, -0.5, 0.8, 0.4, 1.0), (0.27602, -0.08042, 0.08797)),
    ],
)
def test_the_tool_is_where_the_makers_model_has_it(joints, tool):
    assert CHAIN.tool(CHAIN.frames(np.array([*joints, 0.0]))) == pytest.approx(tool, abs=2e-5)


def test_inverse_kinematics_reaches_any_pose_in_its_ring_with_the_fingers_facing_the_right_way():
    inverse, rng = Inverse(SPEC), np.random.default_rng(0)
    inner, outer = inverse.ring(0.005, 0.06)
    assert inner < 0.12 and outer > 0.3
    for _ in range(200):
        radius, bearing, z, heading = rng.uniform((inner, -1.1, 0.005, -4), (outer, 1.1, 0.06, 4))
        x, y = inverse.axis + radius * np.array([np.cos(bearing), np.sin(bearing)])
        (joints,) = inverse.joints([x, y, z, inverse.nearest_heading(x, y, heading)])
        assert inverse.pose(joints) == pytest.approx((x, y, z), abs=7e-4)
        if radius < 0.23 and z < 0.03:
            facing = CHAIN.frames(joints)[ROLL + 1, :, 1]
            assert abs(facing @ (np.cos(heading), np.sin(heading), 0)) > 0.999
    assert np.isnan(inverse.joints([[0.6, 0, 0.01, 1.5], [-0.2, 0, 0.01, 4.5]])).all()


def drive(gate, commands, start=REST, obeys=lambda goal: goal, priority="policy"):
    """The goals that the gate lets through, to an arm whose joints read `obeys(goal)`."""
    goal, goals = start, []
    for tick, command in enumerate(commands):
        seq = gate.observe(np.append(obeys(goal), np.zeros(6)), tick * SPEC.period)
        if command is not None:
            gate.offer(Command(np.array(command, np.float32), seq, gate.session, priority), tick * SPEC.period)
        goals.append(goal := gate.decide(tick * SPEC.period).action.astype(float))
    return np.array(goals)


@pytest.mark.parametrize("priority", ["policy", "reflex", "teleop"])
def test_no_source_can_break_the_speed_the_floor_the_workspace_or_hit_the_arm_itself(priority):
    gate, rng = Gate(SPEC), np.random.default_rng(len(priority))
    gate.guard.calibrate(LEVEL)
    goals = drive(gate, np.repeat(rng.uniform(*bounds(SPEC.actions), (80, 6)) * 1.2, 50, axis=0), priority=priority)
    frames = [CHAIN.frames(goal) for goal in goals]
    tools = np.array([CHAIN.tool(each) for each in frames])
    assert np.abs(np.diff(goals, axis=0)).max() <= SPEC.arm.speed * SPEC.period + 1e-6
    assert np.linalg.norm(np.diff(tools, axis=0), axis=1).max() <= 1.05 * SPEC.arm.tool_speed * SPEC.period
    assert min(CHAIN.height(each) for each in frames) >= 0.01
    assert (tools > np.array(SPEC.arm.workspace[0]) - 1e-4).all() and (
        tools < np.add(SPEC.arm.workspace[1], 1e-4)
    ).all()
    assert max(CHAIN.overlap(each) for each in frames) < 1e-4
    assert set(gate.guard.held) == {"speed", "floor", "workspace", "self-collision"}


def test_before_calibration_it_crawls_near_the_table_and_does_not_press_on_it():
    inverse = Inverse(SPEC)
    above, table, below = (
        inverse.radial(np.array([0.2]), 0.08)[0],
        *(inverse.radial(np.array([0.2]), z)[0] for z in (0.01, -0.1)),
    )
    goals = drive(Gate(SPEC), [below] * 300, above, lambda goal: goal if inverse.pose(goal)[2] > 0.01 else table)
    heights = np.array([inverse.pose(goal)[2] for goal in goals])
    assert 0.002 < heights.min() < 0.01
    assert -np.diff(heights[heights < SPEC.arm.table[1]]).min() <= 1.05 * CRAWL * SPEC.period


def test_an_arm_that_starts_in_a_forbidden_pose_can_leave_it():
    folded = np.array([0, -1.24, 1.34, 1.47, 0, 0])
    assert CHAIN.overlap(CHAIN.frames(folded)) > 0.01
    assert drive(Gate(SPEC), [REST] * 200, folded)[-1] == pytest.approx(REST, abs=1e-6)


def test_a_stopped_arm_holds_where_it_is_and_stops_straining():
    far = REST + np.eye(6)[0]
    assert drive(Gate(SPEC), [None] * 5) == pytest.approx(np.tile(REST, (5, 1)), abs=1e-6)
    goals = drive(Gate(SPEC), [far] * 3 + [None] * 30)
    assert 0.1 < goals[-1, 0] < 0.9 and (goals[-15:] == goals[-1]).all()
    assert drive(Gate(SPEC), [far] * 30 + [None] * 30, obeys=lambda _: REST)[-1, 0] == pytest.approx(0.05)


def test_an_arm_whose_joints_are_unknown_is_not_moved():
    gate = Gate(SPEC)
    gate.offer(Command(np.zeros(6, np.float32), gate.observe(np.full(12, np.nan), 0), gate.session), 0)
    assert gate.decide(0).action is None


@pytest.mark.parametrize("plane", [(-0.5, 0, 0), (np.nan, 0, 0), (0, 2, 0), (0, 0)])
def test_no_rig_can_take_the_floor_away(plane):
    gate = Gate(SPEC)
    gate.guard.calibrate(replace(LEVEL, plane=np.array(plane)))
    goals = drive(gate, [[0, 1.5, 0, 0, 0, 0]] * 400)
    assert gate.guard.held["implausible rig"] == 1
    assert CHAIN.height(CHAIN.frames(goals[-1])) >= SPEC.arm.table[0] - 1e-5


def test_a_lens_finds_again_the_places_that_it_projects():
    rng = np.random.default_rng(0)
    for _ in range(20):
        lens = Lens(
            np.array([0.2, 0, 0.6]), np.diag([1.0, -1, -1]), 550, np.array([320, 240]), rng.uniform(-0.15, 0.05, 2)
        )
        plane, xy = rng.uniform(-0.02, 0.02, 3), rng.uniform((0, -0.2), (0.4, 0.2), (50, 2))
        places = np.column_stack([xy, plane[0] + xy @ plane[1:]])
        assert lens.meet(lens.project(places), plane) == pytest.approx(places, abs=1e-6)


def test_a_picture_keeps_its_colours_and_a_damaged_one_is_named():
    data = pictures.encode(np.full((48, 64, 3), (200, 100, 20), np.uint8))
    assert pictures.decode(data).mean(axis=(0, 1)) == pytest.approx((200, 100, 20), abs=2)
    for damaged in (b"", b"not a picture", data[:200]):
        with pytest.raises(CritterError, match="Mine is damaged"):
            pictures.decode(damaged, "Mine")


def test_a_persons_jaw_still_closes_while_the_floor_bars_the_rest():
    def jaw_and_height(slide):
        guard = Guard(SPEC)
        guard.observe(goal := np.array([0, 0.2, 0.2, 1.0, 0, 1.5]))
        for command in [[0, 1.5, 0.2, 1.0, 0, 1.5]] * 300 + [[0, 1.5, 0.2, 1.0, 0, 0]] * 100:
            guard.observe(goal := guard.towards(np.array(command), slide=slide))
        assert guard.barred == "floor"
        return goal[5], CHAIN.height(CHAIN.frames(goal))

    (stuck, _), (jaw, height) = jaw_and_height(False), jaw_and_height(True)
    assert jaw < 0.6 < 1.4 < stuck, "it closes until its own tip meets the floor"
    assert height >= SPEC.arm.table[0]
