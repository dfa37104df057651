"""The methods that learn linear action values over tiles, and plan in between."""

import math
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np

from critter.control.curiosity.successor import SuccessorBonus
from critter.control.learning.action_values import ActionValues, Rule, Step, epsilon_greedy, settling, values_of
from critter.control.learning.method import Discrete, Method, Policy, refill
from critter.control.learning.problem import Features, Problem, State
from critter.control.learning.ruts import Ruts
from critter.control.learning.task import LearnTask
from critter.control.learning.transitions import Transition
from critter.control.planning.dyna import SAMPLE_MODELS
from critter.control.planning.linear import MOST_FEATURES, LinearDyna
from critter.control.planning.options import Options
from critter.control.planning.planner import Planner
from critter.perception.formulas import Formulas
from critter.robot.errors import CritterError
from critter.robot.node import Context
from critter.robot.settings import Fraction, Positive

_REMEMBERED_STEPS = 20_000
_MOST_WEIGHTS = 20_000_000
_MOST_OPTIONS = 16
_STRETCH = 8
_LEAST_FORGETTING = 0.01


class TileSettings(LearnTask, frozen=True):
    step_size: Fraction = 0.2
    """At the start, shared among the active features."""
    lam: Fraction = 0.9
    average: bool = False
    """Seek the most reward a step, and ignore `gamma`."""
    intervals: Annotated[int, msgspec.Meta(ge=2, le=64)] | None = None
    """Tiles across a channel's range."""


class ValueSettings(TileSettings, frozen=True):
    planning: Literal["none", "replay", "dyna-q", "dyna-q+", "sweeping", "linear", "options"] = "replay"
    backups: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 64
    """Of planning, for each step."""
    sharing: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.4
    """How much of what replay learns of a move carries over to like moves."""
    settling_steps: Positive = 300.0
    """The step size is halved after this many, and goes on falling to a tenth."""
    novelty: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    """The bonus for a state never seen, in the reward's units."""
    subtasks: Annotated[list[str], msgspec.Meta(min_length=1, max_length=_MOST_OPTIONS)] | None = None
    """For each option, the condition that it tries to bring about."""
    bonus: Positive = 1.0
    """For doing so, in units of the largest reward."""
    termination: Literal["subtask", "critic"] = "subtask"

    def __post_init__(self) -> None:
        if self.planning != "options" and (self.subtasks or self.termination != "subtask"):
            raise CritterError("learn.subtasks and learn.termination are for options. Set learn.planning=options too.")
        if self.planning == "options" and self.average:
            raise CritterError("Options need a discount. Leave out learn.average, or choose another learn.planning.")


class ValuePolicy(Policy):
    """Mostly the move of the highest value."""

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        task: Any = problem.task
        most = MOST_FEATURES if task.planning in ("linear", "options") else math.inf
        self.tiles, self.n_moves = Features(problem, task.intervals, most), len(problem.moves)
        if self.tiles.size > 2 * most or self.tiles.size * self.n_moves > _MOST_WEIGHTS:
            raise CritterError(f"{self.tiles.size:,} tiles are too many for this. Name fewer in learn.channels.")
        self.weights = np.zeros(self.tiles.size * self.n_moves)
        endless = not problem.spec.of_kind("terminal") and not task.average and task.gamma < 1
        self._ruts = Ruts(problem) if context.frozen and endless else None

    def choose(self, state: State) -> Discrete:
        return self._choose(state, None)

    def drive(self, state: State) -> Discrete:
        return self._choose(state, self._ruts)

    def _choose(self, state: State, ruts: Ruts | None) -> Discrete:
        tiles = self.tiles(state.values)
        values = values_of(self.weights, tiles[None] * self.n_moves, self.n_moves)
        values = ruts.corrected(state, tiles, values) if ruts else values
        return Discrete(self.problem, state, epsilon_greedy(values, self.epsilon))

    def reset(self) -> None:
        if self._ruts:
            self._ruts.clear()

    def fingerprint(self) -> dict[str, Any]:
        return {"moves": self.problem.moves.table.astype(float).round(4).tolist(), "tiles": self.tiles.size}


