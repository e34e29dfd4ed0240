"""How many workers a run takes, and how the presets follow that number.

The presets are tuned for two workers. More workers have fewer envs each, and pool their
gradients, so that a write stays near the presets' in size and in staleness.
"""

from collections.abc import Callable, Container

from a3c import system
from a3c.algorithms.base import TUNED_WORKERS
from a3c.runtime.plan import Plan

# At 1 the run would keep its number of envs, but a worker with very few spends its time on calls.
_SHARING = 2 / 3


def default_workers(
    envs_per_worker: int | None, fits: Callable[[int], bool]
) -> tuple[int, list[str]]:
    """The number, and a note if it leaves cores free. None means that the envs are the user's."""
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
    """The settings that change, apart from the `fixed` ones."""
    # An MPI rank keeps a whole batch, or it would spend its time on messages.
    if plan.workers <= TUNED_WORKERS or plan.topology.uses_mpi:
        return {}
    tuned, unit = plan.settings.flat, plan.algorithm.fewest_envs
    envs = tuned["envs_per_worker"]
    if "envs_per_worker" not in fixed:
        envs = unit * _count(envs * (TUNED_WORKERS / plan.workers) ** _SHARING / unit)
    share = min(envs / tuned_envs, 1)  # of a tuned worker's experience
    factors = {"ramp_steps": TUNED_WORKERS / plan.workers}
    if plan.topology.has_queue:
        factors["batch_rollouts"] = min(1 / share, plan.workers)
    else:
        factors["minibatches"] = min(share * plan.accumulation_size, 1)
    rule = {"envs_per_worker": envs}
    rule |= {name: _count(tuned[name] * factor) for name, factor in factors.items() if tuned[name]}
    return {name: value for name, value in rule.items() if name not in fixed}


def _count(number: float) -> int:
    return max(round(number), 1)
