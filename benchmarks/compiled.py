"""The compiled path beside the release before it, SBX, RLtools and Stable-Baselines3.

Both sides of a row have the same network, batch and update ratio. `speed` and `start` measure wall
time, and need a quiet machine. The other parts measure CPU time, memory or steps.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import ROOT, results
from harness.peer_envs import HERE, python_of
from harness.runs import RELEASE, Run, memory_mb, release_checkout, training

SMALL = "--hidden-size 64 --layers 2"
REPLAY = "--hidden-size 128 --layers 2 --batch-size 128 --num-steps 4"
PPO = f"--algo ppo {SMALL} --epochs 4 --minibatches 2 --num-steps 32 --envs-per-worker 16"
# The flags, which are the release's defaults, and the steps of each worker.
SPEED = {
    "A3C, CartPole": (f"--env CartPole-v1 {SMALL} --num-steps 16 --envs-per-worker 16", 240_000),
    "PPO, LunarLander": (f"--env LunarLander-v3 {PPO}", 140_000),
    "SAC, HalfCheetah": (
        f"--env HalfCheetah-v5 --algo sac {REPLAY} --envs-per-worker 4 --updates-per-step 0.25",
        12_000,
    ),
    "DQN, Acrobot": (
        f"--env Acrobot-v1 --algo dqn {REPLAY} --envs-per-worker 8 --updates-per-step 0.125",
        70_000,
    ),
    "Recurrent PPO, Recall": (f"--env Recall-v0 --recurrent {PPO}", 80_000),
}
# RLtools' own defaults, and ours set to match.
RLTOOLS = {
    "SAC": (
        {"STEP_LIMIT": 10_000},
        {"envs_per_worker": 1, "batch_size": 100, "updates_per_step": 1, "warmup_steps": 100},
        10_000,
    ),
    "PPO": (
        {"TOTAL_STEP_LIMIT": 200_000, "EPISODE_STEP_LIMIT": 200},
        {"envs_per_worker": 64, "num_steps": 64, "epochs": 10, "minibatches": 64},
        32 * 4096,
    ),
}


@contextlib.contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["A3C_CACHE_DIR"] = folder
        yield


def cpu_microseconds(function: str, python: Path | None, **keywords) -> Any:
    """Run a function of harness/cpu_time.py, on one core."""
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(
            [python or sys.executable, HERE / "cpu_time.py", function, json.dumps(keywords)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
            preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}),
        )
    return json.loads(output.splitlines()[-1])


def add_ratio(
    table: results.Table, case: str, peer: str, own: float, other: float, seed: int | None = None
) -> None:
    figures = {"Our µs": own, "Their µs": other, "Ratio": own / other}
    table.add({"Case": case, "Peer": peer}, figures, seed)


def rates(run: Run) -> tuple[float, float]:
    """Steps a second over all the training, and in the median second of its later half.

    The median leaves out the second in which a run draws its first plot.
    """
    *rows, last = run.rows("train")
    later = [x["steps_per_second"] for x in rows if 2 * x["steps"] > last["steps"]]
    return last["steps"] / last["seconds"], statistics.median(later or [last["steps_per_second"]])


def speed(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """Steps a second, with no tests. The whole run includes compiling, from an empty cache."""
    for name in arguments.cases:
        flags, steps = SPEED[name]
        for workers in 0, 2:
            limit = f"-w {workers} --max-steps {steps * max(workers, 1)} --eval-episodes 0"
            found = []
            for root in release, ROOT:
                with empty_cache(), training(f"{flags} {limit} --seed 1", root=root) as run:
                    found.append(rates(run.wait()))
            (old, old_later), (new, new_later) = found
            figures = {f"Steps/s, {RELEASE}": old, "Steps/s": new, "Times as fast": new / old}
            figures["In the later half"] = new_later / old_later
            table.add({"Case": name, "Workers": workers}, figures)


def start(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """Seconds from command to exit, for CartPole to 475 with the defaults."""
    for seed in arguments.seeds:
        with empty_cache():
            for name, root in {RELEASE: release, "Cold cache": ROOT, "Warm cache": ROOT}.items():
                flags = f"--env CartPole-v1 --target-reward 475 --seed {seed}"
                with training(flags, root=root) as run:
                    steps = run.wait().summary["steps"]
                table.add({"Run": name}, {"Seconds": run.wall, "Steps": steps}, seed)


def sbx(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """CPU microseconds for a step of SAC on HalfCheetah. Whitening is on."""
    ours = {"algo": "sac", "envs_per_worker": 4, "num_steps": 4, "updates_per_step": 0.5}
    ours |= {"hidden_size": 128, "batch_size": 128, "whiten": True, "backend": "gymnasium"}
    theirs = {"envs": 4, "train_freq": 4, "gradient_steps": 8, "batch_size": 128}
    theirs |= {"learning_starts": 1000, "policy_kwargs": {"net_arch": [128, 128]}}
    marks = [3000, 9000, 17_000, 25_000]  # whitening refreshes less often after 8,000 updates
    for seed in arguments.seeds:
        both = {"env": "HalfCheetah-v5", "seed": seed, "marks": marks}
        peer = cpu_microseconds("sbx_training", python_of("sbx"), **both, **theirs)
        own = cpu_microseconds("a3c_training", None, **both, **ours)
        for n, name in (0, "steps 3k to 9k"), (2, "steps 17k to 25k"):
            add_ratio(table, f"SAC, HalfCheetah, {name}", "SBX", own[n], peer[n], seed)
        plain = both | ours | {"whiten": False, "marks": marks[:2]}
        (own,) = cpu_microseconds("a3c_training", None, **plain)
        add_ratio(table, "SAC, HalfCheetah, `--whiten false`", "SBX", own, peer[0], seed)


def rltools(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """CPU microseconds for a step on Gymnasium's Pendulum. RLtools has no whitening."""
    for algo, (theirs, ours, steps) in RLTOOLS.items():
        ours = ours | {"algo": algo.lower(), "hidden_size": 64, "backend": "gymnasium"}
        for seed in arguments.seeds:
            both = {"env": "Pendulum-v1", "seed": seed, "marks": [steps // 5, steps]}
            python = python_of("rltools")
            (peer,) = cpu_microseconds("rltools_training", python, algo=algo, **both, **theirs)
            for name, more in {"": {}, ", `--without all`": {"without": "all"}}.items():
                (own,) = cpu_microseconds("a3c_training", None, **both, **ours, **more)
                add_ratio(table, f"{algo}, Pendulum{name}", "RLtools", own, peer, seed)


def act(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """CPU microseconds for a call of a LunarLander policy, with two layers of 64."""
    for rows, calls in (1, 10_000), (10_000, 20), (10_000, 500):
        with empty_cache():
            own = cpu_microseconds("a3c_acting", None, rows=rows, calls=calls)
        peer = cpu_microseconds("sb3_acting", python_of("sb3"), rows=rows, calls=calls)
        case = f"`policy.act`, {calls:,} batches of {rows:,}"
        add_ratio(table, case, "Stable-Baselines3", own, peer)


def memory(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """MB of private memory in one of two workers, at three points of a run."""
    for name in arguments.cases:
        flags, steps = SPEED[name]
        figures = {}
        for title, root, marks in (RELEASE, release, [1]), ("Now", ROOT, [1, 2, 4]):
            with empty_cache(), training(f"{flags} -w 2 --eval-episodes 0", root=root) as run:
                for mark in marks:
                    run.wait_for(lambda mark=mark: run.latest("steps") > mark * steps, pause=0.5)  # noqa: B023
                    workers = [pid for pid, x in run.members().items() if "worker" in x]
                    sizes = [memory_mb(pid, "Private_") for pid in workers]
                    figures[title if mark == 1 else f"{mark} times as late"] = max(sizes)
        table.add({"Case": name}, figures)


def learning(table: results.Table, arguments: argparse.Namespace, release: Path) -> None:
    """Steps to the target, as `untuned.py control` counts them, with one process."""
    from untuned import CONTROL, TESTS

    # By default the quickest of these runs would end before anything is compiled.
    sides = {f"Steps, {RELEASE}": (release, ""), "Steps, compiled": (ROOT, "--compile true")}
    for name in arguments.envs:
        env, target, limit = CONTROL[name]
        for algo in "a3c", "ppo":
            flags = f"--env {env} --algo {algo} -w 0 --target-reward {target} --max-steps {limit}"
            flags += f" --eval-every-steps {limit // TESTS} --eval-average 0.05"
            for seed in arguments.seeds:
                figures = {}
                for title, (root, more) in sides.items():
                    with training(f"{flags} {more} --seed {seed}", root=root) as run:
                        summary = run.wait().summary
                    is_reached = summary["stop_reason"] == "target_reward"
                    figures[title] = summary["steps"] if is_reached else f"over {limit:,}"
                table.add({"Env": name, "Algorithm": algo}, figures, seed)


def main() -> None:
    parts = {x.__name__: x for x in (speed, start, sbx, rltools, act, memory, learning)}
    parser = results.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cases", nargs="+", choices=SPEED, default=list(SPEED), metavar="CASE")
    parser.add_argument("--envs", nargs="+", default=["CartPole", "Acrobot", "Pendulum"])
    arguments = parser.parse_args()
    with release_checkout() as release, empty_cache():
        for name in arguments.parts:
            table = "peers" if name in ("sbx", "rltools", "act") else name
            parts[name](results.Table(f"compiled-{table}", arguments.record), arguments, release)


if __name__ == "__main__":
    main()
