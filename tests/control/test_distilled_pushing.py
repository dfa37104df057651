import numpy as np
import pytest
from tables import BAR, BLUE, ELL, RED, draw, slanted_view

from critter.control.pushing.pupil import Pupil, Sight
from critter.control.pushing.pushes import ArmReach
from critter.control.pushing.search import candidates
from critter.firmware_bridge.so101 import SPEC
from critter.launch import distil, run
from critter.perception.table.scene import parse
from critter.perception.table.tracker import Target
from critter.robot import CritterError
from critter.robot.arm.inverse import Inverse


def test_the_policy_may_make_just_the_pushes_that_the_planner_may():
    view, reach = slanted_view(), ArmReach(Inverse(SPEC))
    scene = parse(view, draw(view, (ELL + 0.28 - 0.03j, RED), (BAR + 0.27 + 0.03j, BLUE)))
    for piece in scene.pieces:
        target = Target(piece, np.array([piece.centre]), np.array([[0.2 + 0j]]))
        sight = Sight(scene, target, reach, 0.005)
        lines = candidates(sight.target, reach, 600, np.random.default_rng(0))
        ours, theirs = (reach.allows(lines, clearance) for clearance in (sight.clearance, scene.clearance()))
        assert not (ours & ~theirs).any() and 500 > ours.sum() > 0.98 * theirs.sum() > 50


def test_a_distilled_policy_pushes_towards_the_goal(model):
    assert distil(model, "policy", labels=80, rounds=2, report=False)["planner"] == "foresight"
    assert Pupil.load("policy", SPEC)
    summary = run("push-fast", model="policy", seed=1, seconds=65).summary
    start, goal, final = (np.array(summary[key])[0, :2] for key in ("start", "goal", "final"))
    assert np.linalg.norm(final - goal) < 0.6 * np.linalg.norm(start - goal)
    assert summary["nodes"]["planner"]["decide_ms"]
    with pytest.raises(CritterError, match="is a push policy"):
        run("imitate", model="policy")
