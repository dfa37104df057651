"""Options for reward-respecting subtasks (Sutton et al. 2023), learnt from any behaviour, and planning with them."""

import numpy as np

from critter.control.learning.action_values import ActionValues, Step
from critter.control.planning.linear import LinearDyna, fit
from critter.control.planning.termination import TerminationCritic
from critter.robot.kernels import inlined, kernel

_REWARD, _SUBTASK_REWARD, _DISCOUNT = range(3)


class Options(LinearDyna):
    """Each option keeps the real reward, and gets a bonus for stopping where its condition holds.

    It stops where that, or the main task's value, is worth as much as going on; or else where its critic says. Its
    model has the real reward alone, and stands beside the moves' in every backup, so that value jumps many steps.
    """

    option_rate = 0.3

    def __init__(
        self,
        values: ActionValues,
        rng: np.random.Generator,
        n_active: int,
        capacity: int,
        n_options: int,
        bonus: float = 1.0,
        critic_cells: int = 0,
    ) -> None:
        """`bonus` is in units of the largest reward. For termination critics, give the first grid's size."""
        super().__init__(values, rng, n_active, capacity, n_options)
        n_features = len(self.state_weights)
        self.work += 3 * n_options * n_active * n_features
        self.bonus = bonus
        self.option_weights = np.zeros((n_options, n_features, values.n_moves))
        self.critics = [TerminationCritic(critic_cells) for _ in range(n_options if critic_cells else 0)]
        self._moves, self._afters = np.zeros(capacity, np.int64), np.zeros_like(self.states)
        self._outcomes, self._attained = np.zeros((capacity, 3)), np.zeros((capacity, n_options))
        self._visits = np.zeros(n_features)
        self._practise(self._moves[:0])  # compiles the kernel

    def observe(self, step: Step) -> None:
        k = self.seen % len(self.states)
        super().observe(step)
        self._moves[k], self._afters[k], self._attained[k] = step.move, self.active(step.after), step.attained
        self._outcomes[k] = step.reward, self.subtask_reward(step), self.values.discount(step)
        self._visits[self.states[k, 0]] += 1

    def subtask_reward(self, step: Step) -> float:
        return step.reward

    def plan(self, count: int) -> None:
        self.practise(count)
        super().plan(count)

    def practise(self, count: int) -> None:
        """Improve the options' policies, terminations and models on so many remembered steps."""
        if not self.seen:
            return
        places = self.rng.integers(min(self.seen, len(self.states)), size=count)
        followed = self._practise(places)
        for critic, own in zip(self.critics, followed, strict=False):
            cells, ended = self.states[places[own], 0], self._outcomes[places[own], _DISCOUNT] == 0
            critic.learn(cells, np.where(ended, cells, self._afters[places[own], 0]))
            critic.improve(self._visits[: len(critic.logits)] / self.seen)

    def arrays(self) -> dict[str, np.ndarray]:
        critics = {
            f"{name}_{i}": array for i, critic in enumerate(self.critics) for name, array in vars(critic).items()
        }
        return super().arrays() | {"option_weights": self.option_weights} | critics

    def _practise(self, places: np.ndarray) -> np.ndarray:
        """For each option, which of those steps it would have taken."""
        followed, first = np.zeros((len(self.option_weights), len(places)), bool), self.values.n_moves
        bonus = float(self.bonus * (self.values.scale or 1.0))
        steps = self.states[places], self._moves[places], self._afters[places], self._outcomes[places]
        for o, weights in enumerate(self.option_weights):
            stopping = self.critics[o].stopping if self.critics else np.zeros(0)
            option = weights, self.models[first + o], self.counts[first + o], stopping
            bonuses = bonus * self._attained[places, o]
            _practise(*option, self.state_weights, *steps, bonuses, self.option_rate, followed[o])
        return followed


@inlined
def _best(weights: np.ndarray, active: np.ndarray) -> tuple[int, float]:
    best, most = 0, -np.inf
    for move in range(weights.shape[1]):
        value = 0.0
        for i in active:
            value += weights[i, move]
        if value > most:
            best, most = move, value
    return best, most


@kernel
def _practise(
    weights: np.ndarray,
    model: np.ndarray,
    counts: np.ndarray,
    stopping: np.ndarray,
    state_weights: np.ndarray,
    states: np.ndarray,
    moves: np.ndarray,
    afters: np.ndarray,
    outcomes: np.ndarray,
    bonuses: np.ndarray,
    rate: float,
    followed: np.ndarray,
) -> None:
    target = np.empty(model.shape[1])
    for k, move in enumerate(moves):
        here, after, discount = states[k], afters[k], outcomes[k, _DISCOUNT]
        going_on, stopped, value = _best(weights, after)[1], bonuses[k], 0.0
        for j in range(len(here)):
            stopped += state_weights[after[j]]
            value += weights[here[j], move]
        error = outcomes[k, _SUBTASK_REWARD] + discount * max(stopped, going_on) - value
        for i in here:
            weights[i, move] += rate / len(here) * error
        followed[k] = _best(weights, here)[0] == move
        if followed[k]:
            stops = stopping[after[0]] if len(stopping) else 1.0 * (stopped >= going_on)
            for j in range(len(target)):
                target[j] = 0.0
            for i in after:
                for j in range(len(target)):
                    target[j] += discount * (1 - stops) * model[i, j]
                target[i] += discount * stops
            target[-1] += outcomes[k, _REWARD]
            fit(model, counts, here, target, rate)
