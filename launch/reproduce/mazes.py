"""What planning with a learnt model buys: speed, recovery from a change, and insight."""

import itertools
from functools import partial

import numpy as np

from critter.control.learning.action_values import ActionValues
from critter.control.planning.dyna import DynaQ, DynaQPlus, Sweeping
from critter.control.planning.linear import LinearDyna
from critter.launch.reproduce.findings import Check, Findings, Panel, Runs, experiment
from critter.launch.reproduce.grids import Grid, MakePlanner, Walker, wander

_GAMMA = 0.95
_MAZE = """
    .......#G
    ..#....#.
    S.#....#.
    ..#......
    .....#...
    .........
"""
_CHANGING = """
    ........G
    .........
    .........
    W#######E
    .........
    ...S.....
"""
_DETOURS = """
    ###G3...
    ###B###.
    ###.###.
    ###.###.
    ..>.###.
    .##A###.
    .##.###.
    ........
    ###S####
"""
_EPISODES, _NEARLY_BEST = 50, 25
_PATHS = ">", "3"
"""What is at the far end of each detour."""


def _dyna_q(values: ActionValues, rng: np.random.Generator, pairs: int) -> DynaQ:
    return DynaQ(values, rng, (1, 1), pairs)


def _dyna_q_plus(values: ActionValues, rng: np.random.Generator, pairs: int, kappa: float) -> DynaQPlus:
    planner = DynaQPlus(values, rng, (1, 1), pairs)
    planner.kappa = kappa
    return planner


def _sweeping(values: ActionValues, rng: np.random.Generator, pairs: int) -> Sweeping:
    return Sweeping(values, rng, (1, 1), pairs)


def _linear_dyna(values: ActionValues, rng: np.random.Generator, pairs: int) -> LinearDyna:
    return LinearDyna(values, rng, 1, 10 * pairs)


def _backups_until_good(rng: np.random.Generator, planner: MakePlanner) -> int:
    """Until the greedy route is at most two steps over the shortest."""
    grid, steps = Grid(_MAZE), 0
    walker = Walker(grid, rng, 1.0, _GAMMA, planner=planner, backups=5)
    while grid.route_length(walker.values.weights) > 16:
        steps += len([*walker.episode()])
    return walker.planner.backups if isinstance(walker.planner, Sweeping) else walker.backups * steps


@experiment("dyna-maze", "Sutton 1990, and Sutton and Barto 2018, 8.2", runs=30, aliases=("prioritized-sweeping",))
def dyna_maze(runs: Runs) -> Findings:
    """With 50 backups of planning after each step, Dyna-Q learns a maze in 3 episodes instead of 25.

    The maze is 6 by 9, and its shortest route has 14 steps. The step size is 0.1, and one move in ten is random. The
    maze counts as learnt at the first episode whose mean is under 25 steps. Linear Dyna is drawn beside Dyna-Q.

    Prioritized sweeping backs up only what has changed. Both it and Dyna-Q then get up to 5 backups a step and a step
    size of 1, and those are counted until the greedy route has at most 16 steps.
    """
    methods: dict[str, tuple[MakePlanner | None, int, int | None, int]] = {
        "no planning": (None, 0, 26, 4),
        "5 backups": (_dyna_q, 5, 5, 1),
        "50 backups": (_dyna_q, 50, 3, 1),
        "linear Dyna, 50": (_linear_dyna, 50, None, 0),
    }
    episodes, checks, curves, marks = np.arange(1, _EPISODES + 1), [], {}, {}
    for label, (planner, backups, expected, tolerance) in methods.items():
        walkers = (Walker(Grid(_MAZE), rng, 0.1, _GAMMA, "q", planner, backups) for rng in runs.each(label))
        lengths = np.mean([[len([*walker.episode()]) for _ in episodes] for walker in walkers], 0)
        curves[label] = episodes, lengths
        if expected:
            learnt = min(episodes[lengths < _NEARLY_BEST], default=np.inf)
            checks.append(Check.near(f"Episodes to learn, {label}", learnt, expected, tolerance, "reference"))
            marks[label] = [expected], [_NEARLY_BEST]
    checks.append(Check.near("Steps once learnt, 50 backups", curves["50 backups"][1][10:].mean(), 17, 1, "reference"))
    planners: dict[str, MakePlanner] = {"Dyna-Q": _dyna_q, "sweeping": _sweeping}
    work = [np.median([_backups_until_good(rng, p) for rng in runs.each(name)]) for name, p in planners.items()]
    checks.append(Check("Dyna-Q's backups over sweeping's", work[0] / work[1], "published", low=5))
    panels = [
        Panel("Length of each episode", "episode", "steps", curves, marks, log=True),
        Panel("Work to find a good route", "", "backups", {"median": ([*planners], work)}, bars=True),
    ]
    return Findings(checks, panels)


def _changing(runs: Runs, walls: tuple[str, str], change: int, steps: int, backups: int, kappa: float) -> Panel:
    """The goals reached so far, by Dyna-Q and by Dyna-Q+, where the walls change after `change` steps."""
    planners: dict[str, MakePlanner] = {"Dyna-Q": _dyna_q, "Dyna-Q+": partial(_dyna_q_plus, kappa=kappa)}
    totals, shown = {}, np.arange(0, steps + 1, 50)
    for label, planner in planners.items():
        rewards = np.zeros(steps + 1)
        for rng in runs.each(label):
            walker = Walker(Grid(_CHANGING, walls[0]), rng, 1.0, _GAMMA, "q", planner, backups)
            for t in range(1, steps + 1):
                rewards[t] += walker.step().reward / runs.count
                if t == change:
                    walker.grid.walls = walls[1]
        totals[label] = shown, rewards.cumsum()[shown]
    return Panel(f"The maze changes at step {change:,}", "step", "goals reached", totals)


