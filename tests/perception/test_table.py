import numpy as np
import pytest
from tables import BAR, BLUE, DISC, ELL, GREEN, RED, SQUARE, draw, slanted_view

from critter.firmware_bridge.so101 import SPEC
from critter.perception.table.calibrating import what_moved
from critter.perception.table.contact import SLACK, TRAVEL, contacts, mirror_features, shape_of
from critter.perception.table.registration import alignments, register
from critter.perception.table.scene import parse
from critter.perception.table.tracker import LostError, Tracker
from critter.perception.table.view import pairs
from critter.robot import Goal
from critter.robot.pictures import encode

VIEW, MIDDLE = slanted_view(), 0.25 + 0j
NO_PIXELS = np.zeros(0)


def piece(outline, colour=RED, **options):
    (found,) = parse(VIEW, draw(VIEW, (outline, colour), **options)).pieces
    return found


def pixel(place, height=0.02):
    return VIEW.calibration.to_picture(pairs(np.array(place)), height)


def test_a_bare_table_has_nothing_on_it():
    scene = parse(VIEW, draw(VIEW))
    assert not scene.pieces and not scene.clutter.any()


@pytest.mark.parametrize("outline", [BAR, DISC, SQUARE * np.exp(0.5j)])
@pytest.mark.parametrize("height", [0.012, 0.035])
def test_a_footprint_and_a_height_are_recovered_from_a_slanted_picture(outline, height):
    found = piece(outline + MIDDLE + 0.08j, height=height)
    assert found.height == pytest.approx(height, abs=0.005)
    assert abs(found.centre - MIDDLE - 0.08j) < 0.003


def test_registration_finds_any_motion():
    rng, first = np.random.default_rng(0), piece(ELL + MIDDLE)
    for seed in range(25):
        turn, place = np.exp(1j * rng.uniform(-np.pi, np.pi)), complex(*rng.uniform((0.2, -0.12), (0.28, 0.12)))
        fit = alignments(first, piece(ELL * turn + place, seed=seed))[0]
        assert abs(np.degrees(np.angle(fit.turn / turn))) < 4
        assert abs(fit.turn * MIDDLE + fit.shift - place) < 0.003


def test_symmetry_gives_several_alignments_and_the_expected_turn_picks_one():
    bars, squares, discs = (
        [piece(shape + MIDDLE), piece(shape * np.exp(0.3j) + MIDDLE + 0.1j)] for shape in (BAR, SQUARE, DISC)
    )
    assert [len(alignments(*pair)) for pair in (bars, squares)] == [2, 4]
    assert np.angle(register(*squares, np.exp(1.7j)).turn) == pytest.approx(0.3 + np.pi / 2, abs=0.06)
    assert np.angle(register(*discs, np.exp(0.8j)).turn) == pytest.approx(0.8, abs=0.1)


def test_markings_break_a_shapes_symmetry():
    def domino(turn):
        halves = [((0.8 * SQUARE + way * 0.016j) * turn + MIDDLE, colour) for way, colour in ((1, RED), (-1, BLUE))]
        return parse(VIEW, draw(VIEW, *halves)).pieces[0]

    assert [round(fit.turn.real) for fit in alignments(domino(1), domino(-1))] == [-1]


@pytest.mark.parametrize("colour", [BLUE, RED])
def test_things_that_touch_are_told_apart_once_they_have_been_seen_apart(colour):
    def table(gap):
        return draw(VIEW, (SQUARE + MIDDLE, RED), (BAR + MIDDLE + 0.01 + (0.032 + gap) * 1j, colour))

    assert len(parse(VIEW, table(0)).pieces) == 1
    centres = sorted((p.centre for p in parse(VIEW, table(0), parse(VIEW, table(0.012)).pieces).pieces), key=np.imag)
    assert centres == pytest.approx([MIDDLE, MIDDLE + 0.01 + 0.032j], abs=0.005)


