import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from critter.launch import run
from critter.perception import Forecaster, TileCoder, Tiling
from critter.perception.nexting import Nexting
from critter.perception.returns import ReturnChecker, discounted_returns, horizon, normalised_errors
from critter.robot import Channel


@pytest.mark.parametrize("seed", range(10))
def test_each_grid_has_one_tile_of_its_own_for_any_input(seed):
    rng = np.random.default_rng(seed)
    tilings = [Tiling(tuple(rng.permutation(4)[: rng.integers(4)]), int(rng.integers(1, 9)), 3) for _ in range(5)]
    coder = TileCoder([-1] * 4, [1, 1, 1, -1], tilings)
    inputs = rng.normal(size=(2000, 4))
    inputs[:, :3][rng.random((2000, 3)) < 0.05] = rng.choice([np.nan, np.inf, -1e300])
    active = coder(inputs)
    assert active.shape == (2000, 15)
    assert active.min() >= 0 and active.max() < coder.n_features
    assert (active.max(0)[:-1] < active.min(0)[1:]).all()
    assert coder(inputs[5]).tolist() == active[5].tolist()


def test_nearer_inputs_share_more_tiles():
    coder = TileCoder([0], [1], [Tiling((0,), 4, 8)])
    assert [(coder([0.5]) == coder([0.5 + step / 32])).sum() for step in range(10)] == [8, 7, 6, 5, 4, 3, 2, 1, 0, 0]


def test_returns_follow_their_definition():
    signals = np.random.default_rng(0).normal(size=(300, 2))
    expected = [0.2 * 0.8 ** np.arange(150) @ signals[t + 1 : t + 151] for t in range(100)]
    np.testing.assert_allclose(discounted_returns(signals, 0.8)[:100], expected, atol=1e-9)


def test_the_online_check_agrees_with_hindsight_in_bounded_memory():
    rng, gammas = np.random.default_rng(0), (0, 0.95)
    signals = np.column_stack([np.sin(np.arange(20_000) / 40) + 100, np.full(20_000, 3.3)])
    returns = np.stack([discounted_returns(signals, gamma) for gamma in gammas], 1)
    values = returns + rng.normal(0, 0.3, returns.shape)
    checker = ReturnChecker(gammas, 2, memory=1e9)
    tracemalloc.start()
    for row in zip(signals, values, strict=True):
        checker.add(*row)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000
    np.testing.assert_allclose(checker.errors()[:, 0], 0.09 / returns[: -horizon(0.95), :, 0].var(0), rtol=0.05)
    assert np.isnan(checker.errors()[:, 1]).all()


def test_scale_offset_and_batching_make_no_difference():
    wave = np.sin(np.arange(3000) / 9)
    plain, raw = Nexting([Channel("a", "", -1, 1)]), Nexting([Channel("a", "", 14_600, 14_800)])
    values = plain.step(wave[:, None])
    scaled = np.concatenate([raw.step([[14_700 + 100 * x]]) for x in wave])
    np.testing.assert_allclose((scaled - 14_700) / 100, values, atol=1e-4)
    returns = discounted_returns(wave[:, None], 0.95)
    assert np.mean((values[2000:2800, 2] - returns[2000:2800]) ** 2) < 0.02 * np.nanvar(returns)


def test_the_rover_learns_thousands_of_predictions_that_come_true():
    predictor = run("wall-follow-pd", seconds=400, seed=21).summary["nodes"]["predictor"]
    assert predictor["predictions"] >= 2000
    assert list(predictor["error"]) == ["0.1 s", "0.5 s", "2 s", "8 s"]
    assert predictor["error"]["2 s"] < 0.6
    assert predictor["error_by_channel"]["light_0"]["2 s"] < 0.6


def against_the_simple(signals, gammas=(0, 0.8, 0.95)):
    """Median errors over those of the better of persistence and the running mean."""
    values = Nexting([Channel("a", "", column.min(), column.max()) for column in signals.T], gammas=gammas).step(
        signals
    )
    means = signals.cumsum(0) / np.arange(1, len(signals) + 1)[:, None]
    ours, *simple = (
        np.median(normalised_errors(signals, np.broadcast_to(each, values.shape), gammas), 1)
        for each in (values, signals[:, None], means[:, None])
    )
    return ours / np.min(simple, 0)


@pytest.mark.parametrize("kind", ["noise", "walk", "spikes", "switches"])
def test_where_there_is_nothing_to_learn_it_is_no_worse_than_the_simple_predictions(kind):
    rng, shape = np.random.default_rng(7), (2000, 7)
    signals = {
        "noise": 1e6 + rng.normal(size=shape),
        "walk": 1e-6 * rng.normal(size=shape).cumsum(0),
        "spikes": rng.standard_t(1.5, shape),
        "switches": (rng.random(shape) < 0.01).cumsum(0) % 2.0,
    }
    assert against_the_simple(signals[kind]).max() < 1.05


@pytest.mark.parametrize("method", ["td", "true-online", "autostep"])
def test_each_method_learns_a_cycle(method):
    forecaster, cycle = Forecaster(10, 1, 1, [0.8], method=method), np.tile([0, 0, 5, 0, 0, 9, 0, 0, 0, 1.0], 100)
    values = np.array([forecaster.step([t % 10], [signal]) for t, signal in enumerate(cycle)])
    np.testing.assert_allclose(values[900:950, 0], discounted_returns(cycle[:, None], 0.8)[900:950], atol=0.05)


def test_a_prediction_that_diverges_starts_again_alone():
    signals = np.sin(np.arange(600)[:, None] * math.tau / 10 + [0, 1])
    sound, hurt = Forecaster(10, 1, 2), Forecaster(10, 1, 2)
    for t, row in enumerate(signals):
        if t == 300:
            arrays = sound.save()
            sound.load(arrays)
            arrays["weights"][2, :, 1] = np.inf
            hurt.load(arrays)
        expected, values = sound.step([t % 10], row), hurt.step([t % 10], row)
        assert np.abs(values).max() < 2
        np.testing.assert_allclose(np.delete(values, 2, 0), np.delete(expected, 2, 0))
    assert (sound.restarts, hurt.restarts) == (0, 1)
    np.testing.assert_allclose(values, expected, atol=0.05)


def test_a_checkpoint_of_weights_alone_predicts_as_it_did():
    changes = {"predictor.predictions": 0, "predictor.channels": ["ir_0", "ir_1"], "predictor.gammas": [0.9]}
    stored = Path(__file__).parents[1] / "stored" / "predictor-1"
    predictor = run("nexting", seconds=30, seed=3, load=stored, frozen=True, set=changes).summary["nodes"]["predictor"]
    assert predictor["steps"] == 599
    assert predictor["error"]["1 s"] == pytest.approx(0.8914, abs=0.01)
