"""Refusing, before any process starts, what this machine cannot hold."""

import math

import torch

from a3c import system
from a3c.errors import BadInput
from a3c.experience.replay import replay_bytes
from a3c.runtime.plan import Plan

_PROCESS_BYTES = 100e6
_EMULATOR_BYTES = 2e6
_FILES_PER_PROCESS = 6


def check_gpus(gpus: tuple[int, ...]) -> None:
    if gpus and max(gpus) >= (present := torch.cuda.device_count()):
        found = f"{present} (numbered from 0)" if present else "none"
        raise BadInput(
            f"there is no GPU {max(gpus)}: this build of torch sees {found}; use -1 for the CPU"
        )


def check_machine(plan: Plan) -> None:
    check_gpus(plan.settings.processes.gpus)
    # MPI ranks may each have a host of their own.
    share = 1 / plan.workers if plan.topology.uses_mpi else 1
    needs = {cause: share * size for cause, size in _memory_needs(plan).items()}
    total, usable = sum(needs.values()), system.usable_memory()
    if total > usable:
        cause = max(needs, key=needs.__getitem__)
        raise BadInput(
            f"this run needs about {total / 1e9:,.1f} GB of memory and the machine has "
            f"{usable / 1e9:,.1f} GB; lower {cause}"
        )
    system.reserve_open_files(
        48 + _FILES_PER_PROCESS * math.ceil(share * plan.workers + 1 + plan.testers)
    )


def _memory_needs(plan: Plan) -> dict[str, float]:
    """Rough bytes, by the flags that drive them."""
    task, workers = plan.task, plan.workers
    network, rollouts = plan.settings.network, plan.settings.rollouts
    hidden, envs = network.hidden_size, workers * rollouts.envs_per_worker
    inputs = sum(math.prod(shape) for shape, _ in task.observations.parts.values())
    weights = 2 * hidden * (inputs + hidden * (network.layers + 4 * network.recurrent))
    length = max(rollouts.distributed_step_size, default=rollouts.num_steps) + 1
    copies = 1 + plan.settings.queue.queue_depth * plan.topology.has_queue
    # A sample in an update holds its inputs, activations and their gradients as floats.
    samples = plan.algorithm.samples_per_step(
        plan.algorithm_settings, length * rollouts.envs_per_worker
    )
    update = workers * samples * 4 * (4 * inputs + 4 * hidden * network.layers)
    acting = envs * (_EMULATOR_BYTES if task.game else 5e3)
    acting += envs * length * copies * (2 * task.observations.nbytes + 64)
    needs = {
        "--workers": _PROCESS_BYTES * (workers + 2 + plan.testers),
        "--hidden-size or --layers": 4 * weights * (3 * workers + 8),
        "--envs-per-worker or --num-steps": acting,
    }
    if plan.replay:
        return needs | {"--replay-size": replay_bytes(task, plan.replay), "--batch-size": update}
    needs["--envs-per-worker or --num-steps"] += update + envs * length * 4 * inputs
    return needs
