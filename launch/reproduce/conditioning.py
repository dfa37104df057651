"""TD learning as a model of animals: classical conditioning, and the response of dopamine neurons."""

from collections.abc import Mapping

import numpy as np

from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.perception.td.bank import TDBank

_A, _B = range(2)
_LATE, _EARLY, _LONG = range(10, 20), range(5, 10), range(5, 20)
_INTERVALS = 0, 1, 2, 5, 10, 20, 35
_AFTER_TRIALS = {3: (0, 0.143, 0.253, 0.455, 0.579, 0.598, 0.537), 200: (0, 1, 0.976, 0.915, 0.832, 0.703, 0.575)}
_CUE, _REWARD, _GAMMA = 10, 20, 0.9


def _condition(stimuli: Mapping[int, range], food: int | None = 20, start: np.ndarray | None = None) -> np.ndarray:
    """The weights of A and B before the first of 200 trials, and after each. `stimuli` says when each is on."""
    bank = TDBank(2, 1, [0.95], lam=0.9, alpha=0.05)
    if start is not None:
        bank.weights = start.reshape(bank.shape)
    end = max(food or 0, *(on.stop for on in stimuli.values()))  # after which every error is zero
    steps = [(np.array([cue for cue, on in stimuli.items() if t in on], int), [t == food]) for t in range(end + 1)]
    history = [bank.weights.ravel()]
    for _ in range(200):
        for active, signals in steps:
            bank.step(active, signals)
        bank.clear_traces()
        history.append(bank.weights.ravel())
    return np.array(history)


@experiment(
    "conditioning",
    "Sutton and Barto 1990",
    aliases=("td-conditioning", "td-model", "classical-conditioning", "blocking", "pavlov"),
)
def conditioning(runs: Runs) -> Findings:
    """Blocking, primacy, second-order and remote association, and the interval curve.

    TDBank predicts food from two stimuli, A and B, with one feature each. In each trial, food comes at step
    20. A is on from step 10 to 20. The step size is 0.05, the discount 0.95 and lambda 0.9.

    Once A predicts the food, it blocks learning about a B that comes with it, but not about a B that starts earlier.
    A B that leads only to A gains strength without any food, until both fade. A B that ends long before the food is
    learnt better when A fills the gap.
    """
    alone = _condition({_A: _LATE})
    together = _condition({_A: _LATE, _B: _LATE})
    blocking = _condition({_A: _LATE, _B: _LATE}, start=alone[-1])
    primacy = _condition({_A: _LATE, _B: _LONG}, start=alone[-1])
    second = _condition({_A: _LATE, _B: _EARLY}, None, alone[-1])
    remote, bridged = _condition({_B: _EARLY}), _condition({_A: _LATE, _B: _EARLY})
    spaced = np.array([_condition({_A: range(5, 5 + gap)}, 5 + gap)[:, _A] for gap in _INTERVALS])

    plots: dict[str, dict[str, tuple[np.ndarray, int, float]]] = {  # a weight's history; a trial, and its value then
        "Acquisition": {"A alone": (alone[:, _A], 200, 0.832), "A with B, both new": (together[:, _A], 200, 0.446)},
        "Blocking": {"A": (blocking[:, _A], 200, 0.862), "B": (blocking[:, _B], 200, 0.030)},
        "Primacy": {"A": (primacy[:, _A], 200, 0.263), "B": (primacy[:, _B], 200, 0.637)},
        "Second order": {"A": (second[:, _A], 200, 0), "B": (second[:, _B], 3, 0.136)},
        "Remote association": {"B alone": (remote[:, _B], 200, 0.191), "B, then A": (bridged[:, _B], 200, 0.601)},
    }
    checks, panels = [], []
    for title, lines in plots.items():
        for label, (weights, trial, value) in lines.items():
            checks.append(Check.near(f"{title}: {label}, trial {trial}", weights[trial], value, 0.002, "reference"))
        measured = {label: (np.arange(len(weights)), weights) for label, (weights, _, _) in lines.items()}
        expected = {label: ([trial], [value]) for label, (_, trial, value) in lines.items()}
        panels.append(Panel(title, "trial", "weight", measured, expected))
    for trial, values in _AFTER_TRIALS.items():
        for gap, weight, value in zip(_INTERVALS, spaced[:, trial], values, strict=True):
            checks.append(Check.near(f"Interval of {gap}, trial {trial}", weight, value, 0.002, "reference"))
    curves = {f"trial {trial}": (_INTERVALS, spaced[:, trial]) for trial in _AFTER_TRIALS}
    marks = {f"trial {trial}": (_INTERVALS, values) for trial, values in _AFTER_TRIALS.items()}
    return Findings(
        checks, [*panels, Panel("The interval curve", "steps from stimulus to food", "weight", curves, marks)]
    )


def _errors(bank: TDBank, rewarded: bool, learn: bool) -> np.ndarray:
    """The TD error at each step of one trial, if nothing is learnt during it."""
    rewards = rewarded * (np.arange(30) == _REWARD)
    since_cue = [[t - _CUE] if _CUE <= t < _REWARD else [] for t in range(len(rewards))]
    values = np.array([bank.step(x, [r], learn=learn).item() for x, r in zip(since_cue, rewards, strict=True)])
    bank.clear_traces()
    return rewards + _GAMMA * values - np.append(0, values[:-1])


@experiment("dopamine", "Schultz, Dayan and Montague 1997", aliases=("dopamine-pattern", "schultz"))
def dopamine(runs: Runs) -> Findings:
    """The TD error moves from a reward to its cue, as the response of dopamine neurons does.

    A cue comes at step 10, and a reward at step 20. TDBank has a feature for each step since the cue, and a discount
    of 0.9. Untrained, its error is at the reward. After 500 trials it is at the cue, and if the reward is then
    withheld there is a dip at the moment when it was due.
    """
    bank = TDBank(_REWARD - _CUE, 1, [_GAMMA], lam=0.9, alpha=0.1)
    probes = []
    for _ in range(501):
        probes.append(_errors(bank, rewarded=True, learn=False))
        _errors(bank, rewarded=True, learn=True)
    burst = _GAMMA ** (_REWARD - _CUE)
    trials = {
        "Untrained": (probes[0], 0, 1),
        "Trained": (probes[-1], burst, 0),
        "Reward withheld": (_errors(bank, rewarded=False, learn=False), burst, -1),
    }
    checks, panels = [], []
    for title, (errors, at_cue, at_reward) in trials.items():
        elsewhere = np.abs(np.delete(errors, [_CUE, _REWARD])).max()
        checks += [
            Check.near(f"{title}: error at the cue", errors[_CUE], at_cue, 0.001, "exact"),
            Check.near(f"{title}: error at the reward", errors[_REWARD], at_reward, 0.001, "exact"),
            Check.near(f"{title}: largest elsewhere", elsewhere, 0, 0.001, "exact"),
        ]
        measured, expected = (np.arange(len(errors)), errors), ([_CUE, _REWARD], [at_cue, at_reward])
        panels.append(
            Panel(title, "step", "TD error", {"measured": measured}, {"measured": expected}, limits=(-1.1, 1.1))
        )
    early = np.array(probes[:101])
    moving = {"at the cue": (range(101), early[:, _CUE]), "at the reward": (range(101), early[:, _REWARD])}
    ends = {"at the cue": ([0, 100], [0, burst]), "at the reward": ([0, 100], [1, 0])}
    return Findings(checks, [*panels, Panel("While it learns", "trial", "TD error", moving, ends)])
