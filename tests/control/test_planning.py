import numpy as np
import pytest
from tables import BAR, BLUE, ELL, RED, SQUARE, draw, slanted_view

from critter.control.pushing.costs import Costs
from critter.control.pushing.pushes import CLEAR, ArmReach
from critter.control.pushing.routes import in_turn
from critter.control.pushing.search import SearchSettings, search
from critter.firmware_bridge.so101 import SPEC
from critter.perception.table.contact import headings
from critter.perception.table.pieces import resample
from critter.perception.table.scene import parse
from critter.perception.table.tracker import Target
from critter.perception.table.view import pairs
from critter.perception.video.clips import Clip
from critter.robot.arm.inverse import Inverse

VIEW, REACH = slanted_view(), ArmReach(Inverse(SPEC))


def scene_of(*things):
    scene = parse(VIEW, draw(VIEW, *things))
    scene.pieces.sort(key=lambda piece: piece.centre.imag)
    return scene


def to(piece, goal):
    return Target(piece, np.array([piece.centre]), np.array([[goal]]))


def test_no_allowed_push_comes_down_on_anything_or_leaves_the_arms_reach():
    rng, inverse = np.random.default_rng(0), Inverse(SPEC)
    outlines = ELL + 0.28 - 0.03j, BAR + 0.27 + 0.03j
    scene = scene_of((outlines[0], RED), (outlines[1], BLUE))
    ways = np.exp(2j * np.pi * rng.random(600))
    lines = REACH.aim(scene.pieces[0], ways, rng.uniform(-1, 1, 600), rng.uniform(0, 0.08, 600))
    allowed = lines[REACH.allows(lines, scene.clearance())]
    assert 100 < len(allowed) < 550
    edges = np.concatenate([resample(outline, 200) for outline in outlines])
    for line, way in zip(allowed, headings(allowed), strict=True):
        assert np.abs((line[0] + way * REACH.footprint)[:, None] - edges).min() > CLEAR / 2
        for x, y in pairs(line - way * REACH.blade[1] / 2):
            assert np.isfinite(inverse.joints([x, y, 0.06, inverse.nearest_heading(x, y, np.angle(way))])).all()


def plan(model, scene, goal, **settings):
    from critter.perception.video.models import load_model

    flow, piece = load_model(model), scene.pieces[0]

    def carry(points, lines):
        return flow.carry(Clip.of(scene), piece, points, pairs(lines).reshape(*lines.shape[:2], 4))

    costs, rng = Costs(scene, to(piece, goal), REACH, 0.005), np.random.default_rng(0)
    found = search(SearchSettings(**settings), costs, carry, lambda lines: REACH.allows(lines, scene.clearance()), rng)
    return found, carry


@pytest.mark.parametrize("settings", [{}, {"search": "cem", "samples": 300, "hold": 2}, {"search": "scripted"}])
def test_each_search_pushes_towards_the_goal(model, settings):
    scene = scene_of((SQUARE + 0.25 - 0.03j, RED))
    found, _ = plan(model, scene, 0.25 + 0.03j, **settings)
    assert found.gain > 0 and found.left < 0.025 and headings(found.lines[0]).imag > 0.5


def test_the_beam_looks_ahead_to_go_round_an_obstacle(model):
    obstacle = 0.7 * SQUARE + 0.26
    scene = scene_of((0.8 * SQUARE + 0.25 - 0.07j, RED), (obstacle, BLUE))
    found, carry = plan(model, scene, 0.25 + 0.07j)
    outlines = carry(scene.pieces[0].outline, found.lines[None])[0][0]
    assert len(found.lines) > 1 and found.left < 0.04
    assert np.abs(outlines[..., None] - obstacle.mean()).min() > 0.014


def test_what_would_be_put_in_anothers_way_goes_last():
    scene = scene_of((SQUARE + 0.25 - 0.14j, RED), (SQUARE + 0.19 + 0.07j, BLUE))
    crossing, blocking = to(scene.pieces[0], 0.27 + 0.12j), to(scene.pieces[1], 0.26 + 0j)
    (first, _), (last, hindrance) = in_turn([blocking, crossing], 0.01)
    assert first is crossing and last is blocking and hindrance > 0.5
