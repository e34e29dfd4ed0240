"""Translation between an env's observation and action spaces and the arrays of a network."""

from a3c.envs.spaces.observations import MASK

__all__ = ["MASK"]
