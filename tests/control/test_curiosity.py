import numpy as np
import pytest

from critter.control.curiosity.bandit import GradientBandit
from critter.control.curiosity.regions import Regions
from critter.control.curiosity.rewards import REWARDS, IntrinsicRewards
from critter.control.curiosity.successor import SuccessorBonus
from critter.perception.td.autostep import Autostep


def test_autostep_gives_the_exact_values():
    learner, history = Autostep(1, alpha=0.1, kappa=0.1), []
    for target in (1, 1, 0, 2):
        learner.learn([1], target)
        history.append((learner.weights[0], learner.step_sizes[0]))
    expected = [(0.1, 0.1), (0.199465, 0.110517), (0.178323, 0.105997), (0.391723, 0.117145)]
    np.testing.assert_allclose(history, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [0.5, 1000])
def test_autostep_never_overshoots_and_speeds_up_only_where_the_target_moves(scale):
    rng, learner, truth = np.random.default_rng(1), Autostep(3, kappa=0.1), np.array([0.0, 1, 0])
    for _ in range(3000):
        truth[0] += 0.1 * rng.standard_normal()
        x = scale * rng.standard_normal(3) * [1, 1, 0]
        error = learner.learn(x, target := truth @ x)
        assert -1e-6 < (target - learner.weights @ x) / error <= 1
    assert learner.step_sizes[0] > 5 * learner.step_sizes[1]
    assert learner.step_sizes[2] == 0.1
    np.testing.assert_allclose(learner.weights, truth, atol=0.7)


def test_each_reward_follows_its_formula():
    targets, before, after = np.random.default_rng(2).standard_normal((3, 70))
    errors, belief = targets - before, [1.0]
    for y, old, new in zip(targets, before, after, strict=True):
        belief.append(0.99 * belief[-1] + 0.01 * (y - old) * (y - new))

    def mean(x):
        return np.average(x, weights=0.99 ** np.arange(len(x))[::-1])

    def variance(x):
        return mean((x - mean(x)) ** 2)

    derivative = np.mean(errors[-40:-15] ** 2) - np.mean(errors[-25:] ** 2)
    reduction, gained = abs(errors[-2]) - abs(errors[-1]), variance(after) - variance(after[:-1])
    moved, (s, t) = abs(after[-1] - before[-1]), belief[-2:]
    expected = {
        "absolute-error": abs(errors[-1]),
        "squared-error": errors[-1] ** 2,
        "expected-error": abs(mean(errors)),
        "unexpected-demon-error": abs(mean(errors)) / (errors.std(ddof=1) + 0.001),
        "positive-error": max(errors[-1], 0),
        "variance-of-error": variance(errors),
        "error-reduction": reduction,
        "absolute-learning-progress": abs(reduction),
        "error-derivative": derivative,
        "absolute-error-derivative": abs(derivative),
        "weight-change": moved,
        "bayesian-surprise": 0.5 * np.log(s / t) + (t + moved**2) / (2 * s) - 0.5,
        "variance-of-prediction": variance(after),
        "uncertainty-change": abs(gained),
        "uncertainty-reduction": -gained,
        "step-size-change": 0.25,
        "uniform": 0,
    }
    for name in REWARDS:
        rewards = IntrinsicRewards(name, 2)
        for update in zip(targets, before, after, strict=True):
            rewards(0, 5, 0, 1)  # another predictor's updates change nothing
            last = rewards(1, *update, step_size_change=0.25)
        assert last == pytest.approx(expected[name]), name


def test_the_bandit_ignores_units_and_survives_a_jackpot():
    ends = []
    for unit in (1e-6, 1e6):
        rng, bandit = np.random.default_rng(3), GradientBandit(3, 0.3, 0.05, floor=0.01, clip=2)
        for turn in range(600):
            chosen = 0 if turn == 5 else bandit.choose(rng)
            bandit.learn(chosen, unit * (2500 if turn == 5 else chosen))
        ends.append(bandit.probabilities)
    np.testing.assert_allclose(*ends)
    assert ends[0][2] > 0.9 and ends[0].min() >= 0.01 and ends[0].sum() == pytest.approx(1)


def test_the_bonus_is_that_of_the_whole_successor_representation():
    bonus, psi = SuccessorBonus(5, beta=100), np.zeros((5, 5))
    for state, after in np.random.default_rng(4).integers(5, size=(500, 2)):
        psi[state] += 0.01 * (np.eye(5)[state] + 0.95 * psi[after] - psi[state])
        assert bonus.learn(np.array([state]), np.array([after])) == pytest.approx(100 / np.abs(psi[state]).sum())


def test_regions_leave_what_is_mastered_for_what_can_be_learnt():
    regions, rng, thirds = Regions(2, 1), np.random.default_rng(6), []
    for _ in range(1500):
        candidates = rng.uniform(-1, 1, (16, 2))
        x = candidates[0 if rng.random() < 0.35 else regions.progress(candidates).argmax()]
        thirds.append(int(1.5 * (x[0] + 1)))
        outcomes = -0.5, 0.3 * rng.standard_normal(), np.sin(9 * x[0]) * np.cos(7 * x[1])
        regions.learn(x, np.array([outcomes[thirds[-1]]]))
    mastered, noise, learnable = np.bincount(thirds[600:])
    assert mastered < noise < learnable


def test_regions_cut_where_the_world_changes_and_come_back_from_a_checkpoint():
    regions, again, rng = (
        Regions(2, 1, capacity=50, most=6),
        Regions(2, 1, capacity=50, most=6),
        np.random.default_rng(5),
    )
    for i, x in enumerate(points := rng.uniform(-1, 1, (600, 2))):
        regions.learn(x, np.array([3.0 * (x[1] > 0.3) + np.sin(x[0])]))
        if i == 50:
            assert regions.boxes[0, 1] == pytest.approx([np.inf, 0.3], abs=0.08)
            assert (regions.progress(points) > 0).all()
    assert len(regions.boxes) == 6 and regions.save()["counts"][:, 0].max() == 50
    again.load(regions.save())
    assert (again.progress(points) == regions.progress(points)).all()
    assert again.learn(points[0], np.ones(1)) == regions.learn(points[0], np.ones(1))
