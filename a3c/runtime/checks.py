"""Refusing, before any process starts, what makes no sense or cannot fit."""

import importlib.util
import math
from collections.abc import Iterator
from typing import Any

from a3c.config.settings import (
    ATARI_GROUP,
    OFF_POLICY_GROUP,
    ON_POLICY_GROUP,
    OPTIONS,
    Settings,
    flag,
)
from a3c.envs.lookup import EnvSource
from a3c.envs.task import Task
from a3c.errors import BadInput, missing_extra
from a3c.experience.hindsight import goal_functions
from a3c.experience.replay import replay_bytes
from a3c.runtime import machine

MOST_TESTERS = 4
_PROCESS_BYTES = 100e6
_EMULATOR_BYTES = 2e6
_FILES_PER_PROCESS = 6
_PPO_ONLY = ("epochs", "minibatches", "clip_range")
_IMPALA_ONLY = ("vtrace", "queue_depth", "batch_rollouts", "actor_sync")


def _topology_conflicts(settings: Settings) -> Iterator[str]:
    if settings.topology == "actor-learner":
        if settings.algo != "impala":
            yield (
                f"{settings.algo} does not correct for the lag of an actor-learner queue; "
                "use --algo impala or --topology hogwild"
            )
        if settings.workers == 0:
            yield "actor-learner needs actor processes; give --workers 1 or more"
        if settings.batch_rollouts > settings.worker_count * settings.queue_depth:
            yield "--batch-rollouts cannot exceed --workers times --queue-depth; raise one of those"
    if settings.topology == "hogwild" and machine.launched_ranks() > 1:
        yield "Hogwild needs shared memory, which MPI ranks lack; use --topology auto"
    if settings.topology != "hogwild" and settings.distributed_step_size:
        yield "--distributed-step-size gives rollouts that cannot be joined; use --topology hogwild"
    if 0 < len(settings.gpus) < len(settings.gpu_ids):
        yield "--gpu-ids mixes -1 (the CPU) with GPUs; give one or the other"


def _algorithm_conflicts(settings: Settings, task: Task) -> Iterator[str]:
    algo, actions = settings.algo, task.actions
    if algo == "dqn" and (actions.continuous or actions.width > 1):
        yield "dqn needs one Discrete action; use --algo ppo, or sac for continuous actions"
    if algo in ("ddpg", "td3", "sac") and not (actions.continuous and actions.bounded):
        yield f"{algo} needs continuous actions with finite bounds; use --algo ppo or dqn"
    if settings.off_policy and settings.recurrent:
        yield f"{algo} replays single steps, which cannot train an LSTM; use --algo ppo or a3c"
    if settings.off_policy and settings.replay_size < 32 * settings.worker_count:
        yield "--replay-size must give each worker at least 32 steps; raise it"
    if settings.her and not settings.off_policy:
        yield f"{algo} has no replay buffer to relabel; use --her with dqn, ddpg, td3 or sac"
    if settings.her and not task.has_goals:
        yield "--her needs a goal env, with vectors achieved_goal and desired_goal; drop --her"
    if settings.her and settings.n_step > 1:
        yield "a relabelled step has no valid successors; use --n-step 1 with --her"
    if settings.amsgrad and settings.optimizer != "adam":
        yield "--amsgrad is a variant of Adam; drop it or --optimizer RMSprop"
    if settings.target_success is not None and task.game:
        yield "Atari games report no success; use --target-reward"


def _model_conflicts(settings: Settings, task: Task) -> Iterator[str]:
    if settings.model != "mlp" and not task.observations.has_images:
        yield f"--model {settings.model} needs image observations; use --model mlp"
    single_frames = task.frames and task.frames.shape == (80, 80, 3)
    as_designed = single_frames and settings.recurrent and settings.encoder is None
    if settings.model == "rl-a3c" and not as_designed:
        yield (
            "--model rl-a3c is an LSTM for single 80x80 Atari frames; use it on an Atari game, "
            "and without --recurrent, --frame-size, --frame-stack or --encoder"
        )


def check_combination(settings: Settings, task: Task, source: EnvSource) -> None:
    conflicts = [
        *_topology_conflicts(settings),
        *_algorithm_conflicts(settings, task),
        *_model_conflicts(settings, task),
    ]
    if conflicts:
        raise BadInput(conflicts[0])
    if settings.her:
        with source.make_checked() as env:
            goal_functions(env)
    if settings.tensorboard_logger and not importlib.util.find_spec("tensorboard"):
        raise missing_extra("--tensorboard-logger", "tensorboard")


