"""How many workers a run takes, and how the presets follow that number.

The presets are tuned for two workers. More workers have fewer envs each, and pool their
gradients, so the run makes about the same writes sooner.
"""

from collections.abc import Container

from a3c import system
from a3c.algorithms.base import TUNED_WORKERS
from a3c.runtime.plan import Plan

# At 1 the run would keep its number of envs, but a worker with very few spends its time on calls.
_SHARING = 2 / 3


def default_workers(envs_per_worker: int | None) -> tuple[int, list[str]]:
    """The number, and a note if it leaves cores free. None means that the envs are the user's."""
    usable = system.usable_cores()
    # A core's second thread adds little speed, but two workers are always worth having.
    cores = min(usable, max(system.physical_cores(), TUNED_WORKERS))
    if envs_per_worker and cores > (most := TUNED_WORKERS * envs_per_worker):
        why = "with so few envs each, more would add little"
        return most, [f"Taking {most} workers on {cores} cores: {why}. --workers overrides this."]
    if cores < usable:
        return cores, [f"Taking {cores} workers, one for each physical core of {usable} CPUs."]
    return cores, []


def scaled(plan: Plan, fixed: Container[str]) -> dict[str, int]:
    """The settings that change, apart from the `fixed` ones."""
    # An MPI rank keeps a whole batch, or it would spend its time on messages.
    if plan.workers <= TUNED_WORKERS or plan.topology.uses_mpi or "envs_per_worker" in fixed:
        return {}
    tuned, envs = plan.settings.flat, plan.settings.rollouts.envs_per_worker
    fewest = plan.algorithm.fewest_envs
    own = max(_count(envs * (TUNED_WORKERS / plan.workers) ** _SHARING), fewest)
    share = own / envs  # of a tuned worker's experience
    factors = {"envs_per_worker": share, "ramp_steps": TUNED_WORKERS / plan.workers}
    if plan.topology.has_queue:
        factors["batch_rollouts"] = min(1 / share, plan.workers)
    else:
        factors["minibatches"] = min(share * plan.team, 1)
    return {x: _count(tuned[x] * factors[x]) for x in factors if tuned[x] and x not in fixed}


def _count(number: float) -> int:
    return max(round(number), 1)
