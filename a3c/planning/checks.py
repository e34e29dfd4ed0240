"""Refusing what makes no sense, and warning of what has no effect, before any process starts."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from a3c import system
from a3c.algorithms.base import ACTION_KINDS, Algorithm
from a3c.algorithms.lookup import built_in
from a3c.compat import settings as rl_a3c
from a3c.config import settings as groups
from a3c.config.options import Group, flag, options_of
from a3c.errors import BadInput, missing_extra
from a3c.experience.goals import try_goals
from a3c.planning import effects, inputs
from a3c.runtime.plan import Plan

_MIN_REPLAYED_STEPS = 32
# Stable-Baselines3 has these names too, for other things.
_FALSE_FRIENDS = {
    "gae_lambda": "For target networks, --tau is called --polyak.",
    "batch_size": "A rollout's minibatches are counted by --minibatches.",
}


def check_combination(plan: Plan) -> None:
    for conflicts in (_process_conflicts, _algorithm_conflicts, _model_conflicts):
        for conflict in conflicts(plan):
            raise BadInput(conflict)
    if plan.replay and plan.replay.her:
        try_goals(plan.envs_of(0))
    if plan.settings.files.tensorboard_logger and not importlib.util.find_spec("tensorboard"):
        raise missing_extra("--tensorboard-logger", "tensorboard")


def _algorithms_that(can: Callable[[type[Algorithm]], bool]) -> str:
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
        others = _algorithms_that(lambda other: kind in other.actions)
        yield f"{name} needs {needed}, and this env has {ACTION_KINDS[kind]}; use one of {others}"
    if settings.network.recurrent and not algorithm.takes_lstm:
        others = _algorithms_that(lambda other: other.takes_lstm)
        yield f"{name} cannot train an LSTM; drop --recurrent, or use one of {others}"
    if settings.rollouts.envs_per_worker < algorithm.fewest_envs:
        yield f"{name} needs {algorithm.fewest_envs} envs a worker; raise --envs-per-worker"
    if settings.flat["her"] and not plan.replay:
        others = _algorithms_that(lambda other: _takes(other, "her"))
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
    network = plan.settings.network
    if network.model != "mlp" and not plan.task.observations.has_images:
        yield f"--model {network.model} needs image observations; use --model mlp"
    yield from rl_a3c.conflicts(network, plan.task)


def _takes(algorithm: type[Algorithm], name: str) -> bool:
    return name in options_of([algorithm.Settings])


def _conditional_groups(plan: Plan) -> dict[type[Group], bool]:
    """Whether this run reads them."""
    return {
        groups.AtariSettings: plan.task.atari is not None,
        groups.QueueSettings: plan.topology.has_queue,
    }


def tunable_settings(plan: Plan) -> list[str]:
    """Those that shape how this run learns and tests."""
    always = (
        groups.FrameSettings,
        groups.NetworkSettings,
        groups.RolloutSettings,
        groups.OptimizerSettings,
    )
    read = [group for group, is_read in _conditional_groups(plan).items() if is_read]
    options = options_of([*always, plan.algorithm.Settings, *read, groups.TesterSettings])
    return [name for name in options if name != "algo"]


def warnings(plan: Plan, given: dict[str, Any]) -> Iterator[str]:
    settings, source, cores = plan.settings, plan.envs.source, system.usable_cores()
    if given.get("target_reward") == "solved" and source.solved_score is None:
        yield f"{source.id} has no known solved score, so there is no target."
    if plan.resumed and (limit := plan.first_progress.limit_reached(settings.limits)):
        yield f"The run has already reached its {flag(limit)}; raise it to train on."
    if plan.workers > cores and not plan.topology.uses_mpi:
        yield (
            f"{plan.workers} workers share {cores} usable cores, which adds staleness and no "
            f"speed. Use --workers {cores}, and --envs-per-worker for more envs."
        )
    idle = effects.idle_settings(plan)
    for name in given:
        if owner := _other_owner(name, plan):
            hint = _FALSE_FRIENDS.get(name, "")
            yield f"{flag(name)} has no effect on this run; it is for {owner}. {hint}".rstrip()
        elif name in idle:
            yield f"{flag(name)} has no effect: {idle[name]}."
    yield from plan.algorithm.warnings(plan.algorithm_settings)
    yield from inputs.warnings(plan, given)


def _other_owner(name: str, plan: Plan) -> str | None:
    """What a setting is for, if no part of this run reads it."""
    if _takes(plan.algorithm, name):
        return None
    for group, is_read in _conditional_groups(plan).items():
        if name in options_of([group]) and not is_read:
            return group.title
    return _algorithms_that(lambda other: _takes(other, name))
