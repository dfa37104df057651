"""Off-policy TD can diverge, and its gradient relatives do not."""

import numpy as np

from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.perception.td.horde import Demons, Features, Method

_GAMMA, _STEPS, _EVERY = 0.99, 5_000, 50
_START = 1, 1, 1, 1, 1, 1, 10, 1
_X = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
"""Each state's features. The target policy always goes to the last."""
_METHODS: dict[str, tuple[Method, float, float | None]] = {
    "TD": ("td", 0.01, None),
    "GTD": ("gtd", 0.005, 0.05),
    "TDRC": ("tdrc", 0.01, None),
}


def _errors(weights: np.ndarray) -> np.ndarray:
    """The root mean square projected Bellman error of each row."""
    updates = weights @ (_X.T @ (_X - _GAMMA * _X[-1]) / len(_X)).T
    return np.sqrt(np.abs((updates @ np.linalg.pinv(_X.T @ _X / len(_X)) * updates).sum(-1)))


def _run(rng: np.random.Generator, method: Method, alpha: float, alpha_h: float | None) -> np.ndarray:
    """The weights at the start, and after every `_EVERY` steps."""
    learner = Demons(_X.shape[1], 1, method, lam=0.0, alpha=alpha, alpha_h=alpha_h)
    learner.weights[:, 0] = _START
    features, states = [Features.of(x) for x in _X], rng.integers(len(_X), size=_STEPS + 1).tolist()
    history = [learner.weights.flatten()]
    for t in range(1, _STEPS + 1):
        learner.learn(features[states[t - 1]], 0.0, _GAMMA, features[states[t]], 7.0 * (states[t] == len(_X) - 1))
        if t % _EVERY == 0:
            history.append(learner.weights.flatten())
    return np.array(history, float)


@experiment(
    "baird",
    "Baird 1995, and Ghiassian and others 2020",
    runs=10,
    aliases=("bairds-counterexample", "baird-counterexample"),
)
def baird(runs: Runs) -> Findings:
    """Off-policy TD diverges on seven states with no reward, where GTD and TDRC converge.

    The behaviour goes to any of seven states at random, and the target policy always to the seventh. Every true value
    is zero, and the eight weights could represent that. The error is the root mean square projected Bellman error,
    which the gradient methods descend. Each figure is a median of the runs. The dashed line is TD's expected update.
    """
    steps, soon = np.arange(0, _STEPS + 1, _EVERY), 1_000 // _EVERY
    weights = {label: np.array([_run(rng, *how) for rng in runs.each(label)]) for label, how in _METHODS.items()}
    errors = {label: np.median(_errors(each), axis=0) for label, each in weights.items()}
    largest = {label: np.median(np.abs(each).max(2), axis=0) for label, each in weights.items()}
    checks = [
        Check.near("Error at the start", errors["TD"][0], 8.221, 0.001, "exact"),
        Check("TD: error at step 1,000", errors["TD"][soon], "reference", 60, 161),
        Check("TD: error at step 5,000", errors["TD"][-1], "reference", low=4e5),
        Check("TD: largest weight at step 5,000", largest["TD"][-1], "reference", low=1e6),
    ]
    for label, (low, high, last, worst) in {"GTD": (0.02, 0.4, 0.008, 0.03), "TDRC": (0.01, 0.15, 0.024, 0.05)}.items():
        checks += [
            Check(f"{label}: error at step 1,000", errors[label][soon], "reference", low, high),
            Check(f"{label}: error at step 5,000", errors[label][-1], "reference", high=worst, expected=last),
            Check(f"{label}: largest weight at step 5,000", largest[label][-1], "reference", high=7),
        ]
    update = np.eye(len(_START)) - _METHODS["TD"][1] * _X.T @ (_X - _GAMMA * _X[-1]) / len(_X)
    mean = np.array([np.linalg.matrix_power(update, step) @ _START for step in steps])
    expected = {"TD": (steps, _errors(mean)), "GTD": ([_STEPS], [0.008]), "TDRC": ([_STEPS], [0.024])}
    growth = {"TD": (steps, np.abs(mean).max(1))}
    panels = [
        Panel("Error", "step", "RMSPBE", {label: (steps, y) for label, y in errors.items()}, expected, log=True),
        Panel("Largest weight", "step", "size", {label: (steps, y) for label, y in largest.items()}, growth, log=True),
    ]
    return Findings(checks, panels)
