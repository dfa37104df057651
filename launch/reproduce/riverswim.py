"""A problem that random exploration does not solve."""

import numpy as np

from critter.control.curiosity.successor import SuccessorBonus
from critter.control.learning.action_values import ActionValues, Step, epsilon_greedy
from critter.control.learning.method import draw
from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment

_STEPS, _TOP, _EPSILON = 5_000, 5, 0.1
_LEFT, _RIGHT = range(2)


def _swim(state: int, move: int, luck: float) -> tuple[int, float]:
    if move == _LEFT:
        return max(state - 1, 0), 5.0 * (state == 0)
    if state == _TOP:
        return (state, 10_000.0) if luck < 0.3 else (state - 1, 0.0)
    return max(state + (luck < 0.3) - (luck >= 0.9), 0), 0.0


def _run(rng: np.random.Generator, beta: float) -> np.ndarray:
    """The reward and the state at each step."""
    learner = ActionValues(np.zeros(2 * (_TOP + 1)), 2, "sarsa", 0.25, 0.95, 0.0)
    bonus = SuccessorBonus(_TOP + 1, beta)
    states = np.arange(_TOP + 1)[:, None]
    features = 2 * states[:, None]
    state, move, history = int(rng.integers(1, 3)), int(rng.integers(2)), []
    for _ in range(_STEPS):
        after, reward = _swim(state, move, rng.random())
        next_move = draw(epsilon_greedy(learner.values(features[after]), _EPSILON), rng)
        extra = bonus.learn(states[state], states[after]) if beta else 0.0
        learner.learn(Step(features[state], move, reward, features[after], next_move=next_move), extra)
        history.append((reward, state))
        state, move = after, next_move
    return np.array(history)


@experiment("riverswim", "Machado, Bellemare and Bowling 2020", runs=20, aliases=("successor-bonus",))
def riverswim(runs: Runs) -> Findings:
    """Sarsa finds the big reward upstream only with the successor-representation bonus.

    A river has six states. Swimming down always works, and pays 5 at the mouth. Swimming up works three times in ten,
    and pays 10,000 at the source. Sarsa has 5,000 steps, with a step size of 0.25 and an epsilon of 0.1. Alone it
    settles for the mouth. With a bonus for states that it has seldom visited, it swims up. Totals leave the bonus out.
    """
    methods = {"Sarsa": (0.0, 23_400, 2_000), "with the bonus": (100.0, 1_280_000, 400_000)}
    steps = np.arange(50, _STEPS + 1, 50)
    checks, totals, visits = [], {}, {}
    for label, (beta, expected, tolerance) in methods.items():
        rewards, states = np.transpose([_run(rng, beta) for rng in runs.each(label)], (2, 0, 1))
        totals[label] = steps, rewards.mean(0).cumsum()[steps - 1]
        visits[label] = [*map(str, range(_TOP + 1))], [np.mean(states == state) for state in range(_TOP + 1)]
        checks.append(Check.near(f"Total reward, {label}", rewards.sum(1).mean(), expected, tolerance, "reference"))
    ends = {label: ([_STEPS], [expected]) for label, (_, expected, _) in methods.items()}
    panels = [
        Panel("Reward so far", "step", "total", totals, ends, log=True),
        Panel("Where it swims", "state, from the mouth", "share of steps", visits, bars=True),
    ]
    return Findings(checks, panels)
