import math
from pathlib import Path

import numpy as np
import pytest
from tables import arm, listener, write_box

from critter.firmware_bridge.so101 import SPEC, STEP
from critter.launch import run
from critter.robot import CritterError, Observation, Picture, Status
from critter.robot.arm.chain import Chain
from critter.robot.pictures import decode
from critter.robot.spec import bounds
from critter.sim.table.shapes import SHAPES
from critter.sim.table.tasks import RULES, turn_between

CHAIN, REST = Chain(SPEC.arm), np.array(SPEC.arm.rest)


def settle(robot, goal, ticks=40):
    robot.write(goal)
    return np.array([robot.read() for _ in range(ticks)])


def test_pybullet_agrees_with_the_chain_on_where_links_are_and_whether_they_touch():
    rng, verdicts = np.random.default_rng(0), set()
    with arm() as robot:
        bullet, body = robot._bullet, robot._arm
        for joints in rng.uniform(*bounds(SPEC.actions), (150, 6)):
            for joint, angle in enumerate(joints):
                bullet.resetJointState(body, joint, angle)
            frames = CHAIN.frames(joints)
            origins = [bullet.getLinkState(body, link, computeForwardKinematics=True)[4] for link in range(6)]
            assert np.array(origins) == pytest.approx(frames[1:, :, 3], abs=1e-5)
            links = [(a, b) for a in range(-1, 6) for b in range(a, 6) if min(b, 4) - a > 1]
            gap = min(point[8] for a, b in links for point in bullet.getClosestPoints(body, body, 1, a, b))
            if abs(gap) > 0.002:
                assert (CHAIN.overlap(frames) > 0) == (gap < 0)
                verdicts.add(gap < 0)
    assert verdicts == {True, False}


def test_servos_have_their_speed_resolution_backlash_and_sag():
    pan = np.eye(6)[0]
    with arm() as robot:
        swing = settle(robot, REST + 1.5 * pan)
        assert 4 < np.diff(swing[:, 0]).max() / SPEC.period < 4.9
        assert swing[:, :6] / STEP == pytest.approx(np.round(swing[:, :6] / STEP))
        ends = [
            [settle(robot, REST + way * at * pan, 4) for at in np.linspace(0.1, 0, 20)][-1][-1, 0] for way in (1, -1)
        ]
        assert math.degrees(ends[0] - ends[1]) == pytest.approx(1, abs=0.4)
        assert 0.02 < settle(robot, np.zeros(6))[-1, 1] < 0.07


def test_an_arm_that_flails_at_random_is_kept_off_itself_and_does_not_stall_on_the_table():
    spy, heard = listener(Observation)
    summary = run("nexting", robot="so101", seconds=60, seed=3, nodes=[spy], set={"predictor.predictions": 48}).summary
    assert summary["nodes"]["robot"]["latched"] is None and summary["nodes"]["robot"]["held"]["speed"]
    assert np.ptp([o.values[:6] for o in heard], axis=0).min() > 0.2


def test_the_camera_renders_only_when_asked():
    spy, heard = listener(Picture)
    run("nexting", robot="so101", seconds=2, nodes=[spy])
    assert not heard


def test_the_picture_lags_has_noise_and_drifts():
    with arm(seed=1) as robot:
        first, again = robot.picture(1).astype(float), robot.picture(1).astype(float)
        assert 1 < np.std(first - again) < 8
        settle(robot, REST + np.eye(6)[0], 2)
        assert (np.abs(robot.picture(1) - first).max(axis=2) > 40).mean() < 0.001
        settle(robot, REST + np.eye(6)[0], 15)
        assert (np.abs(robot.picture(1) - first).max(axis=2) > 40).mean() > 0.01
        assert np.ptp([(settle(robot, REST, 100), robot.picture(4)[-20:].mean())[1] for _ in range(8)]) > 3


def test_objects_are_drawn_where_the_lens_projects_them():
    write_box("boxes/flat.urdf", "0.04 0.04 0.002")
    for seed in range(3):
        with arm(seed, objects="boxes", count=1, colour=(0.1, 0.9, 0.1)) as robot:
            picture = robot.picture(1).astype(int)
            pixel = robot._webcam.lens.project(np.array(robot._table.placed()[0].position))
            magenta = picture[..., 0] + picture[..., 2] - 2 * picture[..., 1]
            assert np.argwhere(magenta > (np.median(magenta) + magenta.max()) / 2).mean(axis=0)[::-1] == pytest.approx(
                pixel, abs=1
            )


def test_seeds_vary_the_rig_and_one_seed_repeats():
    def rig(seed):
        with arm(seed) as robot:
            return np.array([robot._table.height, *robot._zeros, *robot._webcam.lens.position, robot.picture(4).mean()])

    assert (rig(1) == rig(1)).all() and (rig(1) != rig(2)).all()
    assert not SHAPES["play"].keys() & SHAPES["unseen"].keys()


@pytest.mark.parametrize("name", RULES)
def test_a_task_starts_as_far_off_as_its_rules_say(name):
    for seed in range(6):
        with arm(seed, task=name, objects="unseen") as robot:
            task, rules = robot.task, RULES[name]
            starts, goals = task.places(task.starts), task.places(task.goals)
            assert len(task.starts) == rules.objects and not task.solved(task.starts)
            assert min(math.dist(a[:2], b[:2]) for a, b in zip(starts, goals, strict=True)) >= rules.least_metres
            assert turn_between(starts[0][2], goals[0][2], task.symmetries[0]) >= rules.least_degrees
            goal = robot.attend(Status(0, "needs a goal", ""))
            assert len(goal.pixels) == 4 if name == "push-point" else decode(goal.picture).shape == (480, 640, 3)


@pytest.mark.parametrize(("size", "symmetry"), [("0.05 0.03 0.02", 2), ("0.04 0.04 0.02", 4)])
def test_a_users_object_rests_on_the_table_with_its_symmetry_known(size, symmetry):
    write_box("mine/Box.URDF", size, origin="0.1 0.02 0.3")
    with arm(objects="mine") as robot:
        before = robot.layout(0, 0).poses
        settle(robot, REST)
        assert robot.layout(0, 0).poses == pytest.approx(before, abs=2e-3)
        assert [thing.symmetry for thing in robot._table.things] == [symmetry] * 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "is not a folder"),
        (lambda: Path("mine").mkdir(), "holds 0 URDF files"),
        (lambda: (Path("mine").mkdir(), Path("mine/a.urdf").write_text("<robot")), "cannot load mine/a.urdf"),
        (lambda: write_box("mine/a.urdf", "50 30 20"), "URDF is in metres"),
        (lambda: write_box("mine/a.urdf", mass=0), "a mass"),
        (lambda: [write_box(f"mine/{i}.urdf", mass=i and 0.05) for i in range(40)], "mine/0.urdf cannot be pushed"),
    ],
)
def test_bad_objects_are_named(make, message, capfd):
    make()
    with pytest.raises(CritterError, match=message):
        run("play", seconds=1, set={"sim.objects": "mine"})
    assert capfd.readouterr() == ("", "")
