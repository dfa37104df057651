"""The methods that learn linear action values over tiles."""

from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from critter.control.learning.action_values import ActionValues, Rule, Step, epsilon_greedy, values_of
from critter.control.learning.method import Discrete, Method, Policy
from critter.control.learning.problem import Features, Problem, State
from critter.control.learning.task import LearnTask
from critter.control.learning.transitions import Transition
from critter.control.planning.replay import Replay
from critter.robot.node import Context
from critter.robot.settings import Fraction


class LinearSettings(LearnTask, frozen=True):
    step_size: Fraction = 0.2
    lam: Fraction = 0.7
    average: bool = False
    intervals: Annotated[int, msgspec.Meta(ge=2, le=64)] | None = None
    backups: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 50


class ValuePolicy(Policy):
    """Mostly the move of the highest value."""

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        task: Any = problem.task
        self.tiles, self.n_moves = Features(problem, task.intervals), len(problem.moves)
        self.weights = np.zeros(self.tiles.size * self.n_moves)

    def features(self, state: State) -> np.ndarray:
        return self.tiles(state.values)[None] * self.n_moves

    def choose(self, state: State) -> Discrete:
        values = values_of(self.weights, self.features(state), self.n_moves)
        return Discrete(self.problem, state, epsilon_greedy(values, self.epsilon))

    def fingerprint(self) -> dict[str, Any]:
        return {"moves": self.problem.moves.table.astype(float).round(4).tolist()}


class QLearning(Method):
    Settings = LinearSettings
    Policy = ValuePolicy
    rule: ClassVar[Rule] = "q"

    def __init__(self, problem: Problem, context: Context) -> None:
        super().__init__(problem, context)
        task: Any = problem.task
        policy, self._task = self.policy, task
        gamma = None if task.average else task.gamma
        self._values = ActionValues(policy.weights, policy.n_moves, self.rule, task.step_size, gamma, task.lam)
        self._planner = Replay(self._values, context.rng(), (1, policy.tiles.n_active), 20000)

    def learn(self, transition: Transition) -> None:
        t, moves, features = transition, self.problem.moves, self.policy.features
        if not t.follows:
            self._values.trace.clear()
        self._values.epsilon = self.policy.epsilon
        move = moves.nearest(t.action, t.state.values)
        next_move = -1 if t.next_action is None else moves.nearest(t.next_action, t.after.values)
        step = Step(features(t.state), move, t.reward, features(t.after), t.terminal, next_move, t.probability, t.steps)
        self._values.learn(step)
        self._planner.observe(step)

    def idle(self) -> None:
        self._planner.plan(self._task.backups)


class Sarsa(QLearning):
    rule = "sarsa"


class ExpectedSarsa(QLearning):
    rule = "expected-sarsa"


class GreedyGQ(QLearning):
    rule = "greedy-gq"
