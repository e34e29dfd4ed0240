"""Steps and seconds, from command to exit, that the presets need to reach a score."""

import argparse
import fnmatch
import json
import statistics
import subprocess
import sys
from pathlib import Path

from harness import CORES, ROOT, bare_speed, table_head, table_row, training

PONG = "--env PongNoFrameskip-v4 --target-reward"
CARTPOLE = "--env CartPole-v1 --target-reward 475 --max-time 2m"
ACROBOT = "--env Acrobot-v1 --target-reward -100 --max-time 2m"
PENDULUM = "--env Pendulum-v1 --max-time 3m --target-reward"
RECALL = "--env Recall-v0 --target-reward 0.95 --eval-episodes 100 --max-steps 200k"
BITS = "--env BitFlip-v0 --target-success 0.95 --eval-episodes 40 --max-steps 60k"
REACH = "--env FetchReach-v4 --her --target-success 0.9 --max-steps 20k"
PUSH = "--env FetchPush-v4 --her --target-success 0.9 --max-steps 1.5M"
# A case's name starts with its algorithm.
CASES = {
    "a3c-pong": f"{PONG} 18 --max-steps 1.5M",
    "ppo-pong": f"{PONG} 18 --max-steps 800k",
    "impala-pong": f"{PONG} 18 --max-steps 2.5M",
    "dqn-pong": f"{PONG} 0.1 --max-steps 1.5M --backend envpool",
    **{f"{algo}-cartpole": CARTPOLE for algo in ("a3c", "ppo", "impala", "dqn")},
    **{f"{algo}-acrobot": ACROBOT for algo in ("a3c", "ppo", "impala")},
    "a3c-pendulum": f"{PENDULUM} -250",
    **{f"{algo}-pendulum": f"{PENDULUM} -200" for algo in ("ppo", "sac", "td3")},
    "ppo-lunarlander": "--env LunarLander-v3 --target-reward 200 --max-time 5m",
    "ppo-halfcheetah": "--env HalfCheetah-v5 --target-reward 3000 --max-steps 1M",
    "a3c-recall-lstm": f"{RECALL} --recurrent",
    "a3c-recall-mlp": RECALL,
    "dqn-bitflip-her": f"{BITS} --her",
    "dqn-bitflip-plain": BITS,
    **{f"{algo}-fetchreach": REACH for algo in ("sac", "td3", "ddpg")},
    "ddpg-fetchpush": PUSH,
}


def fresh_score(model: Path, games: int) -> str:
    command = [sys.executable, str(ROOT / "test_runner.py"), "--model", str(model), "--json"]
    result = json.loads(subprocess.check_output([*command, "-ne", str(games)]))
    return f"{result['success_rate']:.0%}" if "success_rate" in result else f"{result['mean']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"cases: {', '.join(CASES)}")
    parser.add_argument("cases", nargs="+", help="names, or patterns such as 'a3c-*'")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--ranks", type=int, default=0, help="run under MPI")
    parser.add_argument("--confirm", type=int, metavar="N", help="score best.pt on N new games")
    parser.add_argument("--flags", default="", help="more flags for main.py")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs there")
    arguments = parser.parse_args()
    names = [name for pattern in arguments.cases for name in fnmatch.filter(CASES, pattern)]
    table_head("case", "seed", "reached", "best test", "steps", "seconds", "cost", "new games")
    for name in names:
        for seed in arguments.seeds:
            flags = f"--algo {name.split('-')[0]} {CASES[name]} --seed {seed} {arguments.flags}"
            folder = arguments.keep and arguments.keep.resolve() / f"{name}-{seed}"
            bare = [bare_speed(CORES)] if "pong" in name else []
            with training(flags, arguments.ranks, folder) as run:
                summary = run.wait().summary
                # What the bare emulator could have played meanwhile, which carries across machines.
                cost = bare and run.wall * statistics.mean([*bare, bare_speed(CORES)])
                success = summary["best_success_rate"]
                table_row(
                    name,
                    seed,
                    "yes" if summary["stop_reason"].startswith("target") else "no",
                    f"{summary['best_reward']:.1f}" if success is None else f"{success:.0%}",
                    f"{summary['steps']:,}",
                    f"{run.wall:.0f}",
                    f"{cost / 1e6:.2f}M" if cost else "",
                    fresh_score(run.model(), arguments.confirm) if arguments.confirm else "",
                )


if __name__ == "__main__":
    main()
