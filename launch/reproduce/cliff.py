"""What an on-policy and an off-policy learner make of a dangerous short cut."""

import numpy as np

from critter.control.learning.action_values import Rule
from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.launch.reproduce.grids import Grid, Walker

_EPISODES, _SETTLED, _SMOOTHED = 500, 100, 10
_METHODS: dict[str, tuple[Rule, float, float, int | None]] = {
    "Q-learning": ("q", -49.9, 4.0, 13),
    "Sarsa": ("sarsa", -27.5, 4.0, None),
    "Expected Sarsa": ("expected-sarsa", -21.0, 1.2, 15),
}
"""The rule, the expected return and its tolerance, and the length of the greedy route. Sarsa's varies."""


class _Cliff(Grid):
    def outcome(self, cell: int, move: int) -> tuple[int, float]:
        after = super().outcome(cell, move)[0]
        return (self.start, -100.0) if self.marks[after] == "C" else (after, -1.0)


_CLIFF = _Cliff("............ " * 3 + "SCCCCCCCCCCG")


@experiment("cliff-walking", "Sutton and Barto 2018, example 6.6", runs=10)
def cliff_walking(runs: Runs) -> Findings:
    """Q-learning finds the route along a cliff's edge, and earns less than Sarsa, which keeps its distance.

    The grid is 4 by 12, with a cliff between the start and the goal. A move costs 1, and a fall costs 100 and leads
    back to the start. The step size is 0.5, and one move in ten is random. Q-learning values the route as if it would
    never slip. Both kinds of Sarsa value it as they really walk it. Returns are means of episodes 101 to 500.
    """
    episodes = np.arange(_SMOOTHED, _EPISODES + 1, _SMOOTHED)
    checks, curves, levels, routes = [], {}, {}, {}
    for label, (rule, expected, tolerance, length) in _METHODS.items():
        returns, learnt = [], []
        for rng in runs.each(label):
            walker = Walker(_CLIFF, rng, 0.5, 1.0, rule)
            returns.append([sum(step.reward for step in walker.episode()) for _ in range(_EPISODES)])
            learnt.append(walker.values.weights)
        mean, lengths = np.mean(returns, 0), [_CLIFF.route_length(weights) for weights in learnt]
        checks.append(Check.near(f"{label}: return", mean[_SETTLED:].mean(), expected, tolerance, "reference"))
        if length:
            checks.append(Check.near(f"{label}: steps of the greedy route", np.median(lengths), length, 0, "reference"))
        curves[label] = episodes, mean.reshape(-1, _SMOOTHED).mean(1)
        levels[label] = episodes[episodes > _SETTLED], np.full(np.count_nonzero(episodes > _SETTLED), expected)
        rows, columns = np.divmod(_CLIFF.route(learnt[np.argsort(lengths)[len(lengths) // 2]]), _CLIFF.width)
        routes[label] = columns, _CLIFF.height - 1 - rows
    panels = [
        Panel("Return while exploring", "episode", "return", curves, levels, limits=(-120, 0)),
        Panel("The greedy route of the median run", "column", "rows from the cliff", routes),
    ]
    return Findings(checks, panels)
