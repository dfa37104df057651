"""The linear learners and planners, against exact results."""

import itertools

import numpy as np
import pytest

from critter.control.learning.action_values import ActionValues, Step, epsilon_greedy
from critter.control.planning.dyna import SAMPLE_MODELS, DynaQ, DynaQPlus, Sweeping
from critter.control.planning.linear import LinearDyna
from critter.control.planning.options import Options
from critter.control.planning.replay import Replay
from critter.control.planning.termination import TerminationCritic, entropy_gradient

RULES = ["q", "sarsa", "expected-sarsa", "greedy-gq"]
LENGTH, GAMMA = 8, 0.9


def cell(index, n_moves=2):
    return np.array([[n_moves * index]])


def table(n_cells, rule="q", alpha=0.5, gamma=GAMMA, lam=0.0):
    return ActionValues(np.zeros(2 * n_cells), 2, rule, alpha, gamma, lam)


def corridor():
    """Every step of a corridor whose right end pays 1."""
    for here, move in itertools.product(range(LENGTH), range(2)):
        after = max(here + 2 * move - 1, 0)
        yield Step(cell(here), move, float(after == LENGTH), cell(after % LENGTH), after == LENGTH)


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("rule", "ahead"), [("q", 4), ("greedy-gq", 4), ("sarsa", 2), ("expected-sarsa", 3.5)])
def test_each_rule_has_its_own_target(rule, ahead):
    values = table(2, rule)
    values.weights[2:], values.epsilon = (2, 4), 0.5
    assert values.learn(Step(cell(0), 0, 1.0, cell(1), next_move=0)) == pytest.approx(1 + GAMMA * ahead)
    assert values.learn(Step(cell(0), 1, 1.0, cell(1), terminal=True)) == 1


@pytest.mark.parametrize("rule", RULES)
def test_a_trace_carries_credit_back_but_off_policy_not_past_a_worse_move(rule):
    for worse in (False, True):
        values = table(4, rule, lam=0.8)
        values.weights[3] = 1e-9 * worse
        for here, reward in enumerate([0, 0, 1]):
            values.learn(Step(cell(here), 0, reward, cell(here + 1), next_move=0))
        first = 0 if worse and rule in ("q", "greedy-gq") else 0.5 * 0.72**2
        np.testing.assert_allclose(values.weights[:6:2], [first, 0.5 * 0.72, 0.5], atol=1e-6)


def test_greedy_gq_stays_bounded_where_q_learning_diverges():
    """The features double from one state to the next, and only that step is ever learnt from."""
    sizes = {}
    for rule in ("q", "greedy-gq"):
        values = ActionValues(np.ones(1), 1, rule, 0.1, 0.99, 0.0)
        for _ in range(1500):
            values.learn(Step(np.array([[0]]), 0, 0.0, np.array([[0, 0]])))
        sizes[rule] = abs(values.weights[0])
    assert sizes["q"] > 1e6 and sizes["greedy-gq"] < 0.01


@pytest.mark.parametrize("planned", [False, True])
def test_the_average_reward_prefers_the_better_loop_where_a_discount_does_not(planned):
    """From state 0, move 0 pays 1 at once and move 1 pays 3 at the end. Both loops take 4 steps."""
    loops = [[0, 1, 2, 3, 0], [0, 4, 5, 6, 0]]
    steps = [
        Step(cell(loop[i]), way if i == 0 else move, {(0, 0): 1.0, (1, 3): 3.0}.get((way, i), 0.0), cell(loop[i + 1]))
        for way, loop in enumerate(loops)
        for i, move in itertools.product(range(4), range(2))
    ]
    for gamma, best in ((0.5, 0), (None, 1)):
        values = table(7, gamma=gamma)
        replay = Replay(values, rng(), (1, 1), 100)
        for step in steps * (1 if planned else 200):
            (replay.observe if planned else values.learn)(step)
        for _ in range(400 * planned):
            replay.plan(8)
        assert values.values(cell(0)).argmax() == best
    assert values.average == pytest.approx(0.75, abs=0.01)


def test_ties_share_the_greedy_chance():
    np.testing.assert_allclose(epsilon_greedy(np.array([1.0, 0, 1, 0]), 0.2), [0.45, 0.05, 0.45, 0.05])


