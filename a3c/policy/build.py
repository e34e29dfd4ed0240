"""Which network an algorithm trains."""

import torch

from a3c.config.settings import Settings
from a3c.envs.task import Task
from a3c.policy.actor_critic import ActorCritic
from a3c.policy.network import Network
from a3c.policy.off_policy import ControlNetwork, QNetwork


def build_network(task: Task, settings: Settings) -> Network:
    """The same first weights for the same seed, with the caller's random state untouched."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        if not settings.off_policy:
            return ActorCritic(task, settings).eval()
        return (QNetwork if settings.algo == "dqn" else ControlNetwork)(task, settings).eval()
