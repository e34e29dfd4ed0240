"""Servicing machines with one crew, before they break down. Costs are in euros.

python main.py --env examples.operations.maintenance:Workshop --max-steps 150k
"""

import gymnasium
import numpy as np
from gymnasium import spaces

MACHINES = 3
SERVICE_COST, BREAKDOWN_COST = 400.0, 6000.0


class Workshop(gymnasium.Env):
    """Each week, service one machine (actions 1 to 3) or none (0).

    The observation is each machine's running hours since its last service or breakdown. The
    chance of a breakdown rises with them. A machine with none cannot be serviced.
    """

    observation_space = spaces.Box(0, np.inf, (MACHINES,))
    action_space = spaces.Discrete(MACHINES + 1)

    def observe(self):
        return np.float32(self.hours), {"action_mask": np.append(True, self.hours > 0)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.week, self.hours = 0, self.np_random.uniform(0, 500, MACHINES)
        return self.observe()

    def step(self, action):
        self.hours += self.np_random.uniform(20, 80, MACHINES)
        if action:
            self.hours[action - 1] = 0
        broken = self.np_random.random(MACHINES) < (self.hours / 2500) ** 3
        self.hours[broken], self.week = 0, self.week + 1
        cost = SERVICE_COST * bool(action) + BREAKDOWN_COST * broken.sum()
        observation, info = self.observe()
        return observation, -float(cost), False, self.week == 200, info


def service_by_hours(observation, hours=480):
    return int(observation.argmax() + 1) if observation.max() > hours else 0
