"""The steps that a neural method keeps, and batches of them."""

from typing import NamedTuple

import numpy as np

from critter.control.learning.neural.policies import NeuralPolicy
from critter.control.learning.problem import State
from critter.control.learning.transitions import Transition
from critter.robot.errors import CritterError

_MOST_BYTES, _MOST_BATCH_BYTES = 500e6, 100e6
_LEAST_SHARE = 1e-5
"""Of a new reading or reward, in the running means."""
_LARGEST_REWARD = 10.0
"""In the units that are learnt in, however rare it is."""
_LEAST_RUNS = 4
_HORIZON_SHARE = 0.08
"""Of the steps that the discount looks over, those whose real rewards are in a target."""


class Batch(NamedTuple):
    rows: np.ndarray
    """(steps, runs): runs of consecutive states. Without memory, a run is one state."""
    here: np.ndarray
    """For each transition, where its first state is in `rows`, flattened."""
    ahead: np.ndarray
    """The same of the state at which its lookahead ends. Without memory, that is a row of the experience."""
    actions: np.ndarray
    rewards: np.ndarray
    """Discounted sums over the lookahead."""
    discounts: np.ndarray
    """Of the value ahead."""


class Experience:
    """A ring with a row for each state, so that a picture is kept once. A row also has what was done from there."""

    def __init__(self, policy: NeuralPolicy, rng: np.random.Generator) -> None:
        self._policy, self._task, self._rng = policy, policy.task, rng
        problem, side = policy.problem, policy.side
        channels, parts = len(problem.channels), 1 if policy.discrete else len(problem.spec.actions)
        row_bytes = 3 * side**2 + 4 * (channels + parts + policy.encoder.memory + 3)
        self.capacity = size = min(self._task.replay, int(_MOST_BYTES / row_bytes))
        self._channels, self._pictures = (
            np.zeros((size, channels), np.float32),
            np.zeros((size, side, side, 3), np.uint8),
        )
        self._actions = np.zeros((size, parts), np.float32)
        self._rewards, self._discounts = np.zeros(size), np.zeros(size)
        self._leads = np.zeros(size, bool)
        """A transition leads from this row to the next."""
        self.memories = np.zeros((size, policy.encoder.memory), np.float32)
        """The recurrent state on arriving at a row, as it was when the row was last replayed."""
        task = self._task
        batch, self._span = task.batch or (32 if side else 128), task.span if task.memory else 1
        self._runs = max(_LEAST_RUNS, batch // self._span) if task.memory else batch
        self._lookahead = task.lookahead or max(2, round(_HORIZON_SHARE / max(1 - task.gamma, 0.01)))
        self._length = self._span + self._lookahead * task.memory
        if 4 * self._runs * self._length * 3 * side**2 * task.frames > _MOST_BATCH_BYTES:
            raise CritterError(
                f"One update's pictures would take over {_MOST_BATCH_BYTES / 1e6:.0f} MB. "
                "Lower learn.picture, learn.frames, learn.batch or learn.span."
            )
        self._rows = self.transitions = 0
        self.running = np.zeros(3)
        """How many rewards there have been, their mean square, and the largest."""

    def add(self, transition: Transition) -> None:
        t, problem = transition, self._policy.problem
        count, square, largest = self.running.tolist()
        share = max(1 / (count + 1), _LEAST_SHARE)
        self.running[:] = count + 1, square + share * (t.reward**2 - square), max(largest, abs(t.reward))
        if not (t.follows and self._rows):
            self._append(t.state)
        row, discrete = (self._rows - 1) % self.capacity, self._policy.discrete
        self._actions[row] = problem.moves.nearest(t.action, t.state.values) if discrete else problem.unit(t.action)
        self._rewards[row], self._discounts[row] = t.reward, 0.0 if t.terminal else self._task.gamma**t.steps
        self._leads[row] = True
        self._policy.accustom(*self._append(t.after), share)
        self.transitions += 1

    @property
    def scale(self) -> float:
        """The unit of reward that is learnt in, so that no setting depends on the reward's own."""
        _, square, largest = self.running.tolist()
        return max(square**0.5, largest / _LARGEST_REWARD) or 1.0

    def sample(self) -> Batch:
        task, span, runs = self._task, self._span, self._runs
        starts = self._rng.choice(kept := min(self._rows, self.capacity), runs)
        while not (usable := self._leads[starts]).all():
            starts[~usable] = self._rng.choice(kept, (~usable).sum())
        rows = (starts + np.arange(self._length)[:, None]) % self.capacity
        here = np.flatnonzero(self._leads[rows[:span]])
        first = at = rows.ravel()[here]
        rewards, discounts = np.zeros(len(here)), np.ones(len(here))
        for _ in range(self._lookahead):
            going = self._leads[at]
            rewards += going * discounts * self._rewards[at]
            discounts *= np.where(going, self._discounts[at], 1.0)
            at = (at + going) % self.capacity
        ahead = here + (at - first) % self.capacity * runs if task.memory else at
        return Batch(rows, here, ahead, self._actions[first], rewards / self.scale, discounts)

    def follows(self, rows: np.ndarray) -> np.ndarray:
        """Whether a transition leads to each."""
        return self._leads[rows - 1]

    def seen(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What the policy's encoder is given at each."""
        frames = [rows]
        while self._policy.pictures and len(frames) < self._task.frames:
            frames.insert(0, (frames[0] - self.follows(frames[0])) % self.capacity)
        pictures = self._pictures[np.transpose(frames)] if self._policy.pictures else None
        return self._policy.standardised(self._channels[rows], pictures)

    def _append(self, state: State) -> tuple[np.ndarray, np.ndarray | None]:
        channels, picture = self._policy.sense(state)
        row, self._rows = self._rows % self.capacity, self._rows + 1
        self._channels[row], self._leads[row], self.memories[row] = channels, False, 0
        if picture is not None:
            self._pictures[row] = picture
        return channels, picture