@pytest.mark.parametrize("name", ["replay", "dyna-q", "sweeping", "linear", "options"])
def test_planning_alone_finds_the_exact_values(name):
    values = table(LENGTH)
    values.scale = 1.0
    if name in SAMPLE_MODELS:
        planner = SAMPLE_MODELS[name](values, rng(), (1, 1), 100)
    else:
        planner = LinearDyna(values, rng(), 1, 100) if name == "linear" else Options(values, rng(), 1, 100, 1)
    planner.plan(10)  # with no model yet
    for step in corridor():
        planner.observe(step._replace(attained=np.array([step.after.item() == 8])))
    for _ in range(100):
        planner.plan(50)
    np.testing.assert_allclose(values.weights[1::2], GAMMA ** np.arange(LENGTH)[::-1], atol=5e-3)


def test_replay_holds_only_the_newest_and_dyna_only_the_last_outcome():
    for kind, capacity, expected in ((Replay, 1, 3), (DynaQ, 10, 3), (Replay, 10, 2)):
        planner = kind(values := table(1, alpha=0.005), rng(), (1, 1), capacity)
        for reward in (1.0, 3.0):
            planner.observe(Step(cell(0), 0, reward, cell(0), terminal=True))
        planner.plan(3000)
        assert values.weights[0] == pytest.approx(expected, abs=0.15)


def test_a_full_model_forgets_its_oldest_pair():
    planner, steps = DynaQ(table(LENGTH), rng(), (1, 1), 3), [*corridor()]
    for step in steps:
        planner.observe(step)
    assert [planner.knows(step) for step in steps[-4:]] == [False, True, True, True]


def test_dyna_q_plus_values_a_move_by_how_long_it_has_waited():
    planner = DynaQPlus(values := table(1, alpha=1.0, gamma=0.0), rng(), (1, 1), 10)
    for _ in range(100):
        planner.observe(Step(cell(0), 0, 0.0, cell(0)))
    planner.plan(50)
    np.testing.assert_allclose(values.weights, [0, planner.kappa * 10])


def test_sweeping_backs_up_each_pair_once_and_then_rests():
    planner = Sweeping(values := table(LENGTH, alpha=1.0), rng(), (1, 1), 1000)
    for step in corridor():
        planner.observe(step)
    planner.plan(10_000)
    assert planner.backups == 2 * LENGTH
    assert values.weights[1] == pytest.approx(GAMMA ** (LENGTH - 1))


def test_linear_dyna_plans_with_the_expected_outcome():
    planner = LinearDyna(values := table(3), rng(), 1, 100)
    planner.model_rate = 0.0
    for after in (1, 1, 1, 2):
        planner.observe(Step(cell(0), 0, 0.0, cell(after)))
        planner.observe(Step(cell(after), 0, 4.0 * after, cell(0), terminal=True))
    planner.plan(500)
    assert values.weights[0] == pytest.approx(GAMMA * 5, abs=1e-4)


def test_planning_is_cut_to_fit_the_step():
    planner = LinearDyna(table(600), rng(), 8, 10)
    assert planner.fitting(10, 0.1) == 10
    assert 1 <= planner.fitting(100_000, 0.01) < planner.fitting(100_000, 0.1) < 1000


def test_an_options_model_jumps_to_its_subgoal():
    planner = Options(table(LENGTH), rng(), 1, 100, 1, bonus=2.0)
    for step in corridor():
        planner.observe(step._replace(attained=np.array([step.after.item() == 2 * 5])))
    planner.practise(5000)
    np.testing.assert_allclose(planner.models[-1, 0], GAMMA**5 * np.eye(LENGTH + 1)[5], atol=1e-3)


def ends_of(logits, moves):
    stopping = 1 / (1 + np.exp(-logits))
    return np.linalg.solve(np.eye(len(logits)) - (1 - stopping)[:, None] * moves, np.diag(stopping))


def test_the_entropys_gradient_matches_finite_differences():
    random = rng()
    moves, starts, logits = random.dirichlet(np.ones(5), 5), random.dirichlet(np.ones(5)), random.normal(size=5)

    def entropy(logits):
        shares = starts @ ends_of(logits, moves)
        return -shares @ np.log(shares)

    differences = [(entropy(logits + nudge) - entropy(logits - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(5)]
    np.testing.assert_allclose(entropy_gradient(ends_of(logits, moves), starts), differences, atol=1e-7)


def test_the_termination_critic_stops_only_where_all_ways_meet():
    critic, cells, next_cells = TerminationCritic(7), np.arange(7), np.array([1, 2, 3, 3, 3, 4, 5])
    for _ in range(300):
        critic.learn(cells, next_cells)
        critic.improve(np.full(7, 1 / 7))
    assert critic.stopping[3] > 0.8 and np.delete(critic.stopping, 3).max() < 0.05
    np.testing.assert_allclose(critic.ends, ends_of(critic.logits, np.eye(7)[next_cells]), atol=0.01)
