"""The default number of workers, and how the presets scale with that number.

The presets are tuned for two workers. With more, each worker gets fewer envs and their gradients
are accumulated, so that an update's batch size and staleness change little.
"""

from collections.abc import Callable, Container

from a3c import system
from a3c.rules.base import TUNED_WORKERS
from a3c.rules.workers import BatchScaling
from a3c.runtime.plan import Plan

# Envs per worker are proportional to workers ** -_SHARING. At 1 the total would stay the same, but
# a worker with very few envs spends most of its time on the overhead of each call.
_SHARING = 2 / 3


def default_workers(
    envs_per_worker: int | None, fits: Callable[[int], bool]
) -> tuple[int, list[str]]:
    """Choose the number of workers for this machine.

    Args:
        envs_per_worker: The preset's number, or None if the user or the env has fixed it.
        fits: Whether a run with that many workers fits in memory.

    Returns:
        The number, and a note for the user if it leaves CPUs unused.
    """
    usable = system.usable_cores()
    # A core's second thread adds little speed, but two workers are always worth having.
    workers = cores = min(usable, max(system.physical_cores(), TUNED_WORKERS))
    if envs_per_worker and cores > TUNED_WORKERS * envs_per_worker:
        workers = TUNED_WORKERS * envs_per_worker
        why = "with so few envs each, more would add little"
    while workers > TUNED_WORKERS and not fits(workers):
        workers, why = workers - 1, "more would not fit in memory"
    if workers < cores:
        note = f"Taking {workers} workers on {cores} cores: {why}. --workers overrides this."
        return workers, [note]
    if cores < usable:
        return cores, [f"Taking {cores} workers, one for each physical core of {usable} CPUs."]
    return cores, []


def scaled(plan: Plan, fixed: Container[str], tuned_envs: int) -> dict[str, int]:
    """Return the batch settings, scaled for the plan's number of workers.

    Args:
        plan: The run, with its settings as they are for two workers.
        fixed: The names of the settings that must not change.
        tuned_envs: The preset's envs per worker.
    """
    if BatchScaling not in plan.rules:
        return {}
    tuned, unit = plan.settings.flat, plan.algorithm.fewest_envs
    envs = tuned["envs_per_worker"]
    if "envs_per_worker" not in fixed:
        envs = unit * _count(envs * (TUNED_WORKERS / plan.workers) ** _SHARING / unit)
    share = min(envs / tuned_envs, 1)  # a worker's batch, relative to the preset's
    if plan.topology.has_queue:
        factors = {"batch_rollouts": min(1 / share, plan.workers)}
    else:
        factors = {"minibatches": min(share * plan.accumulation_size, 1)}
    new = {"envs_per_worker": envs}
    new |= {name: _count(tuned[name] * factor) for name, factor in factors.items() if tuned[name]}
    return {name: value for name, value in new.items() if name not in fixed}


def _count(number: float) -> int:
    return max(round(number), 1)