def check_gpus(gpus: tuple[int, ...]) -> None:
    if not gpus:
        return
    import torch

    present = torch.cuda.device_count()
    if max(gpus) >= present:
        found = f"{present} (numbered from 0)" if present else "none"
        raise BadInput(
            f"there is no GPU {max(gpus)}: this build of torch sees {found}; use -1 for the CPU"
        )


def check_machine(settings: Settings, task: Task) -> None:
    check_gpus(settings.gpus)
    # MPI ranks may each have a host of their own.
    share = 1 / settings.worker_count if machine.launched_ranks() > 1 else 1
    needs = {cause: share * size for cause, size in _memory_needs(settings, task).items()}
    total, usable = sum(needs.values()), machine.usable_memory()
    if total > usable:
        cause = max(needs, key=needs.__getitem__)
        raise BadInput(
            f"this run needs about {total / 1e9:,.1f} GB of memory and the machine has "
            f"{usable / 1e9:,.1f} GB; lower {cause}"
        )
    machine.reserve_open_files(
        48 + _FILES_PER_PROCESS * math.ceil(share * settings.worker_count + 1 + MOST_TESTERS)
    )


def _memory_needs(settings: Settings, task: Task) -> dict[str, float]:
    """Rough bytes, by the flags that drive them."""
    workers, hidden = settings.worker_count, settings.hidden_size
    envs = workers * settings.envs_per_worker
    inputs = sum(math.prod(shape) for shape, _ in task.observations.parts.values())
    weights = 2 * hidden * (inputs + hidden * (settings.layers + 4 * settings.recurrent))
    # A sample in an update holds its inputs, activations and their gradients as floats.
    sample = 4 * (4 * inputs + 4 * hidden * settings.layers)
    rows = envs * (max(settings.distributed_step_size, default=settings.num_steps) + 1)
    copies = 1 + (settings.queue_depth if settings.topology == "actor-learner" else 0)
    needs = {
        "--workers": _PROCESS_BYTES * (workers + 2 + min(workers, MOST_TESTERS)),
        "--hidden-size or --layers": 4 * weights * (3 * workers + 8),
        "--envs-per-worker or --num-steps": envs * (_EMULATOR_BYTES if task.game else 5e3)
        + rows * copies * (task.observations.nbytes + 64)
        + (0 if settings.off_policy else rows * sample / settings.minibatches),
    }
    if settings.off_policy:
        needs["--replay-size"] = replay_bytes(task, settings)
        needs["--batch-size"] = 2 * workers * settings.batch_size * sample
    return needs


def warnings(settings: Settings, task: Task, given: dict[str, Any]) -> list[str]:
    found = []
    cores = machine.usable_cores()
    if settings.worker_count > cores and machine.launched_ranks() == 1:
        found.append(
            f"{settings.workers} workers share {cores} usable cores, which adds staleness and no "
            f"speed. Use --workers {cores}, and --envs-per-worker for more envs."
        )
    defaults = Settings()
    for name, value in given.items():
        if (owner := _other_owner(name, settings, task)) and value != getattr(defaults, name):
            found.append(f"{flag(name)} has no effect on this run; it is for {owner}.")
    if settings.algo == "ppo" and settings.epochs * settings.minibatches == 1:
        found.append("With one step a rollout PPO is A3C. Raise --epochs or --minibatches.")
    if task.game and task.game.env_skips and settings.skip_rate != defaults.skip_rate:
        found.append("--skip-rate has no effect: this id skips frames itself. Use NoFrameskip-v4.")
    has_cnn = task.observations.has_images and settings.model not in ("mlp", "rl-a3c")
    if given.get("bfloat16") and (not has_cnn or settings.encoder is not None):
        found.append("--bfloat16 has no effect: it is for the tiny, small, paper and nature CNNs.")
    has_changes = settings.normalize_observations and settings.frame_stack > 1
    if given.get("frame_differences") and task.game and not has_changes:
        found.append(
            "--frame-differences has no effect: it needs --normalize-observations "
            "and a --frame-stack above 1."
        )
    return found


def _other_owner(name: str, settings: Settings, task: Task) -> str | None:
    """What a setting is for, if that is not this run."""
    group = OPTIONS[name].group
    for owner, applies, ours in (
        ("PPO", name in _PPO_ONLY, settings.algo == "ppo"),
        ("IMPALA", name in _IMPALA_ONLY, settings.algo == "impala"),
        (group, group == ON_POLICY_GROUP, not settings.off_policy),
        (group, group == OFF_POLICY_GROUP, settings.off_policy),
        (group, group == ATARI_GROUP, task.game is not None),
    ):
        if applies and not ours:
            return owner
    return None
