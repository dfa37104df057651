import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from tables import BAR, BLUE, RED, SQUARE, draw, slanted_view

from critter.firmware_bridge.so101 import SPEC
from critter.perception.table.scene import parse
from critter.perception.table.view import pairs
from critter.perception.video.clips import Clip, read_clips
from critter.perception.video.files import read_arrays, write_arrays
from critter.robot import CritterError

torch = pytest.importorskip("torch", reason="needs the foresight extra")
from critter.perception.video.models import build, load_model, settings_for  # noqa: E402

VIEW, MIDDLE = slanted_view(), 0.25 + 0j


def actions(*lines):
    return pairs(MIDDLE + np.array(lines)).reshape(-1, 4)


@pytest.fixture
def past():
    return Clip.of(parse(VIEW, draw(VIEW, (SQUARE + MIDDLE, RED), (BAR + MIDDLE - 0.13j, BLUE))))


def square_of(scene):
    return max(scene.pieces, key=lambda piece: piece.centre.imag)


def test_flow_has_learnt_that_things_go_with_the_tool_and_turn_away_from_it(model, past):
    piece = square_of(past.scenes[0])
    lines = actions([-0.03j, 0.02j], [0.03 - 0.03j, 0.03 + 0.005j], [-0.03 - 0.03j, -0.03 + 0.005j], [-0.07j, -0.04j])
    carried, spread = load_model(model).carry(past, piece, np.array([MIDDLE, MIDDLE + 0.015]), lines[:, None])
    assert abs(carried[0, 0, 0] - MIDDLE - 0.04j) < 0.012
    turns = np.angle(carried[:, 0, 1] - carried[:, 0, 0])
    assert turns[1] > 0.1 and turns[2] < -0.1
    assert carried[3, 0, 0] == MIDDLE and spread[3, 0] == 0 < spread[1, 0]


def test_flows_pictures_agree_with_its_points_several_pushes_ahead(model, past):
    flow, lines = load_model(model), actions([-0.03j, 0.01j], [0, 0.04j], [0.03j, 0.07j])
    carried = flow.carry(past, square_of(past.scenes[0]), np.array([MIDDLE]), lines[None])[0][0, :, 0]
    assert carried.imag[-1] > 0.06
    for picture, point in zip(flow.predict(past, lines), carried, strict=True):
        red = np.argwhere((picture[..., 0] > 180) & (picture[..., 1] < 80)).mean(axis=0)
        rise = 0.02 * VIEW.lean(point)
        assert abs(VIEW.under(VIEW._pixels[*red.round().astype(int)]) - rise - point) < 0.005


def test_flow_predicts_an_empty_table(model):
    past = Clip.of(parse(VIEW, draw(VIEW)))
    assert (load_model(model).predict(past, actions([0, 0.05]))[0] == past.pictures[0]).all()


def test_flow_can_learn_that_a_piece_bends():
    """The middle of a long bar goes with the tool, and its ends stay."""

    def bar(bend):
        middle = np.array([-0.05j, bend, 0.05j])
        return parse(VIEW, draw(VIEW, (MIDDLE + np.append(middle - 0.008, middle[::-1] + 0.008), RED), height=0.012))

    flow, push = build("flow", settings_for("flow", "tiny", {"batch": 8}), 4, SPEC.arm.blade), actions([-0.02, 0.017])
    clip = Clip.of(bar(0), bar(0.025), actions=push)
    examples, optimiser, rng = flow.examples(clip), torch.optim.Adam(flow.parameters(), 4e-3), np.random.default_rng(0)
    for step in range(300):
        optimiser.zero_grad()
        flow.loss(examples, rng, step).backward()
        optimiser.step()
    points = MIDDLE + np.array([-0.045j, 0, 0.045j])
    left, middle, right = (
        flow.carry(clip.until(0), clip.scenes[0].pieces[0], points, push[None])[0][0, 0] - points
    ).real
    assert middle > max(left, right) + 0.012


def test_sna_has_its_published_size_and_carries_points_as_it_moves_the_picture(past):
    assert len(build("sna", settings_for("sna", "published", {}), 4, None).flat()) == pytest.approx(4.7e6, rel=0.02)
    sna = build("sna", settings_for("sna", "tiny", {}), 4, SPEC.arm.blade)
    with torch.no_grad():  # make its first kernel, and nothing else, move everything one pixel to the right
        sna.motion.bias[:25], sna.masks.bias[1] = torch.arange(25) == 11, 100
    lines = actions([0, 0.01], [0, 0.01])
    carried = sna.carry(past, None, np.array([MIDDLE]), lines[None])[0][0, :, 0]
    assert carried - MIDDLE == pytest.approx(np.array([1j, 2j]) * 416 * 0.0015 / 32, abs=0.004)
    small = Clip([cv2.resize(past.pictures[0], (32, 32), interpolation=cv2.INTER_AREA)], past.actions)
    assert np.abs(sna.predict(small, lines)[1][:, 2:].astype(int) - small.pictures[0][:, :-2]).max() <= 1


def test_clips_follow_episodes(played):
    clips = list(read_clips(played))
    assert 70 <= sum(len(clip.actions) for clip in clips) <= 75 and len(clips) >= 5
    assert all(len(clip.pictures) == len(clip.actions) + 1 <= 16 for clip in clips)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": np.zeros((5, 8, 8, 3)), "action": np.zeros((2, 2))}, "5 frames and 2 actions"),
        ({"image": np.zeros((5, 8, 8)), "action": np.zeros((4, 2))}, "frames, height, width, 3"),
        ({"image": np.zeros((5, 8, 8, 3)), "action": np.full((4, 2), np.nan)}, "finite"),
        ({"image": np.zeros((5, 8, 8, 3))}, "named action or actions"),
        ({"image": np.array([{}], object), "action": np.zeros(1)}, "plain arrays"),
    ],
)
def test_bad_arrays_are_named(arrays, message):
    np.savez("clip.npz", **arrays)
    with pytest.raises(CritterError, match=message):
        list(read_clips(Path("clip.npz")))


def test_video_is_the_same_however_it_was_saved():
    frames, moves = np.random.default_rng(0).integers(256, size=(6, 64, 64, 3), dtype=np.uint8), np.eye(6)[:, :2]
    np.savez("a.npz", image=frames.astype(np.int64), action=moves)
    np.savez("b.npz", Images=frames / 255, Actions=moves[:5])
    writer = cv2.VideoWriter("c.AVI", cv2.VideoWriter_fourcc(*"FFV1"), 5, (64, 64))
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    with pytest.raises(CritterError, match=r"needs its actions in c\.json"):
        list(read_clips(Path("c.AVI")))
    Path("c.json").write_text(json.dumps({"actions": moves[:5].tolist()}), encoding="utf-8-sig")
    for name in ("a.npz", "b.npz", "c.AVI"):
        (clip,) = read_clips(Path(name))
        assert (np.array(clip.pictures) == frames).all() and (clip.actions == moves[:5]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"arch": "os:system"}, "not a video model"),
        ({"settings": {"width": 10**9}}, "not a video model"),
        ({"blade": [0.01, 0.01]}, "a tool like that of 'so101'"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, change, message):
    arrays, header = read_arrays(model / "model.safetensors")
    write_arrays(Path("other/model.safetensors"), arrays, header | change)
    with pytest.raises(CritterError, match=message):
        load_model("other", SPEC)


def test_a_cut_model_is_refused(model):
    shutil.copytree(model, "cut")
    Path("cut/model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(CritterError, match="damaged"):
        load_model("cut")
