"""Tiny environments that can be solved only by seeing or by remembering. The best return of each is 1."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Spot(gymnasium.Env):
    """A spot is somewhere on a noisy picture. Say which half it is in, or push that way. Guessing earns 0."""

    observation_space = spaces.Box(0, 255, (32, 32, 3), np.uint8)

    def __init__(self, continuous=False, prize=1.0):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self._continuous, self._prize = continuous, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._shown(), {}

    def step(self, action):
        reward = self._side * (float(action[0]) if self._continuous else 2 * action - 1) * self._prize / 10
        self._steps += 1
        return self._shown(), reward, False, self._steps == 10, {}

    def _shown(self):
        picture = self.np_random.integers(40, 100, (32, 32, 3), np.uint8)
        self._side, top, left = self.np_random.choice([-1, 1]), *self.np_random.integers((26, 10))
        left += 16 * (self._side > 0)
        picture[top : top + 6, left : left + 6] = 250, 40, 40
        return picture


class Catch(gymnasium.Env):
    """A ball falls aslant and bounces off the sides. A bat earns 1 if it is under it, and else -1."""

    observation_space = spaces.Box(0, 255, (48, 48, 3), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._row, self._bat, self._ball, self._drift = 0, 5, *self.np_random.integers((0, -1), (12, 2))
        return self._shown(), {}

    def step(self, action):
        self._drift *= 1 if 0 <= self._ball + self._drift < 12 else -1
        self._row, self._ball, self._bat = (
            self._row + 1,
            self._ball + self._drift,
            np.clip(self._bat + action - 1, 1, 10),
        )
        over = self._row == 11
        return self._shown(), over * (1 if abs(self._ball - self._bat) <= 1 else -1), over, False, {}

    def _shown(self):
        cells = np.zeros((12, 12, 3), np.uint8)
        cells[11, self._bat - 1 : self._bat + 2], cells[self._row, self._ball] = (80, 200, 80), 255
        return cells.repeat(4, 0).repeat(4, 1)


class Cue(gymnasium.Env):
    """A sign shows for one step. Only the answer at the end of the corridor counts. Guessing earns 0."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, length=3, continuous=False, prize=1.0):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self._length, self._continuous, self._prize = length, continuous, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign, self._place = self.np_random.choice([-1, 1]), 0
        return np.array([self._sign, 0], np.float32), {}

    def step(self, action):
        self._place += 1
        over, answer = self._place > self._length, float(action[0]) if self._continuous else 2 * action - 1
        state = np.array([0, self._place == self._length], np.float32)
        return state, over * self._sign * answer * self._prize, over, False, {}


gymnasium.register("Spot-v0", Spot)
gymnasium.register("Catch-v0", Catch)
gymnasium.register("Cue-v0", Cue)
