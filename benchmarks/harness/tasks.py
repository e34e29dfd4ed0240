"""Two small tasks with noisy returns, on which a lucky test is easily taken for a good model."""

import gymnasium
import numpy as np
from gymnasium import spaces

_SQUARE = np.arange(9).reshape(3, 3)
_LINES = np.array([*_SQUARE, *_SQUARE.T, _SQUARE.diagonal(), np.fliplr(_SQUARE).diagonal()])


class TicTacToe(gymnasium.Env):
    """The agent moves first against a random player. A win pays 1, a loss -1 and a draw 0."""

    observation_space = spaces.Box(-1, 1, (9,))
    action_space = spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros(9, np.float32)
        return self.board.copy(), {"action_mask": self.board == 0}

    def step(self, action):
        reward = self._move(action, 1)
        if not reward and not self.board.all():
            reward = self._move(self.np_random.choice(np.flatnonzero(self.board == 0)), -1)
        is_over = bool(reward or self.board.all())
        return self.board.copy(), reward, is_over, False, {"action_mask": self.board == 0}

    def _move(self, square, player):
        self.board[square] = player
        return player * float((self.board[_LINES].sum(1) == 3 * player).any())


class Inventory(gymnasium.Env):
    """Lost-sales inventory control for 200 days, with Poisson demand and a lead time of four days.

    Each day the agent orders up to 20 units. A unit left in stock costs 100, and a lost sale 900.
    """

    observation_space = spaces.Box(0, np.inf, (4,))  # the stock, then the orders on their way
    action_space = spaces.Discrete(21)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.orders, self.day = 5, [5, 5, 5], 0
        return np.float32([self.stock, *self.orders]), {}

    def step(self, action):
        surplus = self.stock - self.np_random.poisson(5)
        cost = 100 * surplus if surplus > 0 else -900 * surplus
        arriving, *self.orders = *self.orders, int(action)
        self.stock, self.day = max(surplus, 0) + arriving, self.day + 1
        return np.float32([self.stock, *self.orders]), -float(cost), False, self.day == 200, {}
