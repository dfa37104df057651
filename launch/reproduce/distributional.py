"""Predictors that weigh good and bad surprises differently learn a whole distribution between them."""

import numpy as np

from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.perception.td.bands import Bands, Kind
from critter.perception.td.horde import Features

_REWARDS = np.array([0.1, 0.3, 1.2, 2.5, 5, 10, 20])
_LEVELS = 0.1, 0.25, 0.5, 0.75, 0.9
_EXACT: dict[Kind, tuple[float, ...]] = {
    "quantile": (0.1, 0.3, 2.5, 10, 20),
    "expectile": (1.674, 3.153, 5.586, 9.009, 13.273),
}
_TRIALS, _EVERY = 15_000, 100
_STEP_SIZES: dict[Kind, float] = {"quantile": 0.05, "expectile": 0.01}


def _learn(kind: Kind, rewards: np.ndarray) -> np.ndarray:
    """Estimates as (trials, levels, runs), from rewards as (trials, runs)."""
    bands, cue = Bands(1, rewards.shape[1], _LEVELS, kind, alpha=_STEP_SIZES[kind]), Features.binary([0])
    history = []
    for trial, row in enumerate(rewards):
        if trial % _EVERY == 0:
            history.append(bands.value(cue))
        bands.learn(cue, row, 0.0, cue)
    return np.array(history)


@experiment(
    "distributional-dopamine",
    "Dabney and others 2020",
    runs=10,
    aliases=("distributional", "dopamine-distributional", "quantiles", "expectiles"),
)
def distributional_dopamine(runs: Runs) -> Findings:
    """Optimistic and pessimistic TD learners find the quantiles and expectiles of a reward.

    A cue is followed by one of seven rewards, from 0.1 to 20, with equal chance. Each learner weighs its positive
    errors by its level, and its negative ones by one less that. Where it moves by an error's sign it finds a quantile,
    and where by its size, an expectile. So each one's error changes sign at a different reward, as the responses of
    dopamine neurons do. Figures are means over the last third of 15,000 trials.
    """
    rewards = np.column_stack([rng.choice(_REWARDS, _TRIALS) for rng in runs.each()])
    checks, panels, found = [], [], {}
    for kind, exact in _EXACT.items():
        history = _learn(kind, rewards).mean(2)
        found[kind] = history[-len(history) // 3 :].mean(0)
        for level, value, expected in zip(_LEVELS, found[kind], exact, strict=True):
            tolerance = 0.3 if kind == "quantile" else 0.15  # a quantile jitters to one side of its reward
            checks.append(Check.near(f"The {level:g} {kind}", value, expected, tolerance, "exact"))
        lines = {f"{level:g}": (np.arange(0, _TRIALS, _EVERY), y) for level, y in zip(_LEVELS, history.T, strict=True)}
        ends = {f"{level:g}": ([_TRIALS], [y]) for level, y in zip(_LEVELS, exact, strict=True)}
        panels.append(Panel(f"Learning {kind}s", "trial", "estimate", lines, ends))

    responses, reversals = {}, {}
    for level, value, expected in zip(_LEVELS, found["expectile"], _EXACT["expectile"], strict=True):
        sizes = np.sort(np.append(_REWARDS, value))
        responses[f"{level:g}"] = sizes, np.abs(level - (sizes < value)) * (sizes - value)
        reversals[f"{level:g}"] = [expected], [0.0]
    measured = {f"{kind}s": (_LEVELS, values) for kind, values in found.items()}
    panels += [
        Panel("Each level's response, and where it reverses", "reward", "weighted TD error", responses, reversals),
        Panel("What was learnt", "level", "reward", measured, {f"{kind}s": (_LEVELS, y) for kind, y in _EXACT.items()}),
    ]
    return Findings(checks, panels)
