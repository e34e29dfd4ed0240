"""Refusing combinations of settings that cannot work, before any process starts."""

import importlib.util
from collections.abc import Callable, Iterator

from a3c.algorithms.base import ACTION_KINDS, Algorithm
from a3c.algorithms.lookup import built_in
from a3c.compat import settings as rl_a3c
from a3c.config import settings as groups
from a3c.config.learning import NetworkSettings, OptimizerSettings, RolloutSettings
from a3c.config.options import Group, options_of
from a3c.errors import BadInput, missing_extra
from a3c.experience.goals import try_goals
from a3c.planning import agents
from a3c.runtime.plan import Plan

_MIN_REPLAYED_STEPS = 32


def check_combination(plan: Plan) -> None:
    """Raise `BadInput` for the first conflict among the settings, the algorithm and the env."""
    for conflicts in (_process_conflicts, _algorithm_conflicts, _model_conflicts):
        for conflict in conflicts(plan):
            raise BadInput(conflict)
    if plan.replay and plan.replay.her:
        try_goals(plan.envs_of(0))
    for name in plan.settings.files.trackers:
        # W&B's output folder is named wandb, and passes for a package, but one with no origin.
        if not getattr(importlib.util.find_spec(name), "origin", None):
            raise missing_extra(f"--tracker {name}", name)


def check_agents(algorithm: type[Algorithm]) -> None:
    """Raise `BadInput` if it cannot train an env with several agents."""
    if not agents.trains_agents(algorithm):
        raise BadInput(
            f"{algorithm.__name__} cannot train an env with several agents; use one of "
            f"{algorithms_that(agents.trains_agents)}"
        )


def algorithms_that(can: Callable[[type[Algorithm]], bool]) -> str:
    """The names of the built-in algorithms that pass a test, for a message."""
    return ", ".join(name for name, algorithm in built_in().items() if can(algorithm))


def _process_conflicts(plan: Plan) -> Iterator[str]:
    processes = plan.settings.processes
    if plan.topology.has_queue and (why := plan.algorithm.lag_conflict(plan.algorithm_settings)):
        yield f"{why}; use --topology auto"
    yield from plan.topology.conflicts(plan.settings)
    if 0 < len(processes.gpus) < len(processes.gpu_ids):
        yield "--gpu-ids mixes -1 (the CPU) with GPUs; give one or the other"


def _algorithm_conflicts(plan: Plan) -> Iterator[str]:
    settings, algorithm, kind = plan.settings, plan.algorithm, plan.task.actions.kind
    name = algorithm.__name__
    if kind not in algorithm.actions:
        needed = " or ".join(ACTION_KINDS.get(x, repr(x)) for x in algorithm.actions)
        others = algorithms_that(lambda other: kind in other.actions)
        yield f"{name} needs {needed}, and this env has {ACTION_KINDS[kind]}; use one of {others}"
    if settings.network.recurrent and not algorithm.takes_lstm:
        others = algorithms_that(lambda other: other.takes_lstm)
        yield f"{name} cannot train an LSTM; drop --recurrent, or use one of {others}"
    if settings.rollouts.envs_per_worker < algorithm.fewest_envs:
        yield f"{name} needs {algorithm.fewest_envs} envs a worker; raise --envs-per-worker"
    if settings.flat["her"] and not plan.replay:
        others = algorithms_that(lambda other: takes(other, "her"))
        yield f"{name} has no replay buffer to relabel; use --her with one of {others}"
    if plan.replay and plan.replay.replay_size < _MIN_REPLAYED_STEPS * plan.learners:
        yield f"--replay-size leaves a worker under {_MIN_REPLAYED_STEPS} steps; raise it"
    has_info = plan.envs.backend.keeps_info and not plan.task.atari
    if any(extra.from_info for extra in algorithm.extras.values()) and not has_info:
        yield f"{name} reads the env's info, which only --backend gymnasium keeps, outside Atari"
    yield from algorithm.conflicts(plan.algorithm_settings, plan.task)
    if settings.optim.amsgrad and settings.optim.optimizer != "adam":
        yield "--amsgrad is a variant of Adam; drop it or --optimizer"
    if settings.limits.target_success is not None and plan.task.atari:
        yield "Atari games report no success; use --target-reward"


def _model_conflicts(plan: Plan) -> Iterator[str]:
    network, environment = plan.settings.network, plan.settings.environment
    is_bypassed = (
        "observations" in plan.task.normalized and environment.wrapper_statistics == "auto"
    )
    if is_bypassed and not network.normalize_observations:
        yield (
            "a saved model would lack the running statistics of the env's NormalizeObservation; "
            "use --normalize-observations true, which replaces that wrapper, or remove it"
        )
    if network.model != "mlp" and not plan.task.observations.has_images:
        yield f"--model {network.model} needs image observations; use --model mlp"
    yield from rl_a3c.conflicts(network, plan.task)


def takes(algorithm: type[Algorithm], name: str) -> bool:
    """Whether the setting is one of the algorithm's own."""
    return name in options_of([algorithm.Settings])


def optional_groups(plan: Plan) -> dict[type[Group], bool]:
    """The groups of settings that only some runs use, and whether this run does."""
    return {
        groups.AtariSettings: plan.task.atari is not None,
        groups.AgentSettings: plan.task.agents is not None,
        groups.QueueSettings: plan.topology.has_queue,
    }


def tunable_settings(plan: Plan) -> list[str]:
    """The names of the settings that affect how this run learns and tests."""
    always = groups.FrameSettings, NetworkSettings, RolloutSettings
    learning = OptimizerSettings, plan.algorithm.Settings
    used = [group for group, is_used in optional_groups(plan).items() if is_used]
    options = options_of([*always, *learning, *used, groups.TesterSettings])
    return [name for name in options if name != "algo"]
