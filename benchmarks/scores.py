"""Steps and seconds, from command to exit, that the defaults need to reach a score.

Each run gets --cores cores to itself, and as many run side by side as the machine has room for.
"""

import argparse
import fnmatch
import itertools
import multiprocessing
import os
import shlex
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

from harness import CORES, results
from harness.emulator import bare_speed
from harness.runs import training

PONG = "--env PongNoFrameskip-v4 --target-reward"
CARTPOLE = "--env CartPole-v1 --target-reward 475 --max-time 2m"
ACROBOT = "--env Acrobot-v1 --target-reward -100 --max-time 2m"
PENDULUM = "--env Pendulum-v1 --max-time 3m --target-reward"
RECALL = "--env Recall-v0 --target-reward 0.95 --eval-episodes 100 --max-steps 200k"
BITS = "--env BitFlip-v0 --target-success 0.95 --eval-episodes 40 --max-steps 60k"
REACH = "--env FetchReach-v4 --her --target-success 0.9 --max-steps 20k"
PUSH = "--env FetchPush-v4 --her --target-success 0.9 --max-steps 1.5M"
LAG = "--env InvertedPendulum-v5 --actor-sync 10 --num-steps 16 --max-steps 150k"
# A case's name starts with its algorithm.
CASES = {
    "a3c-pong": f"{PONG} 18 --max-steps 1.5M",
    "ppo-pong": f"{PONG} 18 --max-steps 1.5M",
    **{f"{x}-pong-float32": f"{PONG} 18 --max-steps 1.5M --bfloat16 false" for x in ("a3c", "ppo")},
    "a3c-cartpole-16-workers": "--env CartPole-v1 --target-reward 475 --max-steps 150k -w 16",
    "impala-pong": f"{PONG} 18 --max-steps 2.5M",
    "dqn-pong": f"{PONG} 0.1 --max-steps 1.5M --backend envpool",
    **{f"{algo}-cartpole": CARTPOLE for algo in ("a3c", "ppo", "impala", "dqn")},
    **{f"{algo}-acrobot": ACROBOT for algo in ("a3c", "ppo", "impala")},
    "a3c-pendulum": f"{PENDULUM} -250",
    **{f"{algo}-pendulum": f"{PENDULUM} -200" for algo in ("ppo", "sac", "td3")},
    "ppo-lunarlander": "--env LunarLander-v3 --target-reward 200 --max-steps 1M",
    "ppo-halfcheetah": "--env HalfCheetah-v5 --target-reward 3000 --max-steps 1M",
    "a3c-recall-lstm": f"{RECALL} --recurrent",
    "a3c-recall-mlp": RECALL,
    "dqn-bitflip-her": f"{BITS} --her",
    "dqn-bitflip-plain": BITS,
    **{f"{algo}-fetchreach": REACH for algo in ("sac", "td3", "ddpg")},
    "ddpg-fetchpush": PUSH,
    "ddpg-fetchpickandplace": PUSH.replace("Push", "PickAndPlace"),
    "ppo-hopper": "--env Hopper-v5 --target-reward 2000 --max-steps 2M",
    "sac-halfcheetah": "--env HalfCheetah-v5 --target-reward 3000 --max-steps 300k",
    "a3c-breakout": "--env BreakoutNoFrameskip-v4 --target-reward 30 --max-steps 2M",
    "impala-lag-vtrace": LAG,
    "impala-lag-plain": f"{LAG} --vtrace false",
}


def flags_of(name: str, seed: int, more: str) -> str:
    return f"--algo {name.split('-')[0]} {CASES[name]} --seed {seed} {more}"


def train(flags: str, ranks: int) -> tuple[dict[str, Any], float | None, dict[str, Any]]:
    """The run's summary, its seconds, and its best model's score on new episodes."""
    if ranks:  # a sweep starts no MPI ranks
        with training(flags, ranks) as ranked:
            return ranked.wait().summary, ranked.wall, {}
    import a3c
    from a3c.cli.train import read_flags

    with tempfile.TemporaryDirectory() as folder:
        places = {"log_dir": f"{folder}/logs", "save_model_dir": f"{folder}/models"}
        # Tests follow a single run's schedule, since a sweep's grid would change the seconds.
        settings = {"eval_every_steps": None} | read_flags(shlex.split(flags), None) | places
        (run,) = a3c.sweep("scores", cold_start=True, **settings | {"quiet": True})
    if run.error:
        sys.exit(f"The run failed: {run.error}")
    return run.summary, run.wall_seconds, run.score


def measure(name: str, seed: int, arguments: argparse.Namespace) -> dict[str, Any]:
    cores, on_pong = arguments.cores, "pong" in name
    workers = "" if arguments.ranks else f"-w {cores}"  # unless the case has its own
    flags = f"{workers} {flags_of(name, seed, arguments.flags)}"
    bare = [bare_speed(cores, 1)] if on_pong else []
    summary, wall, final = train(flags, arguments.ranks)
    spent = summary["time_spent"]
    return {
        "Reached": summary["stop_reason"].startswith("target") if "--target" in flags else None,
        "Best test": shown(summary["best_reward"], summary["best_success_rate"]),
        "Final score": shown(final.get("reward_mean"), final.get("success_rate")),
        "Steps": summary["steps"],
        "Seconds": wall,
        "Testing": f"{spent.get('testing', 0) / sum(spent.values()):.0%}",
        "Cost": wall * statistics.mean([*bare, bare_speed(cores, 1)]) if on_pong else None,
    }


def shown(reward: float | None, success: float | None) -> float | str | None:
    return reward if success is None else f"{success:.0%}"


def main() -> None:
    parser = results.parser(__doc__)
    parser.epilog = f"cases: {', '.join(CASES)}"
    parser.add_argument("cases", nargs="+", help="names, or patterns such as 'a3c-*'")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cores", type=int, default=min(2, CORES))
    parser.add_argument("--ranks", type=int, default=0, help="run under MPI")
    parser.add_argument("--flags", default="", help="more flags for main.py")
    parser.add_argument("--table", default="scores", choices=["scores", "real-cores"])
    arguments = parser.parse_args()
    names = [name for pattern in arguments.cases for name in fnmatch.filter(CASES, pattern)]
    if not names or not 0 < arguments.cores <= CORES:
        parser.error(f"name a case, and at most {CORES} --cores")
    if arguments.record and (arguments.flags or arguments.ranks):
        parser.error("--record is for the defaults; drop --flags and --ranks")
    table = results.Table(arguments.table, arguments.record)
    context = multiprocessing.get_context("fork")
    cpus, places, count = sorted(os.sched_getaffinity(0)), context.Queue(), CORES // arguments.cores
    for place in range(count):
        places.put(cpus[place * arguments.cores :][: arguments.cores])
    with ProcessPoolExecutor(count, context, lambda: os.sched_setaffinity(0, places.get())) as pool:
        jobs = itertools.product(names, arguments.seeds)
        runs = {pool.submit(measure, *job, arguments): job for job in jobs}
        try:
            for run in as_completed(runs):
                name, seed = runs[run]
                table.add({"Case": name, "Cores": arguments.cores}, run.result(), seed)
        finally:
            pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
