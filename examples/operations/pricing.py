"""Pricing the seats of one departure over its selling season. Revenue is in euros.

python main.py --env examples.operations.pricing:Tickets --max-steps 100k
"""

import functools

import gymnasium
import numpy as np
from gymnasium import spaces

PRICES = np.arange(40, 341, 20)
DAYS, SEATS = 40, 60


def mean_buyers(price, days_left):
    """Late customers pay more."""
    return 8 * np.exp(-price / (140 - 2 * days_left))


class Tickets(gymnasium.Env):
    """Each day, choose one of `PRICES`. The observation is the seats and the days that are left."""

    observation_space = spaces.Box(0, max(DAYS, SEATS), (2,))
    action_space = spaces.Discrete(len(PRICES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seats, self.days = SEATS, DAYS
        return np.float32([self.seats, self.days]), {}

    def step(self, action):
        price = PRICES[action]
        sold = min(self.np_random.poisson(mean_buyers(price, self.days)), self.seats)
        self.seats, self.days = self.seats - sold, self.days - 1
        is_over = not (self.seats and self.days)
        return np.float32([self.seats, self.days]), float(price * sold), is_over, False, {}


@functools.cache
def _best_prices():
    """By dynamic programming, [days left, seats left]."""
    buyers, seats = np.arange(30), np.arange(SEATS + 1)
    sold = np.minimum(buyers, seats[:, None])
    value, best = np.zeros(SEATS + 1), np.zeros((DAYS + 1, SEATS + 1), int)
    for days in range(1, DAYS + 1):
        means = mean_buyers(PRICES, days)[:, None]
        chances = np.exp(-means) * means**buyers / np.cumprod(np.maximum(buyers, 1.0))
        outcomes = PRICES[:, None, None] * sold + value[seats[:, None] - sold]
        values = (outcomes * chances[:, None]).sum(2)
        value, best[days] = values.max(0), values.argmax(0)
    return best


def optimal(observation):
    seats, days = observation.astype(int)
    return int(_best_prices()[days, seats])
