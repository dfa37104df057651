import numpy as np
import pytest

from critter.perception import TDBank


@pytest.mark.parametrize("seed", range(12))
def test_the_lazy_kernel_is_textbook_td_lambda(seed):
    rng = np.random.default_rng(seed)
    gammas, lam = np.array([0, 1e-4, rng.random(), 0.9875, 1]), [0, 0.5, 0.9, 1][seed % 4]
    n, churn, alpha = 40, rng.choice([0.02, 0.3, 1]), 0.001
    bank = TDBank(n, 3, gammas, lam, alpha=alpha)
    w, z, x = np.zeros((5, n, 3)), np.zeros((5, n)), np.zeros(n)
    for _ in range(1200):
        before, x = x, np.where(rng.random(n) < churn, rng.random(n) < 0.2, x)
        signals, event = np.where(rng.random(3) < 0.05, np.nan, rng.random(3)), rng.integers(150)
        if event == 0:
            bank.clear_traces()
            z, before = 0 * z, 0 * before
        value = x @ w
        error = np.nan_to_num(signals + (event != 1) * gammas[:, None] * value - before @ w) * (event != 2)
        z = lam * gammas[:, None] * z + before
        w += alpha * z[:, :, None] * error[:, None]
        z *= event != 1
        active = rng.permutation(np.flatnonzero(x))
        got = bank.step(np.append(active, active[:1]), signals, terminal=event == 1, learn=event != 2)
        np.testing.assert_allclose(got, value, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(bank.weights, w, rtol=1e-4, atol=1e-4)


def test_reading_the_weights_changes_no_bit():
    rng = np.random.default_rng(0)
    read, unread = (TDBank(20, 2, alpha=0.02) for _ in range(2))
    for _ in range(100):
        step = rng.choice(20, 5), rng.random(2)
        assert read.step(*step).tobytes() == unread.step(*step).tobytes()
        assert read.weights.shape == (4, 20, 2)


def test_a_constant_cumulant_is_worth_c_over_one_less_gamma():
    bank = TDBank(4, 1, alpha=0.05)
    for _ in range(5000):
        values = bank.step([0, 2], [3])
    np.testing.assert_allclose(values[:, 0], 3 / (1 - bank.gammas), rtol=1e-4)


def walk(states, lam, alpha, left, initial, episodes, rng):
    """The weights after each episode of a fair random walk that pays 1 on the right."""
    bank = TDBank(states, 1, [1], lam, alpha=alpha)
    bank.weights = np.full(bank.shape, initial)
    state = states // 2
    bank.step([state], [0])
    for _ in range(episodes):
        while 0 <= (state := state + (1 if rng.random() < 0.5 else -1)) < states:
            bank.step([state], [0])
        reward, state = left if state < 0 else 1, states // 2
        bank.step([state], [reward], terminal=True)
        yield bank.weights.ravel()


@pytest.mark.parametrize(("alpha", "expected"), [(0.05, 0.040), (0.1, 0.060)])
def test_the_five_state_walk(alpha, expected):
    rng = np.random.default_rng(0)
    ends = np.array([list(walk(5, 0, alpha, 0, 0.5, 100, rng))[-1] for _ in range(60)])
    assert np.sqrt(((ends - np.arange(1, 6) / 6) ** 2).mean(1)).mean() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("lam", "alpha", "expected"), [(0, 0.8, 0.35), (0.8, 0.4, 0.28), (0.9, 0.6, 0.63)])
def test_the_nineteen_state_walk(lam, alpha, expected):
    rng = np.random.default_rng(0)
    ends = np.array([list(walk(19, lam, alpha, -1, 0, 10, rng)) for _ in range(100)])
    assert np.sqrt(((ends - (np.arange(1, 20) / 10 - 1)) ** 2).mean(2)).mean() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([[(10, 20)]], [0.832, 0]),
        ([[(10, 20), (10, 20)]], [0.446, 0.446]),
        ([[(10, 20)], [(10, 20), (10, 20)]], [0.862, 0.030]),
        ([[(10, 20)], [(10, 20), (5, 20)]], [0.263, 0.637]),
    ],
    ids=["acquisition", "compound", "blocking", "primacy"],
)
def test_the_td_model_of_conditioning(phases, expected):
    bank = TDBank(2, 1, [0.95], 0.9, alpha=0.05)
    for stimuli in phases:
        for _ in range(200):
            bank.clear_traces()
            for t in range(45):
                bank.step([i for i, (on, off) in enumerate(stimuli) if on <= t < off], [t == 20])
    np.testing.assert_allclose(bank.weights.ravel(), expected, atol=6e-4)


@pytest.mark.parametrize(("active", "signals"), [([4], [0]), ([-1], [0]), ([0.5], [0]), ([True], [0]), ([0], [0, 0])])
def test_bad_arguments_are_refused(active, signals):
    with pytest.raises(ValueError, match=r"ind|signals"):
        TDBank(4, 1, alpha=0.1).step(active, signals)


@pytest.mark.parametrize("seed", range(3))
def test_paces_are_step_sizes_for_each_feature(seed):
    rng, gammas = np.random.default_rng(seed), (0, 0.5, 0.95)
    bank, weights, traces = TDBank(12, 2, gammas, 0.9, alpha=0.02), np.zeros((3, 12, 2)), np.zeros((3, 12))
    bank.paces[:] = rng.uniform(0.1, 2, 12)
    on = before = np.zeros(12)
    for _ in range(300):
        on, signals = np.where(rng.random(12) < 0.2, 1 - on, on), rng.normal(size=2)
        np.testing.assert_allclose(bank.step(np.flatnonzero(on), signals), on @ weights, atol=1e-4)
        for w, z, gamma in zip(weights, traces, gammas, strict=True):
            z[:] = gamma * 0.9 * z + before * bank.paces
            w += 0.02 * np.outer(z, signals + gamma * on @ w - before @ w)
        before = on
