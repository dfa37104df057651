import numpy as np
import pytest

from critter.control.action_values import ActionValues, epsilon_greedy
from critter.control.replay import Replay

STEPS = [(-1, 0), (1, 0), (0, -1), (0, 1)]
FEATURES = np.arange(4 * 12 * 4).reshape(4, 12, 4, 1)
START, GOAL = (3, 0), (3, 11)


def cliff(state, action):
    row, column = min(max(state[0] + STEPS[action][0], 0), 3), min(max(state[1] + STEPS[action][1], 0), 11)
    return (START, -100) if row == 3 and 0 < column < 11 else ((row, column), -1)


def walk_the_cliff(method, rng):
    """The mean return of episodes 101 to 500, and the length of the greedy route."""
    values, returns = ActionValues(FEATURES.size, 0.5, 1, 0), []

    def choose(state):
        return int(np.searchsorted(epsilon_greedy(values.value(FEATURES[state]), 0.1).cumsum(), rng.random()))

    for _ in range(500):
        state, action, total = START, choose(START), 0
        while state != GOAL:
            after, reward = cliff(state, action)
            q, chosen = values.value(FEATURES[after]), choose(after)
            target = np.eye(4)[chosen] if method == "sarsa" else epsilon_greedy(q, 0.1 * (method == "expected"))
            values.learn(FEATURES[state][action], reward, q, target * (after != GOAL))
            state, action, total = after, chosen if method == "sarsa" else choose(after), total + reward
        returns.append(total)
    state, length = START, 0
    while state != GOAL and length < 50:
        state, length = cliff(state, values.value(FEATURES[state]).argmax())[0], length + 1
    return np.mean(returns[100:]), length


@pytest.mark.parametrize(
    ("method", "expected", "spread", "route"),
    [("q", -49.9, 3.5, 13), ("expected", -21.0, 0.9, 15), ("sarsa", -27.5, 3.2, None)],
)
def test_cliff_walking(method, expected, spread, route):
    returns, routes = zip(*(walk_the_cliff(method, np.random.default_rng(seed)) for seed in range(4)), strict=True)
    assert np.mean(returns) == pytest.approx(expected, abs=1.5 * spread)
    assert route is None or set(routes) == {route}


def test_a_trace_carries_credit_back():
    values = ActionValues(3, alpha=0.5, gamma=0.9, lam=0.8)
    for feature, reward in enumerate([0, 0, 1]):
        values.learn(np.array([feature]), reward, np.zeros(1), np.ones(1))
    np.testing.assert_allclose(values.weights, [0.5 * 0.72**2, 0.5 * 0.72, 0.5])


def test_replay_converges_on_the_best_values_of_what_it_still_holds():
    values, replay = ActionValues(4, 0.2, 0.5, 0), Replay(4, 2, 1, np.random.default_rng(0))
    states = np.arange(4).reshape(2, 2, 1)
    for taken, reward, after in [(0, 99, 0), (0, 0, 0), (1, 0, 1), (2, 0, 0), (3, 1, 1)]:
        replay.add(np.array([taken]), reward, states[after])
    replay.rehearse(values, 5000)
    np.testing.assert_allclose(values.weights, [0.5, 1, 0.5, 2], atol=1e-6)
