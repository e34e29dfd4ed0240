"""What an algorithm and its rules are given in each process."""

from collections.abc import Callable
from dataclasses import dataclass

from a3c.envs.lookup import Env
from a3c.envs.task import Task
from a3c.experience.demonstrations import Demonstrations
from a3c.optim.optimizer import Optimizer
from a3c.shared.communicator import Communicator
from a3c.shared.replica import Replica

Metrics = dict[str, float]


@dataclass(frozen=True)
class Context:
    task: Task
    weights: Replica  # this process's copy of the shared model
    optimizer: Optimizer
    ranks: Communicator  # the MPI ranks that take each step together, or this process alone
    learns: bool  # False in a process that only acts
    learners: int  # processes that compute gradients, in the whole run
    accumulation_size: int  # gradients that are averaged into one update of the shared weights
    seed: int
    make_env: Callable[[], Env]  # may give an env that the worker steps; call it after __init__
    clip_rewards: bool
    rules: frozenset[str]  # the names of the rules in force
    estimator: str | None  # of an actor-critic's advantages: "gae" or "vtrace"
    demonstrations: Demonstrations | None = None
