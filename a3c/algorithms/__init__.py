"""Algorithms turn experience into losses. None knows where it came from or where gradients go."""

from typing import Protocol

from a3c.experience.collector import Actor
from a3c.experience.rollout import Rollout
from a3c.shared.parameters import Parameters


class Algorithm(Actor, Protocol):
    def update(self, rollout: Rollout, params: Parameters, steps: int) -> dict[str, float]:
        """Learn from a rollout, and return figures for the log. `steps` is the run's count."""
