"""Which intrinsic rewards lead a learner to what it can still learn."""

import math

import numpy as np

from critter.control.curiosity.bandit import GradientBandit, draw
from critter.control.curiosity.bandit import learn as prefer
from critter.control.curiosity.predictors import Predictors, learn
from critter.control.curiosity.rewards import REWARDS
from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.robot.kernels import kernel

_STEPS, _BLOCK, _SCORED = 20_000, 200, 10
"""The last `_SCORED` blocks are scored."""
_PREDICTORS = {"Autostep": (1.0, True), "fixed step": (0.5, False)}
_EXPECTED = {  # with each predictor; and the tolerance, which is wide where single runs end on one target or another
    "absolute-error": (0.08, 0.09, 0.05),
    "squared-error": (0.07, 0.08, 0.15),
    "expected-error": (0.75, 0.94, 0.1),
    "unexpected-demon-error": (0.95, 0.98, 0.15),
    "positive-error": (0.07, 0.08, 0.05),
    "error-reduction": (0.23, 0.22, 0.06),
    "absolute-error-derivative": (0.15, 0.15, 0.05),
    "weight-change": (0.99, 0.09, 0.04),
    "bayesian-surprise": (0.39, 0.45, 0.35),
    "variance-of-prediction": (1.0, 1.0, 0.1),
    "uncertainty-change": (0.96, 0.96, 0.1),
    "uncertainty-reduction": (0.02, 0.04, 0.1),
    "step-size-change": (0.43, 0.25, 0.05),
}
_SHOWN = ("weight-change", "Autostep"), ("weight-change", "fixed step"), ("absolute-error", "Autostep")


def _targets(rng: np.random.Generator) -> np.ndarray:
    """What the two distractors, the constant and the drifter would give at each step."""
    targets = rng.standard_normal((_STEPS, 4))
    targets[:, 2] = rng.uniform(-50, 50)
    _drift(targets)
    return targets


@kernel
def _drift(targets: np.ndarray) -> None:
    mean = 0.0
    for t in range(len(targets)):
        mean = targets[t, 3] = min(max(mean + math.sqrt(0.1) * targets[t, 3], -50.0), 50.0)


@kernel
def _play(
    targets: np.ndarray,
    draws: np.ndarray,
    predictors: tuple[np.ndarray, np.ndarray, int, float, np.ndarray],
    bandit: tuple[np.ndarray, np.ndarray, np.ndarray],
    rates: tuple[float, float, float, float],
    history: np.ndarray,
) -> None:
    """Add each block's probabilities to `history`."""
    (state, memory, kind, kappa, bias), (preferences, probabilities, averages) = predictors, bandit
    for t in range(len(targets)):
        i = draw(probabilities, draws[t])
        prefer(
            preferences,
            probabilities,
            averages,
            i,
            learn(state[i], memory[i], kind, kappa, bias, targets[t, i]),
            *rates,
        )
        for j in range(len(probabilities)):
            history[t // _BLOCK, j] += probabilities[j] / _BLOCK


@experiment("drifter-distractor", "Linke, Ady, White, Degris and White 2020", runs=20, aliases=("curiosity",))
def drifter_distractor(runs: Runs) -> Findings:
    """Each intrinsic reward, on two noisy targets, a constant and one that drifts.

    At each of 20,000 steps a gradient bandit samples one target, whose predictor learns, and is rewarded for that
    update. Only the drifter is worth sampling for long. The score is its probability over the last 2,000 steps.

    Rewards for surprise are trapped by the noise. The change in the weights finds the drifter, but only if the
    predictor is introspective, and slows down where there is nothing to learn. No reward is tuned, and the paper's
    list of rewards differs a little from this one. A bar with no ring has no reference value.
    """
    rewards = [name for name in REWARDS if name != "uniform"]
    histories = {(name, label): np.zeros((_STEPS // _BLOCK, 4)) for name in rewards for label in _PREDICTORS}
    for rng in runs.each():
        targets, draws = _targets(rng), rng.random(_STEPS)
        for (name, label), history in histories.items():
            p, b = Predictors(4, 1, name, *_PREDICTORS[label]), GradientBandit(4, step_size=0.03, rate=0.01)
            predictors = p.state, p.rewards.memory, p.rewards.kind, p.kappa, np.ones(1)
            _play(targets, draws, predictors, (b.preferences, b.probabilities, b.averages), b.rates, history)
    scores = {key: history[-_SCORED:, 3].mean() / runs.count for key, history in histories.items()}

    checks = [
        Check.near(f"{name}, {label}", scores[name, label], values[i], values[2], "reference")
        for name, values in _EXPECTED.items()
        for i, label in enumerate(_PREDICTORS)
    ]
    measured = {label: (rewards, [scores[name, label] for name in rewards]) for label in _PREDICTORS}
    expected = {label: ([*_EXPECTED], [v[i] for v in _EXPECTED.values()]) for i, label in enumerate(_PREDICTORS)}
    panels = [Panel("Drawn to the drifter", "", "probability", measured, expected, bars=True, limits=(0, 1))]
    steps = np.arange(_BLOCK, _STEPS + 1, _BLOCK)
    for name, label in (*_SHOWN, ("error-reduction", "Autostep")):
        first, second, constant, drifter = histories[name, label].T / runs.count
        lines = {"drifter": (steps, drifter), "distractors": (steps, first + second), "constant": (steps, constant)}
        end = {"drifter": ([_STEPS], [_EXPECTED[name][[*_PREDICTORS].index(label)]])}
        panels.append(Panel(f"{name}, {label}", "step", "probability", lines, end, limits=(0, 1)))
    return Findings(checks, panels)
