"""From --algo to its class, its settings and its network."""

import inspect
from typing import Any

import torch

from a3c import references
from a3c.algorithms import ALGORITHMS
from a3c.algorithms.base import Algorithm
from a3c.compat.sb3.defaults import ALGORITHM_NAMES
from a3c.config.learning import AlgorithmSettings
from a3c.config.options import Options, options_of
from a3c.config.settings import OPTIONS, Settings
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.policy.agents import AgentsNetwork
from a3c.policy.compute import torch_defaults
from a3c.policy.network import Network


def find_algorithm(algo: Any, *, from_model: bool = False) -> type[Algorithm]:
    """Takes a built-in name, module:Name, or the class itself."""
    found = algo
    if isinstance(algo, str):
        algo = ALGORITHM_NAMES.get(algo, algo)
        if algo not in ALGORITHMS and ":" not in algo:
            raise BadInput(
                f"--algo is {algo[:60]!r}: expected one of {', '.join(ALGORITHMS)}, "
                "or your own as module:Name"
            )
        announce = from_model and algo not in ALGORITHMS
        found = references.find(ALGORITHMS.get(algo, algo), "algo", announce=announce)
    name = references.name_of(algo)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise BadInput(f"{name} is not an algorithm; --algo takes a subclass of a3c.Algorithm")
    if inspect.isabstract(found):
        raise BadInput(f"{name} must define {', '.join(sorted(found.__abstractmethods__))}")
    if not issubclass(found.Settings, AlgorithmSettings):
        raise BadInput(f"the Settings of {name} must derive from those of its base class")
    own = options_of([found.Settings])
    for proper, option in OPTIONS.items():
        for alias in own.keys() & option.aliases:
            raise BadInput(f"{name} has a setting {alias}, which already means {proper}; rename it")
    return found


def as_setting(algorithm: type[Algorithm]) -> Any:
    """A built-in one's name. The user's stays a class, since other processes may not find it."""
    return next((name for name, x in built_in().items() if x is algorithm), algorithm)


def built_in() -> dict[str, type[Algorithm]]:
    return {name: find_algorithm(name) for name in ALGORITHMS}


def options_for(algorithm: type[Algorithm]) -> Options:
    """Those of other algorithms too, so that one config file can serve several."""
    return OPTIONS | options_of(x.Settings for x in (*built_in().values(), algorithm))


def build_network(task: Task, settings: Settings) -> Network:
    """The same first weights for the same seed, with the caller's random state untouched."""
    algorithm = find_algorithm(settings.algo)
    own = settings.group(algorithm.Settings)
    with torch_defaults(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.processes.seed)
        if task.agents:
            members: Any = [algorithm.build_network(x, settings.network, own) for x in task.members]
            return AgentsNetwork(task, members, settings).eval()
        return algorithm.build_network(task, settings.network, own).eval()
