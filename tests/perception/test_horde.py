import numpy as np
import pytest

from critter.perception.td.bands import Bands
from critter.perception.td.horde import Demons, Features


def textbook(method, stream, n, lam, alpha, alpha_h):
    """One prediction, dense and in float64."""
    w, h, z = np.zeros((3, n))
    gamma = old = 0.0
    for x, r, following_gamma, following, rho in stream:
        v, later = w @ x, w @ following
        d = r + following_gamma * later - v
        if method == "true-online":
            old = old if gamma else v
            z = gamma * lam * z + (1 - alpha * gamma * lam * (z @ x)) * x
            w, old = w + alpha * (d + v - old) * z - alpha * (v - old) * x, later
        else:
            z = rho * (gamma * lam * z + x)
            w = w + alpha * (d * z - following_gamma * (1 - lam) * (z @ h) * following * (method != "td"))
            h = h + alpha_h * (d * z - (h @ x) * x - h * (method == "tdrc"))
        gamma = following_gamma
    return w


@pytest.mark.parametrize("method", ["td", "gtd", "tdrc", "true-online"])
@pytest.mark.parametrize("seed", range(3))
def test_each_method_follows_its_equations(method, seed):
    rng, n, steps = np.random.default_rng(seed), 12, 400
    xs = rng.normal(size=(steps + 1, n)) * (rng.random((steps + 1, n)) < 0.4)
    rewards, gammas = rng.normal(size=(steps, 3)), rng.choice([0, 0.7, 0.95], steps, p=[0.1, 0.4, 0.5])
    rhos = np.ones(steps) if method == "true-online" else rng.choice([0, 0.5, 1.5], steps)
    lam, alpha_h = rng.random(), 0.03 if method == "gtd" else 0.02
    demons = Demons(n, 3, method, lam, alpha=0.02, alpha_h=alpha_h)
    for t in range(steps):
        demons.learn(Features.of(xs[t]), rewards[t], gammas[t], Features.of(xs[t + 1]), rhos[t])
    for s in range(3):
        stream = zip(xs, rewards[:, s], gammas, xs[1:], rhos, strict=False)
        np.testing.assert_allclose(demons.weights[:, s], textbook(method, stream, n, lam, 0.02, alpha_h), atol=2e-3)


def test_autostep_with_no_discount_is_the_published_rule():
    demons, one, weights = Demons(1, 1, "autostep", alpha=0.1, meta=0.1), Features.binary([0]), []
    for target in (1, 1, 0, 2):
        demons.learn(one, [target], 0, one)
        weights.append(demons.weights.item())
    np.testing.assert_allclose(weights, [0.1, 0.199465, 0.178323, 0.391723], atol=1e-5)


@pytest.mark.parametrize("known", [True, False], ids=["importance ratios", "no probabilities"])
def test_a_walk_is_learnt_off_policy(known):
    """Without probabilities, the target always goes right, and the behaviour's other steps are passed over."""
    rng, demons, state, total = np.random.default_rng(0), Demons(5, 1, lam=0.5, alpha=0.02), 2, 0
    states = [Features.binary([i]) for i in range(5)]
    for right in rng.random(8000) < 0.5:
        reached = state + (1 if right else -1)
        ended = reached in (-1, 5)
        ratio = (1.2 if right else 0.8) if known else float(right)
        demons.learn(states[state], [ended * np.sign(reached)], 1 - ended, states[2 if ended else reached], ratio)
        state, total = 2 if ended else reached, 0.999 * total + 0.001 * demons.weights[:, 0]
    np.testing.assert_allclose(total, [-0.2692, 0.2180, 0.5429, 0.7594, 0.9038] if known else 1, atol=0.15)


def test_a_missing_cumulant_and_forgetting_touch_one_prediction():
    demons, x = Demons(2, 3, alpha=0.1), Features.binary([0, 1])
    demons.learn(x, [1, np.nan, 1], 0.5, x)
    demons.forget([2])
    assert demons.value(x).tolist() == pytest.approx([0.2, 0, 0])
    with pytest.raises(ValueError, match="indices from 0 to 1"):
        demons.value(Features.binary([2]))


@pytest.mark.parametrize(
    ("kind", "expected"), [("quantile", [0.1, 2.5, 20]), ("expectile", [1.674, 5.586, 13.273])], ids=str
)
def test_bands_find_the_exact_levels_of_a_reward(kind, expected):
    bands, x = Bands(1, 1, [0.1, 0.5, 0.9], kind, alpha=0), Features.binary([0])
    for t, reward in enumerate([0.1, 20, 1.2, 5, 0.3, 10, 2.5] * 600):
        bands.alpha = 1 / (2 + t / 20)
        bands.learn(x, [reward], 0, x, 4)
    np.testing.assert_allclose(bands.value(x)[:, 0], expected, atol=0.1)


def test_a_band_widens_with_the_steps_to_come():
    rng, bands, x = np.random.default_rng(0), Bands(1, 1, [0.1, 0.9], alpha=0.02), Features.binary([0])
    for reward in rng.normal(size=6000):
        bands.learn(x, [reward], 0.7, x)
    assert np.ptp(bands.value(x)) == pytest.approx(2 * 1.2816 / np.sqrt(1 - 0.49), rel=0.12)