def test_a_contact_is_the_same_in_any_frame_and_mirrors():
    rng, shape = np.random.default_rng(0), piece(ELL + MIDDLE)
    for _ in range(100):
        way, side = np.exp(1j * rng.uniform(0, 7)), 1j * rng.uniform(-0.03, 0.03)
        line = MIDDLE + way * (np.array([-0.06, 0.02]) + side)
        turn = np.exp(1j * rng.uniform(0, 7))
        here = contacts(shape_of(shape)[None, None], line[None], SPEC.arm.blade)
        there = contacts(shape_of(shape.moved(turn, 0.1))[None, None], turn * line[None] + 0.1, SPEC.arm.blade)
        mirrored = contacts(np.conj(shape_of(shape))[None, None], np.conj(line)[None], SPEC.arm.blade)
        assert there == pytest.approx(here, abs=1e-4)
        assert mirrored[..., 3:] == pytest.approx(mirror_features(here[..., 3:]), abs=1e-4)


def test_a_push_reaches_what_lies_behind_the_thing_that_it_meets_and_nothing_beside():
    scene = parse(
        VIEW, draw(VIEW, (SQUARE + MIDDLE, RED), (SQUARE + MIDDLE + 0.06j, BLUE), (SQUARE + 0.19 - 0.09j, GREEN))
    )
    shapes = np.array([[shape_of(p) for p in sorted(scene.pieces, key=lambda p: p.centre.imag)]])
    travels = contacts(shapes, MIDDLE + np.array([[-0.03j, 0.03j]]), SPEC.arm.blade)[0, :, TRAVEL]
    assert travels == pytest.approx([0, 0.05 + SLACK, 0.03 + SLACK], abs=0.004)


def test_a_point_is_tracked_through_a_turn_with_no_help_from_a_model():
    point, goal = 0.03 - 0.008j, 0.22 + 0.1j
    other = BAR + 0.22 - 0.12j, BLUE
    start = draw(VIEW, (ELL + MIDDLE, RED), other)
    tracker = Tracker(VIEW, Goal(np.ravel([pixel(MIDDLE + point), pixel(goal)])), start)
    for turn, place in ((1, MIDDLE), (np.exp(0.9j), MIDDLE + 0.05j), (np.exp(2.5j), 0.23 + 0.11j)):
        _, (target,) = tracker.update(draw(VIEW, (ELL * turn + place, RED), other))
        assert abs(target.points[0] - (point * turn + place)) < 0.003
        assert abs(target.goals[0, 0] - goal) < 0.003


def test_a_goal_picture_sends_each_thing_to_its_like_at_any_size_of_picture():
    start = draw(VIEW, (ELL + MIDDLE - 0.1j, RED), (BAR + MIDDLE + 0.1j, RED))
    goal = draw(VIEW, (ELL + MIDDLE + 0.1j, RED), (BAR + MIDDLE - 0.1j, RED)).repeat(2, axis=0).repeat(2, axis=1)
    _, targets = Tracker(VIEW, Goal(NO_PIXELS, encode(goal)), start).update(start)
    assert [target.error for target in targets] == pytest.approx([0.2, 0.2], abs=0.004)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        (Goal(np.array([700.0, 10, 20, 20])), "outside the picture"),
        (Goal(np.ravel([pixel(MIDDLE + 0.1j), pixel(MIDDLE)])), "No object is to be seen at the pixel"),
        (Goal(np.array([*pixel(MIDDLE), 5, 470])), "out of the arm's reach"),
        (Goal(np.array([1.0, 2, 3])), "four numbers"),
        (Goal(NO_PIXELS, encode(draw(VIEW))), "No object is to be seen in the goal picture"),
        (Goal(NO_PIXELS, encode(draw(VIEW)[:200])), "do not crop"),
    ],
)
def test_a_goal_that_cannot_be_followed_says_why(goal, message):
    start = draw(VIEW, (SQUARE + MIDDLE, RED))
    with pytest.raises(LostError, match=message):
        Tracker(VIEW, goal, start).update(start)


def test_a_wiggle_is_found_despite_exposure_and_a_shiver_of_everything_else():
    still = BAR + MIDDLE - 0.1j, BLUE
    first = draw(VIEW, still, (SQUARE / 2 + MIDDLE, GREEN))
    second = (0.9 * np.roll(draw(VIEW, still, (SQUARE / 2 + MIDDLE + 0.03j, GREEN), seed=1), 1, axis=1)).astype(
        np.uint8
    )
    assert np.abs(what_moved(first, second) - pixel(MIDDLE + 0.015j, 0.01)).max() < 30
    assert what_moved(first, first) is None
