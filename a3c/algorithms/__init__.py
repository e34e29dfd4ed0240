"""Algorithms turn experience into losses. They do not know which processes collected it.

Each is one file with one class, and one line in this table. The table imports no torch.
"""

ALGORITHMS = {
    "a3c": "a3c.algorithms.a3c:A3C",
    "ppo": "a3c.algorithms.ppo:PPO",
    "impala": "a3c.algorithms.impala:IMPALA",
    "dqn": "a3c.algorithms.dqn:DQN",
    "ddpg": "a3c.algorithms.ddpg:DDPG",
    "td3": "a3c.algorithms.td3:TD3",
    "sac": "a3c.algorithms.sac:SAC",
    "bc": "a3c.algorithms.bc:BC",
    "gail": "a3c.algorithms.gail:GAIL",
    "ars": "a3c.algorithms.ars:ARS",
}