class QLearning(Method):
    Settings = ValueSettings
    Policy = ValuePolicy
    rule: ClassVar[Rule] = "q"

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        task: Any = problem.task
        policy, self._task = self.policy, task
        gamma = None if task.average else task.gamma
        self._values = ActionValues(policy.weights, policy.n_moves, self.rule, task.step_size, gamma, task.lam)
        self._novelty = SuccessorBonus(policy.tiles.size, 1.0) if task.novelty else None
        self._subtasks = task.subtasks or _usual_subtasks(problem) if task.planning == "options" else []
        self._conditions = Formulas(self._subtasks, problem.spec) if self._subtasks else None
        self._planner = self._make_planner(context.rng())
        self._backups = self._planner.fitting(task.backups, task.step) if self._planner else 0

    def learn(self, transition: Transition) -> None:
        t, values, policy, moves = transition, self._values, self.policy, self.problem.moves
        if not t.follows:
            values.trace.clear()
        values.alpha = self._task.step_size * settling(policy.steps, self._task.settling_steps)
        values.epsilon = policy.epsilon
        active = policy.tiles(np.array([[t.state.values], [t.after.values]]))
        here, after = active * policy.n_moves
        move, next_move = moves.nearest(t.action, t.state.values), -1
        if self.rule == "sarsa" and t.next_action is not None:
            next_move = moves.nearest(t.next_action, t.after.values)
        step = Step(here, move, t.reward, after, t.terminal, next_move, t.probability, t.steps)
        if self._conditions:
            met = self._conditions(t.after.values, t.action, t.state.values, t.after.t - t.state.t)
            step = step._replace(attained=met > 0)
        bonus = self._bonus(step, *active[:, 0])
        values.learn(step, bonus)
        if self._planner:
            self._planner.observe(step._replace(reward=step.reward + bonus) if bonus else step)

    def idle(self) -> None:
        if self._planner:
            self._planner.plan(self._backups)

    def save(self) -> dict[str, np.ndarray]:
        running = np.array([self._values.average, self._values.scale])
        return {name: array.copy() for name, array in self._arrays().items()} | {"running": running}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        running = np.zeros(2)
        refill(self._arrays() | {"running": running}, arrays)
        self._values.average, self._values.scale = running[0] * self._task.average, running[1]

    def summary(self) -> dict[str, Any]:
        about = {"tiles": self.policy.tiles.size, "moves": self.policy.n_moves, "backups": self._backups}
        return about | ({"subtasks": self._subtasks} if self._subtasks else {})

    def _bonus(self, step: Step, here: np.ndarray, after: np.ndarray) -> float:
        """Values are kept relative to that of being novel for ever. Else a move never tried would look the worst."""
        if not self._novelty:
            return 0.0
        novelty = self._novelty.learn(here, None if step.terminal else after) * self._novelty.step_size
        for_ever = 1 / max(1 - self._values.gamma, _LEAST_FORGETTING)
        return float(self._task.novelty * (novelty - for_ever * (1 - self._values.discount(step))))

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self._planner.arrays() if self._planner else {}
        arrays |= {"corrections": self._values.corrections} if self.rule == "greedy-gq" else {}
        return arrays | ({"novelty": self._novelty.weights} if self._novelty else {})

    def _make_planner(self, rng: np.random.Generator) -> Planner | None:
        task, values, n_active = self._task, self._values, self.policy.tiles.n_active
        if task.planning == "none":
            return None
        if task.planning == "linear":
            return LinearDyna(values, rng, n_active, _REMEMBERED_STEPS)
        if task.planning == "options":
            cells = self.policy.tiles.n_cells if task.termination == "critic" else 0
            return Options(values, rng, n_active, _REMEMBERED_STEPS, len(self._subtasks), task.bonus, cells)
        planner = SAMPLE_MODELS[task.planning](values, rng, (1, n_active), _REMEMBERED_STEPS)
        planner.likeness, planner.stretch = self.problem.moves.likeness(task.sharing), _STRETCH
        return planner


class Sarsa(QLearning):
    rule = "sarsa"


class ExpectedSarsa(QLearning):
    rule = "expected-sarsa"


class GreedyGQ(QLearning):
    rule = "greedy-gq"


def _usual_subtasks(problem: Problem) -> list[str]:
    """To bring each of the first few channels into the lowest, or the highest, quarter of its range."""
    quarters = [(channel, (channel.high - channel.low) / 4) for channel in problem.channels[:3]]
    return [text for c, q in quarters for text in (f"{c.name} < {c.low + q:.4g}", f"{c.name} > {c.high - q:.4g}")]