def _goals(panel: Panel, first: int, last: int) -> tuple[float, float]:
    """Reached between two steps, by Dyna-Q and by Dyna-Q+."""
    plain, plus = (np.ptp(np.interp([first, last], *curve)) for curve in panel.measured.values())
    return float(plain), float(plus)


@experiment("blocking-maze", "Sutton 1990, and Sutton and Barto 2018, 8.3", runs=40)
def blocking_maze(runs: Runs) -> Findings:
    """When the known way is blocked, Dyna-Q+ finds the new one sooner than Dyna-Q.

    A wall crosses the maze. At step 1,000 its gap moves from the east end to the west, and the shortest route grows
    from 10 steps to 16. Each learner makes 10 backups a step. Dyna-Q+ plans as if a move paid 0.0001 times the square
    root of the steps since it was last tried.
    """
    panel = _changing(runs, ("#W", "#E"), 1_000, 3_000, 10, 1e-4)
    plain, plus = _goals(panel, 1_000, 3_000)
    checks = [
        Check("Goals after the change: Dyna-Q+ less Dyna-Q", plus - plain, "published", low=1),
        Check("Dyna-Q+: steps a goal, at the end", 500 / max(_goals(panel, 2_500, 3_000)[1], 1e-9), "exact", 16, 24),
    ]
    return Findings(checks, [panel])


@experiment("shortcut-maze", "Sutton 1990, and Sutton and Barto 2018, 8.3", runs=10)
def shortcut_maze(runs: Runs) -> Findings:
    """When a shorter way opens, only Dyna-Q+ finds it.

    A wall crosses the maze, with a gap at the west end: a route of 16 steps. At step 3,000 a second gap opens in the
    east, for a route of 10. Each learner makes 50 backups a step. Dyna-Q's model says that the wall is still there, so
    it never looks. Dyna-Q+ plans as if a move paid 0.001 times the square root of the steps since it was last tried.
    Under 16 steps a goal is possible only by the shortcut.
    """
    panel = _changing(runs, ("#E", "#"), 3_000, 6_000, 50, 1e-3)
    plain, plus = (1_000 / max(goals, 1e-9) for goals in _goals(panel, 5_000, 6_000))
    checks = [
        Check("Dyna-Q: steps a goal, at the end", plain, "published", low=16),
        Check("Dyna-Q+: steps a goal, at the end", plus, "published", 10, 16),
    ]
    return Findings(checks, [panel])


def _detour(rng: np.random.Generator, planner: MakePlanner | None, block: str) -> tuple[str, int]:
    """The detour that a trained learner runs first when it meets a block, and its steps to the goal."""
    grid = Grid(_DETOURS)
    walker = Walker(grid, rng, 1.0, _GAMMA, "q", planner)
    for step, _ in wander(grid, rng, 5_000):
        walker.learn(step)
    grid.walls, walker.values.epsilon, walker.backups = "#" + block, 0.0, 10_000
    marks = [grid.marks[walker.cell] for _ in itertools.islice(walker.episode(), 10_000)]
    return next((mark for mark in marks if mark in _PATHS), ""), len(marks)


@experiment("tolman-detour", "Tolman and Honzik 1930", runs=10, aliases=("tolman", "detour-maze", "tolman-maze"))
def tolman_detour(runs: Runs) -> Findings:
    """A learner with a model takes the right detour round a new block at once, and one without flounders.

    Three paths lead to the goal, of 8, 14 and 16 steps. The first two share their last stretch. Each learner wanders
    for 5,000 steps, and then sets out by its best moves and meets a block. A block before the shared stretch leaves
    path 2 the best. A block in it closes path 2 as well, which the learner has never seen, and most rats went straight
    to path 3. The planners make up to 10,000 backups a step once the trial begins.
    """
    planners: dict[str, MakePlanner | None] = {"Q-learning": None, "Dyna-Q": _dyna_q, "sweeping": _sweeping}
    blocks = {"early block": "A", "shared block": "B"}
    insight, fewest = [0, 1], [17, 27]  # to the block, a bump, back to the fork, and the best detour
    checks, shares, steps = [], {}, {}
    for label, planner in planners.items():
        trials = [[_detour(rng, planner, block) for rng in runs.each(f"{label}, {n}")] for n, block in blocks.items()]
        third = [float(np.mean([path == _PATHS[1] for path, _ in each])) for each in trials]
        lengths = [float(np.median([length for _, length in each])) for each in trials]
        shares[label], steps[label] = ([*blocks], third), ([*blocks], lengths)
        for i, name in enumerate(blocks if planner else ()):
            checks.append(Check.near(f"{label}, {name}: runs path 3 first", third[i], insight[i], 0.1, "exact"))
            checks.append(Check.near(f"{label}, {name}: steps", lengths[i], fewest[i], 0, "exact"))
        if not planner:
            checks.append(Check(f"{label}, shared block: runs path 3 first", third[1], "published", high=0.8))
            checks.append(Check(f"{label}, shared block: steps", lengths[1], "published", low=2 * fewest[1]))
    expected = [{label: ([*blocks], y) for label in planners if planners[label]} for y in (insight, fewest)]
    panels = [
        Panel("Runs path 3 before path 2", "", "share of runs", shares, expected[0], bars=True),
        Panel("The trial with the block", "", "steps to the goal", steps, expected[1], bars=True),
    ]
    return Findings(checks, panels)
