"""Planning with options: value crosses a room in one backup."""

import numpy as np

from critter.control.learning.action_values import ActionValues, Step
from critter.control.planning.linear import LinearDyna
from critter.control.planning.options import Options
from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.launch.reproduce.grids import Grid, wander

_GAMMA, _STEPS, _PRACTICE = 0.99, 20_000, (100, 1_000)
_BATCH, _BATCHES = 25, 200


class _Rooms(Grid):
    """A step on to `-` costs 1, and `H` is the hallway."""

    def outcome(self, cell: int, move: int) -> tuple[int, float]:
        after, reward = super().outcome(cell, move)
        return after, reward - (self.marks[after] == "-")


_ROOMS = _Rooms("""
    ......#......
    .---..#......
    S---..H......
    .---..#......
    .---..#......
    ......#.....G
""")
_TO_HALLWAY, _TO_GOAL = 10, 19
"""Steps of the best routes from the start, which go round the penalty."""


class _ShortestPath(Options):
    """Its option pays for each step alike, and so is blind to the real reward."""

    def subtask_reward(self, step: Step) -> float:
        return 0.0


def _planners(rng: np.random.Generator) -> dict[str, LinearDyna]:
    """Each has learnt its models from the same random walk, and has not yet planned."""

    def arguments() -> tuple[ActionValues, np.random.Generator, int, int]:
        return ActionValues(np.zeros(4 * len(_ROOMS.marks)), 4, "q", 0.0, _GAMMA, 0.0), rng, 1, _STEPS

    options = {
        "shortest-path option": _ShortestPath(*arguments(), 1),
        "reward-respecting option": Options(*arguments(), 1),
        "termination critic": Options(*arguments(), 1, critic_cells=len(_ROOMS.marks)),
    }
    planners = {"moves alone": LinearDyna(*arguments()), **options}
    for step, cell in wander(_ROOMS, rng, _STEPS):
        for planner in planners.values():
            planner.observe(step._replace(attained=np.array([_ROOMS.marks[cell] == "H"])))
    for planner in options.values():
        for _ in range(_PRACTICE[0]):
            planner.practise(_PRACTICE[1])
    return planners


def _plan(planner: LinearDyna, seed: int) -> list[float]:
    """The start's value after each batch of backups, at cells drawn evenly."""
    cells, values = np.unique(planner.states), []
    planner.backup_rate = 1.0
    for batch in np.random.default_rng(seed).choice(cells, (_BATCHES, _BATCH, 1)):
        planner.back_up(batch)
        values.append(planner.state_weights[_ROOMS.start])
    return values


@experiment("options-rooms", "Sutton and others 2023, and Harutyunyan and others 2019", runs=10, aliases=("rooms",))
def options_rooms(runs: Runs) -> Findings:
    """An option that respects the reward speeds planning, and one that takes the shortest path hardly does.

    Two rooms are joined by a hallway. A patch that costs 1 a step lies between it and the start, and the goal is in
    the far room. From 20,000 random steps, each learner learns a model of its four moves, and an option for reaching
    the hallway, with its model. It then plans from zero values, by backups at random cells.

    The reward-respecting option goes round the patch, so the best plan can use it. The shortest-path option crosses
    the patch. The third has the first one's policy, but stops where its termination critic finds the end most
    predictable. The dashed line is the start's exact value.
    """
    curves: dict[str, list[list[float]]] = {}
    models: dict[str, list[np.ndarray]] = {}
    for rng in runs.each():
        planners, seed = _planners(rng), int(rng.integers(2**32))
        for label, planner in planners.items():
            models.setdefault(label, []).append(planner.models[-1, _ROOMS.start])
            curves.setdefault(label, []).append(_plan(planner, seed))
    backups, best = _BATCH * np.arange(1, _BATCHES + 1), _GAMMA ** (_TO_GOAL - 1)
    needed = {
        label: float(np.mean([min(backups[np.array(run) > 0.99 * best], default=np.inf) for run in each]))
        for label, each in curves.items()
    }
    alone, blind, respecting, critic = needed.values()
    crossing, going_round = (np.mean(models[label], 0) for label in [*needed][1:3])
    hallway = _ROOMS.marks.index("H")
    checks = [
        Check.near("Reward-respecting option: reward from the start", going_round[-1], 0, 0.01, "exact"),
        Check.near("Its discount at the hallway", going_round[hallway], _GAMMA**_TO_HALLWAY, 0.01, "exact"),
        Check.near("Shortest-path option: reward from the start", crossing[-1], -2.9701, 0.01, "exact"),
        *(Check.near(f"Start's value, {k}", np.mean(v, 0)[-1], best, 0.005, "exact") for k, v in curves.items()),
        Check("Backups: reward-respecting over moves alone", respecting / alone, "published", high=0.8),
        Check("Backups: reward-respecting over shortest-path", respecting / blind, "published", high=0.95),
        Check("Backups: termination critic over moves alone", critic / alone, "published", high=0.9),
    ]
    shown = slice(_BATCHES // 2)
    values = {label: (backups[shown], np.mean(each, 0)[shown]) for label, each in curves.items()}
    exact = {"moves alone": (backups[shown], np.full(len(backups[shown]), best))}
    work = {label: ([""], [count]) for label, count in needed.items()}
    panels = [
        Panel("The start's value", "backups", "value", values, exact),
        Panel("Work to come within 1%", "", "backups", work, bars=True),
    ]
    return Findings(checks, panels)
